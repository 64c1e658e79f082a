"""Carrying cell masses to other cells, with none lost and none negative.

Within a cell the mass follows a parabola, whose Bernstein coefficients are kept non-negative.
Places along a line are counted in cells.
"""

import numpy as np
from numpy import uint64

from fpgame.common import Floats
from fpgame.compiled import borrowing, compiled, fused

Bernstein = tuple[float, float, float]
"""A number for each polynomial: that which peaks on the left, in the middle and on the right."""
ROWS_AT_ONCE = 272
"""So many stay in the fastest cache. A power of two would make them compete for its lines."""


def remap(mass: Floats, places: Floats, odds: Floats) -> Floats:
    """Carry `mass[cell, row]` by several maps, each with its `odds`. Returns `[row, new cell]`.

    `places[map, edge]` say where each new edge comes from. They rise from 0 to the number of cells.
    """
    moved = np.zeros((places.shape[1] - 1, mass.shape[1]))
    add_remapped(mass, places, odds, moved)
    return np.ascontiguousarray(moved.T)


@compiled
def add_remapped(mass: Floats, places: Floats, odds: Floats, moved: Floats) -> None:
    """The same, added to `moved[new cell, row]`."""
    cells, rows = mass.shape
    parabolas, reached = np.empty(3 * ROWS_AT_ONCE), np.empty(len(odds), np.int64)
    for first in range(0, rows, ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, rows - first)
        for which in range(len(odds)):
            reached[which] = 0
        for cell in range(cells):
            is_filled = _fit_parabolas(mass, cell, first, count, parabolas)
            for which in range(len(odds)):
                start = 0.0
                while start < 1:
                    target = reached[which]
                    end = min(places[which, target + 1] - cell, 1.0)
                    reached[which] += end < 1
                    if is_filled:
                        shares = _integrals(start, end, odds[which])
                        _add_parts(parabolas, shares, target, first, count, moved)
                    start = end


@fused
def _fit_parabolas(mass: Floats, cell: int, first: int, count: int, parabolas: Floats) -> bool:
    """In one cell of `count` rows from the `first` on. Returns whether any holds mass.

    The indices are unsigned, since numba checks a signed one for being negative.
    """
    a, b, c, d, e = _around(cell, len(mass))
    filled = 0
    for lane in range(uint64(count)):
        row = uint64(first) + lane
        left, middle, right = _parabola(
            mass[a, row], mass[b, row], mass[c, row], mass[d, row], mass[e, row]
        )
        parabolas[lane] = left
        parabolas[uint64(ROWS_AT_ONCE) + lane] = middle
        parabolas[uint64(2 * ROWS_AT_ONCE) + lane] = right
        filled += mass[c, row] > 0
    return filled > 0


@fused
def _add_parts(
    parabolas: Floats, shares: Bernstein, target: int, first: int, count: int, moved: Floats
) -> None:
    for lane in range(uint64(count)):
        moved[target, uint64(first) + lane] += (
            shares[0] * parabolas[lane]
            + shares[1] * parabolas[uint64(ROWS_AT_ONCE) + lane]
            + shares[2] * parabolas[uint64(2 * ROWS_AT_ONCE) + lane]
        )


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
