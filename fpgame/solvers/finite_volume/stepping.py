"""Advancing the densities of all groups together, by Runge–Kutta with automatic steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fpgame.common import Floats
from fpgame.model.case import Case
from fpgame.model.encounter import Encounter
from fpgame.numerics.ssprk import FIVE_STAGES, SSPRK, TEN_STAGES
from fpgame.solvers.accuracy import Inaccurate
from fpgame.solvers.finite_volume import flux
from fpgame.solvers.finite_volume.densities import CellDensity, Stage, Unknowns, blend
from fpgame.solvers.finite_volume.flux import Opponents

Rests = Sequence[tuple[float, float]]
"""The times between which nothing moves."""

STEP_MARGIN = 0.85
"""A step aims at this share of the longest acceptable one, so that few are rejected."""
RESTING_CHANGE, SKIPPED_CHANGE = 1e-13, 1e-6
"""In L1, the most that a density at rest may change: in one step, a few hundred times round-off;
and at that pace up to the end, far less than any grid's own error."""


class _Trial(NamedTuple):
    """A step that is not yet accepted. The lists have an entry for each density."""

    ends: list[Unknowns]
    held_back: list[float]
    courant: float
    """The step over the longest forward Euler step that is safe."""
    error: float
    """The estimate, over its tolerance. It grows as the fourth power of the step."""

    def excess(self, method: SSPRK) -> float:
        """The step over the longest that is acceptable for this `method`."""
        if not np.isfinite(self.error):
            return np.inf
        return max((method.error_factor * self.error) ** (1 / 4), method.longest * self.courant)


class _CourantExceeded(Exception):
    """A stage was so far past its limit that the rest of the step is not worth taking."""


class TimeStepper:
    """The groups meet only through their mean strategies, which every stage computes afresh.

    `densities` has one for each group of the case. Any after those are passive: they face the same
    opponents as their group, but nobody faces them. No step is taken during the `rests`.
    """

    def __init__(self, case: Case, densities: Sequence[CellDensity], rests: Rests = ()) -> None:
        self.case = case
        self.densities = densities
        self.rests = list(rests)
        self.time = 0.0
        self.steps = 0
        self._next_step = case.time_scale / 4
        self._five_stage_step = np.inf
        """The longest that five stages can take, to judge by the last attempt."""

    def advance(self, until: float, after_step: Callable[[], None] = lambda: None) -> None:
        """Step to the time `until` exactly, and on the way to each change of the payoffs."""
        while self.time < until:
            encounter = self.case.encounter_at(self.time)
            stop = min(until, encounter.end)
            if any(start <= self.time < end for start, end in self.rests):
                self.time = stop
                continue
            before = [density.unknowns for density in self.densities]
            step = self._step(encounter, stop)
            after_step()
            end = min(encounter.end, max(until, self.case.time.end))
            if self._has_settled(before, step, end):
                self.rests.append((self.time, end))

    def _step(self, encounter: Encounter, stop: float) -> float:
        """Take one acceptable step toward `stop`, and return its length."""
        for density in self.densities:
            density.values = density.frame.refit(density.values)
        remaining = stop - self.time
        excess = np.inf
        while excess > 1:
            longest = min(self._next_step, self.case.solver.time_step or np.inf)
            # Equal steps up to the stop. Round-off in `remaining` must not add one.
            proposed = remaining / float(max(np.ceil(remaining / longest - 1e-9), 1))
            starts = [density.stage(density.unknowns) for density in self.densities]
            faced = self._opponents(encounter, self.time, starts)
            step = proposed
            for density, start, opponents in zip(self.densities, starts, faced, strict=True):
                step = min(step, density.longest_step(start, opponents, proposed))
            if step < remaining and not self.time + step / 1000 > self.time:
                cause = f"the grid's time step collapses at t = {self.time:.6g}"
                raise Inaccurate(self.time, cause, f"use {other_method(self.case)}")
            excess = self._attempt(encounter, starts, step)
            # A sliver of a step, left over before a snapshot, says nothing about the next.
            if excess > 1 or step < remaining or step > self._next_step / 100:
                growth = max(STEP_MARGIN / max(excess, 1e-9), 0.1)
                self._next_step = min(step * growth, 4 * self._next_step)
        self.time = stop if step == remaining else self.time + step
        self.steps += 1
        return step

    def _attempt(self, encounter: Encounter, starts: list[Stage], step: float) -> float:
        """Try a step, and keep it if it is acceptable. Return it over the longest that is."""
        for method in self._methods(step):
            trial = self._trial(method, encounter, starts, step)
            self._five_stage_step = step / max(trial.excess(FIVE_STAGES), 1e-9)
            if trial.excess(method) <= 1:
                for density, end, mass in zip(
                    self.densities, trial.ends, trial.held_back, strict=True
                ):
                    density.accept(end, step)
                    density.held_back += mass
                break
            # To take a stage sets the FiPy variables of a user's equation.
            starts = [density.stage(density.unknowns) for density in self.densities]
        return trial.excess(TEN_STAGES)

    def _methods(self, step: float) -> list[SSPRK]:
        """Those worth trying, the cheaper first."""
        solver = self.case.solver
        # A study of the time step needs one method at all its levels, and FiPy's terms need ten.
        if solver.time_step is not None or solver.scheme in flux.STOCK_TERMS:
            return [TEN_STAGES]
        is_thin = any(density.frame.is_thin for density in self.densities)
        if is_thin or step > STEP_MARGIN * self._five_stage_step:
            return [TEN_STAGES]
        return [FIVE_STAGES, TEN_STAGES]

    def _trial(
        self, method: SSPRK, encounter: Encounter, starts: list[Stage], step: float
    ) -> _Trial:
        densities = self.densities
        lengths, times = (step * method.lengths).tolist(), (step * method.times).tolist()
        stiffness = 0.0
        rates: list[list[Floats]] = [[] for _ in densities]
        outflows: list[list[float]] = [[] for _ in densities]

        def euler(unknowns: list[Unknowns], number: int) -> list[Unknowns]:
            nonlocal stiffness
            stages = starts
            if number > 0:
                stages = [each.stage(own) for each, own in zip(densities, unknowns, strict=True)]
            moved = []
            faced = self._opponents(encounter, self.time + times[number], stages)
            for index, opponents in enumerate(faced):
                found = densities[index].euler(stages[index], opponents, lengths[number])
                moved.append(found.unknowns)
                rates[index].append(found.rate)
                outflows[index].append(found.held_back)
                stiffness = max(stiffness, found.stiffness)
            if method.longest * step * stiffness > 1.5:
                raise _CourantExceeded
            return moved

        for density in densities:
            density.begin(step)
        try:
            ends = method.step([start.unknowns for start in starts], euler, blend)
        except _CourantExceeded:
            return _Trial([], [], step * stiffness, 0.0)
        errors = [
            density.step_error(step * np.einsum("s,s...", method.error_weights, own))
            for density, own in zip(densities, rates, strict=True)
        ]
        held_back = step * np.dot(outflows, method.weights)
        return _Trial(ends, held_back.tolist(), step * stiffness, float(np.max(errors)))

    def _opponents(self, encounter: Encounter, time: float, stages: list[Stage]) -> list[Opponents]:
        """For each density."""
        laws = encounter.laws([stage.mean_strategy for stage in stages[: len(encounter.sides)]])
        # The last stage before a change of the payoffs still belongs to the old ones.
        time = min(time, encounter.end * (1 - 1e-12))
        sides = [density.group.side for density in self.densities]
        return [Opponents(time, encounter.tables[side], laws[side]) for side in sides]

    def _has_settled(self, before: Sequence[Unknowns], step: float, end: float) -> bool:
        """Whether diffusion will hold every density in its present shape up to the time `end`.

        Whole densities are compared over one step, which the Courant limit keeps far shorter than
        any cycle. But a population is also slow while it passes an unstable state, as a cycle may
        do. So only a change as small as round-off counts, in which no growing mode can hide.
        """
        if step < self._next_step / 100:  # A sliver of a step changes little in any case.
            return False
        allowed = min(RESTING_CHANGE, SKIPPED_CHANGE * step / max(end - self.time, step))
        return all(
            density.may_settle
            and np.array_equal(density.frame.state, old.frame)
            and density.grid.integral(np.abs(density.values - old.values)) < allowed
            for density, old in zip(self.densities, before, strict=True)
        )


def other_method(case: Case) -> str:
    """What answers the question that the grid cannot."""
    if case.solver.diffusion:
        return 'solver.method = "kinetic" without solver.diffusion'
    return 'solver.method = "characteristics"'
