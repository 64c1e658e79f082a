"""The density of method `characteristics` on a grid that is fitted around it at each snapshot.

A grid starts as the histogram of a cloud of learners. Where its cells are fine enough, the exact
density at their centres then takes the histogram's place.
"""

from typing import NamedTuple

import numpy as np
import scipy  # Its subpackages load on first use.

from fpgame.common import Bools, Floats, Progress, silent
from fpgame.errors import InputError
from fpgame.geometry.binning import binned
from fpgame.geometry.series import THINNEST, CloudSeries, GridSeries
from fpgame.geometry.smoothing import DISJOINT
from fpgame.model.case import Case
from fpgame.model.group import Group
from fpgame.model.initial import InitialDensity
from fpgame.numerics.refinement import Approximation, Hierarchy, Levels, refine_to_goal
from fpgame.results.history import RESOLVED
from fpgame.solvers.characteristics.density_error import (
    DensityQuery,
    displacement_errors,
    is_widened,
    tracing_tolerances,
)
from fpgame.solvers.characteristics.exact_density import ExactDensity
from fpgame.solvers.characteristics.flow import carry
from fpgame.solvers.characteristics.quadrature import LimitMoments

FITTED_CELLS = {2: (48, 96, 144), 3: (20, 28, 40)}
"""By the number of actions: the cells along each axis that are tried in turn."""
MAX_FITTED_CELLS = 50_000_000
"""Over all snapshots. Their masses take 400 MB."""
SECONDS_PER_TRACE = 5e-6
"""The model of cost: what it takes to trace one cell's centre back."""
TRACING_BUDGET = 2.5
"""The seconds that a finer grid may take. The finest in two dimensions fits, at 21 snapshots."""
CLOUD_TOLERANCE = 1e-10
"""Of the steps. It places a learner to a thousandth of the thinnest grid."""


class GridWithErrors(NamedTuple):
    grid: GridSeries
    errors: Floats
    """The L1 error of each snapshot."""


def cells_to_try(case: Case, group: Group) -> tuple[int, ...]:
    """The cells along each axis of the grids for a group. There are none if no grid can hold it."""
    if group.grid_obstacle(smooth=True) is not None:
        return ()
    actions = group.action_count
    counts = FITTED_CELLS[actions] if case.solver.cells is None else (case.solver.cells,)
    most = MAX_FITTED_CELLS / len(case.times)
    if counts[0] ** actions > most:
        problem = f"times the cells may not exceed {MAX_FITTED_CELLS:,}; lower it, or solver.cells"
        raise InputError(problem, "time.snapshots")
    return tuple(cells for cells in counts if cells**actions <= most)


def fitted_grid(
    found: LimitMoments, group: Group, cloud: CloudSeries, *, progress: Progress = silent
) -> GridWithErrors:
    """The coarsest grid that resolves the most snapshots."""
    case = found.path.case
    exact = ExactDensity(case, group.name, found)
    grids = _FittedGrids(found, group, cloud, exact)
    grid, errors = refine_to_goal(grids, RESOLVED, TRACING_BUDGET, progress=progress).result
    left = np.isinf(errors)
    if left.any():
        histograms = GridSeries(grid.geometry, grid.origin[left], grid.axes[left], grid.mass[left])
        errors[left] = exact.error(histograms, case.times[left])
    return GridWithErrors(grid, errors.clip(max=DISJOINT))


class _FittedGrids(Hierarchy[GridWithErrors]):
    """Ever more cells in the same frames. A snapshot that stays a histogram has the error ∞."""

    def __init__(
        self, found: LimitMoments, group: Group, cloud: CloudSeries, exact: ExactDensity
    ) -> None:
        assert isinstance(group.initial, InitialDensity)
        self._group = group
        self._cloud = cloud
        self._exact = exact
        self._times = times = found.path.case.times
        self._cells = cells_to_try(found.path.case, group)
        self.depths = [len(self._cells)]

        outlines = carry(found.path, group, group.initial.outline(), times, CLOUD_TOLERANCE)[0]
        frames = [
            _frame(cloud.stimuli[0], states, outline)
            for states, outline in zip(cloud.stimuli, outlines, strict=True)
        ]
        self._origins = np.array([origin for origin, _ in frames])
        self._axes = np.array([axes for _, axes in frames])
        self._binned: dict[Levels, tuple[GridSeries, Bools]] = {}
        self._best: GridWithErrors | None = None

        is_stored_whole = ~is_widened(self._histograms((0,))[0])
        self._displaced = np.full(len(times), DISJOINT)
        self._displaced[is_stored_whole] = displacement_errors(found, group, times[is_stored_whole])

    def solve(self, levels: Levels, progress: Progress) -> Approximation[GridWithErrors]:
        grid, is_traceable = self._histograms(levels)
        traced = GridWithErrors(grid, np.full(len(self._times), np.inf))
        if self._best is None:
            self._trace(traced, is_traceable, progress)
            self._best = traced
        else:
            may_gain = self._may_gain(levels)
            self._trace(traced, may_gain, progress)
            if np.any(traced.errors <= RESOLVED):  # Only then are the others worth tracing again.
                self._trace(traced, is_traceable & ~may_gain, silent)
            if np.sum(traced.errors <= RESOLVED) > np.sum(self._best.errors <= RESOLVED):
                self._best = traced
        return Approximation(self._best, min(float(self._best.errors.max()), DISJOINT))

    def cost(self, levels: Levels) -> float:
        grid, is_traceable = self._histograms(levels)
        return SECONDS_PER_TRACE * grid.cell_count * int(is_traceable.sum())

    def least_error(self, levels: Levels) -> float:
        """The least of any unresolved snapshot, since to resolve one more is of use."""
        return float(self._displaced[self._may_gain(levels)].min(initial=DISJOINT))

    def _may_gain(self, levels: Levels) -> Bools:
        """The unresolved snapshots that can be traced at these `levels`."""
        assert self._best is not None
        return np.asarray(self._histograms(levels)[1] & (self._best.errors > RESOLVED))

    def _histograms(self, levels: Levels) -> tuple[GridSeries, Bools]:
        """The cloud on this grid, and for each snapshot whether its cells are worth tracing."""
        if levels not in self._binned:
            cloud = self._cloud
            assert cloud.log_density is not None
            cells = self._cells[levels[0]]
            all_axes = self._axes * cells / (cells - 2)  # A spare cell lies beyond each side.
            frames = zip(cloud.stimuli, self._origins, all_axes, strict=True)
            masses = np.array([binned(*frame, cells, cloud.weights) for frame in frames])
            grid = GridSeries.on_unit_grid(cells, self._origins, all_axes, masses)
            # The entropy is the logarithm of the volume that a density takes up. If the histogram
            # takes up half as much again as the density, the cells are too wide for it.
            log_cell = np.log(grid.geometry.volumes[0]) + np.linalg.slogdet(grid.axes).logabsdet
            entropy = scipy.special.entr(masses).sum(axis=1)
            smearing = entropy + log_cell + cloud.log_density @ cloud.weights
            self._binned[levels] = grid, (smearing < np.log(1.5)) & ~is_widened(grid)
        return self._binned[levels]

    def _trace(self, target: GridWithErrors, chosen: Bools, progress: Progress) -> None:
        """Put the exact density in place of the `chosen` histograms, and note their errors."""
        grid, errors = target
        actions = self._group.action_count
        shape = (round(grid.cell_count ** (1 / actions)),) * actions
        tolerances = tracing_tolerances(self._group.rule.choice, grid, 1e-4)
        for index in np.flatnonzero(chosen).tolist():
            histogram = grid.mass[index].reshape(shape)
            volume = grid.volumes(index)[0]
            centres = grid.centres(index).reshape(*shape, -1)
            # Tracing spreads from the cloud's cells for as long as it finds mass.
            at_centres = np.zeros(shape)
            is_traced = np.zeros(shape, dtype=bool)
            is_filled = histogram > 0
            while np.any(scipy.ndimage.binary_dilation(is_filled) & ~is_traced):
                near = scipy.ndimage.binary_dilation(is_filled, iterations=1 + shape[0] // 10)
                new = near & ~is_traced
                query = DensityQuery(centres[new], self._times[index], tolerances[index])
                at_centres[new] = volume * self._exact.values([query])[0]
                is_traced |= new
                is_filled |= at_centres > 1e-12
            mass = _cell_masses(at_centres, histogram, self._cloud.weights.max())
            if mass is not None:
                grid.mass[index] = mass.ravel()
                errors[index] = np.abs(mass - at_centres).sum() + self._displaced[index]
            progress((index + 1) / len(self._times))


def _frame(starts: Floats, states: Floats, outline: Floats) -> tuple[Floats, Floats]:
    """The origin and axes of the least of three boxes: upright, sheared by the flow, or turned."""
    mean = states.mean(axis=0)
    sheared = np.linalg.lstsq(starts - starts.mean(axis=0), states - mean)[0].T
    turned = np.linalg.svd(states - mean, full_matrices=False).Vh.T
    points = (np.concatenate([states, outline]) - mean).T
    least_reach = 4 * THINNEST * max(np.abs(mean).sum(), np.abs(points).max(), 1e-80)
    boxes = []
    for directions in (np.eye(len(mean)), sheared, turned):
        if np.linalg.cond(directions) < 1 / THINNEST:
            directions = directions / np.abs(directions).max(axis=0)
            directions[:, -1] *= np.sign(np.linalg.det(directions))  # Volumes must be positive.
            along = np.linalg.inv(directions) @ points
            low, high = along.min(axis=1), along.max(axis=1)
            reach = np.maximum((high - low) / 2, least_reach)
            boxes.append((mean + directions @ (low + high) / 2, directions * reach))
    return min(boxes, key=lambda box: np.linalg.slogdet(box[1]).logabsdet)


def _cell_masses(at_centres: Floats, histogram: Floats, grain: float) -> Floats | None:
    """Masses from the density at the cells' centres, or None if these miss its shape or its mass.

    `grain` is the mass of one point of the cloud.
    """
    # A spike between the centres shows in the histogram, five deviations above its noise.
    is_off = np.abs(histogram - at_centres) > 5 * np.sqrt(grain * (at_centres + grain))
    mass = np.where(is_off, histogram, at_centres)
    # Second differences of this size belong to a density that is under about three cells thick.
    if any(np.abs(np.diff(mass, 2, axis)).sum() > 0.6 for axis in range(mass.ndim)):
        return None
    # Where a density ends with a jump, the cells on its rim are only partly filled.
    rim = mass * ~scipy.ndimage.binary_erosion(mass > 0)
    if rim.sum() > 0.01:
        mass = mass + rim * np.clip((1 - mass.sum()) / rim.sum(), -0.5, 0.5)
    if abs(1 - mass.sum()) < RESOLVED / 2:
        return np.asarray(mass / mass.sum())
    return None
