"""One group's density, drift and terms as FiPy objects."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fpgame.common import Bools, Floats
from fpgame.solvers.finite_volume import flux
from fpgame.solvers.finite_volume.densities import CellDensity
from fpgame.solvers.finite_volume.fipy_internals import (
    constrained_faces,
    derived_variable,
    explicit_term,
    fipy,
    term_of,
)
from fpgame.solvers.finite_volume.flux import NEGLIGIBLE_MASS, STOCK_TERMS, Opponents
from fpgame.solvers.finite_volume.open_walls import OpenWalls


class GroupProblem:
    """FiPy's `mesh` and `density` for one group, and what follows the density by itself.

    These are FiPy variables: `mass`; `mean_strategy` and `payoffs`, with an entry for each action;
    `mean_payoff`; and `drift`, a vector on the faces. `convection` is the term div(u f), and
    `diffusion` the term of order h, or else 0.
    """

    def __init__(self, start: CellDensity, mesh: Any, scheme: str) -> None:
        """`mesh` has the cells and faces of the start's grid, but in the states' coordinates."""
        self.start = start
        self.mesh = mesh
        self.scheme = scheme
        self._grid = grid = start.grid
        self._stencil = stencil = grid.stencil
        self._placement = start.placement
        self.jacobian = float(self._placement.diagonal().prod())
        """A cell's volume among the states, over that in ξ."""
        self._per_velocity = grid.face_vectors / self._placement.diagonal()[:, None]
        self.wall_cells, sides = stencil.walls()
        self.wall_faces = stencil.faces[self.wall_cells, sides]
        self._outward = stencil.signs[self.wall_cells, sides]
        self._walls = OpenWalls(stencil, np.zeros(len(sides), dtype=bool))

        values = start.values / self.jacobian
        self.density = fipy.CellVariable(
            mesh=mesh, name="density", value=values.copy(), hasOld=True
        )
        self._stable_shares = fipy.FaceVariable(mesh=mesh, value=1.0)

        volumes = self.jacobian * stencil.volumes
        played = start.group.rule.choice.strategies(start.centres).T * volumes

        def mean() -> Floats:
            # A group without any mass has the mean of its start, which weighs nothing.
            sums = played @ (self.density.value if self.mass.value else values)
            return np.asarray(sums / sums.sum())

        self.mass = derived_variable(
            fipy.Variable,
            lambda: np.array(self.density.value @ volumes),
            [self.density],
            name="mass",
        )
        self.mean_strategy = derived_variable(
            fipy.Variable, mean, [self.density], name="mean strategy"
        )

    def couple(self, opponents: Callable[[], Opponents], sources: Sequence[Any]) -> None:
        """Add what depends on all groups. The `opponents` change with the variables `sources`."""
        self._opponents = opponents
        rule, grid = self.start.group.rule, self._grid

        def drift() -> Floats:
            field, beta = rule.field(self.payoffs.value), rule.choice.beta
            return flux.velocities(self._placement, grid.face_centres, field, beta, grid.axes)

        self.payoffs = derived_variable(
            fipy.Variable, lambda: opponents().payoffs, sources, name="payoffs"
        )
        self.mean_payoff = derived_variable(
            fipy.Variable,
            lambda: np.array(self.payoffs.value @ self.mean_strategy.value),
            sources,
            name="mean payoff",
        )
        self.drift = derived_variable(
            fipy.FaceVariable, drift, [self.payoffs], mesh=self.mesh, rank=1, name="drift"
        )

    # FiPy ties a term to a variable when it is added to another, so each use gets a new one.
    @property
    def convection(self) -> Any:
        if self.scheme == "central":
            return term_of(self.density, fipy.CentralDifferenceConvectionTerm, self.drift)
        if self.scheme in STOCK_TERMS:
            kind = getattr(fipy, STOCK_TERMS[self.scheme])
            return term_of(self.density, kind, self.drift * self._stable_shares)
        return term_of(self.density, explicit_term("convection", self._carried, self.drift), 1.0)

    @property
    def diffusion(self) -> Any:
        if self.start.diffusion is None:
            return 0

        def spread(variable: Any, step: float) -> Floats:
            return np.asarray(self._diffused(variable.old.value, step)[0] - variable.old.value)

        return term_of(self.density, explicit_term("diffusion", spread, self.drift), 1.0)

    def constrained_walls(self, variable: Any) -> Bools:
        """Which of the `wall_faces` have the variable's value or its gradient constrained."""
        faces = constrained_faces(variable.faceValue) | constrained_faces(variable.faceGrad)
        return faces[self.wall_faces]

    def wall_flows(self, velocity: Floats) -> Floats:
        """The volume in ξ that a `velocity[axis, face]` carries out by each of the `wall_faces`."""
        at_walls = velocity[:, self.wall_faces] * self._per_velocity[:, self.wall_faces]
        return np.asarray(self._outward * at_walls.sum(axis=0))

    def emptying_rates(self, velocity: Floats) -> Floats:
        """The share of each cell that a velocity carries off in unit time."""
        outflows = self._stencil.outflows(self._flows(velocity))
        return np.asarray(outflows @ np.ones(outflows.shape[1]) / self._stencil.volumes)

    def diffusing_rates(self) -> Floats | float:
        """The same for `diffusion`."""
        return 0.0 if self.start.diffusion is None else self._diffused(self.density.value, 0.0)[1]

    def filled_cells(self) -> Bools:
        """Those that hold enough of the mass to limit a step."""
        masses = np.abs(self.density.value) * self._stencil.volumes
        return np.asarray(masses >= NEGLIGIBLE_MASS * masses.sum())

    @contextmanager
    def steadied(self, step: float) -> Iterator[None]:
        """Meanwhile the other cells do not make one of FiPy's explicit terms unstable."""
        if self.scheme not in STOCK_TERMS:
            yield
            return
        flows = self._flows(self.drift.value)
        self._stable_shares.setValue(flux.stable_shares(self._stencil, flows, step, self.scheme))
        try:
            yield
        finally:
            self._stable_shares.setValue(1.0)

    def _flows(self, velocity: Floats) -> Floats:
        """The volumes in ξ that cross the faces in unit time."""
        return np.asarray(np.einsum("af,af->f", velocity, self._per_velocity))

    def _carried(self, variable: Any, step: float) -> Floats:
        """What `muscl` takes from each cell in a forward step.

        As in FiPy's terms, a wall is closed unless the variable is constrained there.
        """
        is_open = self.constrained_walls(variable)
        if not np.array_equal(is_open, self._walls.is_open):
            self._walls = OpenWalls(self._stencil, is_open)
        on_walls = self._wall_values(variable)[is_open] if is_open.any() else np.zeros(0)
        has_slope = constrained_faces(variable.faceGrad)[self.wall_faces[is_open]]
        before, flows = variable.old.value, self._flows(self.drift.value)
        return np.asarray(before - self._walls.moved(before, flows, step, on_walls, has_slope))

    def _wall_values(self, variable: Any) -> Floats:
        """On the `wall_faces`, by the constraints on the value and on the gradient."""
        faces = self.wall_faces
        values: Floats = variable.faceValue.value[faces]
        has_slope = constrained_faces(variable.faceGrad)[faces]
        if not has_slope.any():
            return values
        mesh = self.mesh
        reach = mesh.faceCenters.value[:, faces] - mesh.cellCenters.value[:, self.wall_cells]
        rises = (variable.faceGrad.value[:, faces] * reach).sum(axis=0)
        return np.where(has_slope, variable.value[self.wall_cells] + rises, values)

    def _diffused(self, density: Floats, step: float) -> tuple[Floats, Floats]:
        """After a forward step of diffusion, and the rate at which each cell loses mass."""
        diffusion = self.start.diffusion
        assert diffusion is not None
        mass = np.abs(density) @ self._stencil.volumes or 1.0
        arrived = np.zeros(len(density))
        losses = diffusion.spread(density / mass, self._placement, self._opponents(), step, arrived)
        count = int(np.ceil(step * losses.max()))
        if count <= 1:
            return mass * arrived + density * (1 - step * losses), losses
        for _ in range(count):
            density, _ = self._diffused(density, step / count)
        return density, losses
