"""Random numbers inside compiled loops: SFC64, word for word as NumPy's, with its state in registers."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fpgame.compiled import compiled

Stream: TypeAlias = NDArray[np.uint64]
"""The four words of a generator, as they are kept between calls."""
State: TypeAlias = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
Players: TypeAlias = NDArray[np.uint32]
"""Agents in the order of play: the first meets the second, the third the fourth, and so on."""

U64 = np.uint64
HALF, LOW_HALF = U64(32), U64(2**32 - 1)


def new_stream(seed: np.random.SeedSequence) -> Stream:
    return np.array(np.random.SFC64(seed).state["state"]["state"])


@compiled
def load(stream: Stream) -> State:
    return stream[0], stream[1], stream[2], stream[3]


@compiled
def store(stream: Stream, state: State) -> None:
    stream[0], stream[1], stream[2], stream[3] = state


@compiled
def next_word(state: State) -> tuple[np.uint64, State]:
    a, b, c, counter = state
    word = a + b + counter
    rotated = c << U64(24) | c >> U64(40)
    return word, (b ^ b >> U64(11), c + (c << U64(3)), rotated + word, counter + U64(1))


@compiled
def next_uniform(state: State) -> tuple[float, State]:
    """A number in [0, 1) with 53 random bits."""
    word, state = next_word(state)
    return float(np.int64(word >> U64(11))) * 2.0**-53, state


@compiled
def _index(bits: np.uint64, bound: np.uint64) -> tuple[np.uint64, bool]:
    """Lemire's map from 32 bits to below `bound`, and whether to keep it so that all are as likely."""
    product = bits * bound
    rest = product & LOW_HALF
    return product >> HALF, bool(rest >= bound or rest >= (U64(1) << HALF) % bound)


@compiled
def draw_pairs(stream: Stream, count: int, players: Players) -> None:
    """Fill `players` with independent, uniform pairs of different agents."""
    state, filled = load(stream), U64(0)
    while filled < U64(len(players)):
        word, state = next_word(state)
        first, first_is_fair = _index(word >> HALF, U64(count))
        second, second_is_fair = _index(word & LOW_HALF, U64(count - 1))
        if first_is_fair and second_is_fair:
            players[filled], players[filled + U64(1)] = first, second + U64(second >= first)
            filled += U64(2)
    store(stream, state)


@compiled
def shuffle(stream: Stream, players: Players) -> None:
    """Fisher–Yates."""
    state, left = load(stream), U64(len(players))
    while left > U64(1):
        word, state = next_word(state)
        chosen, is_fair = _index(word >> HALF, left)
        if is_fair:
            left -= U64(1)
            players[left], players[chosen] = players[chosen], players[left]
    store(stream, state)
