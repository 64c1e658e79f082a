"""The classical rules as tables, and beside the population equation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fpgame.classical.branch import Branch
from fpgame.classical.learning import learn_batch
from fpgame.classical.logit import UPDATES
from fpgame.classical.trajectory import Trajectory
from fpgame.common import Progress, part_of, silent
from fpgame.games.game import Game
from fpgame.io.table import Table
from fpgame.model.case import Case
from fpgame.model.solution import Solution


def learn_beside_population(
    case: Case,
    rules: str | Sequence[str],
    runs: int = 1,
    *,
    progress: Progress = silent,
    **options: Any,
) -> tuple[list[Trajectory], Solution]:
    """Solve `case`, and run the rules in its game; by default from the population's m(0)."""
    from fpgame.solvers.dispatch import solve

    solution = solve(case, part_of(progress, 0, 0.5), density=False)
    if options.get("start") is None and options.get("priors") is None:
        options["start"] = solution.mean_strategy[0]
    trajectories = learn_batch(
        case.game.normal_form(), rules, runs, progress=part_of(progress, 0.5, 1), **options
    )
    return trajectories, solution


def action_columns(game: Game) -> list[str]:
    """A heading for each action of each player."""
    return [f"player {p}: {name}" for p, names in enumerate(game.actions, 1) for name in names]


def trajectory_table(trajectories: Sequence[Trajectory]) -> Table:
    """Every recorded strategy of every run."""
    rows = [
        [run.rule, number, *values]
        for number, run in enumerate(trajectories, start=1)
        for values in np.column_stack([run.times, *run.strategies]).tolist()
    ]
    return Table(["rule", "run", "time", *action_columns(trajectories[0].game)], rows)


def branch_table(branches: Sequence[Branch], order: Sequence[int] | None = None) -> Table:
    """Every point of every branch; branch 1 is the principal one."""
    rows = [
        [number, point.beta, *np.concatenate(point.profile)]
        + [point.spectral_radius(schedule, order) for schedule in UPDATES]
        for number, branch in enumerate(branches, start=1)
        for point in branch.equilibria
    ]
    radii = [f"{schedule} radius" for schedule in UPDATES]
    return Table(["branch", "beta", *action_columns(branches[0].system.game), *radii], rows)
