"""The density of a group on ever finer grids, and its L1 error."""

import numpy as np
from scipy.special import gammaln

from fpgame.common import Floats, Progress, silent
from fpgame.errors import InputError
from fpgame.geometry.mesh import TensorGrid
from fpgame.geometry.series import CloudSeries, GridSeries
from fpgame.model.case import Case
from fpgame.model.group import Group
from fpgame.model.rule import Moves
from fpgame.numerics.extrapolation import richardson_error
from fpgame.numerics.refinement import Approximation, Hierarchy, Levels, refine_to_goal
from fpgame.numerics.ssprk import EULER_STEPS
from fpgame.results.history import RESOLVED
from fpgame.solvers.kinetic.axis import axis_holding
from fpgame.solvers.kinetic.basis import Basis, distinct_moves, mixes_outcomes, moves_of
from fpgame.solvers.kinetic.cells import CellMasses, Grading
from fpgame.solvers.kinetic.evolution import clock_at
from fpgame.solvers.kinetic.moments import MomentRun
from fpgame.solvers.kinetic.moving_box import MovingBox, OverBudget

KINETIC_CELLS = {2: 64, 3: 32}
"""Along each axis, by the number of actions. They resolve a smooth start."""
GRID_MEAN_GOAL = {2: 1e-4, 3: 5e-4}
"""For the gap between the true mean strategy and that of the last cell masses: what the usual
cells reach for a smooth density. Users who integrate an export should get m back."""
USUAL_GRID_BUDGET, FINER_GRID_BUDGET, ASKED_GRID_BUDGET = 1.5, 5.0, 500.0
"""The seconds for the usual grid, for a finer one that would resolve every snapshot, and for one
that the case asks for."""
MAX_MASSES = 5e7
"""Cells times snapshots: 400 MB."""
UNGRADED = 100.0
"""A depth of grading at which the cells are all but equal."""


def check_grid_size(case: Case, group: Group) -> None:
    """Refuse cell masses that would not fit in memory, and name the key that is to blame."""
    asked, snapshots = case.solver.cells, len(case.times)
    cells = asked or KINETIC_CELLS[group.action_count] // 2
    if snapshots * float(cells) ** group.action_count <= MAX_MASSES:
        return
    if asked is None:
        most = int(MAX_MASSES / cells**group.action_count)
        problem = f"must be at most {most:,} for the density to be kept at each"
        raise InputError(f"{problem}; lower it, or solve with density=False", "time.snapshots")
    most = int((MAX_MASSES / snapshots) ** (1 / group.action_count))
    problem = f"must be at most {most} with {snapshots} snapshots"
    raise InputError(f"{problem}; lower it, or time.snapshots", "solver.cells")


def follow_density(
    case: Case,
    run: MomentRun,
    index: int,
    times: Floats,
    cloud: CloudSeries | None,
    progress: Progress,
) -> tuple[GridSeries, Floats] | None:
    """The grid of the group with this `index`, and its L1 error at each time.

    None if the games are too many for even a coarse grid.
    """
    try:
        hierarchy = GridHierarchy(case, run, index, times, cloud)
    except OverBudget:
        return None
    # Its errors are in units of what they may be, so the goal is 1.
    return refine_to_goal(hierarchy, 1.0, FINER_GRID_BUDGET, progress=progress).result


class GridHierarchy(Hierarchy[tuple[GridSeries, Floats]]):
    """Grids with twice the cells of the last along each axis.

    Each snapshot should be resolved, and the last should have the true mean strategy. A *miss* is
    the factor by which one of these fails. Some always will, so the error that is held against the
    goal 1 is the least miss.
    """

    def __init__(
        self, case: Case, run: MomentRun, index: int, times: Floats, cloud: CloudSeries | None
    ) -> None:
        basis = run.evolution.bases[index]
        self._case, self._group, self._cloud = case, basis.group, cloud
        self._intervals, self._clock = run.intervals(case), clock_at(case, times)
        self._final_mean = run.strategies[index][0, -1]
        moves = moves_of(basis.group, np.hstack(case.tables_of(basis.group)), basis.step)
        self._walls = _walls(basis.group, moves, self._clock[-1])
        self._grading_depths = _grading_depths(basis, moves, run.places[index])
        self._moves = distinct_moves(moves)
        self._solved: dict[int, list[CellMasses]] = {}
        self._games: dict[int, int] = {}
        self._distances: dict[int, Floats] = {}
        self._misses, self._gains = np.zeros(0), np.zeros(0)
        """On the finest grid so far, and the factors by which twice the cells may lower them."""

        # Only a run tells how often K must be applied, so the coarsest grid serves as a trial.
        asked, usual = case.solver.cells, KINETIC_CELLS[basis.group.action_count]
        self._first = asked or usual
        trial = max(self._first // 4, 2)
        if asked is None:
            self._snapshots(trial, silent, most_seconds=2 * USUAL_GRID_BUDGET)
            if self.cost((0,)) > USUAL_GRID_BUDGET:
                self._first = usual // 2
        else:
            self._check_asked_cost(trial)
        self.depths = [3 if asked is None else 1]

    def cost(self, levels: Levels) -> float:
        finest = self._first * 2 ** levels[0]
        if len(self._clock) * finest**self._group.action_count > MAX_MASSES:
            return np.inf
        unsolved = {finest // 4, finest // 2, finest} - self._solved.keys()
        # Judging a snapshot costs about as much as two games.
        return sum(
            (self._expected_games(cells) + 2 * len(self._clock)) * self._game_seconds(cells)
            for cells in unsolved
        )

    def least_error(self, levels: Levels) -> float:
        """Each miss that these cells may mend earns them its share of the budget.

        Cells on the way to finer ones that may help are judged too, and often end that hope.
        """
        doublings = np.log2(self._first * 2 ** levels[0] / max(self._solved))
        hoped = (self._misses / self._gains**doublings)[self._misses > 1]
        share = np.sum(hoped <= 1) / max(len(self._misses), 4)
        if self.cost(levels) <= share * FINER_GRID_BUDGET:
            return float(hoped.min())
        return self.least_error((levels[0] + 1,)) if levels[0] + 1 < self.depths[0] else np.inf

    def solve(self, levels: Levels, progress: Progress) -> Approximation[tuple[GridSeries, Floats]]:
        cells = self._first * 2 ** levels[0]
        self._snapshots(max(cells // 4, 2), silent)
        self._snapshots(cells // 2, silent)
        fine = self._snapshots(cells, progress)
        last, previous = self._changes(cells), self._changes(cells // 2)
        # Only the choice is of second order and the remapping of third, so the order may lie
        # between. The factor is Roache's, for three grids.
        errors = np.minimum(1.25 * richardson_error(last, previous, ratio=2, order=2.5), 2)
        if self._cloud is not None:
            for index in np.flatnonzero(errors < 1):
                by_draws = _error_by_draws(fine[index], self._cloud.stimuli[index])
                errors[index] = max(errors[index], by_draws)

        self._misses = errors / RESOLVED
        if self._group.initial.has_density:  # Points stay points, which the cloud shows better.
            gap, gap_before = self._mean_gap(cells), self._mean_gap(cells // 2)
            self._misses = np.append(self._misses, gap / GRID_MEAN_GOAL[self._group.action_count])
            last, previous = np.append(last, gap), np.append(previous, gap_before)
        # Convergence speeds up as the cells begin to resolve the density.
        self._gains = np.clip(3 * previous / np.maximum(last, 1e-300), 2, 12)
        least_miss = min(self._misses[self._misses > 1], default=0.0)
        return Approximation((_series(fine), errors), least_miss)

    def _mean_gap(self, cells: int) -> float:
        """How far the mean strategy of the last cell masses is from the true one."""
        box, mass = self._solved[cells][-1]
        mean = mass @ self._group.rule.choice.strategies(box.centres)
        return float(np.abs(mean - self._final_mean).max())

    def _changes(self, cells: int) -> Floats:
        """The L1 distance of each snapshot from that on half the cells."""
        if cells not in self._distances:
            pairs = zip(self._solved[max(cells // 2, 2)], self._solved[cells], strict=True)
            self._distances[cells] = np.array([coarse.distance(fine) for coarse, fine in pairs])
        return self._distances[cells]

    def _snapshots(
        self, cells: int, progress: Progress, most_seconds: float = np.inf
    ) -> list[CellMasses]:
        if cells not in self._solved:
            # The steps are of fourth order and the cells of second, so their errors fall together.
            stride = np.sqrt(2 * KINETIC_CELLS[self._group.action_count] / cells)
            box = MovingBox(
                self._group,
                self._case.finite_step,
                [Grading(cells, depth) for depth in self._grading_depths],
                self._walls,
                stride if self._case.agents.matching == "pairs" else None,
            )
            most_games = most_seconds / self._game_seconds(cells)
            self._solved[cells] = list(
                box.snapshots(self._intervals, self._clock, most_games, progress)
            )
            self._games[cells] = box.games_applied
        return self._solved[cells]

    def _expected_games(self, cells: int) -> float:
        """How often K will be applied, judged by the finest grid so far."""
        known = max(self._games)
        if self._case.agents.matching == "rounds":
            return self._games[known]
        # Long steps shrink with the cells, but no further than to six games in ten stages.
        shortest = 10 / EULER_STEPS * sum(interval.games for interval in self._intervals)
        return min(max(cells / known, 1) * self._games[known], self._games[known] + shortest)

    def _game_seconds(self, cells: int) -> float:
        """The model of cost for applying K once: the call, and 2 ns for each cell remapped."""
        count = self._group.action_count
        outcomes = self._case.tables_of(self._group)[0].shape[1]
        call = 2e-5 if self._case.agents.matching == "pairs" else 5e-5
        moves = self._moves
        remaps = count + outcomes / 2 if mixes_outcomes(moves) else len(moves.gain) * outcomes
        return float(call + 2e-9 * count * remaps * cells**count)

    def _check_asked_cost(self, trial: int) -> None:
        share = self._game_seconds(trial) / self._game_seconds(self._first)
        try:
            self._snapshots(trial, silent, most_seconds=ASKED_GRID_BUDGET * share)
        except OverBudget:
            problem = f"{self._first} cells along each axis are too many for so many games"
            raise InputError(f"{problem}; lower it, or time.end", "solver.cells") from None


def _error_by_draws(masses: CellMasses, points: Floats) -> float:
    """The distance to exact draws that chance does not explain. It sees errors above about 0.1.

    Large moves from a narrow start leave a fine comb, which coarse grids all smooth out alike.
    """
    expected = len(points) * masses.mass
    seen = np.abs(masses.box.binned(points) - expected).sum()
    means = expected[expected > 1e-4]
    whole = np.floor(means)
    # The mean absolute deviation of each Poisson count, and three standard deviations of the sum.
    chance = 2 * np.exp((whole + 1) * np.log(means) - means - gammaln(whole + 1)).sum()
    chance += 3 * np.sqrt(len(points) / 2)
    return float(np.sqrt(max(seen**2 - chance**2, 0)) / len(points))


def _walls(group: Group, moves: Moves, games: float) -> Floats:
    """The corners of a box that nobody leaves."""
    choice = group.rule.choice
    axes = [
        axis_holding(start, moves.gain[..., k], moves.decay[..., k], games)
        for k, start in enumerate(zip(*group.initial.bounds, strict=True))
    ]
    lower = np.maximum([axis.lower for axis in axes], choice.floor)
    upper = np.array([axis.upper for axis in axes])
    return np.array([lower, np.maximum(upper, lower + 1e-3 * choice.length(upper))])


def _grading_depths(basis: Basis, moves: Moves, places: Floats) -> list[float]:
    """For each action, how near to the lower wall mass ever crowds, as a share of the box.

    `places` are the moments of the states along the axes of the basis. Only an axis that is
    logarithmic there is graded here.
    """
    depths = [UNGRADED] * basis.group.action_count
    for k, axis in enumerate(basis.axes):
        if axis.offset is None:
            continue
        mean, spread = places[0, :, k], np.sqrt(places[1, :, k].clip(min=0))
        low = axis.from_unit((mean - 2 * spread).clip(-1, 1))
        high = axis.from_unit((mean + 2 * spread).clip(-1, 1))
        # Well below the floor of the logarithm, finer cells would change no strategy.
        near = low - axis.lower + (axis.lower + axis.offset) / 30
        width = high - low + 4 * moves.gain[..., k].max()
        depths[k] = max(float(np.min(near / (width + near / UNGRADED))), 1e-5)
    return depths


def _series(snapshots: list[CellMasses]) -> GridSeries:
    boxes = [snapshot.box for snapshot in snapshots]
    cells = TensorGrid(tuple(2 * grading.edges - 1 for grading in boxes[0].gradings))
    lower, upper = np.array([box.lower for box in boxes]), np.array([box.upper for box in boxes])
    axes = (upper - lower)[:, :, None] / 2 * np.eye(lower.shape[1])
    masses = np.array([snapshot.mass for snapshot in snapshots])
    return GridSeries(cells, (lower + upper) / 2, axes, masses)
