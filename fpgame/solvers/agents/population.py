"""One population of learners, and the clock that turns its games into equation time."""

import numpy as np

from fpgame.common import Floats, Ints
from fpgame.errors import InputError
from fpgame.model.case import Case
from fpgame.solvers.agents.kernel import AHEAD, Rule, play_pairs, play_rounds
from fpgame.solvers.agents.streams import new_stream

MAX_AGENTS = 100_000_000
MAX_STIMULI = 400_000_000
"""Agents times actions, over all populations that are in memory at once."""
MAX_REPLICATES = 100_000
MAX_RECORDS = 50_000_000
"""Replicates times snapshots times actions."""
MAX_GAMES = 10**13
"""Over all replicates: about a day of one core."""
SMALLEST_SCALE, LARGEST_SCALE = 1e-150, 1e50
"""For what a game adds to a stimulus, and for the size of the initial stimuli."""
MAX_UNROLLED_ACTIONS = 8


def learning_step(case: Case) -> float:
    """h, which the first-order equation does without."""
    if case.learning.step is None:
        raise InputError(
            "is missing; agents need the learning step h, such as 0.05", "learning.step"
        )
    return case.learning.step


def games_per_turn(case: Case) -> int:
    """The games that are played as one: a single game, or a whole round."""
    return case.agents.count // 2 if case.agents.matching == "rounds" else 1


def schedule(case: Case) -> tuple[Ints, Floats]:
    """The games played at each snapshot, and the equation time t = 2hG/N that they amount to.

    Each snapshot moves to the nearest whole game or round, and those that then coincide are merged.
    """
    check_size(case)
    turn, wanted = games_per_turn(case), case.times
    game_time = 2 * learning_step(case) / case.agents.count
    games = turn * np.rint(wanted / (turn * game_time)).astype(np.int64)
    if not games[-1]:
        problem = f"comes before the first game, at t = {turn * game_time:.6g}"
        raise InputError(f"{problem}; raise it, or lower learning.step", "time.end")
    reached = games * game_time
    times = np.where(np.isclose(reached, wanted, rtol=1e-13, atol=0), wanted, reached)
    games, first = np.unique(games, return_index=True)
    return games, times[first]


def check_size(case: Case) -> None:
    """Refuse a run that is past a limit."""
    count, replicates, snapshots = case.agents.count, case.agents.replicates, len(case.times)
    if count > (most := min(MAX_AGENTS, MAX_STIMULI // case.action_count)):
        raise InputError(f"must be at most {most:,} for this game", "agents.count")
    if replicates > (most := min(MAX_REPLICATES, MAX_RECORDS // (snapshots * case.action_count))):
        problem = f"must be at most {most:,} with {snapshots} snapshots"
        raise InputError(problem, "agents.replicates")
    if replicates * count * case.time.end > 2 * learning_step(case) * MAX_GAMES:
        raise InputError(
            f"the agents would play more than {MAX_GAMES:.0e} games; lower time.end, agents.count "
            "or agents.replicates, or raise learning.step"
        )


def update_rule(case: Case) -> Rule:
    """Harley's rule, s ← (1 − μh) s + μh r + h A[own][other] e_own."""
    step = learning_step(case)
    forgotten = case.learning.memory_decay * step
    size = case.action_count
    rewards = step * case.payoffs[:, :, None] * np.eye(size)[:, None, :]
    # A valid case has no negative gain, except by rounding.
    gains = np.maximum(forgotten * case.residuals + rewards, 0).ravel()
    scales = np.append(gains[gains > 0], case.initial.bounds[1].max())
    if scales.min() < SMALLEST_SCALE or scales.max() > LARGEST_SCALE:
        raise InputError(
            f"agents need the initial stimuli, and whatever a game adds to them, between "
            f"{SMALLEST_SCALE:g} and {LARGEST_SCALE:g}; change the units, or make tiny values zero"
        )
    actions = tuple(range(size)) if size <= MAX_UNROLLED_ACTIONS else np.arange(size)
    return Rule(actions, 1 - forgotten, gains, can_fade=forgotten > 0 and not gains.all())


class Population:
    """The `stimuli[agent, action]` of one replicate, after its `games` so far.

    The start, the meetings and the choices each have a stream of their own, so it makes no
    difference where play is paused.
    """

    def __init__(self, case: Case, rule: Rule, replicate: int) -> None:
        agents = case.agents
        seeds = np.random.SeedSequence(agents.seed, spawn_key=(replicate,)).spawn(3)
        start = case.initial.sample(np.random.Generator(np.random.SFC64(seeds[0])), agents.count)
        self.stimuli = np.ascontiguousarray(start, dtype=np.float64)
        self.games = 0
        self._rule, self._streams = rule, (new_stream(seeds[1]), new_stream(seeds[2]))
        in_rounds = agents.matching == "rounds"
        self._players = np.arange(agents.count + AHEAD, dtype=np.uint32) if in_rounds else None

    def play(self, games: int) -> None:
        """Play more games; in rounds, a multiple of `games_per_turn`."""
        if self._players is None:
            play_pairs(self.stimuli, self._rule, games, *self._streams)
        else:
            play_rounds(self.stimuli, self._rule, games, *self._streams, self._players)
        self.games += games
