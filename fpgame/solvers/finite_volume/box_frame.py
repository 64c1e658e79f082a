"""The frame of the equation with diffusion: an upright box, so that a wall can rest on an axis.

Its walls move with each stimulus's mean and spread, and are steered to stay just beyond the tails.
"""

import numpy as np

from fpgame.common import Floats
from fpgame.model.case import Case
from fpgame.solvers.finite_volume.frame import Frame, Movement, box_placement
from fpgame.solvers.finite_volume.stencil import Grid

TAIL = 1e-6
"""The mass beyond the point where a tail is taken to end."""
MARGIN = (0.03, 0.09)
"""A wall is left alone while its gap to the tail, as a share of the box, is in this range."""


class BoxFrame(Frame):
    """`state` is the lower and the upper corner. During a step they move at constant speed."""

    def __init__(self, case: Case, grid: Grid, box: Floats) -> None:
        half_widths, centre = box.diagonal(), box[:, -1]
        super().__init__(np.array([centre - half_widths, centre + half_widths]).clip(min=0))
        self._learning, self._grid = case.learning, grid
        self._speeds = np.zeros_like(self.state)

    def placement(self, state: Floats) -> Floats:
        return box_placement(*state)

    def movement(self, state: Floats, payoffs: Floats) -> Movement:
        inverse = np.diag(2 / (state[1] - state[0]))
        return Movement(self._speeds, box_placement(*self._speeds), inverse)

    def plan(self, density: Floats, payoffs: Floats, step: float) -> float:
        masses = density * self._grid.stencil.volumes
        lower, upper = self.state
        stimuli = (lower + upper + (upper - lower) * self._grid.centres.T) / 2
        drift = self._learning.drift(stimuli, payoffs)
        shares = self._grid.marginals(masses)
        cell = (upper - lower) / shares.shape[1]

        mean = masses @ stimuli
        stretch = masses @ (drift * (stimuli - mean)) / (masses @ (stimuli - mean) ** 2 + cell**2)
        rate = np.abs(payoffs).max() / mean.sum() + self._learning.memory_decay
        step /= max(1.0, 2 * step * rate)
        moves = step * (masses @ drift + stretch * (self.state - mean))

        tails = np.array([shares, shares[:, ::-1]]).cumsum(axis=2)
        gaps = (tails < TAIL).mean(axis=2)
        outward = np.array([[-1.0], [1.0]])
        # A wall that the tail has come near never moves inward; that would sweep mass along.
        moves = np.where(gaps < MARGIN[0], outward * np.maximum(outward * moves, 0), moves)
        moves += (
            outward * cell * ((gaps < MARGIN[0]) - 0.25 * (gaps > MARGIN[1] + 1 / tails.shape[2]))
        )
        self._speeds = np.maximum(moves, -self.state) / step
        return step
