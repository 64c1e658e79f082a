"""Advancing the densities of all groups together, by Runge–Kutta with automatic steps."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fpgame.common import Floats, Ints, Progress, silent
from fpgame.compiled import borrowing
from fpgame.geometry.mesh import TensorGrid
from fpgame.geometry.series import GridSeries
from fpgame.model.case import Case
from fpgame.model.encounter import Encounter
from fpgame.model.group import Group
from fpgame.model.rule import Field
from fpgame.numerics.ssprk import EULER_STEPS, FIVE_STAGES, SSPRK, TEN_STAGES
from fpgame.results.history import History
from fpgame.solvers.accuracy import Inaccurate
from fpgame.solvers.finite_volume import flux
from fpgame.solvers.finite_volume.diffusion import Diffusion
from fpgame.solvers.finite_volume.flux import COURANT, NEGLIGIBLE_MASS, Opponents
from fpgame.solvers.finite_volume.frames import Frame, Movement
from fpgame.solvers.finite_volume.grid import Grid, placed
from fpgame.solvers.finite_volume.tensor_flux import TensorFlux

Rests = Sequence[tuple[float, float]]
"""The times between which nothing moves."""

STEP_MARGIN = 0.85
"""A step aims at this share of the longest acceptable one, so that few are rejected."""
RESTING_CHANGE, SKIPPED_CHANGE = 1e-13, 1e-6
"""In L1, the most that a density at rest may change: in one step, a few hundred times round-off;
and at that pace up to the end, far less than any grid's own error."""


class Unknowns(NamedTuple):
    """All that changes in time for one group: the density in ξ, and the state of its frame."""

    values: Floats
    frame: Floats


class Stage(NamedTuple):
    """A group at one stage of a step, with the placement and the m that follow from that."""

    unknowns: Unknowns
    placement: Floats
    mean_strategy: Floats


class EulerStep(NamedTuple):
    """The outcome of a forward Euler step."""

    unknowns: Unknowns
    rate: Floats
    """The rate of change of whatever `CellDensity.step_error` judges."""
    stiffness: float
    """The reciprocal of the longest forward Euler step that is safe."""
    held_back: float
    """The mass per unit time that the drift would carry through the walls."""


class CellDensity:
    """One group's density on its grid, moved by the scheme `muscl` through a table of faces."""

    def __init__(
        self, group: Group, grid: Grid, frame: Frame, values: Floats, diffusion: Diffusion | None
    ) -> None:
        self.group = group
        self.grid = grid
        self.frame = frame
        self.values = values
        self.diffusion = diffusion
        self.held_back = 0.0
        """The share of the mass that the drift would have carried through closed walls so far."""
        self.diffuses = diffusion is not None
        """Whether mass can reach a wall against the drift."""
        self.may_settle = diffusion is not None
        """Whether it can have a stationary shape. Without diffusion it shrinks on for ever."""
        self._beta = group.rule.choice.beta

    @property
    def unknowns(self) -> Unknowns:
        return Unknowns(self.values, self.frame.state)

    @property
    def masses(self) -> Floats:
        return self.values * self.grid.volumes

    @property
    def placement(self) -> Floats:
        return self.frame.placement(self.frame.state)

    @property
    def centres(self) -> Floats:
        """The states at the cells' centres, `[cell, action]`."""
        return placed(self.placement, self.grid.centres)

    def open_faces(self) -> Ints:
        """Those on the walls that mass may cross. Only a user's equation has any."""
        return np.zeros(0, dtype=np.int64)

    def moments(self) -> Floats:
        """The mean and the variance of λ, `[which, action]`."""
        total, placement = self.grid.integral(self.values), self.placement
        mean = self._strategy_sums(self.values, placement) / total
        variance = self._strategy_sums(self.values, placement, mean) / total
        # The corners of a moving grid can lie beyond an axis, where λ is negative.
        mean = np.maximum(mean, 0)
        return np.array([mean / mean.sum(), np.maximum(variance, 0)])

    def stage(self, unknowns: Unknowns) -> Stage:
        placement = self.frame.placement(unknowns.frame)
        return Stage(unknowns, placement, self._strategy_sums(unknowns.values, placement))

    def longest_step(self, start: Stage, opponents: Opponents, proposed: float) -> float:
        """What is known of the longest acceptable step before it is tried."""
        return self.frame.look_ahead(self.values, opponents)

    def begin(self, step: float) -> None:
        """Get ready to try a step of this length."""
        self.frame.steer(step)

    def euler(self, stage: Stage, opponents: Opponents, step: float) -> EulerStep:
        values, frame_state = stage.unknowns
        field = self.group.rule.field(opponents.payoffs)
        movement = self.frame.movement(frame_state, field)
        updated, losses = np.zeros(len(values)), None
        if self.diffusion is not None:
            losses = self.diffusion.spread(values, stage.placement, opponents, step, updated)
        stiffness, held_back = self._convect(stage, movement, field, step, losses, updated)
        rate = movement.state_rate
        return EulerStep(Unknowns(updated, frame_state + step * rate), rate, stiffness, held_back)

    def step_error(self, change: Floats) -> float:
        """The size of a step's error, where 1 is just acceptable.

        Only the frame is judged. The Courant limit keeps the density's error below the grid's.
        """
        return self.frame.step_error(change)

    def accept(self, unknowns: Unknowns, step: float) -> None:
        self.values, self.frame.state = unknowns

    def _strategy_sums(
        self, values: Floats, placement: Floats, mean: Floats | None = None
    ) -> Floats:
        """∫ λ f by the midpoint rule or, given the `mean`, ∫ (λ − mean)² f."""
        played = flux.strategies(placement, self.grid.centres, self._beta, self.grid.axes)
        powers = played if mean is None else (played - mean[:, None]) ** 2
        return powers @ (values * self.grid.volumes)

    def _convect(
        self,
        stage: Stage,
        movement: Movement,
        field: Field,
        step: float,
        losses: Floats | None,
        updated: Floats,
    ) -> tuple[float, float]:
        """Add the density after the step to `updated`. Returns the stiffness and `held_back`."""
        grid = self.grid
        faces, frame = (grid.face_centres, grid.face_vectors), (stage.placement, *movement[1:])
        flows = flux.face_flows(*faces, *frame, field, self._beta, grid.axes)
        losses = np.zeros(len(updated)) if losses is None else losses
        return self._transport(stage.unknowns.values, flows, step, losses, updated)

    def _transport(
        self, values: Floats, flows: Floats, step: float, losses: Floats, updated: Floats
    ) -> tuple[float, float]:
        return flux.transport(self.grid.stencil, values, flows, step, losses, updated)


class TensorDensity(CellDensity):
    """The same on a tensor grid of any dimension, which needs no such table."""

    @cached_property
    def _boxes(self) -> TensorGrid:
        return cast(TensorGrid, self.grid.geometry)

    @cached_property
    def _flux(self) -> TensorFlux:
        return TensorFlux(self._boxes)

    def _strategy_sums(
        self, values: Floats, placement: Floats, mean: Floats | None = None
    ) -> Floats:
        return self._flux.strategy_sums(values, placement, self._beta, mean)

    def _convect(
        self,
        stage: Stage,
        movement: Movement,
        field: Field,
        step: float,
        losses: Floats | None,
        updated: Floats,
    ) -> tuple[float, float]:
        values, frame = stage.unknowns.values, (stage.placement, *movement[1:])
        stiffness = self._flux.transport(values, *frame, field, self._beta, step, losses, updated)
        held_back = 0.0 if self.frame.is_moving else self._outflow_at_walls(stage, field)
        return stiffness * COURANT["muscl"] / self.frame.courant, held_back

    def _outflow_at_walls(self, stage: Stage, field: Field) -> float:
        """The mass per unit time that the drift would carry out of a fixed, upright box."""
        cells, axes, walls = self._walls
        masses = stage.unknowns.values[cells] * self.grid.volumes[cells]
        filled = np.flatnonzero(masses > NEGLIGIBLE_MASS)
        if len(filled) == 0:
            return 0.0
        axes, walls, across = axes[filled], walls[filled], (axes[filled], np.arange(len(filled)))
        points = np.ascontiguousarray(self._boxes.centroids_of(cells[filled]).T)
        widths = 2 * np.abs(walls - points[across]) * stage.placement.diagonal()[axes]
        points[across] = walls
        drift = flux.velocities(stage.placement, points, field, self._beta, self.grid.axes)
        return float(np.maximum(walls * drift[across], 0) / widths @ masses[filled])

    @cached_property
    def _walls(self) -> tuple[Ints, Ints, Ints]:
        """For each face on a wall: its cell, its axis, and its coordinate in ξ, −1 or 1."""
        numbers = np.arange(len(self.values)).reshape(self._boxes.shape, order="F")
        ends = [np.moveaxis(numbers, axis, 0)[[0, -1]].reshape(2, -1) for axis in self.grid.axes]
        cells = np.array(ends)
        axes, sides, _ = np.indices(cells.shape)
        return cells.ravel(), axes.ravel(), 2 * sides.ravel() - 1


class StockSchemeDensity(CellDensity):
    """Moved by one of FiPy's own convection terms, which are made for single forward steps.

    The stages move the frame and diffuse. FiPy then takes one step with their average flows.
    """

    def __init__(self, start: CellDensity, scheme: str) -> None:
        from fpgame.solvers.finite_volume.fipy_internals import exact_solver, fipy

        super().__init__(start.group, start.grid, start.frame, start.values, start.diffusion)
        mesh = self.grid.fipy_mesh
        self._scheme = scheme
        self._mean_flows = np.zeros(mesh.numberOfFaces)
        self._variable = fipy.CellVariable(mesh=mesh, value=0.0)
        self._velocity = fipy.FaceVariable(mesh=mesh, rank=1)
        convection = getattr(fipy, flux.STOCK_TERMS[scheme])(coeff=self._velocity)
        self._equation = fipy.TransientTerm() + convection == 0
        self._solver = exact_solver()

    def begin(self, step: float) -> None:
        super().begin(step)
        self._mean_flows[:] = 0

    def accept(self, unknowns: Unknowns, step: float) -> None:
        vectors, flows = self.grid.face_vectors, self._mean_flows
        flows = flows * flux.stable_shares(self.grid.stencil, flows, step, self._scheme)
        self._velocity.setValue(flows * vectors / (vectors**2).sum(axis=0))
        self._variable.setValue(unknowns.values)
        self._equation.solve(var=self._variable, dt=step, solver=self._solver)
        super().accept(Unknowns(self._variable.value.copy(), unknowns.frame), step)

    def _transport(
        self, values: Floats, flows: Floats, step: float, losses: Floats, updated: Floats
    ) -> tuple[float, float]:
        self._mean_flows += flows / len(TEN_STAGES.weights)
        if self.diffusion is None:
            updated += values
            by_diffusion = 0.0
        else:
            by_diffusion, _ = super()._transport(values, 0 * flows, step, losses, updated)
        # A step of no length measures the flows. FiPy's one step spans six Euler steps.
        no_losses, unused = np.zeros((2, len(values)))
        by_muscl, held_back = super()._transport(values, flows, 0.0, no_losses, unused)
        by_term = EULER_STEPS * by_muscl * COURANT["muscl"] / COURANT[self._scheme]
        return max(by_diffusion, by_term), held_back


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


def blend(firsts: list[Unknowns], seconds: list[Unknowns], share: float) -> list[Unknowns]:
    def between(first: Floats, second: Floats) -> Floats:
        mixed = np.empty(first.shape)
        _blend(first.ravel(), second.ravel(), share, mixed.ravel())
        return mixed

    return [Unknowns(*map(between, a, b)) for a, b in zip(firsts, seconds, strict=True)]


@borrowing
def _blend(first: Floats, second: Floats, share: float, mixed: Floats) -> None:
    """One pass through memory, where NumPy would take three."""
    for index in range(len(mixed)):
        mixed[index] = first[index] + share * (second[index] - first[index])


def other_method(case: Case) -> str:
    """What answers the question that the grid cannot."""
    if case.solver.diffusion:
        return 'solver.method = "kinetic" without solver.diffusion'
    return 'solver.method = "characteristics"'


class Recorder:
    """Takes a stepper through its case's snapshots, and keeps each group's."""

    def __init__(self, stepper: TimeStepper) -> None:
        self._stepper = stepper
        self._kept: list[list[tuple[Floats, Floats]]] = [[] for _ in stepper.densities]
        # One array for all snapshots, since to join them afterwards would take twice the memory.
        times = len(stepper.case.times)
        self._masses = [np.empty((times, len(each.values))) for each in stepper.densities]

    def snapshots(
        self, after_step: Callable[[], None], *, progress: Progress = silent
    ) -> Iterator[list[Floats]]:
        """Advance to each snapshot in turn, record it, and yield the groups' moments."""
        stepper = self._stepper
        case = stepper.case
        # With perfect memory the steps grow in proportion to time.
        clock = np.positive if case.fastest_decay else np.log1p
        whole = clock(case.time.end / case.time_scale)

        def report() -> None:
            after_step()
            progress(float(clock(stepper.time / case.time_scale) / whole))

        for time in case.times:
            stepper.advance(time, report)
            yield self.record()
        progress(1.0)

    def record(self) -> list[Floats]:
        """Keep the densities as they are now, and return their moments."""
        moments = [density.moments() for density in self._stepper.densities]
        for group, density in enumerate(self._stepper.densities):
            kept = self._kept[group]
            if len(kept) == len(self._masses[group]):  # A user's own loop may record more.
                self._masses[group] = np.concatenate([self._masses[group]] * 2)
            masses = self._masses[group][len(kept)]
            np.multiply(density.values, density.grid.volumes, out=masses)
            # FiPy's linear solver leaves round-off of either sign in an empty cell.
            if masses.min() < 0:
                masses[(masses < 0) & (masses > -1e-14)] = 0
            kept.append((moments[group], density.placement))
        return moments

    def histories(self) -> dict[str, History]:
        """What has been recorded, without estimates of its errors."""
        histories = {}
        for group, density in enumerate(self._stepper.densities):
            moments, placements = map(np.array, zip(*self._kept[group], strict=True))
            masses = self._masses[group][: len(moments)]
            origin, axes = placements[..., -1], placements[..., :-1]
            if density.frame.is_moving:
                grid = GridSeries.on_unit_grid(density.grid.cells_per_axis, origin, axes, masses)
            else:
                grid = GridSeries(density.grid.geometry, origin, axes, masses)
            histories[density.group.name] = History(moments[:, 0], moments[:, 1], grid)
        return histories
