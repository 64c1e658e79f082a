"""The games. Nothing here branches on a random outcome, and agents are fetched before they play."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fpgame.common import Floats
from fpgame.compiled import compiled
from fpgame.solvers.agents.streams import (
    U64,
    Players,
    Stream,
    draw_pairs,
    load,
    next_uniform,
    shuffle,
    store,
)

BLOCK = 2048
"""The games whose players are drawn at a time."""
AHEAD = 48
"""How many players early an agent's stimuli are asked from memory."""
NEGLIGIBLE = 1e-290
"""A stimulus below this becomes zero, because arithmetic on denormal numbers is slow."""
FADED, REVIVED = 1e-200, 1e-180
"""An agent that earns nothing fades as a whole. Scaling its total back up keeps its strategy, and
its next reward swamps the old stimuli either way."""


class Rule(NamedTuple):
    """s ← kept · s + inflow, but the action played gets `rewards[own, other]` for its inflow.

    With `inflow` as a tuple the number of actions is known when compiling, and the loops unroll.
    """

    kept: float
    inflow: tuple[float, ...] | Floats
    rewards: Floats


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        for_writing, every_cache, is_data = (cgutils.int32_t(flag) for flag in (1, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_writing, every_cache, is_data])

    return types.void(array, index), emit


@compiled
def _choose(stimuli: Floats, start: np.uint64, size: np.uint64, uniform: float) -> np.uint64:
    total = stimuli[start]
    for action in range(U64(1), size):
        total += stimuli[start + U64(action)]
    threshold, below, chosen = uniform * total, stimuli[start], U64(0)
    for action in range(U64(1), size):
        chosen += U64(below <= threshold)
        below += stimuli[start + U64(action)]
    if total < FADED:
        for action in range(size):
            stimuli[start + U64(action)] *= REVIVED / total
    return chosen


@compiled
def _learn(
    stimuli: Floats,
    start: np.uint64,
    kept: float,
    inflow: tuple[float, ...] | Floats,
    played: np.uint64,
    reward: float,
) -> None:
    rewarded = kept * stimuli[start + played] + reward
    for action in range(len(inflow)):
        value = kept * stimuli[start + U64(action)] + inflow[action]
        stimuli[start + U64(action)] = 0.0 if value < NEGLIGIBLE else value
    stimuli[start + played] = rewarded


@compiled
def _play(stimuli: Floats, rule: Rule, players: Players, choices: Stream) -> None:
    kept, inflow, rewards = rule
    size, state, last = U64(len(inflow)), load(choices), U64(len(players) - 1)
    for game in range(len(players) // 2):
        seat = U64(2 * game)
        for coming in (seat + U64(AHEAD), seat + U64(AHEAD + 1)):
            start = players[min(coming, last)] * size
            _prefetch(stimuli, start)
            if size > 2:
                _prefetch(stimuli, start + size - U64(1))
        first, second = players[seat] * size, players[seat + U64(1)] * size
        uniform, state = next_uniform(state)
        own = _choose(stimuli, first, size, uniform)
        uniform, state = next_uniform(state)
        other = _choose(stimuli, second, size, uniform)
        _learn(stimuli, first, kept, inflow, own, rewards[own * size + other])
        _learn(stimuli, second, kept, inflow, other, rewards[other * size + own])
    store(choices, state)


@compiled
def play_pairs(stimuli: Floats, rule: Rule, games: int, meetings: Stream, choices: Stream) -> None:
    """Play `games` between random pairs of `stimuli[agent, action]`."""
    block = np.empty(2 * BLOCK, np.uint32)
    for played in range(0, games, BLOCK):
        players = block[: 2 * min(BLOCK, games - played)]
        draw_pairs(meetings, len(stimuli), players)
        _play(stimuli.ravel(), rule, players, choices)


@compiled
def play_rounds(
    stimuli: Floats, rule: Rule, games: int, meetings: Stream, choices: Stream, players: Players
) -> None:
    """Play whole rounds. With an odd number of `players` the last has a bye."""
    for _ in range(games // (len(players) // 2)):
        shuffle(meetings, players)
        _play(stimuli.ravel(), rule, players, choices)
