"""Choosing the grid and the frame for a case, and putting the initial density on them."""

from typing import cast

import numpy as np

from fpgame.common import Floats
from fpgame.model.case import Case
from fpgame.model.initial import InitialDensity
from fpgame.solvers.finite_volume.affine_frame import FILL, AffineFrame
from fpgame.solvers.finite_volume.box_frame import BoxFrame
from fpgame.solvers.finite_volume.frame import Frame, box_placement
from fpgame.solvers.finite_volume.stencil import Grid, unit_edges, unit_grid
from fpgame.solvers.finite_volume.unstructured import cell_masses, to_fipy


def lay_out(case: Case, cells: int) -> tuple[Grid, Frame, Floats]:
    """The grid, its frame, and the initial mass in each cell."""
    solver, size, initial = case.solver, case.action_count, cast(InitialDensity, case.initial)
    if solver.mesh is not None:
        grid = Grid.of(solver.mesh, to_fipy(solver.mesh))
        return grid, Frame(np.eye(size, size + 1)), cell_masses(initial, solver.mesh)

    grid = unit_grid(size, cells, solver.grading)
    if solver.domain is not None:
        box = box_placement(*np.transpose(solver.domain))
        frame = Frame(box)
    else:
        # A margin of whole cells puts the edges of a uniform start on faces.
        lower, upper = initial.bounds
        spare = np.ceil(cells * (1 - FILL) / 2)
        margin = (upper - lower) * spare / (cells - 2 * spare)
        if solver.diffusion:
            box = box_placement(np.maximum(lower - margin, 0), upper + margin)
            frame = BoxFrame(case, grid, box)
        else:
            box = box_placement(lower - margin, upper + margin)
            frame = AffineFrame(case, initial, grid, box)
    edges = box[:, -1:] + np.outer(box.diagonal(), unit_edges(cells, solver.grading))
    return grid, frame, initial.cell_masses(list(edges))
