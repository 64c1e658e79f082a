"""Runge–Kutta methods of fourth order that are made of forward Euler steps and convex blends.

So they keep whatever bounds forward Euler keeps, such as a density's sign. Where those bounds limit
the step, ten stages go four times as far as five. Where they do not, five are half the work.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from fpgame.common import Floats

State = TypeVar("State")
Euler = Callable[[State, int], State]
"""`euler(state, stage)` moves by that stage's length, at the rate of its time."""
Blend = Callable[[State, State, float], State]
"""`blend(a, b, share)` is a + share (b − a). In that form, rounding the share loses no mass."""


class SSPRK(ABC):
    """The arrays have an entry for each stage. Lengths and times are shares of the step."""

    lengths: Floats
    times: Floats
    weights: Floats
    error_weights: Floats
    """The weights less those of an embedded method of third order. Their sum with the stages'
    rates, times the step, estimates its error."""
    error_factor: float
    """A weight on the estimate. The methods' estimates are alike, but five stages err more."""

    @cached_property
    def longest(self) -> float:
        """Of the `lengths`."""
        return float(self.lengths.max())

    @abstractmethod
    def step(self, start: State, euler: Euler[State], blend: Blend[State]) -> State:
        """The state after one step."""


class _TenStages(SSPRK):
    """Ketcheson's SSPRK(10,4): two runs of five stages, each followed by a blend."""

    lengths = np.full(10, 1 / 6)
    times = np.array([0, 1, 2, 3, 4, 2, 3, 4, 5, 6]) / 6
    weights = np.full(10, 1 / 10)
    error_weights = weights - np.array([0, 4, 0, 0, 5, 6, 0, 0, 0, 3]) / 18
    error_factor = 1.0

    def step(self, start: State, euler: Euler[State], blend: Blend[State]) -> State:
        state = start
        for stage in range(5):
            state = euler(state, stage)
        halfway = blend(start, state, 9 / 10)
        state = blend(start, state, 2 / 5)
        for stage in range(5, 10):
            state = euler(state, stage)
        return blend(halfway, state, 3 / 5)


class _FiveStages(SSPRK):
    """Spiteri and Ruuth's SSPRK(5,4)."""

    lengths = np.array([0.39175222657189, *[0.663050807850946] * 3, 0.584438703993959])
    times = np.array([0, 0.39175222657189, 0.58607968931154, 0.474542363121399, 0.935010630967652])
    weights = np.array(
        [0.14681187608479, 0.24848290944498, 0.10425883033198, 0.27443890090135, 0.22600748323690]
    )
    error_weights = np.array(
        [-0.01393028105835, 0.05967026498136, -0.08985728219604, 0.02597914962861, 0.01813814864442]
    )
    error_factor = 2.0

    def step(self, start: State, euler: Euler[State], blend: Blend[State]) -> State:
        state = euler(start, 0)
        second = blend(start, euler(state, 1), 0.555629506348765)
        state = blend(start, euler(second, 2), 0.379898148511597)
        state = euler(state, 3)
        early = blend(second, state, 0.15662980643081)
        state = blend(start, state, 0.821920045606868)
        return blend(early, euler(state, 4), 0.386708617503269)


TEN_STAGES, FIVE_STAGES = _TenStages(), _FiveStages()
EULER_STEPS = 6
"""A step of ten stages is this many times as long as each of them."""
