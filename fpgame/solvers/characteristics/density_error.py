"""The L1 error of a grid's density, in two parts.

`distances` measures the grid against the density that is traced along the computed path of m. That
path has an error of its own, and `displacement_errors` bounds what it does to the traced density.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from fpgame.common import Bools, Floats, Ints
from fpgame.geometry.series import GridSeries, too_thin
from fpgame.geometry.smoothing import DISJOINT
from fpgame.model.choice import Choice
from fpgame.model.group import MAX_GRID_ACTIONS, Group
from fpgame.model.initial import InitialDensity
from fpgame.results.history import RESOLVED
from fpgame.solvers.characteristics.equations import Piecewise
from fpgame.solvers.characteristics.flow import STEP_TOLERANCE, MeanPath, carry
from fpgame.solvers.characteristics.quadrature import LimitMoments

SAMPLE_SIZES = (128, 512, 2048, 8192, 32768)
"""The first settles most verdicts. The last is about as dear as tracing a whole grid."""
CANDIDATES_PER_DRAW = 8
"""With so many filled cells to choose each draw from, the first choice adds little to the noise."""


class DensityQuery(NamedTuple):
    """Where and when the exact density is wanted, and the relative tolerance of positions."""

    states: Floats
    time: float
    tolerance: float


DensityOracle: TypeAlias = Callable[[Sequence[DensityQuery]], list[Floats]]


def distances(exact: DensityOracle, choice: Choice, grid: GridSeries, times: Floats) -> Floats:
    """Each snapshot's Σ V |f − f_exact| at the cells' centres, plus the mass that it misses.

    A sample of the cells stands for all. It grows until the verdict on `RESOLVED` is beyond doubt.
    """
    errors = np.zeros(len(times))
    is_settled = np.zeros(len(times), dtype=bool)
    tolerances = tracing_tolerances(choice, grid, 1e-3)
    scales = np.linalg.det(grid.axes)

    def estimate(snapshots: Ints, size: int) -> None:
        at_once = 4 * SAMPLE_SIZES[-1] // size  # This bounds the memory.
        for first in range(0, len(snapshots), at_once):
            some = snapshots[first : first + at_once]
            samples = [
                sample_cells(grid.mass[index], grid.geometry.dimension, size) for index in some
            ]
            queries = []
            for index, (cells, _) in zip(some, samples, strict=True):
                states = grid.to_stimuli(index, grid.geometry.centroids_of(cells))
                queries.append(DensityQuery(states, times[index], tolerances[index]))
            for index, (cells, chances), values in zip(some, samples, exact(queries), strict=True):
                volumes = scales[index] * grid.geometry.volumes[cells]
                gaps = grid.mass[index, cells] - volumes * values
                errors[index], is_settled[index] = _from_sample(gaps, chances)

    # A grid that had to be widened is mostly far off, which a few cells show.
    estimate(np.flatnonzero(is_widened(grid)), 30)
    is_settled[:] = errors >= 1
    for size in SAMPLE_SIZES:
        estimate(np.flatnonzero(~is_settled), size)
    return errors.clip(max=DISJOINT)


def is_widened(grid: GridSeries) -> Bools:
    """For each snapshot, whether the grid is as thin as can be stored, and so was thinner."""
    return too_thin(grid.origin, grid.axes * 0.99)


def tracing_tolerances(choice: Choice, grid: GridSeries, part: float) -> Floats:
    """For each snapshot, the relative tolerance that places a point to this `part` of a cell."""
    narrowest = grid.geometry.volumes.min() ** (1 / grid.geometry.dimension)
    widths = narrowest * np.linalg.svdvals(grid.axes)[:, -1]
    heaviest = grid.geometry.centroids_of(grid.mass.argmax(axis=1))
    centres = grid.origin + np.vecdot(grid.axes, heaviest[:, None])
    lengths = np.maximum(choice.length(centres), np.abs(centres).sum(axis=1))
    return np.asarray(part * widths / lengths).clip(10 * STEP_TOLERANCE, part / 100)


def sample_cells(mass: Floats, dimension: int, size: int) -> tuple[Ints, Floats]:
    """About `size` cells, and the chance that each had of being drawn."""
    if size >= len(mass):
        return np.arange(len(mass)), np.ones(len(mass))
    # To weigh every cell of a large grid would cost more than the tracing. So the sample is drawn
    # from a far larger one, in which all cells are equally likely.
    # About as many cells as hold the mass. `@` would wake the threads of BLAS.
    filled = 1 / np.einsum("i,i", mass, mass)
    thinning = max(int(filled / (CANDIDATES_PER_DRAW * size)), 1)
    candidates = (thinning * _stratified(len(mass) / thinning)).astype(np.int64)
    chances = size * _importance(mass, candidates, dimension)
    is_certain = chances >= 1
    totals = np.cumsum(chances * ~is_certain)
    drawn = np.append(np.flatnonzero(is_certain), totals.searchsorted(_stratified(totals[-1])))
    return candidates[drawn], np.minimum(chances[drawn], 1) / thinning


@lru_cache(maxsize=4)
def _stratified(length: float) -> Floats:
    """One point in each unit up to `length`, at irregular places, so that no row is favoured."""
    strata = np.arange(np.ceil(length))
    golden_ratio = (5**0.5 - 1) / 2
    points = strata + (strata**2 * golden_ratio + 0.5) % 1
    return np.asarray(points[points < length])


def _importance(mass: Floats, cells: Ints, dimension: int) -> Floats:
    """These cells' shares of a sample. Errors lie on a density's flanks, and where it is rough."""
    side = round(len(mass) ** (1 / dimension))
    own = mass[cells]
    curvature = 2 * dimension * own
    for stride in side ** np.arange(dimension):  # On a mesh these are no neighbours, at no harm.
        curvature -= mass.take(cells - stride, mode="clip") + mass.take(cells + stride, mode="clip")
    parts = [(0.2, np.abs(own)), (0.35, np.sqrt(np.abs(own))), (0.4, np.abs(curvature))]
    return np.asarray(sum(share / part.sum() * part for share, part in parts) + 0.05 / len(cells))


def _from_sample(gaps: Floats, chances: Floats) -> tuple[float, bool]:
    """Horvitz and Thompson's estimate, and whether it is settled. If not, it is an upper bound."""
    gaps = np.maximum(gaps / chances, -1e9)  # A collapsed density's square would overflow.
    # What the grid has in excess over all, the exact density has outside it or between centres.
    error = np.abs(gaps).sum() + max(gaps.sum(), 0)
    standard_error = 2 * np.sqrt((1 - chances) @ gaps**2)
    doubt = 4 * standard_error
    # To call a density resolved takes more certainty than to deny it.
    leeway = RESOLVED - error if error <= RESOLVED else 4 * (error - RESOLVED)
    if error > DISJOINT or doubt <= min(leeway, error + 2e-3):
        return float(error), True
    return float(error + doubt), False


def displacement_errors(found: LimitMoments, group: Group, times: Floats) -> Floats:
    """At each of the `times`, the L1 distance by which the error of m may move a group's density.

    A few learners are carried along paths that are off by that error. The Jacobian of the flow
    pulls their displacements back to the start, where a shift d moves the density by at most
    Σₖ |dₖ| ∫|∂f₀/∂xₖ|. So a density that has grown thinner than its displacement is `DISJOINT`.
    """
    assert isinstance(group.initial, InitialDensity)
    if len(times) == 0:
        return np.zeros(0)
    times, positions = np.unique(times, return_inverse=True)
    starts = group.initial.sample(np.random.default_rng(0), 16)
    lower, upper = group.initial.bounds

    # Neighbours share their steps, so their differences are free of the errors of those.
    offsets = 1e-5 * (upper - lower)
    with_neighbours = np.concatenate([starts, *(starts + move for move in np.diag(offsets))])
    states, log_volumes = carry(found.path, group, with_neighbours, times, STEP_TOLERANCE)
    states = states.reshape(len(times), -1, *starts.shape)
    jacobians = np.moveaxis(states[:, 1:] - states[:, :1], 1, -1) / offsets
    left, stretches, right = np.linalg.svd(jacobians)
    # Differences cannot show a stretch below their round-off, but the volume, their product, can.
    stretches = np.maximum(stretches, 1e-100)
    log_least = log_volumes[:, : len(starts)] - np.log(stretches[..., :-1]).sum(axis=-1)
    stretches[..., -1] = np.exp(np.clip(log_least, np.log(1e-100), np.log(stretches[..., -1])))
    inverses = right.mT / stretches[..., None, :] @ left.mT

    faced_side = len(found.path.intervals[0].encounter.tables) - 1 - group.side
    faced = next(g for g in found.path.case.groups.values() if g.side == faced_side)
    # Even on the true path, the steps would place a learner only to their tolerance.
    sizes = np.abs(states[:, 0]).max(axis=-1, keepdims=True)
    shifts = STEP_TOLERANCE * sizes * np.abs(inverses).sum(axis=-1)
    for action in range(faced.action_count):
        displaced = carry(_drawn_toward(found, action), group, starts, times, STEP_TOLERANCE)[0]
        shifts += np.abs(np.vecdot(inverses, (displaced - states[:, 0])[..., None, :]))
    each = np.minimum(shifts @ _total_variations(group.initial), DISJOINT)
    return np.asarray(each.mean(axis=1))[positions]


def _drawn_toward(found: LimitMoments, action: int) -> MeanPath:
    """The path with the share of every m that is its error given to one `action`.

    Any error within that bound is a sum of these changes over the actions, with factors up to 1.
    """
    intervals = []
    for interval in found.path.intervals:
        knots, powers = interval.means
        times = interval.encounter.start + knots
        errors = np.transpose([np.interp(times, found.probes, e) for e in found.path_errors.T])
        errors = np.minimum(errors, 1)
        toward = np.eye(powers.shape[-1])[action] - interval.means.at_knots
        changes = errors[..., None] * toward
        if interval.rest < np.inf:
            # The change must rest too, or the learners would have to be stepped to the end.
            is_resting = knots >= interval.rest
            changes[is_resting] = errors[is_resting].max(axis=0)[:, None] * toward[-1]
        powers = powers.copy()
        powers[:, 0] += changes[:-1]
        powers[:, 1] += np.diff(changes, axis=0)
        intervals.append(interval._replace(means=Piecewise(knots, powers)))
    return MeanPath(found.path.case, intervals)


def _total_variations(initial: InitialDensity) -> Floats:
    """∫|∂f₀/∂xₖ| for each action k, from the masses of cells. Jumps count too."""
    lower, upper = initial.bounds
    actions = len(lower)
    if actions <= MAX_GRID_ACTIONS:
        cells = round(10_000 ** (1 / actions))
        masses = initial.cell_masses(list(np.linspace(lower, upper, cells + 1).T))
        masses = masses.reshape((cells,) * actions).T
        along = [np.moveaxis(masses, k, -1) for k in range(actions)]
    else:
        # The marginals have to do. For independent coordinates they give the same.
        cells = 32
        states, weights = initial.scatter(4096, seed=0)
        along = [
            np.histogram(states[:, k], cells, (lower[k], upper[k]), weights=weights)[0]
            for k in range(actions)
        ]
    jumps = [np.abs(np.diff(each, prepend=0, append=0)).sum() for each in along]
    return np.asarray(jumps / ((upper - lower) / cells))
