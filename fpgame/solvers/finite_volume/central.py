"""Scheme `central`: second order in space and time from FiPy's own terms, matrices and solver.

A step is the implicit midpoint rule. FiPy sweeps twice over an implicit half step, with the drift
refreshed from m before each, and the step then goes as far again. Nothing limits the flux, so
the density can be negative in places. A moving frame takes its usual step, beside the density of
the midpoint.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fpgame.common import Floats
from fpgame.model.case import Case
from fpgame.model.encounter import Encounter
from fpgame.numerics.ssprk import EULER_STEPS, TEN_STAGES
from fpgame.solvers.finite_volume.densities import CellDensity, EulerStep, Stage, Unknowns, blend
from fpgame.solvers.finite_volume.fipy_internals import fipy, restart, solve_step
from fpgame.solvers.finite_volume.flux import COURANT, Opponents
from fpgame.solvers.finite_volume.grid import placed
from fpgame.solvers.finite_volume.stepping import Rests, TimeStepper

BULK = 1e-3
"""The Courant number counts where the density is above this share of its peak. It is a matter of
accuracy alone, since the steps are stable at any length."""
FRAME_ALLOWANCE = 1000.0
"""A frame's rate may change so much in a step that forward Euler would miss its tolerance this many
times over. Steps then shrink with the cells, and add less error than those do."""


class CentralDensity(CellDensity):
    """∂f/∂t + div(v f) = div(D grad f) in ξ, where v is the drift, less the frame's and div D."""

    def __init__(self, start: CellDensity) -> None:
        super().__init__(start.group, start.grid, start.frame, start.values, start.diffusion)
        self._mesh = mesh = self.grid.fipy_mesh
        self._variable = fipy.CellVariable(mesh=mesh, value=0.0, hasOld=True)
        self._velocity = fipy.FaceVariable(mesh=mesh, rank=1)
        convection = fipy.CentralDifferenceConvectionTerm(coeff=self._velocity)
        self._equation = fipy.TransientTerm() + convection
        if self.diffusion is not None:
            # As in FiPy's anisotropic term, what the gradient along a face drives lags by a sweep.
            self._across = fipy.FaceVariable(mesh=mesh, value=0.0)
            self._along = fipy.FaceVariable(mesh=mesh, rank=1)
            self._equation -= fipy.DiffusionTerm(coeff=self._across) + self._along.divergence

        self._sides = np.ma.filled(mesh.faceCellIDs, -1)
        self._walls = np.flatnonzero(self._sides[1] < 0)
        self._sides[1, self._walls] = self._sides[0, self._walls]

    def euler(self, stage: Stage, opponents: Opponents, step: float) -> EulerStep:
        """Of the frame alone."""
        values, frame_state = stage.unknowns
        rate = self.frame.movement(frame_state, self.group.rule.field(opponents.payoffs)).state_rate
        return EulerStep(Unknowns(values, frame_state + step * rate), rate, 0.0, 0.0)

    def sweep(self, guess: Stage, opponents: Opponents, step: float) -> EulerStep:
        """A backward Euler step from the present, with the coefficients of a `guess` of its end."""
        rule, grid = self.group.rule, self.grid
        values, frame_state = guess.unknowns
        rate, motion, inverse = self.frame.movement(frame_state, rule.field(opponents.payoffs))
        drift = rule.drift(placed(guess.placement, grid.face_centres), opponents.payoffs)
        velocity = inverse @ (drift - placed(motion, grid.face_centres)).T
        flows = np.einsum("af,af->f", velocity, grid.face_vectors)

        restart(self._variable, self.values)
        self._variable[:] = values
        if self.diffusion is not None:
            tensors = self.diffusion.tensors(guess.placement, opponents)
            velocity -= self._set_diffusion(np.einsum("ia,abc,jb->ijc", inverse, tensors, inverse))
        self._velocity.setValue(velocity)
        solve_step(self._equation, self._variable, step)
        swept = Unknowns(self._variable.value.copy(), self.frame.state + step * rate)

        # A face's normal points from its first cell to its second, or out of the mesh.
        upwind = np.where(flows > 0, *self._sides)
        emptying = np.bincount(upwind, np.abs(flows), len(values)) / grid.volumes
        stiffness = emptying[values > BULK * values.max()].max(initial=0) / COURANT["central"]
        held_back = np.maximum(flows[self._walls], 0) @ values[self._sides[0, self._walls]]
        return EulerStep(swept, rate, float(stiffness), float(held_back))

    def _set_diffusion(self, tensors: Floats) -> Floats:
        """Take D as `[axis, axis, cell]`, and return div D on the faces, which Itô's form adds."""
        mesh, axes = self._mesh, self.grid.axes
        normals = np.asarray(mesh.faceNormals)
        on_faces = tensors[..., self._sides].mean(axis=2)
        across = np.einsum("if,ijf,jf->f", normals, on_faces, normals)
        gradient = self._variable.faceGrad.value
        along = np.einsum("ijf,jf->if", on_faces, gradient) - across * gradient
        along[:, self._walls] = 0
        self._across.setValue(across)
        self._along.setValue(along)

        entry = fipy.CellVariable(mesh=mesh, value=0.0)
        divergence = np.zeros(along.shape)
        for row in axes:
            for column in axes:
                entry.setValue(tensors[row, column])
                divergence[row] += entry.faceGrad.value[column]
        return divergence


_Move = Callable[[CentralDensity, Stage, Opponents, float], EulerStep]


class MidpointStepper(TimeStepper):
    """It takes `solver.time_step` as it is, where characteristics will measure the error."""

    def __init__(self, case: Case, starts: Sequence[CellDensity], rests: Rests = ()) -> None:
        self._swept = [CentralDensity(start) for start in starts]
        super().__init__(case, self._swept, rests)
        self._takes_given_steps = case.solver.time_step is not None and not case.solver.diffusion
        if self._takes_given_steps:
            self._next_step = np.inf

    def _attempt(self, encounter: Encounter, starts: list[Stage], step: float) -> float:
        densities = self._swept

        def advanced(move: _Move, unknowns: list[Unknowns], length: float) -> list[EulerStep]:
            """Each group's, with the m of these `unknowns`."""
            stages = [each.stage(own) for each, own in zip(densities, unknowns, strict=True)]
            faced = self._opponents(encounter, self.time + step / 2, stages)
            return [move(*each, length) for each in zip(densities, stages, faced, strict=True)]

        def carried(unknowns: list[Unknowns], _: int) -> list[Unknowns]:
            return _ends(advanced(CentralDensity.euler, unknowns, step / EULER_STEPS))

        for density in densities:
            density.begin(step)
        before = [start.unknowns for start in starts]
        forward = advanced(CentralDensity.euler, before, step / 2)
        firsts = advanced(CentralDensity.sweep, _ends(forward), step / 2)
        middles = advanced(CentralDensity.sweep, _ends(firsts), step / 2)

        excesses = []
        for density, euler, middle in zip(densities, forward, middles, strict=True):
            if not np.isfinite(middle.unknowns.values).all():
                return np.inf
            gap = density.step_error(step * (middle.rate - euler.rate)) / FRAME_ALLOWANCE
            excesses += [gap**0.5, step * middle.stiffness]
        excess = 0.0 if self._takes_given_steps else float(np.max(excesses))
        if not excess <= 1:
            return excess if np.isfinite(excess) else np.inf

        halfway = [
            Unknowns(middle.values, start.frame)
            for middle, start in zip(_ends(middles), before, strict=True)
        ]
        ends = TEN_STAGES.step(halfway, carried, blend)
        for density, middle, end in zip(densities, middles, ends, strict=True):
            density.accept(Unknowns(2 * middle.unknowns.values - density.values, end.frame), step)
            density.held_back += step * middle.held_back
        return excess


def _ends(steps: list[EulerStep]) -> list[Unknowns]:
    return [step.unknowns for step in steps]
