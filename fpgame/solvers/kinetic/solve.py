"""The moments first, and then each group's cloud and density, which follow them."""

from dataclasses import replace

import numpy as np

from fpgame.common import Floats, Progress, part_of, silent
from fpgame.errors import InputError
from fpgame.model.case import Case
from fpgame.numerics.refinement import Approximation, refine_to_goal
from fpgame.results.solution import Solution
from fpgame.solvers.accuracy import (
    ANSWER_BUDGET,
    MAX_SECONDS,
    WORST_ERROR,
    Inaccurate,
    last_good_time,
    with_error_of_the_mean,
)
from fpgame.solvers.kinetic.cloud import check_cloud_size, draw_cloud
from fpgame.solvers.kinetic.density import check_grid_size, follow_density
from fpgame.solvers.kinetic.evolution import snapshot_times
from fpgame.solvers.kinetic.moments import GOAL, KineticMoments, OrderHierarchy
from fpgame.threads import serial_blas


@serial_blas
def solve_kinetic(case: Case, *, progress: Progress = silent, density: bool = True) -> Solution:
    """Solve the kinetic equation of `case`. With `density` false only the moments are found."""
    times = snapshot_times(case)
    hierarchy = OrderHierarchy(case, times)
    _check_cost(case, hierarchy.cost((0,) * len(case.groups)))
    if density:
        check_density_size(case)
    halfway = 0.5 if density else 1.0
    found = refine_to_goal(
        hierarchy, GOAL, ANSWER_BUDGET, useful=WORST_ERROR, progress=part_of(progress, 0, halfway)
    )
    return kinetic_solution(case, times, found, density, part_of(progress, halfway, 1))


def check_density_size(case: Case) -> None:
    """Refuse snapshots that would not fit in memory, before anything is solved."""
    for group in case.groups.values():
        if not group.grid_obstacle(smooth=False):
            check_grid_size(case, group)
        check_cloud_size(case, group)


def kinetic_solution(
    case: Case,
    times: Floats,
    found: Approximation[KineticMoments],
    density: bool,
    progress: Progress,
) -> Solution:
    """The solution that has these moments. Stops if they may be too far off."""
    histories, run = dict(found.result.histories), found.result.run
    errors = found.result.errors.max(axis=0)
    if found.error > WORST_ERROR:
        raise _inaccurate(times, errors, is_tipped=found.is_final)
    notes = []
    if density:
        for index, (name, group) in enumerate(case.groups.items()):
            part = part_of(progress, index / len(histories), (index + 1) / len(histories))
            cloud = draw_cloud(case, group, run.intervals(case), times)
            history = replace(histories[name], cloud=cloud)
            if not group.grid_obstacle(smooth=False):
                grid = follow_density(case, run, index, times, cloud, part)
                if grid is not None:
                    history = replace(history, grid=grid[0], density_error=grid[1])
                elif cloud is not None:
                    notes.append("The games are too many for a grid, so points show the learners.")
            if history.grid is None and history.cloud is None:
                notes.append(
                    "The games are too many for the density to be followed, so this holds the "
                    "moments alone. At so small a step, remove learning.step for the density."
                )
            histories[name] = history
        histories = with_error_of_the_mean(case, times, histories, errors)
    progress(1.0)
    steps = run.evolution.steps
    return Solution(case, "kinetic", times, histories, steps, tuple(dict.fromkeys(notes)))


def _check_cost(case: Case, seconds: float) -> None:
    others = 'use "agents", or "characteristics" for the limit h → 0'
    if seconds == np.inf:
        problem = 'this case has too many actions or outcomes for "kinetic"'
        raise InputError(f"{problem}; {others}", "solver.method")
    if seconds > MAX_SECONDS:
        games = case.time.end / case.finite_step
        problem = f'"kinetic" would take about {seconds / 60:,.0f} minutes for t/h = {games:,.0f}'
        raise InputError(f"{problem}; lower time.end, or {others}", "solver.method")


def _inaccurate(times: Floats, errors: Floats, is_tipped: bool) -> Inaccurate:
    cause, mend = f"its highest orders still differ by more than {WORST_ERROR}", ""
    if is_tipped:
        cause = "the outcome hangs on round-off: the population is finely balanced, or chaotic"
        mend = "move the start off the balance, or "
    return Inaccurate(last_good_time(times, errors), cause, f'{mend}use solver.method = "agents"')
