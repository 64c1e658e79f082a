"""The games. No branch depends on a choice, and agents are fetched before they play."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fpgame.common import Floats, Ints
from fpgame.compiled import compiled
from fpgame.solvers.agents.streams import (
    U64,
    Players,
    Stream,
    Words,
    draw_pairs,
    shuffle,
    take,
    uniform,
)

BLOCK = 2048
"""The games whose players are drawn at a time."""
AHEAD = 64
"""How many seats early an agent is fetched. A list of players has this many spare seats."""
NEGLIGIBLE = 1e-290
"""A stimulus below this becomes zero, because arithmetic on denormal numbers is slow."""
FADED, REVIVED = 1e-200, 1e-180
"""An agent that earns nothing fades as a whole. Scaling its total back up keeps its strategy, and
its next reward swamps the old stimuli either way."""


class Rule(NamedTuple):
    """s ← kept · s + gains[own, other], with `gains[own, other, action]` flattened."""

    actions: tuple[int, ...] | Ints
    """Only its length is used. That of a tuple is compiled in, so the loops unroll."""
    kept: float
    gains: Floats
    can_fade: bool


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


# Below, `stimuli` is flattened and `agent` is where an agent's stimuli start. Unsigned indices
# spare numba its test for negative ones.


@compiled
def _choose(stimuli: Floats, agent: np.uint64, size: np.uint64, fraction: float) -> np.uint64:
    total = stimuli[agent]
    for action in range(U64(1), size):
        total += stimuli[agent + U64(action)]
    below, chosen = stimuli[agent], U64(0)
    for action in range(U64(1), size):
        chosen += U64(below <= fraction * total)
        below += stimuli[agent + U64(action)]
    return chosen


@compiled
def _prevent_underflow(stimuli: Floats, agent: np.uint64, actions: tuple[int, ...] | Ints) -> None:
    total = 0.0
    for action in range(len(actions)):
        total += stimuli[agent + U64(action)]
    if total < FADED:
        for action in range(len(actions)):
            stimuli[agent + U64(action)] *= REVIVED / total
    for action in range(len(actions)):
        stimuli[agent + U64(action)] *= stimuli[agent + U64(action)] >= NEGLIGIBLE


@compiled
def _play(stimuli: Floats, rule: Rule, players: Players, words: Words) -> None:
    """Play a game for every two random `words`."""
    actions, kept, gains, can_fade = rule
    size, beyond_cache = U64(len(actions)), len(stimuli) > 2**15
    for game in range(len(words) // 2):
        left, right = U64(2 * game), U64(2 * game + 1)
        if beyond_cache:
            for coming in (players[left + U64(AHEAD)], players[right + U64(AHEAD)]):
                _prefetch(stimuli, coming * size)
                if size > 2:
                    _prefetch(stimuli, coming * size + size - U64(1))
        first, second = players[left] * size, players[right] * size
        own = _choose(stimuli, first, size, uniform(words[left]))
        other = _choose(stimuli, second, size, uniform(words[right]))
        # A row of gains, zeros and all, because a store to a random address would stall the loads.
        first_gains, second_gains = (own * size + other) * size, (other * size + own) * size
        for k in range(size):
            stimuli[first + k] = kept * stimuli[first + k] + gains[first_gains + k]
            stimuli[second + k] = kept * stimuli[second + k] + gains[second_gains + k]
        if can_fade:
            _prevent_underflow(stimuli, first, actions)
            _prevent_underflow(stimuli, second, actions)


@compiled
def _play_list(stimuli: Floats, rule: Rule, players: Players, games: int, choices: Stream) -> None:
    seat = 0
    while seat < 2 * games:
        words = take(choices, 2 * games - seat)
        _play(stimuli.ravel(), rule, players[seat:], words)
        seat += len(words)


@compiled
def play_pairs(stimuli: Floats, rule: Rule, games: int, meetings: Stream, choices: Stream) -> None:
    """Play `games` between random pairs of `stimuli[agent, action]`."""
    players = np.zeros(2 * BLOCK + AHEAD, np.uint32)
    for played in range(0, games, BLOCK):
        block = min(BLOCK, games - played)
        draw_pairs(meetings, len(stimuli), players[: 2 * block])
        _play_list(stimuli, rule, players, block, choices)


@compiled
def play_rounds(
    stimuli: Floats, rule: Rule, games: int, meetings: Stream, choices: Stream, players: Players
) -> None:
    """Play whole rounds of shuffled `players`. The last of an odd number has a bye."""
    count = len(stimuli)
    for _ in range(games // (count // 2)):
        shuffle(meetings, players[:count])
        _play_list(stimuli, rule, players, count // 2, choices)
