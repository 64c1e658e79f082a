"""Advancing the density and its frame together, with automatic steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpgame.common import Floats
from fpgame.errors import RunError
from fpgame.model.case import Case
from fpgame.solvers.finite_volume import velocity
from fpgame.solvers.finite_volume.diffusion import Diffusion
from fpgame.solvers.finite_volume.fipy_import import fipy
from fpgame.solvers.finite_volume.frame import Frame
from fpgame.solvers.finite_volume.muscl import transport
from fpgame.solvers.finite_volume.stencil import Grid
from fpgame.solvers.finite_volume.stock import StockScheme

# Ketcheson's fourth-order SSPRK(10,4): two runs of five forward Euler steps, each a sixth of the
# step, and convex blends of their results. So it keeps whatever bounds forward Euler keeps.
STAGES, EULER_STEPS_PER_STEP = 10, 6
ERROR_WEIGHTS = 1 / STAGES - np.array([0, 4, 0, 0, 5, 6, 0, 0, 0, 3]) / 18
"""Its weights less those of an embedded third-order method."""
SAFETY = 0.85


class _Trial(NamedTuple):
    """A step that may yet be rejected."""

    density: Floats
    state: Floats
    mean_flows: Floats
    held_back: float
    overreach: float
    """The step over the longest acceptable one."""


class Marcher:
    """Holds the density in ξ as a FiPy variable, and moves it forward in time."""

    def __init__(self, case: Case, grid: Grid, frame: Frame, masses: Floats) -> None:
        self.case, self.grid, self.frame = case, grid, frame
        start = masses / grid.stencil.volumes
        self.density = fipy.CellVariable(mesh=grid.fipy_mesh, value=start, hasOld=True)
        self.time, self.steps = 0.0, 0
        self.held_back = 0.0
        """The mass that the drift would have carried through the walls so far."""
        scheme = case.solver.scheme
        self._stock = None if scheme == "muscl" else StockScheme(scheme, grid, self.density)
        self._diffusion = Diffusion(case, grid) if case.solver.diffusion else None
        self._payoffs, self._residuals = case.payoffs, tuple(case.residuals.tolist())
        self._no_diffusion = np.zeros(len(masses))
        self._next_step = case.time_scale / 4

    @property
    def masses(self) -> Floats:
        return np.asarray(self.density.value * self.grid.stencil.volumes)

    @property
    def placement(self) -> Floats:
        return self.frame.placement(self.frame.state)

    @property
    def stimuli(self) -> Floats:
        """Where the cells' centres lie, `[cell, action]`."""
        placement = self.placement
        return np.transpose(placement[:, :-1] @ self.grid.centres + placement[:, -1:])

    def advance(self, until: float, after_step: Callable[[], None]) -> None:
        """Step to the time `until` exactly."""
        while self.time < until:
            density = self.frame.refit(self.density.value)
            mean = self._mean(density, self.placement)
            remaining = until - self.time
            while True:
                longest = min(self._next_step, self.case.solver.time_step or np.inf)
                step = self.frame.plan(density, mean, remaining / _step_count(remaining, longest))
                if not self.time + step * 1e-3 > self.time and step < remaining:
                    raise RunError(
                        f"the time step collapses at t = {self.time:.6g}; use more solver.cells, "
                        'or solver.method = "characteristics"'
                    )
                trial = self._attempt(density, step)
                growth = SAFETY / max(trial.overreach, 1e-9)
                # A sliver of a step, left over before a snapshot, says nothing about the next.
                if trial.overreach > 1 or step < remaining or step > 0.01 * self._next_step:
                    self._next_step = min(step * max(growth, 0.1), 4 * self._next_step)
                if trial.overreach <= 1:
                    break
            self._accept(trial, step)
            self.time = until if step == remaining else self.time + step
            after_step()

    def _accept(self, trial: _Trial, step: float) -> None:
        self.frame.state = trial.state
        # Ten times cheaper than setValue, and safe: FiPy's terms read the old value, which is set.
        self.density.value[:] = trial.density
        if self._stock:
            self._stock.advance(trial.mean_flows, step)
        self.held_back += trial.held_back
        self.steps += 1

    def _attempt(self, density: Floats, step: float) -> _Trial:
        start = current = density, self.frame.state
        euler_step = step / EULER_STEPS_PER_STEP
        error, mean_flows = np.zeros_like(self.frame.state), np.zeros(1)
        stiffness = held_back = 0.0
        for stage in range(STAGES):
            if stage == STAGES // 2:
                halfway, current = _blend(start, current, 9 / 10), _blend(start, current, 2 / 5)
            updated, rate, flows, stage_stiffness, pressing = self._euler(*current, euler_step)
            current = updated, current[1] + euler_step * rate
            stiffness = max(stiffness, stage_stiffness)
            if euler_step * stiffness > 1.5:
                return _Trial(*start, mean_flows, 0.0, euler_step * stiffness)
            error += step * ERROR_WEIGHTS[stage] * rate
            held_back += step * pressing / STAGES
            if self._stock:
                mean_flows = mean_flows + flows / STAGES
        overreach = max(self.frame.step_error(error) ** (1 / 4), euler_step * stiffness)
        overreach = overreach if np.isfinite(overreach) else np.inf
        return _Trial(*_blend(halfway, current, 3 / 5), mean_flows, held_back, overreach)

    def _euler(
        self, density: Floats, state: Floats, step: float
    ) -> tuple[Floats, Floats, Floats, float, float]:
        grid, placement = self.grid, self.frame.placement(state)
        mean = self._mean(density, placement)
        payoffs = self._payoffs @ mean
        rate, motion, inverse = self.frame.movement(state, payoffs)
        learners = payoffs, self.case.learning.memory_decay, self._residuals
        flows = velocity.face_flows(
            grid.face_centres, grid.face_vectors, placement, motion, inverse, *learners
        )
        updated, diffusing = np.zeros(len(density)), self._no_diffusion
        if self._diffusion:
            diffusing = self._diffusion.spread(density, placement, mean, step, updated)
        # FiPy's terms take their one step afterwards, with the flows averaged over the stages.
        carried = 0.0 * flows if self._stock else flows
        stiffness, held_back = transport(grid.stencil, density, carried, step, diffusing, updated)
        if self._stock:
            unused = self._no_diffusion, np.zeros(len(density))
            outflow, held_back = transport(grid.stencil, density, flows, 0.0, *unused)
            stiffness = max(stiffness, EULER_STEPS_PER_STEP * outflow / 2 / self._stock.courant)
        return updated, rate, flows, stiffness, held_back

    def _mean(self, density: Floats, placement: Floats) -> Floats:
        volumes, centres = self.grid.stencil.volumes, self.grid.centres
        return velocity.mean_strategy(density, volumes, centres, placement, self._residuals)


def _step_count(span: float, longest: float) -> float:
    """How many equal steps cover `span`; round-off in `span` must not add one."""
    return float(max(np.ceil(span / longest - 1e-9), 1))


def _blend(
    first: tuple[Floats, Floats], second: tuple[Floats, Floats], share: float
) -> tuple[Floats, Floats]:
    # In this form rounding `share` neither gains nor loses mass.
    return first[0] + share * (second[0] - first[0]), first[1] + share * (second[1] - first[1])
