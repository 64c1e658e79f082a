"""The frame of the equation with diffusion: an upright box, so that a wall can rest on an axis.

Its walls move with each stimulus's mean and spread, and are steered to stay just beyond the tails.
"""

import numpy as np

from fpgame.common import Floats
from fpgame.model.case import Case
from fpgame.model.learning import diffusion, strategies
from fpgame.solvers.finite_volume.frame import Frame, Movement, box_placement
from fpgame.solvers.finite_volume.stencil import Grid

TAIL = 1e-6
"""The mass beyond the point where a tail is taken to end."""
MARGIN = (0.03, 0.09)
"""A wall is left alone while its gap to the tail, as a share of the box, is in this range."""
SLOW = 0.01
OUTWARD = np.array([[-1.0], [1.0]])


class BoxFrame(Frame):
    """`state` is the lower and the upper corner. During a step they move at constant speed."""

    def __init__(self, case: Case, grid: Grid, box: Floats) -> None:
        half_widths, centre = box.diagonal(), box[:, -1]
        super().__init__(np.array([centre - half_widths, centre + half_widths]).clip(min=0))
        self._learning, self._payoffs, self._grid = case.learning, case.payoffs, grid
        self._speeds = np.zeros_like(self.state)

    def placement(self, state: Floats) -> Floats:
        return box_placement(*state)

    def movement(self, state: Floats, payoffs: Floats) -> Movement:
        inverse = np.diag(2 / (state[1] - state[0]))
        return Movement(self._speeds, box_placement(*self._speeds), inverse)

    def plan(self, density: Floats, mean: Floats, step: float) -> float:
        masses, width = density * self._grid.stencil.volumes, self.state[1] - self.state[0]
        cell = width / self._grid.cells_per_axis
        rate = np.abs(self._payoffs @ mean).max() / self.state.mean(axis=0).sum()
        rate += self._learning.memory_decay
        speeds, slow = self._following_speeds(masses, mean, cell), SLOW * rate * width
        step /= max(1.0, 2 * step * rate, 4 * step * np.abs((speeds[1] - speeds[0]) / width).max())
        # Ignoring a slow drift lets the walls come to rest around a stationary density.
        outward = OUTWARD * step * speeds * (np.abs(speeds) > slow)

        layers = self._grid.marginals(masses)
        gaps = (np.array([layers, layers[:, ::-1]]).cumsum(axis=2) < TAIL).mean(axis=2)
        is_near, is_far = gaps < MARGIN[0], gaps > MARGIN[1] + cell / width
        outward = np.where(is_near, np.maximum(outward, 0) + cell, outward - is_far * cell / 4)
        self._speeds = np.maximum(OUTWARD * outward, -self.state) / step
        return step

    def _following_speeds(self, masses: Floats, mean: Floats, cell: Floats) -> Floats:
        """The speeds of the walls that keep each stimulus's mean and variance fixed in ξ."""
        lower, upper = self.state
        stimuli = (lower + upper + (upper - lower) * self._grid.centres.T) / 2
        played, centre = strategies(stimuli), masses @ stimuli
        gains, noises = played * (self._payoffs @ mean), played * (self._payoffs**2 @ mean)
        drift = self._learning.drift(stimuli, self._payoffs @ mean)
        spreading = (self._learning.step or 0) / 2 * diffusion(noises, gains, gains, drift, drift)
        variance = masses @ (stimuli - centre) ** 2 + cell**2 / 12
        stretch = masses @ (drift * (stimuli - centre) + spreading) / variance
        return np.asarray(masses @ drift + stretch * (self.state - centre))
