"""Moving cell masses onto a grid that is sheared and stretched along one axis."""

import numpy as np

from fpgame.common import Floats
from fpgame.solvers.finite_volume.stencil import Grid


def remap(masses: Floats, grid: Grid, axis: int, row: Floats) -> Floats:
    """The masses on the same unit grid after ξ[axis] is replaced by `row` · (ξ, 1).

    Along each grid line the cumulative mass is a monotone cubic, so nothing is lost and nothing
    turns negative. What would fall outside lands in the end cells.
    """
    centres, cells, dimension = grid.centres, grid.cells_per_axis, grid.mesh.dimension

    def as_lines(values: Floats) -> Floats:
        return np.moveaxis(values.reshape((cells,) * dimension), -1 - axis, -1)

    lines = as_lines(masses)
    shift = as_lines(row[:-1] @ centres - row[axis] * centres[axis])[..., :1] + row[-1]
    old_edges = (np.linspace(-1, 1, cells + 1) - shift) / row[axis]
    position = ((old_edges + 1) * cells / 2).clip(0, cells)
    position[..., 0], position[..., -1] = 0, cells
    cell = np.minimum(position.astype(np.int64), cells - 1)
    part = position - cell

    padded = np.pad(lines, [(0, 0)] * (dimension - 1) + [(2, 2)])
    before, after = padded[..., 1:-2], padded[..., 2:-1]
    slopes = (7 * (before + after) - padded[..., :-3] - padded[..., 3:]) / 12
    slopes = np.clip(slopes, 0, 3 * np.minimum(before, after).clip(min=0))

    def at_cell(values: Floats) -> Floats:
        return np.take_along_axis(values, cell, axis=-1)

    cumulative = (
        at_cell(before.cumsum(axis=-1))
        + at_cell(lines) * part**2 * (3 - 2 * part)
        + part * (1 - part) * (at_cell(slopes) * (1 - part) - at_cell(slopes[..., 1:]) * part)
    )
    cumulative = np.minimum(np.maximum.accumulate(cumulative, axis=-1), cumulative[..., -1:])
    return np.ravel(np.moveaxis(np.diff(cumulative), -1, -1 - axis))
