"""How fast agents approach the equations as h, δ → 0 and N → ∞."""

from fpgame.studies.converge.study import Convergence, converge

__all__ = ["Convergence", "converge"]
