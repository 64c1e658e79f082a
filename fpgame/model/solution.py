"""What every method returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fpgame.common import Bools, Floats
from fpgame.model.case import Case
from fpgame.model.mesh import Mesh
from fpgame.model.series import CloudSeries, GridSeries
from fpgame.model.settings import Method


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The population at one time: on the cells of `mesh`, or on points if that is None."""

    time: float
    resolved: bool
    stimuli: Floats
    """The cell centres or the points, `[cell, action]`."""
    mass: Floats
    drift: Floats
    density: Floats | None
    """None for points that come from no density."""
    mesh: Mesh | None = None
    volumes: Floats | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    """A solved case. Every array has time as its first axis, unless it says otherwise."""

    case: Case
    times: Floats
    mean_strategy: Floats
    """m, `[time, action]`."""
    strategy_variance: Floats
    """The variance of λ across the population, `[time, action]`."""
    resolved: Bools
    """Whether the snapshot shows the density's shape. The moments have errors of their own."""
    grid: GridSeries | None = None
    cloud: CloudSeries | None = None
    mean_error: Floats | None = None
    """An estimate of the numerical error of m, the largest over actions."""
    variance_error: Floats | None = None
    """The same for the variance."""
    replicate_means: Floats | None = None
    """For agents, m of each run, `[replicate, time, action]`."""
    replicate_variances: Floats | None = None
    mean_standard_error: Floats | None = None
    """For agents, the sampling error of `mean_strategy`. One replicate gives only that of
    independent agents, without the feedback through m."""
    variance_standard_error: Floats | None = None
    steps: int = 0
    """The time steps taken, or the games played in each run of the agents."""

    @property
    def method(self) -> Method:
        return self.case.method

    @property
    def equation(self) -> Literal["first-order", "diffusion", "none"]:
        """The equation that was solved. Agents solve none."""
        if self.method == "agents":
            return "none"
        return "diffusion" if self.case.solver.diffusion else "first-order"

    @property
    def mass(self) -> Floats:
        """The total mass at each time."""
        if self.grid is not None:
            return np.asarray(self.grid.mass.sum(axis=1))
        return np.full(len(self.times), 1.0 if self.cloud is None else self.cloud.weights.sum())

    @property
    def min_density(self) -> float | None:
        """The least density in any cell at any snapshot. Only FiPy's stock schemes go below 0."""
        if self.grid is None:
            return None
        in_unit = (self.grid.mass / self.grid.mesh.volumes).min(axis=1)
        return float((in_unit / np.linalg.det(self.grid.axes)).min())

    def snapshot(self, index: int) -> Snapshot:
        """The population at `times[index]`: on a grid where there is one, else as points."""
        if self.grid is None:
            return self.cloud_snapshot(index)
        grid, mass = self.grid, self.grid.mass[index]
        volumes = grid.volumes(index)
        mesh = Mesh(grid.to_stimuli(index, grid.mesh.points), grid.mesh.cells)
        centres = grid.to_stimuli(index, grid.mesh.centroids)
        return self._snapshot(index, centres, mass, mass / volumes, mesh, volumes)

    def cloud_snapshot(self, index: int) -> Snapshot:
        """The population at `times[index]` as weighted points."""
        if self.cloud is None:
            raise ValueError("this solution holds no points; solve with density=True and no grid")
        logs = self.cloud.log_density
        density = None if logs is None else np.exp(np.minimum(logs[index], 700))
        return self._snapshot(index, self.cloud.stimuli[index], self.cloud.weights, density)

    def _snapshot(
        self,
        index: int,
        stimuli: Floats,
        mass: Floats,
        density: Floats | None,
        mesh: Mesh | None = None,
        volumes: Floats | None = None,
    ) -> Snapshot:
        drift = self.case.learning.drift(stimuli, self.case.payoffs @ self.mean_strategy[index])
        time, resolved = float(self.times[index]), bool(self.resolved[index])
        return Snapshot(time, resolved, stimuli, mass, drift, density, mesh, volumes)
