"""The clock that turns games into equation time, and what a run costs and may cost.

A match of p players advances the equation by t = ph/N, for the step h and N agents.
"""

import numpy as np

from fpgame.common import Floats, Ints
from fpgame.errors import InputError
from fpgame.model.case import Case
from fpgame.solvers.agents.updates import MAX_UNROLLED_ACTIONS

MAX_AGENTS = 100_000_000
MAX_STATES = 400_000_000
"""Agents times actions, over all populations that are in memory at once."""
MAX_REPLICATES = 100_000
MAX_RECORDS = 50_000_000
"""Replicates times snapshots times the actions of all groups."""
MAX_GAMES = 10**13
"""Over all replicates: about a day of one core."""


def games_per_turn(case: Case) -> int:
    """The games that are played as one: a single game, or a whole round."""
    return case.agents.count // case.players if case.agents.matching == "rounds" else 1


def has_byes(case: Case) -> bool:
    return case.agents.matching == "rounds" and case.agents.count % case.players > 0


def first_games(case: Case) -> list[int]:
    """The games that are played before each of the case's encounters begins."""
    # A change that comes far beyond the end would overflow the count.
    never = 2 * case.time.end + _turn_time(case)
    starts = np.minimum([encounter.start for encounter in case.encounters], never)
    return list(games_by(case, starts).tolist())


def schedule(case: Case) -> tuple[Ints, Floats]:
    """The games played at each snapshot, and the time that they amount to.

    Snapshots that fall on the same game or round are merged.
    """
    check_size(case)
    wanted = case.times
    games = games_by(case, wanted)
    if games[-1] == 0:
        problem = f"comes before the first game, at t = {_turn_time(case):.6g}"
        raise InputError(f"{problem}; raise it, or lower learning.step", "time.end")
    reached = games // games_per_turn(case) * _turn_time(case)
    times = np.where(np.isclose(reached, wanted, rtol=1e-13, atol=0), wanted, reached)
    games, kept = np.unique(games, return_index=True)
    return games, times[kept]


def run_seconds(case: Case, count: int) -> float:
    """The model of cost for one replicate of `count` agents, fitted to benchmarks/agents.py."""
    actions, groups = case.max_action_count, case.groups.values()
    nanoseconds = 4.0 + 1.5 * actions
    if any(group.rule.choice.is_shift_invariant for group in groups):
        nanoseconds += 4.0 * actions  # A logit's exponentials.
    elif actions > MAX_UNROLLED_ACTIONS:
        nanoseconds *= 2
    if case.players > 2:
        nanoseconds += 10.0 + 2.0 * actions  # Counting the players' actions.
        if case.agents.matching == "pairs":
            nanoseconds += 120.0 / case.players  # Drawing each match by itself.
    # Placing an agent costs about five of its games, and a snapshot one.
    games, snapshots = case.time.end / case.finite_step, len(case.times)
    if case.agents.matching == "rounds":
        snapshots = int(min(snapshots, games + 1))
    turns = games + 5 + snapshots
    drawing = 0.0 if all(group.initial.is_discrete for group in groups) else 50.0 * actions
    overhead = 2e-4 + 1.5e-5 * snapshots * len(case.groups)
    return 1e-9 * (nanoseconds * turns + drawing) * count + overhead


def most_agents(case: Case) -> int:
    return min(MAX_AGENTS, MAX_STATES // case.max_action_count)


def most_replicates(case: Case) -> int:
    records = len(case.times) * sum(group.action_count for group in case.groups.values())
    return min(MAX_REPLICATES, MAX_RECORDS // records)


def check_size(case: Case) -> None:
    """Refuse a run that is past a limit."""
    count, replicates = case.agents.count, case.agents.replicates
    if count > most_agents(case):
        raise InputError(f"must be at most {most_agents(case):,} for this game", "agents.count")
    if replicates > most_replicates(case):
        problem = f"must be at most {most_replicates(case):,} with {len(case.times)} snapshots"
        raise InputError(problem, "agents.replicates")
    if replicates * count * case.time.end > case.players * case.finite_step * MAX_GAMES:
        raise InputError(
            f"the agents would play more than {MAX_GAMES:.0e} games; lower time.end, agents.count "
            "or agents.replicates, or raise learning.step"
        )


def games_by(case: Case, times: Floats) -> Ints:
    """The games played at `times`, to the nearest whole game or round."""
    return games_per_turn(case) * np.rint(times / _turn_time(case)).astype(np.int64)


def _turn_time(case: Case) -> float:
    # For a round without byes this is exactly h. So a time halfway between two rounds goes to the
    # same one as in the kinetic equation.
    return case.finite_step * (games_per_turn(case) * case.players / case.agents.count)
