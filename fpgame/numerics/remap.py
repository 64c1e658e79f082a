"""Carrying cell masses to other cells, with none lost and none negative.

Within a cell the mass follows a parabola, whose Bernstein coefficients are kept non-negative.
Places along a line are counted in cells.
"""

import numpy as np

from fpgame.common import Floats
from fpgame.compiled import borrowing, compiled, fused

Bernstein = tuple[float, float, float]
"""A number for each polynomial: that which peaks on the left, in the middle and on the right."""


@compiled
def remap(mass: Floats, places: Floats, odds: Floats) -> Floats:
    """Carry `mass[cell, row]` by several maps, each with its `odds`. Returns `[row, new cell]`.

    `places[map, edge]` say where each new edge comes from. They rise from 0 to the number of cells.
    """
    cells, rows = mass.shape
    left, middle, right = np.empty(rows), np.empty(rows), np.empty(rows)
    moved = np.zeros((places.shape[1] - 1, rows))
    reached = np.zeros(len(odds), dtype=np.int64)
    for cell in range(cells):
        a, b, c, d, e = _around(cell, cells)
        for row in range(rows):
            left[row], middle[row], right[row] = _parabola(
                mass[a, row], mass[b, row], mass[c, row], mass[d, row], mass[e, row]
            )
        for which in range(len(odds)):
            start = 0.0
            while start < 1:
                target = reached[which]
                end = min(places[which, target + 1] - cell, 1.0)
                reached[which] += end < 1
                of_left, of_middle, of_right = _integrals(start, end, odds[which])
                for row in range(rows):
                    moved[target, row] += (
                        of_left * left[row] + of_middle * middle[row] + of_right * right[row]
                    )
                start = end
    return np.ascontiguousarray(moved.T)


@borrowing
def remap_lines(mass: Floats, firsts: Floats, width: float, moved: Floats) -> None:
    """Add `mass[line, cell]` to as many new cells of one `width`, which begin at `firsts[line]`.

    What would fall outside a line lands in its ends.
    """
    lines, cells = mass.shape
    for line in range(lines):
        own, target = mass[line], 0
        for cell in range(cells):
            if own[cell] == 0:
                continue
            a, b, c, d, e = _around(cell, cells)
            left, middle, right = _parabola(own[a], own[b], own[c], own[d], own[e])
            start = 0.0
            while True:
                edge = firsts[line] + (target + 1) * width - cell if target < cells - 1 else 1.0
                end = min(max(edge, start), 1.0)
                of_left, of_middle, of_right = _integrals(start, end, 1.0)
                moved[line, target] += of_left * left + of_middle * middle + of_right * right
                if end == 1:
                    break
                target += 1
                start = end


@fused
def _around(cell: int, cells: int) -> tuple[int, int, int, int, int]:
    """A cell between its two neighbours on each side. Past an end, the last cell stands in."""
    last = cells - 1
    return max(cell - 2, 0), max(cell - 1, 0), cell, min(cell + 1, last), min(cell + 2, last)


@fused
def _parabola(
    far_back: float, back: float, here: float, ahead: float, far_ahead: float
) -> Bernstein:
    # The values at the two edges, to fifth order.
    even = 47 * here + 7 * (ahead + back) - (far_ahead + far_back) / 2
    odd = 20 * (ahead - back) - 2.5 * (far_ahead - far_back)
    low, high = max(even - odd, 0.0), max(even + odd, 0.0)
    scale = min(1 / 60, 3 * here / (low + high + 1e-300))
    return scale * low, max(3 * here - scale * (low + high), 0.0), scale * high


@fused
def _integrals(start: float, end: float, factor: float) -> Bernstein:
    """Of the polynomials over a part of a cell, times the `factor`."""
    width = factor * (end - start)
    third = width * (1 / 3)  # A product is quicker than a quotient.
    of_left = third * ((1 - start) * (1 - start + 1 - end) + (1 - end) * (1 - end))
    of_right = third * (start * (start + end) + end * end)
    return of_left, max(width - of_left - of_right, 0.0), of_right
