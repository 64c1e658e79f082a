"""A frame places the grid in stimulus space, by s = L ξ + c. This one stands still."""

from typing import NamedTuple

import numpy as np

from fpgame.common import Floats


class Movement(NamedTuple):
    """The rates of change of a frame's state and of its placement, and L⁻¹."""

    state_rate: Floats
    motion: Floats
    inverse: Floats


class Frame:
    """A fixed placement [L | c]. Moving frames keep in `state` what is integrated in time."""

    def __init__(self, state: Floats) -> None:
        self.state = state

    def placement(self, state: Floats) -> Floats:
        return state

    def movement(self, state: Floats, payoffs: Floats) -> Movement:
        still = np.zeros_like(state)
        return Movement(still, still, np.linalg.inv(state[:, :-1]).astype(float))

    def refit(self, density: Floats) -> Floats:
        """Between steps, fit the grid to the population again; return the density on it."""
        return density

    def plan(self, density: Floats, mean: Floats, step: float) -> float:
        """Get ready for a step of at most this length, and return the length that suits."""
        return step

    def step_error(self, change: Floats) -> float:
        """The size of an error in `state`, where 1 is just acceptable."""
        return 0.0


def box_placement(lower: Floats, upper: Floats) -> Floats:
    """The placement of [−1, 1]ⁿ on a box."""
    return np.column_stack([np.diag(upper - lower), upper + lower]) / 2
