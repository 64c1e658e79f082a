"""Independent draws from the solution: they show it where no grid fits, and check one that does."""

import math

import numpy as np

from fpgame.common import Floats
from fpgame.compiled import compiled
from fpgame.errors import InputError
from fpgame.geometry.series import CloudSeries
from fpgame.model.case import Case
from fpgame.model.group import Group
from fpgame.numerics.exponential import exp
from fpgame.solvers.kinetic.basis import moves_of
from fpgame.solvers.kinetic.evolution import Interval, clock_at
from fpgame.threads import on_all_cores

FEWEST_DRAWS, MOST_DRAWS = 2**8, 2**14
"""They give a distribution function to about 0.1 and 0.01."""
USUAL_MOVES, MOST_MOVES = 2e7, 3e8
"""Draws times games, of which a core plays 5·10⁷ a second: for many draws, and for the fewest."""
USUAL_VALUES, MOST_VALUES = 1e7, 1e8
"""Draws times snapshots times actions, likewise."""
DRAWS_PER_PART = 4096
"""Each part has a generator of its own, so the number of cores changes no draw."""


def check_cloud_size(case: Case, group: Group) -> None:
    most = int(MOST_VALUES / (FEWEST_DRAWS * group.action_count))
    if len(case.times) > most:
        problem = f"must be at most {most:,} for a sample of the learners to be kept at each"
        raise InputError(f"{problem}; lower it, or solve with density=False", "time.snapshots")


def draw_cloud(
    case: Case, group: Group, intervals: list[Interval], times: Floats
) -> CloudSeries | None:
    """Learners who each draw their outcomes from the solution's own law. None if too dear.

    They do not meet each other, so they are independent draws from the density.
    """
    games = sum(interval.games for interval in intervals)
    if FEWEST_DRAWS * games > MOST_MOVES:
        return None
    # Beside a grid the cloud is only a second opinion.
    moves = USUAL_MOVES if group.grid_obstacle(smooth=False) else USUAL_MOVES / 5
    affordable = min(moves / games, USUAL_VALUES / (len(times) * group.action_count))
    generator = np.random.default_rng(case.agents.seed)
    draws = int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS))
    starts = group.initial.sample(generator, draws)
    snapshots = np.empty((len(times), *starts.shape))
    generators = generator.spawn(math.ceil(draws / DRAWS_PER_PART))

    def follow(number: int) -> None:
        part = slice(number, None, len(generators))
        states, reached = starts[part].T.copy(), 0.0
        for snapshot, reading in zip(snapshots, clock_at(case, times), strict=True):
            for interval in intervals:
                start, end = max(interval.clock[0], reached), min(interval.clock[-1], reading)
                if start < end:
                    _advance(case, group, interval, start, end, states, generators[number])
            snapshot[part], reached = states.T, reading

    on_all_cores(follow, range(len(generators)))
    return CloudSeries(snapshots, np.full(draws, 1 / draws))


def _advance(
    case: Case,
    group: Group,
    interval: Interval,
    start: float,
    end: float,
    states: Floats,
    generator: np.random.Generator,
) -> None:
    if case.agents.matching == "rounds":
        clock, wait = np.arange(start, end), 0.0
    else:
        # The law is held for a quarter of a game at a time, or for a small part of one of the
        # moments' own steps where those are long.
        slots = int(np.ceil((end - start) * min(4, 16 * len(interval.clock) / interval.games)))
        width = (end - start) / slots
        clock, wait = start + width * (np.arange(slots) + 0.5), 1 / width
    gain, decay = moves_of(group, interval.encounter.tables[group.side], case.finite_step)
    laws, kept = interval.law(group.side, clock).cumsum(axis=1), np.maximum(1 - decay, 0)
    firsts = generator.exponential(wait, states.shape[1:])
    _play(states, gain, kept, group.rule.choice.beta, laws, firsts, wait, generator)


@compiled
def _play(
    states: Floats,
    gain: Floats,
    kept: Floats,
    beta: float | None,
    laws: Floats,
    slots: Floats,
    wait: float,
    generator: np.random.Generator,
) -> None:
    """Let `states[action, point]` play through the cumulative `laws[slot, outcome]`.

    `slots[point]` says when each plays first. Then it plays in every slot, or after waits of this
    mean.
    """
    count, points = states.shape
    odds, top, levels = np.empty((count + 1, points)), np.empty(points), np.empty(points)
    owns, outcomes = np.empty(points, np.int64), np.empty(points, np.int64)
    # Each pass gives everybody one game, so that the loops over the points vectorise.
    playing = points
    while playing > 0:
        for point in range(points):
            odds[0, point], top[point], owns[point], outcomes[point] = 0, -np.inf, 0, -1
        for k in range(count):
            for point in range(points):
                top[point] = max(top[point], states[k, point])
        for k in range(count):
            for point in range(points):
                value = states[k, point]
                weight = value if beta is None else exp(beta * (value - top[point]))
                odds[k + 1, point] = odds[k, point] + weight
        playing = 0
        for point in range(points):
            if slots[point] < len(laws):
                levels[point] = generator.random() * odds[count, point]
                slot, level, outcome = int(slots[point]), generator.random(), 0
                for column in range(laws.shape[1] - 1):
                    outcome += laws[slot, column] <= level
                outcomes[point] = outcome
                slots[point] += wait * generator.standard_exponential() if wait > 0 else 1
                playing += slots[point] < len(laws)
        for k in range(1, count):
            for point in range(points):
                owns[point] += odds[k, point] <= levels[point]
        for k in range(count):
            for point in range(points):
                own, outcome = owns[point], outcomes[point]
                if outcome >= 0:
                    # Proportional states that fade for ever stop short of underflow.
                    lift = 1e50 if beta is None and top[point] < 1e-250 else 1.0
                    faded = kept[own, outcome, k] * (lift * states[k, point])
                    states[k, point] = faded + gain[own, outcome, k]
