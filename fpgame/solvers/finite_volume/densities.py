"""One group's density on its grid, and its forward Euler step under each explicit scheme."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fpgame.common import Floats, Ints
from fpgame.compiled import borrowing
from fpgame.geometry.mesh import TensorGrid
from fpgame.model.group import Group
from fpgame.model.rule import Field
from fpgame.numerics.ssprk import EULER_STEPS, TEN_STAGES
from fpgame.solvers.finite_volume import flux
from fpgame.solvers.finite_volume.diffusion import Diffusion
from fpgame.solvers.finite_volume.flux import COURANT, NEGLIGIBLE_MASS, Opponents
from fpgame.solvers.finite_volume.frames import Frame, Movement
from fpgame.solvers.finite_volume.grid import Grid, placed
from fpgame.solvers.finite_volume.tensor_flux import TensorFlux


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
