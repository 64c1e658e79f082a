"""Scheme `muscl` on a tensor grid of any dimension, with no table of faces or neighbours.

It equals `flux.transport` of `flux.face_flows` to round-off. The cells are one flat array, in which
a neighbour lies a fixed stride away. A *row* is a run of cells that differ only along the *inner*
axes: a line of a square, or else a plane. Along a row everything is a plain loop, which vectorises.
The indices in those loops are unsigned, since numba checks a signed one for being negative.

Two facts make the loops short. The drift is affine in the state for a given λ, and in λ for a given
state. And logit odds are the product of a factor for the row and one for the place in it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import uint64

from fpgame.common import Floats, Ints
from fpgame.compiled import borrowing, fused, outlined, with_item
from fpgame.geometry.mesh import TensorGrid
from fpgame.model.rule import Field
from fpgame.numerics.exponential import exp
from fpgame.solvers.finite_volume.flux import (
    LARGEST_EXPONENT,
    NEGLIGIBLE_MASS,
    Axes,
    bounded_total,
    drift,
    rise_limits,
)
from fpgame.threads import on_all_cores

Index = int | uint64

TILE = 288
"""Cells are moved this many at a time, so that their fluxes stay in the fastest cache. A power of
two would make the parts of a tile compete for the same lines of it."""
LEAST_MOVING_DENSITY = 1e-14
"""Below this a density in ξ, which is of the order of 1, stays where it is. That saves the work in
the empty corners, where all the mass together is no more than round-off."""
SLAB_CELLS = 2**15
"""The least work for a thread: a few hundred microseconds, several times what it takes to wake."""


class Rows(NamedTuple):
    """What all rows of a grid share. Arrays end with the cell's place in its row."""

    axes: Axes
    inner: Axes
    edges: Floats
    """Along any axis. Each cell is `growth` times as wide as the one before."""
    growth: float
    points: Floats
    """`[set, axis, place]`: the upper faces along each axis in turn, and then the centres. Their
    coordinates along the outer axes are left 0."""
    per_width: Floats
    """`[axis, place]`: 1 over a cell's width, but 0 at the upper wall. 1 along the outer axes."""
    is_open: Floats
    """`[2 × inner axis + side, place]`: 1 if a cell has a neighbour above (side 0) or below."""
    volumes: Floats
    """The product of the widths along the inner axes."""
    rings: Axes
    """Where each axis's ring begins in `Slab.speeds`."""


class Weights(NamedTuple):
    """What λ is proportional to along a row: the states, or else `Slab.factors` times `odds`."""

    placement: Floats
    odds: Floats
    """`[set, action, place]`, at the points of `Rows`. Unused under proportional choice."""
    is_sharp: bool
    """If so, one factor would underflow where the other is huge, and each row gets its own odds."""


class Slab(NamedTuple):
    """A run of whole layers of the grid, with the workspace for its present row."""

    first_row: int
    end_row: int
    outer: Floats
    """The row's coordinates."""
    factors: Floats
    """For each action. Under proportional choice, the state where the inner coordinates are 0."""
    own_odds: Floats
    constants: Floats
    values: Floats
    """The row's density, between zeros."""
    speeds: Floats
    """Those at the cells' upper faces, in widths per unit time. They serve again as the next cell's
    lower faces, so each axis keeps two strides of them in a ring, after zeros for its wall."""
    spans: Ints
    """For each row, the first place whose speeds are known, and that after the last."""
    tile: Floats
    """In turn: what cells send up and down each axis; what they keep; the rate at which diffusion
    empties them; and the greatest stiffness so far."""


class TensorFlux:
    """The kernels on one grid, which has the same geometric edges along every axis.

    Threads share out its slabs. Those depend on the grid alone and their sums are
    taken in a fixed order, so the number of threads changes no digit.
    """

    def __init__(self, grid: TensorGrid) -> None:
        size, edges, middles = grid.dimension, grid.edges[0], grid.middles[0]
        cells, inner, widths = len(middles), min(size - 1, 2), np.diff(edges)
        layers = np.indices((cells,) * inner).reshape(inner, -1)[::-1]
        length = layers.shape[1]
        points, per_width = np.zeros((size + 1, size, length)), np.ones((size, length))
        points[:, :inner] = middles[layers]
        for axis in range(inner):
            points[axis, axis] = edges[layers[axis] + 1]
            per_width[axis] = (layers[axis] < cells - 1) / widths[layers[axis]]
        ring_ends = np.cumsum(length + np.maximum(2 * cells ** np.arange(size), length))
        self._rows = Rows(
            axes=tuple(range(size)),
            inner=tuple(range(inner)),
            edges=edges,
            growth=float((widths[-1] / widths[0]) ** (1 / (cells - 1))),
            points=points,
            per_width=per_width,
            is_open=np.array([own != wall for own in layers for wall in (cells - 1, 0)], float),
            volumes=widths[layers].prod(axis=0),
            rings=tuple((length + np.append(0, ring_ends[:-1])).tolist()),
        )
        self._latest = Weights(np.zeros(0), np.empty_like(points), False)

        # A slab sends mass one layer beyond its ends. If each is two layers thick, those of one
        # parity never write to the same cell, and can run together. Fewer than four gain nothing.
        count = min(cells // 2, grid.cell_count // SLAB_CELLS)
        count = count // 2 * 2 if count >= 4 else 1
        first_rows = cells * np.arange(count + 1) // count * cells ** (size - inner - 1)
        self._slabs = [
            Slab(
                first_row,
                end_row,
                outer=np.zeros(size),
                factors=np.empty(size),
                own_odds=np.empty((size, length)),
                constants=np.empty(size + 1),
                values=np.zeros(3 * length),
                speeds=np.zeros(ring_ends[-1]),
                spans=np.zeros((end_row - first_row, 2), np.int64),
                tile=np.zeros((2 * size + 3) * TILE),
            )
            for first_row, end_row in pairwise(first_rows.tolist())
        ]

    def strategy_sums(
        self, density: Floats, placement: Floats, beta: float | None, mean: Floats | None = None
    ) -> Floats:
        """∫ λ f by the midpoint rule or, given the `mean`, ∫ (λ − mean)² f."""
        weights = self._weights(placement, beta)
        about = np.zeros(len(placement)) if mean is None else mean

        def add_up(slab: Slab) -> Floats:
            sums = np.zeros(len(about))
            _sum_slab(self._rows, slab, density, weights, beta, about, mean is not None, sums)
            return sums

        first, *others = on_all_cores(add_up, self._slabs)
        return sum(others, first)

    def transport(
        self,
        density: Floats,
        placement: Floats,
        motion: Floats,
        inverse: Floats,
        field: Field,
        beta: float | None,
        step: float,
        diffusing: Floats | None,
        updated: Floats,
    ) -> float:
        """Add to `updated` the density after one forward Euler step, and return the stiffness.

        The arguments are those of `flux.face_flows` and `flux.transport`.
        """
        size, weights = len(placement), self._weights(placement, beta)
        losses = np.zeros(0) if diffusing is None else diffusing
        terms = np.zeros((size, size + 1, size + 1))
        _velocity_terms(placement, motion, inverse, field, terms)

        def move(slab: Slab) -> float:
            return _move_slab(
                self._rows, slab, density, weights, beta, terms, step, losses, updated
            )

        return max(on_all_cores(move, self._slabs[::2]) + on_all_cores(move, self._slabs[1::2]))

    def _weights(self, placement: Floats, beta: float | None) -> Weights:
        """The latest are kept, since a stage takes its m and then its step at one placement."""
        odds = self._latest.odds
        if beta is None:
            return Weights(placement, odds, False)
        if placement.tobytes() != self._latest.placement.tobytes():
            is_sharp = _fill_all_odds(self._rows, placement, beta, odds)
            self._latest = Weights(placement.copy(), odds, is_sharp)
        return self._latest


@borrowing
def _velocity_terms(
    placement: Floats, motion: Floats, inverse: Floats, field: Field, terms: Floats
) -> None:
    """The velocity along an axis of ξ is Σₖ λₖ aₖ(ξ) + aₙ(ξ), for affine maps `terms[axis, k]`."""
    size = len(placement)
    for action in range(size):
        for pure in range(size + 1):
            # An affine map's constant is its value at ξ = 0, and its slopes are changes from there.
            at_centre = 0.0
            for column in range(size, -1, -1):
                state = placement[action, size] + (column < size) * placement[action, column]
                term = drift(field, action, state, 0.0, 0.0)
                if pure < size:
                    played, earned = 1.0 * (pure == action), field.payoffs[pure]
                    term = drift(field, action, state, played, earned) - term
                coefficient = term - at_centre - (pure == size) * motion[action, column]
                if column == size:
                    at_centre = term
                for axis in range(size):
                    terms[axis, pure, column] += inverse[axis, action] * coefficient


@fused
def _at_row(affine: Floats, which: int, outer: Floats, axes: Axes, inner: Axes) -> float:
    """An affine map's value in a row, where the inner coordinates are 0."""
    value: float = affine[which, len(axes)]
    for axis in range(len(inner), len(axes)):
        value += affine[which, axis] * outer[axis]
    return value


@fused
def _along_row(
    affine: Floats, which: int, at_row: float, points: Floats, place: Index, inner: Axes
) -> float:
    for axis in range(len(inner)):
        at_row += affine[which, axis] * points[axis, place]
    return at_row


@fused
def _fill_odds(
    rows: Rows, placement: Floats, at_row: Floats, beta: float, points: Floats, odds: Floats
) -> None:
    """Logit odds against the best action, in a row whose states are `at_row` where ξ is 0."""
    size, length = len(rows.axes), uint64(len(rows.volumes))
    for action in range(size):
        for place in range(length):
            best = own = _along_row(placement, action, at_row[action], points, place, rows.inner)
            for other in range(size):
                state = _along_row(placement, other, at_row[other], points, place, rows.inner)
                best = max(best, state)
            odds[action, place] = exp(max(beta * (own - best), -LARGEST_EXPONENT))


@borrowing
def _fill_all_odds(rows: Rows, placement: Floats, beta: float, odds: Floats) -> bool:
    """For the row at the grid's middle. Returns whether the others are too different from it."""
    size, reach = len(rows.axes), 0.0
    for point_set in range(size + 1):
        _fill_odds(
            rows, placement, placement.T[size], beta, rows.points[point_set], odds[point_set]
        )
    for action in range(size):
        for axis in range(len(rows.inner), size):
            reach += beta * abs(placement[action, axis])
    return reach > LARGEST_EXPONENT / 2


@fused
def _enter_row(
    rows: Rows, slab: Slab, row: int, point_set: int, weights: Weights, beta: float | None
) -> tuple[float, Floats]:
    """Set the factors for a set of a row's points. Returns its outer volume, and its odds."""
    size, inner, cells = len(rows.axes), len(rows.inner), uint64(len(rows.edges) - 1)
    placement, factors = weights.placement, slab.factors
    rest, volume = uint64(row), 1.0
    for axis in range(inner, size):
        layer, rest = rest % cells, rest // cells
        low, high = rows.edges[layer], rows.edges[layer + uint64(1)]
        slab.outer[axis] = high if axis == point_set else (low + high) / 2
        volume *= high - low
    for action in range(size):
        factors[action] = _at_row(placement, action, slab.outer, rows.axes, rows.inner)
    if beta is not None:
        if weights.is_sharp:
            _fill_odds(rows, placement, factors, beta, rows.points[point_set], slab.own_odds)
        for action in range(size):
            lead = beta * (factors[action] - placement[action, size])
            factors[action] = 1.0 if weights.is_sharp else np.exp(lead)
    return volume, slab.own_odds if weights.is_sharp else weights.odds[point_set]


@fused
def _weight(
    placement: Floats,
    factors: Floats,
    beta: float | None,
    points: Floats,
    odds: Floats,
    action: int,
    place: Index,
    inner: Axes,
) -> float:
    if beta is None:
        return _along_row(placement, action, factors[action], points, place, inner)
    return float(factors[action] * odds[action, place])


@fused
def _per_total(total: float, absolute_total: float, beta: float | None) -> float:
    return 1 / (bounded_total(total, absolute_total) if beta is None else total)


@fused
def _filled_span(density: Floats, first: int, length: int) -> tuple[int, int]:
    """The places from which and up to which a row holds mass, in whole vectors of eight."""
    if length < 8:
        return 0, length
    start, end = 0, (length + 7) // 8 * 8
    while start < end and _is_empty(density, first + min(start, length - 8)):
        start += 8
    while start < end and _is_empty(density, first + min(end, length) - 8):
        end -= 8
    return (start, min(end, length)) if start < end else (0, 0)


@fused
def _is_empty(density: Floats, first: int) -> bool:
    """Whether eight cells are."""
    most = 0.0
    for lane in range(8):
        most = max(most, density[uint64(first + lane)])
    return most < LEAST_MOVING_DENSITY


@borrowing
def _sum_slab(
    rows: Rows,
    slab: Slab,
    density: Floats,
    weights: Weights,
    beta: float | None,
    about: Floats,
    is_squared: bool,
    sums: Floats,
) -> None:
    """Each lane of the tile keeps its own sum, since one for all would not vectorise."""
    size, length, tile = len(rows.axes), len(rows.volumes), slab.tile
    for lane in range(size * TILE):
        tile[lane] = 0.0
    for row in range(slab.first_row, slab.end_row):
        _sum_row(rows, slab, row, density, weights, beta, about, 1.0 * is_squared)
    for lane in range(min(TILE, length)):
        for action in range(size):
            sums[action] += tile[action * TILE + lane]


@fused
def _sum_row(
    rows: Rows,
    slab: Slab,
    row: int,
    density: Floats,
    weights: Weights,
    beta: float | None,
    about: Floats,
    squaring: float,
) -> None:
    """`squaring` is 0 or 1, since a branch in the loop would take three times as long."""
    size, inner, length = len(rows.axes), rows.inner, len(rows.volumes)
    placement, factors, points, tile = weights.placement, slab.factors, rows.points[size], slab.tile
    begin, end = _filled_span(density, row * length, length)
    if begin == end:
        return
    volume, odds = _enter_row(rows, slab, row, size, weights, beta)
    for start in range(begin, end, TILE):
        for lane in range(uint64(min(TILE, end - start))):
            place = uint64(start) + lane
            total = absolute_total = 0.0
            for action in range(size):
                weight = _weight(placement, factors, beta, points, odds, action, place, inner)
                total += weight
                absolute_total += abs(weight)
                tile[uint64((size + action) * TILE) + lane] = weight
            share = _per_total(total, absolute_total, beta)
            mass = volume * rows.volumes[place] * density[uint64(row * length) + place]
            for action in range(size):
                gap = tile[uint64((size + action) * TILE) + lane] * share - about[action]
                tile[uint64(action * TILE) + lane] += mass * gap * (squaring * gap + (1 - squaring))


@borrowing
def _move_slab(
    rows: Rows,
    slab: Slab,
    density: Floats,
    weights: Weights,
    beta: float | None,
    terms: Floats,
    step: float,
    diffusing: Floats,
    updated: Floats,
) -> float:
    size, inner, length = len(rows.axes), len(rows.inner), len(rows.volumes)
    cells, first_row, tile, spans = len(rows.edges) - 1, slab.first_row, slab.tile, slab.spans
    for lane in range((2 * size + 1) * TILE, len(tile)):
        tile[lane] = 0.0
    # For each axis, where the speeds at a row's upper and lower faces begin, and its neighbours.
    uppers = lowers = aboves = belows = rows.axes
    for row in range(first_row, slab.end_row):
        first = row * length
        begin, end = _filled_span(density, first, length)
        spans[row - first_row, 0], spans[row - first_row, 1] = begin, end
        _add(updated, first, density, first, begin, 1.0)
        _add(updated, first + end, density, first + end, length - end, 1.0)
        if begin == end:
            continue
        reach = length // cells  # No neighbour within the row is farther.
        for place in range(uint64(max(begin - reach, 0)), uint64(min(end + reach, length))):
            slab.values[uint64(length) + place] = density[uint64(first) + place]

        stride, volume = 1, 1.0
        for axis in range(size):
            ring, scale = rows.rings[axis], 1.0
            if axis < inner:
                upper, lower, above, below = ring, ring - stride, length + stride, length - stride
                span = max(begin - stride, 0), end
            else:
                layer, before = first // stride % cells, row - stride // length
                width = rows.edges[layer + 1] - rows.edges[layer]
                scale, volume, span = (layer < cells - 1) / width, volume * width, (begin, end)
                upper = ring + first % (2 * stride)
                lower = ring + (first + stride) % (2 * stride) if layer > 0 else ring - length
                above = first + stride if layer < cells - 1 else first
                below = first - stride if layer > 0 else first
                known = spans[max(before - first_row, 0)]
                if layer > 0 and (before < first_row or begin < known[0] or end > known[1]):
                    theirs = rows.growth / width
                    _speeds(rows, slab, before, axis, span, weights, beta, terms, theirs, lower)
            _speeds(rows, slab, row, axis, span, weights, beta, terms, scale, upper)
            uppers, lowers = with_item(uppers, axis, upper), with_item(lowers, axis, lower)
            aboves, belows = with_item(aboves, axis, above), with_item(belows, axis, below)
            stride *= cells

        for start in range(begin, end, TILE):
            count, cell, stride = min(TILE, end - start), first + start, 1
            if len(diffusing):
                for lane in range(count):
                    tile[(2 * size + 1) * TILE + lane] = diffusing[cell + lane]
            starts = uppers, lowers, aboves, belows
            _outflows(rows, slab, start, count, starts, density, step, NEGLIGIBLE_MASS / volume)
            _add(updated, cell, tile, 2 * size * TILE, count, 1.0)
            for axis in range(size):
                _add(updated, cell + stride, tile, 2 * axis * TILE, count, 1 / rows.growth)
                _add(updated, cell - stride, tile, (2 * axis + 1) * TILE, count, rows.growth)
                stride *= cells

    stiffness = 0.0
    for lane in range(TILE):
        stiffness = max(stiffness, tile[(2 * size + 2) * TILE + lane])
    return stiffness


@fused
def _speeds(
    rows: Rows,
    slab: Slab,
    row: int,
    axis: int,
    span: tuple[int, int],
    weights: Weights,
    beta: float | None,
    all_terms: Floats,
    scale: float,
    at: int,
) -> None:
    """Put the velocities at a row's upper faces along one axis `at` their place in its ring."""
    size, inner, constants = len(rows.axes), rows.inner, slab.constants
    placement, points, terms = weights.placement, rows.points[axis], all_terms[axis]
    _, odds = _enter_row(rows, slab, row, axis, weights, beta)
    for pure in range(size + 1):
        constants[pure] = _at_row(terms, pure, slab.outer, rows.axes, inner)
    for place in range(uint64(span[0]), uint64(span[1])):
        total = absolute_total = chosen = 0.0
        for action in range(size):
            weight = _weight(placement, slab.factors, beta, points, odds, action, place, inner)
            total += weight
            absolute_total += abs(weight)
            chosen += weight * _along_row(terms, action, constants[action], points, place, inner)
        idle = _along_row(terms, size, constants[size], points, place, inner)
        velocity = idle + chosen * _per_total(total, absolute_total, beta)
        slab.speeds[uint64(at) + place] = scale * rows.per_width[axis, place] * velocity


@fused
def _outflows(
    rows: Rows,
    slab: Slab,
    start: int,
    count: int,
    starts: tuple[Axes, Axes, Axes, Axes],
    density: Floats,
    step: float,
    least_mass: float,
) -> None:
    """Fill the tile for `count` cells of a row, from the place `start` on."""
    size, inner, length = len(rows.axes), len(rows.inner), len(rows.volumes)
    values, speeds, tile = slab.values, slab.speeds, slab.tile
    uppers, lowers, aboves, belows = starts
    # The κ = 1/3 scheme weighs the slope toward a face twice as much as that away from it.
    up, down = 1 / (3 + 3 * rows.growth), rows.growth / (3 + 3 * rows.growth)
    per_growth = 1 / rows.growth
    for lane in range(uint64(count)):
        place = uint64(start) + lane
        value = values[uint64(length) + place]
        above = below = 0.0
        for axis in range(size):
            source = values if axis < inner else density
            ahead = source[uint64(aboves[axis]) + place] - value
            behind = source[uint64(belows[axis]) + place] - value
            if axis < inner:
                ahead *= rows.is_open[2 * axis, place]
                behind *= rows.is_open[2 * axis + 1, place]
            above, below = max(above, max(ahead, behind)), min(below, min(ahead, behind))
            tile[uint64(2 * axis * TILE) + lane] = up * ahead
            tile[uint64((2 * axis + 1) * TILE) + lane] = down * behind
        lowest, highest = rise_limits(above, below)

        leaving = outflow = 0.0
        for axis in range(size):
            at_up, at_down = uint64(2 * axis * TILE) + lane, uint64((2 * axis + 1) * TILE) + lane
            ahead, behind = tile[at_up], tile[at_down]
            upward = max(speeds[uint64(uppers[axis]) + place], 0.0)
            downward = max(-per_growth * speeds[uint64(lowers[axis]) + place], 0.0)
            leaving += upward + downward
            upward *= value + min(max(2 * ahead - behind, lowest), highest)
            downward *= value + min(max(2 * behind - ahead, lowest), highest)
            outflow += upward + downward
            tile[at_up], tile[at_down] = upward, downward

        # No cell gives away more than diffusion leaves it, so any step keeps the mass and the sign.
        diffusing = tile[uint64((2 * size + 1) * TILE) + lane]
        content = value * max(1 - step * diffusing, 0.0)
        longest = step if value >= LEAST_MOVING_DENSITY else 0.0
        duration = min(longest, content / (outflow + 1e-300))
        tile[uint64(2 * size * TILE) + lane] = max(content - duration * outflow, 0.0)
        for side in range(2 * size):
            tile[uint64(side * TILE) + lane] *= duration
        stiffness = 2 * leaving + diffusing if value * rows.volumes[place] > least_mass else 0.0
        at_stiffness = uint64((2 * size + 2) * TILE) + lane
        # Without the `abs`, the compiler would store only where it grows, which is far slower.
        tile[at_stiffness] = abs(max(tile[at_stiffness], stiffness))


@outlined
def _add(target: Floats, at: int, source: Floats, start: int, count: int, factor: float) -> None:
    """target[at:][:count] += factor × source[start:][:count], but for what falls off its ends."""
    skipped = max(-at, 0)
    into, out_of = uint64(at + skipped), uint64(start + skipped)
    for lane in range(uint64(max(min(count, len(target) - at) - skipped, 0))):
        target[into + lane] += factor * source[out_of + lane]
