"""Method `fipy` as users get it: every run is checked, and default grids are refined as needed.

Each group's grid is refined by itself: first until the moments meet their tolerances, and then for
as long as that is worth it for the density.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fpgame.common import Floats, Progress, part_of, silent
from fpgame.errors import InputError
from fpgame.model.case import Case
from fpgame.numerics.refinement import Approximation, Hierarchy, Levels, refine_to_goal
from fpgame.results.history import RESOLVED, History
from fpgame.results.solution import Solution
from fpgame.solvers import characteristics
from fpgame.solvers.accuracy import Inaccurate, last_good_time
from fpgame.solvers.finite_volume.domains import (
    Cells,
    WallGuard,
    cell_count,
    cell_levels,
    check_size,
    first_cells,
    is_default_grid,
    start_stepper,
)
from fpgame.solvers.finite_volume.estimates import (
    CharacteristicsCheck,
    CoarserRunsCheck,
    RunCheck,
    own_excesses,
)
from fpgame.solvers.finite_volume.precompile import compiling_ahead
from fpgame.solvers.finite_volume.recorder import Recorder
from fpgame.solvers.finite_volume.stepping import TimeStepper, other_method

BEST_ORDER = 2.5
"""The scheme's order, and some luck. No finer grid is hoped to bring the moments' errors down
faster."""

GRID_BUDGET = 6.0
"""The seconds for each group that a user will wait for a finer grid, if there is a choice."""
GROUP_STEP_SECONDS, AXIS_STEP_SECONDS, DIFFUSING_AXIS_STEP_SECONDS = 1.6e-3, 5e-8, 4e-7
"""What a step costs for each group, and for each axis of a cell without and with diffusion, as
measured on one core."""


def solve_on_grid(case: Case, *, progress: Progress = silent, density: bool = True) -> Solution:
    """Solve by finite volumes, and estimate the errors by independent runs.

    If nothing in the case asks for a grid, and no default one is accurate enough, characteristics
    take over. Unless `density`, no grid is refined for the density's sake.
    """
    check_size(case, first_cells(case), needs_faces=False)
    with compiling_ahead(case):
        check = CoarserRunsCheck(case) if case.solver.diffusion else CharacteristicsCheck(case)
    grids = _Grids(case, check)
    first_part, second_part = part_of(progress, 0, 0.8), part_of(progress, 0.8, 1)
    # The moments' errors are in units of their tolerances, so the goal is 1.
    run = refine_to_goal(_MomentLevels(grids), 1.0, grids.budget, progress=first_part).result
    if run.is_accurate:
        levels = _DensityLevels(grids, run)
        if density:
            return refine_to_goal(levels, RESOLVED, levels.budget, progress=second_part).result
        progress(1.0)
        return levels.best

    cause = grids.shortfall(run)
    if not grids.has_fallback:
        mend = f"use {other_method(case)}, or set solver.cells to take a grid as it is"
        raise Inaccurate(grids.holds_until, cause, mend)
    solution = characteristics.solve_by_characteristics(
        case, progress=second_part, density=density, found=check.first_order
    )
    note = f"Characteristics took over from the grid: {cause}."
    return replace(solution, notes=(note, *solution.notes))


@dataclass(frozen=True, eq=False)
class _GridRun:
    """One run, which may have been given up on the way."""

    levels: Levels
    steps: int
    excesses: Floats
    """The largest so far at each snapshot that was reached, `[snapshot, group]`."""
    histories: dict[str, History] | None
    """Without their errors. None if the run was given up."""
    breakdown: str | None = None
    """Why the steps could not go on, if that is what ended it."""

    @property
    def excess(self) -> float:
        return np.inf if self.breakdown else float(self.excesses[-1].max())

    @property
    def is_accurate(self) -> bool:
        return self.histories is not None and self.excess <= 1


class _Grids:
    """Each group's grids, what runs on them cost, and those runs."""

    def __init__(self, case: Case, check: RunCheck) -> None:
        self.case = case
        self.check = check
        self.choices = [cell_levels(case, group) for group in case.groups.values()]
        solver = case.solver
        asks_for_grid = solver.method is not None or solver.diffusion or bool(solver.grid_keys)
        self.has_fallback = is_default_grid(case) and not asks_for_grid
        self.budget = GRID_BUDGET * len(case.groups) if self.has_fallback else sys.float_info.max
        """For the moments. Without a fallback, any grid within the limits of size is worth it."""
        self.holds_until = 0.0
        """The latest end for which some run so far promises that default grids would do."""

    def cells(self, levels: Levels) -> Cells:
        counts = [choices[level] for choices, level in zip(self.choices, levels, strict=True)]
        return dict(zip(self.case.groups, counts, strict=True))

    def ratios(self, finer: Levels, levels: Levels) -> Floats:
        """How many times more cells each group has along an axis."""
        return np.divide(list(self.cells(finer).values()), list(self.cells(levels).values()))

    def refinements_of(self, group: int, levels: Levels) -> list[Levels]:
        """The levels at which only this group has a finer grid."""
        finer = range(levels[group] + 1, len(self.choices[group]))
        return [(*levels[:group], level, *levels[group + 1 :]) for level in finer]

    def cost(self, finer: Levels, levels: Levels, steps: int) -> float:
        """The seconds of a run at the `finer` levels, if one at `levels` took these `steps`."""
        try:
            check_size(self.case, self.cells(finer), needs_faces=False)
        except InputError:
            return np.inf
        # All groups take the steps of the finest. An explicit diffusion squares their growth.
        more_steps = self.ratios(finer, levels).max() ** (2 if self.case.solver.diffusion else 1)
        return float(max(steps, 1) * more_steps * self._step_cost(finer))

    def run(self, levels: Levels, progress: Progress, *, may_refine: bool = True) -> _GridRun:
        """Solve, but give up on default grids as soon as no finer ones could be accurate."""
        case, cells = self.case, self.cells(levels)
        must_meet_tolerances = is_default_grid(case)
        stepper = start_stepper(case, cells, self.check.rests)
        guard = WallGuard(stepper)
        recorder = Recorder(stepper)
        self.check.begin(cells)
        most_steps = min(
            max(cells.values()) * self.check.steps_per_cell, self.budget / self._step_cost(levels)
        )

        def after_step() -> None:
            guard()
            if must_meet_tolerances and stepper.steps > most_steps:
                cause = f"{stepper.steps:,} steps bring the grid only to t = {stepper.time:.4g}"
                raise Inaccurate(stepper.time, cause, f"use {other_method(case)}")

        worst = np.zeros(len(levels))
        excesses = []
        histories = breakdown = None
        try:
            for index, moments in enumerate(recorder.snapshots(after_step, progress=progress)):
                found = self.check.excesses(index, stepper, moments)
                if must_meet_tolerances:
                    worst = np.maximum(worst, np.nan_to_num(found, nan=np.inf))
                excesses.append(worst)
                if worst.max() > 1 and not (may_refine and self._may_mend(levels, stepper, worst)):
                    break
            else:
                histories = recorder.histories()
        except Inaccurate as stop:
            if not must_meet_tolerances:
                raise
            breakdown = stop.cause

        run = _GridRun(
            levels, stepper.steps, np.reshape(excesses, (-1, len(levels))), histories, breakdown
        )
        self.holds_until = max(self.holds_until, self._promise(run))
        return run

    def shortfall(self, run: _GridRun) -> str:
        """Why this run, the last that was worth trying, is no answer."""
        if run.breakdown:
            return run.breakdown
        worst = run.excesses.max(axis=1)
        cells = max(self.cells(run.levels).values())
        return (
            f"with {cells} cells along each axis the moments miss their tolerance {run.excess:.3g} "
            f"times over by t = {self.case.times[worst.argmax()]:.4g}, which no default grid would "
            "mend"
        )

    def _promise(self, run: _GridRun) -> float:
        """The last snapshot up to which the finest grids would do, at no more than first order."""
        finest = tuple(len(choices) - 1 for choices in self.choices)
        ratio = self.ratios(finest, run.levels).min()
        times = self.case.times[: len(run.excesses)]
        # Where finer grids are left, their second order is the margin.
        return last_good_time(times, run.excesses.max(axis=1), 3 * ratio if ratio > 1 else 1.0)

    def _may_mend(self, levels: Levels, stepper: TimeStepper, excesses: Floats) -> bool:
        """Whether some finer grid might, and is affordable by the steps that this has taken."""
        for group in range(len(levels)):
            for finer in self.refinements_of(group, levels):
                is_enough = self.ratios(finer, levels)[group] ** BEST_ORDER >= excesses.max()
                if is_enough and self.cost(finer, levels, stepper.steps) <= self.budget:
                    return True
        return False

    def _step_cost(self, levels: Levels) -> float:
        per_axis = DIFFUSING_AXIS_STEP_SECONDS if self.case.solver.diffusion else AXIS_STEP_SECONDS
        cells = cell_count(self.case, self.cells(levels))
        return len(levels) * GROUP_STEP_SECONDS + cells * self.case.max_action_count * per_axis


class _MomentLevels(Hierarchy[_GridRun]):
    """The error is the largest excess of any group's moments at any snapshot."""

    def __init__(self, grids: _Grids) -> None:
        self._grids = grids
        self.depths = [len(choices) for choices in grids.choices]
        self._runs: list[_GridRun] = []
        # For each group: its part in the last run's excess, and the order at which that falls.
        self._caused = np.zeros(len(self.depths))
        self._orders = np.full(len(self.depths), BEST_ORDER)

    def solve(self, levels: Levels, progress: Progress) -> Approximation[_GridRun]:
        run = self._grids.run(levels, progress)
        if run.histories is None or run.is_accurate:
            return Approximation(run, run.excess, is_final=True)
        if self._runs:
            # What the last refinement gained shows what the next one may.
            ratios = self._grids.ratios(levels, self._runs[-1].levels)
            gain = max(self._runs[-1].excess / run.excess, 1.0)
            observed = np.log(gain) / np.log(ratios[ratios > 1])
            self._orders[ratios > 1] = np.minimum(observed, BEST_ORDER)
        self._runs.append(run)
        self._caused = run.excess * self._blame(run)
        # A group that causes less than half of the tolerance keeps its grid.
        part_errors = np.where(self._caused > 0.5, self._caused, 0)
        return Approximation(run, run.excess, part_errors.tolist())

    def cost(self, levels: Levels) -> float:
        return self._grids.cost(levels, self._runs[-1].levels, self._runs[-1].steps)

    def least_error(self, levels: Levels) -> float:
        ratios = self._grids.ratios(levels, self._runs[-1].levels)
        # One order more is hoped for: to skip a level that would have done costs far more than to
        # try one in vain.
        return float((self._caused / ratios ** (self._orders + 1)).max())

    def _blame(self, run: _GridRun) -> Floats:
        """The error that each group's own cells make, over the largest such error."""
        grids = self._grids
        if len(run.levels) > 1:
            times = grids.case.times[: run.excesses.max(axis=1).argmax() + 1]
            with suppress(Inaccurate):
                own = own_excesses(grids.case, grids.cells(run.levels), times, grids.check.rests)
                return np.asarray(own / own.max())
        return np.ones(len(run.levels))


class _DensityLevels(Hierarchy[Solution]):
    """The grids from an accurate `run` on. The error is the largest L1 error that is worth mending.

    No grid resolves a density that has become a point, so not every unresolved snapshot counts.
    """

    def __init__(self, grids: _Grids, run: _GridRun) -> None:
        self._grids = grids
        self._first_levels = run.levels
        self.depths = [
            len(own) - level for own, level in zip(grids.choices, run.levels, strict=True)
        ]
        self.budget = GRID_BUDGET * len(run.levels)
        self._keep(run)

    def solve(self, levels: Levels, progress: Progress) -> Approximation[Solution]:
        if any(levels):
            run = self._grids.run(self._absolute(levels), progress, may_refine=False)
            if not run.is_accurate:
                return Approximation(self.best, np.inf, is_final=True)
            self._keep(run)
        errors = [self._worth_mending(group) for group in range(len(levels))]
        return Approximation(self.best, max(errors), errors)

    def cost(self, levels: Levels) -> float:
        return self._grids.cost(self._absolute(levels), self._run.levels, self._run.steps)

    def least_error(self, levels: Levels) -> float:
        """At the snapshot that is nearest to being resolved, for a scheme of second order."""
        ratios = self._grids.ratios(self._absolute(levels), self._run.levels)
        nearest = np.where(self._errors > RESOLVED, self._errors, np.inf).min(axis=1)
        return float((nearest / ratios**2).min())

    def _keep(self, run: _GridRun) -> None:
        assert run.histories is not None
        case, check = self._grids.case, self._grids.check
        histories = {name: check.with_errors(name, own) for name, own in run.histories.items()}
        self.best = Solution(case, "fipy", case.times, histories, run.steps)
        self._run = run
        self._errors = np.array([history.density_error for history in histories.values()])

    def _worth_mending(self, group: int) -> float:
        """The largest of a group's errors that finer cells are worth, or 0.

        Each snapshot that they should resolve earns its share of the budget. The last earns all.
        """
        levels, errors = self._run.levels, self._errors[group]
        for finer in self._grids.refinements_of(group, levels):
            hoped = errors / self._grids.ratios(finer, levels)[group] ** 2  # At second order.
            is_mended = (errors > RESOLVED) & (hoped <= RESOLVED)
            share = 1.0 if is_mended[-1] else is_mended.mean()
            if self._grids.cost(finer, levels, self._run.steps) <= share * self.budget:
                return float(errors[is_mended].max())
        return 0.0

    def _absolute(self, levels: Levels) -> Levels:
        return tuple(np.add(self._first_levels, levels).tolist())
