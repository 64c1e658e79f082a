"""What is kept of a population at a snapshot. Nothing here copies the population."""

import numpy as np

from fpgame.common import Bools, Floats
from fpgame.compiled import compiled
from fpgame.errors import InputError
from fpgame.model.case import Case
from fpgame.model.series import THINNEST, CloudSeries, GridSeries

CLOUD_POINTS = 20_000
CLOUD_VALUES = 10_000_000
"""Over all snapshots; the cloud has fewer points where it would exceed this."""
MAX_HISTOGRAM_CELLS = 2**22
MAX_HISTOGRAM_VALUES = 200_000_000
"""Cells times snapshots."""
FEWEST_FOR_A_SHAPE = 1000


@compiled
def strategy_statistics(stimuli: Floats, actions: tuple[float, ...] | Floats) -> Floats:
    """The mean of λ, its variance and its fourth central moment, `[statistic, action]`.

    Only the length of `actions` matters: as a tuple it unrolls the loops.
    """
    size = len(actions)
    sums = np.zeros((3, size))
    for centred in (False, True):
        for agent in range(len(stimuli)):
            total = 0.0
            for action in range(size):
                total += stimuli[agent, action]
            for action in range(size):
                strategy = stimuli[agent, action] / total
                if centred:
                    square = (strategy - sums[0, action]) ** 2
                    sums[1, action] += square
                    sums[2, action] += square * square
                else:
                    sums[0, action] += strategy
        sums[1 if centred else 0 :] /= len(stimuli)
    return sums


@compiled
def _histogram(stimuli: Floats, cells: int, lower: Floats, upper: Floats, counts: Floats) -> None:
    """Set `lower` and `upper` to the smallest box around the agents, and count them in its cells."""
    size = stimuli.shape[1]
    for action in range(size):
        lower[action], upper[action] = stimuli[:, action].min(), stimuli[:, action].max()
    upper[:] = np.maximum(upper, lower + 4 * THINNEST * max(upper.sum(), 1e-80))
    per_width = cells / (upper - lower)
    for agent in range(len(stimuli)):
        cell = 0
        for action in range(size - 1, -1, -1):
            along = int((stimuli[agent, action] - lower[action]) * per_width[action])
            cell = cell * cells + min(along, cells - 1)
        counts[cell] += 1


class Portrait:
    """One population over time: a sample of its agents, and a histogram of all of them."""

    def __init__(self, case: Case, snapshots: int) -> None:
        self._count, size = case.agents.count, case.action_count
        points = min(self._count, CLOUD_POINTS, max(1, CLOUD_VALUES // (snapshots * size)))
        chooser = np.random.default_rng(case.agents.seed)
        self._shown = np.sort(chooser.choice(self._count, points, replace=False, shuffle=False))
        self._cells = _cells_per_axis(case, snapshots) if size <= 3 else 0
        self._stimuli = np.empty((snapshots, points, size))
        self._lower, self._upper = np.empty((2, snapshots, size))
        self._counts = np.zeros((snapshots, self._cells**size))

    def record(self, snapshot: int, stimuli: Floats) -> None:
        self._stimuli[snapshot] = stimuli[self._shown]
        if self._cells:
            box = self._lower[snapshot], self._upper[snapshot]
            _histogram(stimuli, self._cells, *box, self._counts[snapshot])

    def cloud(self) -> CloudSeries:
        return CloudSeries(self._stimuli, np.full(len(self._shown), 1 / len(self._shown)))

    def grid(self) -> GridSeries | None:
        if not self._cells:
            return None
        half_widths = (self._upper - self._lower) / 2
        axes = half_widths[:, :, None] * np.eye(half_widths.shape[1])
        mass = self._counts / self._count
        return GridSeries.on_unit_grid(self._cells, self._lower + half_widths, axes, mass)

    def resolved(self, grid: GridSeries) -> Bools:
        """Whether there are agents enough, spread over a cell or more in every direction."""
        centres = grid.mesh.centroids * self._cells / 2
        spreads = [np.cov(centres.T, aweights=mass, ddof=0) for mass in grid.mass]
        return (np.linalg.eigvalsh(spreads)[:, 0] >= 1) & (self._count >= FEWEST_FOR_A_SHAPE)


def _cells_per_axis(case: Case, snapshots: int) -> int:
    size = case.action_count
    most = int(min(MAX_HISTOGRAM_CELLS, MAX_HISTOGRAM_VALUES / snapshots) ** (1 / size))
    if case.solver.cells is None:
        # Bins of this width balance a histogram's noise against its blur.
        return min(round(3 * case.agents.count ** (1 / (size + 2))), 128 if size == 2 else 32, most)
    if case.solver.cells > most:
        problem = f"must be at most {most} for a histogram with {snapshots} snapshots"
        raise InputError(problem, "solver.cells")
    return case.solver.cells
