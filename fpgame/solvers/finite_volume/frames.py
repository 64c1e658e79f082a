"""A frame places a group's grid among its states, by x = L ξ + c, and moves it with the density.

`Frame` stands still, `AffineFrame` follows the first-order equation, and `BoxFrame` the equation
with diffusion.
"""

from functools import reduce
from typing import ClassVar, NamedTuple, cast

import numpy as np

from fpgame.common import Floats
from fpgame.compiled import borrowing, compiled, outlined
from fpgame.geometry import series
from fpgame.model.group import Group
from fpgame.model.initial import InitialDensity
from fpgame.model.rule import Field, Rule
from fpgame.numerics.remap import remap_lines
from fpgame.solvers.finite_volume.diffusion import Diffusion
from fpgame.solvers.finite_volume.flux import COURANT, Axes, Opponents, mapped, velocities
from fpgame.solvers.finite_volume.grid import Grid, box_placement, placed

FITTED_REACH, CROWDED_REACH = 0.875, 0.94
"""How far in ξ a density's outline reaches after a fit, and how far before the next. On 64 cells
that leaves four, and then two, for the tails that the scheme adds."""
SLIVER_STRAIGHTNESS = 0.7
"""A density that is less straight has flattened onto a curve."""
SLIVER_SLANT, LOGIT_SLANT = 0.1, 0.5
"""The slant against the grid lines that a sliver may have, and any density under logit choice.
Less would cost more remaps, each of which smears a little."""
COLLAPSED_WIDTH = 1e-9
"""A frame shrinks no further, relative to the states: round-off would swamp its velocities."""
FRAME_TOLERANCE = 2e-6
"""The mean state's relative error in one step, on 64 cells: a hundredth of what m may have. At
four times that, the steps' errors would disturb the order of a study of the cells."""
LEAST_LOG_STATE = -500.0
"""A state this small adds nothing to a sum. Its logarithm falls on, but its value stays here."""

TAIL_MASS = 1e-6
"""The mass beyond the point where a diffusing density is taken to end."""
LEAST_GAP, WIDEST_GAP, PARKED_GAP = 0.03, 0.09, 0.25
"""Between a wall and the tail, as shares of the box. Within that range the wall is left alone."""
PARKING_TIME = 200.0
"""In time scales. A wall that has got nowhere for so long is parked, since it would otherwise
dither for ever around a stationary density, and smear it."""


class Movement(NamedTuple):
    """The rates of change of a frame's state and of its placement, and L⁻¹."""

    state_rate: Floats
    motion: Floats
    inverse: Floats


class Frame:
    """A fixed placement [L | c]. Moving frames keep in `state` what is integrated in time."""

    is_moving: ClassVar[bool] = False
    courant: ClassVar[float] = COURANT["muscl"]
    """The share of a cell that may flow out in a forward Euler step."""

    def __init__(self, state: Floats) -> None:
        self.state = state
        self.is_thin = False
        """Whether the density is so thin that a step's error could show in its position."""

    def placement(self, state: Floats) -> Floats:
        return state

    def movement(self, state: Floats, field: Field) -> Movement:
        still = np.zeros_like(state)
        return Movement(still, still, np.linalg.inv(state[:, :-1]).astype(float))

    def refit(self, density: Floats) -> Floats:
        """Between steps, fit the grid to the population again; return the density on it."""
        return density

    def look_ahead(self, density: Floats, opponents: Opponents) -> float:
        """Plan the next step from its start, and return the longest that the frame can bear."""
        return np.inf

    def steer(self, step: float) -> None:
        """Carry out that plan in a step of this length."""

    def step_error(self, change: Floats) -> float:
        """The size of an error in `state`, where 1 is just acceptable."""
        return 0.0


class AffineFrame(Frame):
    """It moves with the linear part of the drift: x = σ + B (ξ − ξ̄), where ξ̄ is the density's mean.

    Marker characteristics ride along. The frame's motion is the least-squares fit of their
    velocities, so the density's mean and covariance stand still in ξ, and only the drift's
    curvature moves mass between cells. Further markers outline the support; when one nears a wall,
    the masses are remapped to a grid that fits again.

    The columns of `state` are σ, then B, then the markers' ξ − ξ̄. Under proportional choice
    x = exp(σ) ∘ (1 + B (ξ − ξ̄)) instead, which keeps the digits of a state that dies out.
    """

    is_moving = True
    courant = 0.8  # Only the far tails come near it, since the bulk nearly stands still.

    def __init__(self, group: Group, grid: Grid, box: Floats, largest_payoff: float) -> None:
        self._grid = grid
        self._rule = group.rule
        self._beta = group.rule.choice.beta
        self._is_in_logs = group.rule.choice.is_scale_invariant
        self._tolerance = grid.step_tolerance(FRAME_TOLERANCE)
        # What errors of σ and of B are measured against. Each refit sets them.
        self._position_scale = self._shape_scale = 1.0

        initial = cast(InitialDensity, group.initial)
        nodes, self._weights = initial.quadrature(5 if len(grid.axes) <= 3 else 3)
        mean = self._weights @ nodes
        self._choice_length = float(group.rule.choice.length(mean))
        self._least_size = max(
            np.abs(initial.bounds).max(), min(self._choice_length, largest_payoff)
        )
        markers = (np.concatenate([nodes, initial.outline()]) - mean).T / box.diagonal()[:, None]
        self._first_nodes = markers[:, : len(nodes)]
        self._centre = (mean - box[:, -1]) / box.diagonal()
        if self._is_in_logs:
            columns = [np.log(mean), box[:, :-1] / mean[:, None], markers]
        else:
            columns = [mean, box[:, :-1], markers]
        super().__init__(np.ascontiguousarray(np.column_stack(columns)))

    def placement(self, state: Floats) -> Floats:
        placement = np.empty((len(state), len(state) + 1))
        _place(state, self._centre, self._beta, placement)
        return placement

    def movement(self, state: Floats, field: Field) -> Movement:
        size, axes = len(state), self._grid.axes
        found = Movement(np.zeros(state.shape), np.empty((size, size + 1)), np.zeros((size, size)))
        _affine_movement(state, self._centre, self._weights, field, self._beta, axes, *found)
        return found

    def look_ahead(self, density: Floats, opponents: Opponents) -> float:
        rate = self.movement(self.state, self._rule.field(opponents.payoffs)).state_rate
        # No marker may reach a wall.
        speeds = self._markers(rate)
        room = 1 - np.sign(speeds) * self._marker_places()
        approach = (np.abs(speeds) / room).max()
        # Nor may a forward Euler stage, a sixth of the step, shrink the frame by more than half.
        shrinking = self._rule.fastest_decay(opponents.table)
        if self._is_in_logs:
            shrinking = max(shrinking, np.abs(rate[:, 0]).max())
        return float(1 / max(approach, shrinking / 3, 1e-300))

    def step_error(self, change: Floats) -> float:
        position_error = np.abs(change[:, 0]).max() / self._position_scale
        shape_error = np.abs(self._shape(change)).max() / self._shape_scale
        return float(np.maximum(position_error, shape_error)) / self._tolerance

    def refit(self, density: Floats) -> Floats:
        size = 1.0 if self._is_in_logs else max(np.abs(self.state[:, 0]).max(), self._least_size)
        shape = self._shape(self.state)
        left, widths, right = np.linalg.svd(shape)
        if widths[-1] < COLLAPSED_WIDTH * size:
            shape += left * np.maximum(COLLAPSED_WIDTH * size - widths, 0) @ right
        is_sliver = self._straightness() < SLIVER_STRAIGHTNESS
        self._set_error_scales(size, widths, is_sliver)

        # Logit drifts squeeze so unevenly that their grids are sheared from the start.
        may_shear = is_sliver or not self._is_in_logs
        if not may_shear and np.abs(self._marker_places()).max() <= CROWDED_REACH:
            return density
        # Gram–Schmidt on the frame's axes, longest first. A sliver then lies along a grid line,
        # and squeezing it further does not smear it lengthwise.
        remaining = list(self._grid.axes)
        while remaining:
            axis = max(remaining, key=lambda column: float(shape[:, column] @ shape[:, column]))
            shear = np.eye(len(shape))[axis]
            if may_shear:
                shear[remaining] = shape[:, axis] @ shape[:, remaining]
                shear /= shear[axis]
            remaining.remove(axis)
            is_crowded = np.abs(self._marker_places()[axis]).max() > CROWDED_REACH
            slant = np.abs(shear[remaining]).sum()
            if is_crowded or slant > (SLIVER_SLANT if is_sliver else LOGIT_SLANT):
                density = self._refit_axis(density, axis, shear)
        return density

    def _set_error_scales(self, size: float, widths: Floats, is_sliver: bool) -> None:
        """From the `size` of the states, and the frame's principal `widths`, which fall."""
        unit = 1.0 if self._is_in_logs else min(size, self._choice_length)
        self._position_scale = unit
        self.is_thin = False
        if not is_sliver and widths[-1] > series.THINNEST * size:
            # While a thin density can still be seen, it must lie right to a hundredth of its width.
            allowed = 0.01 * widths[-1] / FRAME_TOLERANCE
            self._position_scale = min(max(allowed, 0.01 * unit), unit)
            self.is_thin = allowed < 20 * unit  # The errors of many steps add up.
        # The shape sets the variance, which needs fewer digits than m, and none once it is tiny.
        self._shape_scale = 30 * (widths[0] + 100 * COLLAPSED_WIDTH * size)

    def _straightness(self) -> float:
        """1 while the density is an affine image of its start, and 0 once it lies on a curve."""
        now, first = self._markers(self.state)[:, : len(self._weights)], self._first_nodes
        covariances = [
            a * self._weights @ b.T for a, b in [(now, first), (now, now), (first, first)]
        ]
        between, of_now, of_first = np.linalg.det(covariances)
        return float(abs(between) / np.sqrt(of_now * of_first))

    def _refit_axis(self, density: Floats, axis: int, shear: Floats) -> Floats:
        """Replace ξ[axis] by `shear` · ξ, scaled and shifted so that the outline fills the grid."""
        shape, markers = self._shape(self.state), self._markers(self.state)
        sheared = shear @ markers
        scale = 2 * FITTED_REACH / np.ptp(sheared)
        centre = -FITTED_REACH - scale * sheared.min()
        row = np.append(scale * shear, centre - scale * shear @ self._centre)

        # The frame changes inversely, so that every point keeps its state.
        column = shape[:, axis].copy()
        shape -= np.outer(column, shear)
        shape[:, axis] = column / scale
        markers[axis] = scale * sheared
        self._centre[axis] = centre
        return sheared_masses(density, self._grid, axis, row)

    def _marker_places(self) -> Floats:
        return self._markers(self.state) + self._centre[:, None]

    def _shape(self, state: Floats) -> Floats:
        return state[:, 1 : 1 + len(state)]

    def _markers(self, state: Floats) -> Floats:
        return state[:, 1 + len(state) :]


@borrowing
def _place(state: Floats, centre: Floats, beta: float | None, placement: Floats) -> None:
    size = len(centre)
    # If all states fade, their ratios still count, so they are lifted together.
    lift = np.inf
    for row in range(size):
        lift = min(lift, max(LEAST_LOG_STATE / 2 - state[row, 0], 0.0))
    for row in range(size):
        mean = state[row, 0]
        scale = 1.0
        if beta is None:
            mean = scale = np.exp(max(mean + lift, LEAST_LOG_STATE))
        placement[row, size] = mean
        for axis in range(size):
            placement[row, axis] = scale * state[row, 1 + axis]
            placement[row, size] -= placement[row, axis] * centre[axis]


@compiled
def _affine_movement(
    state: Floats,
    centre: Floats,
    weights: Floats,
    field: Field,
    beta: float | None,
    axes: Axes,
    rate: Floats,
    motion: Floats,
    inverse: Floats,
) -> None:
    """Fill in a `Movement`, whose `rate` and `inverse` begin as zeros."""
    size, count = len(axes), state.shape[1] - 1 - len(axes)
    shape, markers = np.empty((size, size)), np.empty((size, count))
    about_mean, origin = np.empty((size, size + 1)), np.empty(size)
    for row in range(size):
        origin[row] = 0.0
        inverse[row, row] = 1.0
        for axis in range(size):
            shape[row, axis] = state[row, 1 + axis]
        for marker in range(count):
            markers[row, marker] = state[row, 1 + size + marker]
    _place(state, origin, beta, about_mean)
    drifts = velocities(about_mean, markers, field, beta, axes)
    _divide(inverse, shape)

    # The affine map that best takes the weighted markers to their drifts, by the normal equations.
    normal = np.empty((size + 1, size + 1))
    _inner_products(markers, markers, weights, normal)
    _inner_products(drifts, markers, weights, motion)
    _divide(motion, normal)

    for action in range(size):
        scale = 1.0
        growth = 0.0
        if beta is None:
            scale = about_mean[action, size]
            growth = motion[action, size] / scale
        rate[action, 0] = motion[action, size] / scale
        # What the fit misses of a marker's drift moves it across the grid.
        for marker in range(count):
            drifts[action, marker] -= mapped(motion, action, markers, marker, axes)
        for axis in range(size):
            rate[action, 1 + axis] = motion[action, axis] / scale - growth * state[action, 1 + axis]
            motion[action, size] -= motion[action, axis] * centre[axis]
            inverse[axis, action] /= scale
            for marker in range(count):
                rate[axis, 1 + size + marker] += inverse[axis, action] * drifts[action, marker]


@outlined
def _inner_products(left: Floats, right: Floats, weights: Floats, products: Floats) -> None:
    """Between the rows of two arrays, over the `weights`. A row past the last counts as ones."""
    for row in range(len(products)):
        for column in range(products.shape[1]):
            total = 0.0
            for node in range(len(weights)):
                first = left[row, node] if row < len(left) else 1.0
                second = right[column, node] if column < len(right) else 1.0
                total += weights[node] * first * second
            products[row, column] = total


@outlined
def _divide(numerator: Floats, matrix: Floats) -> None:
    """numerator ← numerator · matrix⁻¹, by Gauss–Jordan on the columns, which spoils the matrix.

    LAPACK's call costs more than this sum, and takes seconds to compile.
    """
    size = len(matrix)
    for row in range(size):
        pivot = row
        for column in range(row, size):
            if abs(matrix[row, column]) > abs(matrix[row, pivot]):
                pivot = column
        # This row itself comes last, since it holds the multipliers for all the others.
        for other in range(len(numerator) + size - row):
            below = size - 1 - (other - len(numerator))
            line = numerator[other] if other < len(numerator) else matrix[below]
            share = line[pivot] / matrix[row, pivot]
            for column in range(size):
                if column != pivot:
                    line[column] -= share * matrix[row, column]
            line[pivot] = line[row]
            line[row] = share


def sheared_masses(masses: Floats, grid: Grid, axis: int, row: Floats) -> Floats:
    """The masses on the same unit grid after ξ[axis] is replaced by `row` · (ξ, 1).

    Each grid line along that axis is remapped by itself. What would fall outside lands in its ends.
    """
    cells = grid.cells_per_axis
    middles = (2 * np.arange(cells) + 1) / cells - 1
    across = [row[other] * middles for other in grid.axes if other != axis]
    shifts = reduce(np.add.outer, across[::-1]).ravel() + row[-1]
    firsts = ((-1 - shifts) / row[axis] + 1) * cells / 2
    # The axes that run slower than this one, itself, and those that run faster.
    lines = masses.reshape(-1, cells, cells**axis).mT

    def remapped(part: Floats) -> Floats:
        positive = np.maximum(part, 0, order="C").reshape(-1, cells)
        moved = np.zeros(positive.shape)
        remap_lines(positive, firsts, 1 / row[axis], moved)
        return moved.reshape(lines.shape).mT.ravel()

    # FiPy's schemes leave negative masses, which a remap does not take.
    return remapped(lines) - remapped(-lines) if masses.min() < 0 else remapped(lines)


class BoxFrame(Frame):
    """An upright box, so that a wall can rest on an axis. `state` is its lower and upper corner.

    The walls move with each coordinate's mean and spread, at a constant speed during a step. One
    that is too near its tail gains `stride` cells more, which the scheme must carry mass across.
    """

    is_moving = True

    def __init__(
        self, rule: Rule, grid: Grid, diffusion: Diffusion, corners: Floats, stride: float
    ) -> None:
        super().__init__(corners)
        self._rule = rule
        self._grid = grid
        self._diffusion = diffusion
        self._stride = stride
        # All of these are `[wall, axis]`, as the corners are.
        self._speeds = self._planned_speeds = self._planned_strides = np.zeros_like(corners)
        self._anchors = corners
        self._anchored_at = np.zeros_like(corners)

    def placement(self, state: Floats) -> Floats:
        return box_placement(*state)

    def movement(self, state: Floats, field: Field) -> Movement:
        inverse = np.diag(2 / (state[1] - state[0]))
        return Movement(self._speeds, box_placement(*self._speeds), inverse)

    def look_ahead(self, density: Floats, opponents: Opponents) -> float:
        masses = density * self._grid.volumes
        field = self._rule.field(opponents.payoffs)
        middle = self.state.mean(axis=0)
        size = max(float(self._rule.choice.length(middle)), np.abs(middle).sum())
        # The rate at which states change by their own size.
        rate = np.abs(field.chosen_inflow).max() / size + self._rule.fastest_decay(opponents.table)

        # A wall that would only creep stays, so that a stationary density can come to rest.
        speeds = self._following_speeds(masses, opponents, field)
        is_parked = self._time_in_place(opponents.time) * rate > PARKING_TIME
        is_creeping = np.abs(speeds) <= 0.01 * rate * self._widths
        self._planned_speeds = np.where(is_parked | is_creeping, 0.0, speeds)

        # Walls give way quickly and close in slowly, since too little room is the worse fault.
        layers = self._grid.marginals(masses)
        from_each_wall = np.array([layers, layers[:, ::-1]]).cumsum(axis=2)
        gaps = (from_each_wall < TAIL_MASS).mean(axis=2)
        widest = np.where(is_parked, PARKED_GAP, WIDEST_GAP) + 1 / self._grid.cells_per_axis
        self._planned_strides = np.select([gaps < LEAST_GAP, gaps > widest], [1.0, -0.25])

        # The plan holds for half a time scale, or until the box has stretched by a quarter.
        stretching = np.abs((speeds[1] - speeds[0]) / self._widths).max()
        return float(1 / max(2 * rate, 4 * stretching, 1e-300))

    def steer(self, step: float) -> None:
        outward = np.array([[-1.0], [1.0]])
        gained = outward * step * self._planned_speeds
        gained = np.where(self._planned_strides > 0, np.maximum(gained, 0), gained)
        gained += self._planned_strides * (self._stride * self._widths / self._grid.cells_per_axis)
        self._speeds = np.maximum(outward * gained, self._rule.choice.floor - self.state) / step

    @property
    def _widths(self) -> Floats:
        return np.asarray(self.state[1] - self.state[0])

    def _time_in_place(self, time: float) -> Floats:
        """How long each wall has stayed within a tenth of the box and two cells of one place."""
        reach = (0.1 + 2 / self._grid.cells_per_axis) * self._widths
        has_left = np.abs(self.state - self._anchors) > reach
        self._anchors = np.where(has_left, self.state, self._anchors)
        self._anchored_at[has_left] = time
        return time - self._anchored_at

    def _following_speeds(self, masses: Floats, opponents: Opponents, field: Field) -> Floats:
        """The speeds of the walls that keep each coordinate's mean and variance fixed in ξ."""
        grid = self._grid
        placement = self.placement(self.state)
        states = placed(placement, grid.centres)
        drift = velocities(placement, grid.centres, field, self._rule.choice.beta, grid.axes).T
        spreading = self._diffusion.tensors(placement, opponents).diagonal()
        centre = masses @ states
        # A cell's own variance keeps the ratio finite when all the mass is in one.
        variance = masses @ (states - centre) ** 2 + (self._widths / grid.cells_per_axis) ** 2 / 12
        stretch = masses @ (drift * (states - centre) + spreading) / variance
        return np.asarray(masses @ drift + stretch * (self.state - centre))
