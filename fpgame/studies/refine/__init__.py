"""Refinement studies: errors, observed orders and the grid convergence index."""

from fpgame.studies.refine.convergence import GridConvergence, Order, grid_convergence
from fpgame.studies.refine.report import write_refinement
from fpgame.studies.refine.study import Level, Refinement, refine

__all__ = [
    "GridConvergence",
    "Level",
    "Order",
    "Refinement",
    "grid_convergence",
    "refine",
    "write_refinement",
]
