"""Advancing densities by a user's FiPy equations.

FiPy's own step is of first order in time. But its terms also give a density's rate of change, with
nothing to solve, and that serves as a stage of SSPRK(10,4). Only where implicit terms are stiff
does FiPy solve each step, and Richardson's extrapolation then makes that of second order.
"""

import operator
from collections.abc import Sequence
from contextlib import ExitStack
from functools import reduce
from typing import Any

import numpy as np

from fpgame.common import Bools, Floats, Ints
from fpgame.errors import InputError, RunError
from fpgame.model.case import Case
from fpgame.model.encounter import Encounter
from fpgame.solvers.finite_volume.densities import CellDensity, EulerStep, Stage, Unknowns
from fpgame.solvers.finite_volume.fipy_internals import (
    EXPLICIT_CONVECTION,
    Convection,
    ExplicitSource,
    ExplicitTerm,
    exact_solver,
    fipy,
    has_diffusion_term,
    is_skewed,
    restart,
    solve_step,
    summed_over_faces,
    terms_of,
    variables_of,
)
from fpgame.solvers.finite_volume.flux import COURANT, Opponents
from fpgame.solvers.finite_volume.group_problem import GroupProblem
from fpgame.solvers.finite_volume.stepping import TimeStepper

EXPLICIT_TOLERANCE, IMPLICIT_TOLERANCE = 2e-4, 2e-3
"""The relative L1 error that a step may show, on 64 cells an axis. The first is a fifth of what
such a grid makes of a smooth density. The second is before extrapolation takes off most of it."""
STIFF_RATIO = 8.0
"""A solved step costs about as much as this many explicit ones of the same length."""


class EquationDensity(CellDensity):
    """A group's density, and the FiPy equation that moves it. The terms of that sum to zero."""

    def __init__(self, part: GroupProblem, time: Any, equation: Any | None = None) -> None:
        start = part.start
        values = part.density.value * part.jacobian
        super().__init__(start.group, start.grid, start.frame, values, start.diffusion)
        self.part = part
        self._time = time
        self._has_user_terms = equation is not None
        if equation is None:
            equation = fipy.TransientTerm() + part.convection == part.diffusion
        self.equation = equation
        self.diffuses = self.diffuses or has_diffusion_term(equation)
        # A user's term may depend on the time, and so wake a density that stands still.
        self.may_settle = False

        terms = terms_of(equation)
        self._transients = [term for term in terms if isinstance(term, fipy.TransientTerm)]
        self._ours = [term for term in terms if isinstance(term, ExplicitTerm)]
        self._sources = [term for term in terms if type(term) is ExplicitSource]
        self._sinks = [term for term in terms if type(term) is fipy.ImplicitSourceTerm]
        self._convections = [term for term in terms if isinstance(term, Convection)]
        # The rest need FiPy's matrices. A term keeps its matrix, so these are copies.
        simple = {id(term) for term in self._transients + self._ours + self._sources + self._sinks}
        rest = [term.copy() for term in terms if id(term) not in simple]
        self._assembled = None
        if rest:
            self._assembled = reduce(
                operator.add, [term.copy() for term in self._transients] + rest
            )
            self._assembled.cacheMatrix()
        read = list(variables_of(self._sources + self._sinks, _is_the_users))
        self._fluxes = [each for each in map(summed_over_faces, read) if each is not None]

    @property
    def order(self) -> int:
        """Of FiPy's convection terms, all but the central one lean upwind or step forward."""
        is_central = [
            isinstance(term, fipy.CentralDifferenceConvectionTerm) for term in self._convections
        ]
        return 2 if all(is_central) else 1

    @property
    def has_hidden_error(self) -> bool:
        """`DiffusionTerm` takes faces to be at right angles to the lines between the centroids."""
        return has_diffusion_term(self.equation) and is_skewed(self.part.mesh)

    @property
    def is_fully_implicit(self) -> bool:
        """Whether no explicit term reads a density. FiPy makes an implicit gain explicit."""
        explicit = EXPLICIT_CONVECTION | fipy.ExplicitDiffusionTerm | ExplicitTerm
        read = variables_of([term.coeff for term in self._sources], _is_the_users)
        return not (
            any(isinstance(term, explicit) for term in terms_of(self.equation))
            or any(isinstance(each, fipy.CellVariable) and not _is_the_users(each) for each in read)
            or any(np.any(term.coeff.value * self._capacity() < 0) for term in self._sinks)
        )

    def open_faces(self) -> Ints:
        return self.part.wall_faces[self._open_walls()].astype(np.int64)

    def _open_walls(self) -> Bools:
        """Those with a constraint, and those through which a source of the user's takes a flux."""
        part = self.part
        is_open = part.constrained_walls(part.density)
        for flux in self._fluxes:
            at_walls = flux.value[part.wall_faces] != 0
            if np.count_nonzero(flux.value) == np.count_nonzero(at_walls):
                is_open |= at_walls
        return is_open

    def moments(self) -> Floats:
        return super().moments() if self.masses.sum() else self.part.start.moments()

    def stage(self, unknowns: Unknowns) -> Stage:
        """It sets the group's FiPy variable, since any group's terms may read that."""
        restart(self.part.density, unknowns.values / self.part.jacobian)
        return Stage(unknowns, self.placement, np.asarray(self.part.mean_strategy.value))

    def euler(self, stage: Stage, opponents: Opponents, step: float) -> EulerStep:
        if self._time.value != opponents.time:  # Setting it makes FiPy compute everything again.
            self._time.setValue(opponents.time)
        with self.part.steadied(step):
            rate, stiffness = self.rate(step)
        rate *= self.part.jacobian
        values = self.part.density.value * self.part.jacobian + step * rate
        stiffness += self.courant_stiffness(self.part.filled_cells())
        return EulerStep(Unknowns(values, stage.unknowns.frame), rate, stiffness, self.blocked())

    def accept(self, unknowns: Unknowns, step: float) -> None:
        super().accept(unknowns, step)
        if self.part.density.constraints:  # Those on cells, which the variable applies.
            self.stage(unknowns)
            self.values = self.part.density.value * self.part.jacobian

    def step_error(self, change: Floats) -> float:
        if not self._has_user_terms:
            return 0.0  # As on any fixed grid, the Courant limit is enough.
        return self.relative_size(change) / self.grid.step_tolerance(EXPLICIT_TOLERANCE)

    def relative_size(self, change: Floats) -> float:
        """In L1, against the mass before the step or after it, since either may be 0."""
        volumes, after = self.grid.volumes, self.part.density.value * self.part.jacobian
        mass = max(np.abs(self.values) @ volumes, np.abs(after) @ volumes, 1e-300)
        return float(np.abs(change) @ volumes / mass)

    def rate(self, step: float) -> tuple[Floats, float]:
        """∂f/∂t as the variables stand, and the stiffness that implicit terms give it."""
        density = self.part.density
        capacity = self._capacity()
        loss = np.zeros(len(self.values))
        stiffness = np.zeros(len(self.values))
        for term in self._ours:
            loss += term.value(density, step)
        for term in self._sources:
            loss += term.coeff.value
        for term in self._sinks:
            loss += term.coeff.value * (density if term.var is None else term.var).value
            stiffness += np.abs(term.coeff.value)
        if self._assembled is not None:
            volumes = self.part.jacobian * self.grid.volumes
            residual = self._assembled.justResidualVector(density, exact_solver(), dt=step)
            loss += np.asarray(residual) / volumes
            matrix = self._assembled.matrix.asformat("csr")
            diagonal = matrix.diagonal()
            beside = abs(matrix) @ np.ones(len(volumes)) - np.abs(diagonal)
            stiffness += np.maximum(np.abs(diagonal / volumes - capacity / step), beside / volumes)
        return -loss / capacity, float((stiffness / np.abs(capacity)).max())

    def courant_stiffness(self, cells: Bools | slice) -> float:
        """The reciprocal of the longest forward step that explicit transport allows in `cells`."""
        part = self.part
        rates = np.zeros(len(self.values))
        explicit = [term for term in self._convections if isinstance(term, EXPLICIT_CONVECTION)]
        if explicit:
            scheme = "upwind" if part.scheme == "upwind" else "van-leer"
            rates += part.emptying_rates(self._velocity(explicit)) / COURANT[scheme]
        for term in self._ours:
            if term.name == "convection":
                rates += part.emptying_rates(self._velocity([term])) / COURANT["muscl"]
            else:
                rates += np.abs(term.coeff.value / self._capacity()) * part.diffusing_rates()
        return float(rates[cells].max(initial=0))

    def blocked(self) -> float:
        """The share of the mass, in unit time, that closed walls hold back."""
        part = self.part
        carriers = self._convections + [term for term in self._ours if term.name == "convection"]
        outflows = np.maximum(part.wall_flows(self._velocity(carriers)), 0) * ~self._open_walls()
        values = part.density.value
        mass = np.abs(values) @ self.grid.volumes
        return float(outflows @ values[part.wall_cells] / mass) if mass else 0.0

    def _capacity(self) -> Floats:
        """The coefficient of ∂f/∂t."""
        return np.asarray(sum(term.coeff.value for term in self._transients))

    def _velocity(self, terms: Sequence[Any]) -> Floats:
        """Of these convection terms together, `[axis, face]`."""
        velocity = np.zeros(self.part.drift.shape)
        for term in terms:
            if isinstance(term, ExplicitTerm):
                velocity += term.coeff.value * term.drift.value
            elif term.var is None or term.var is self.part.density:
                velocity += np.reshape(np.asarray(term.coeff), (len(velocity), -1))
        return velocity / float(self._capacity().mean())


def _is_the_users(variable: Any) -> bool:
    return not hasattr(variable, "owner")


class EquationStepper(TimeStepper):
    """`coupled` are the equations that `&` has joined. FiPy solves any other group's by itself.

    If all are fully implicit, `solver.time_step` is taken as it is, unless `is_cautious`.
    """

    def __init__(
        self,
        case: Case,
        densities: Sequence[EquationDensity],
        time: Any,
        coupled: Any | None = None,
        *,
        is_cautious: bool = False,
    ) -> None:
        super().__init__(case, densities)
        self.equations = densities
        self._time = time
        joined = set() if coupled is None else {id(term) for term in terms_of(coupled)}
        self._systems = [(coupled, None)] if joined else []
        for density in densities:
            if id(terms_of(density.equation)[0]) not in joined:
                self._systems.append((density.equation, density.part.density))

        time.setValue(0.0)
        for density in densities:
            density.stage(density.unknowns)
        # Transport has its stiffness where there is no mass yet too, as implicit terms have.
        explicit = max(density.courant_stiffness(slice(None)) for density in densities)
        step = 1 / max(explicit, 1 / case.time.end)
        rates, implicit = zip(*(density.rate(step) for density in densities), strict=True)
        if not all(np.isfinite(rate).all() for rate in rates):
            raise InputError(
                "gives no finite rate of change at t = 0; see to its terms", "equation"
            )
        self._is_stiff = max(implicit) > STIFF_RATIO * explicit
        self._takes_given_steps = (
            case.solver.time_step is not None
            and all(density.is_fully_implicit for density in densities)
            and not is_cautious
        )
        if self._takes_given_steps:
            self._next_step = np.inf

    def check_masses(self) -> None:
        for density in self.equations:
            if density.masses.sum() < 0:
                whose = (
                    f"group {density.group.name!r}" if len(self.equations) > 1 else "the density"
                )
                event = f"at t = {self.time:.4g} the mass of {whose} has turned negative"
                raise RunError(f"{event}; let no term take more learners than there are")

    def _attempt(self, encounter: Encounter, starts: list[Stage], step: float) -> float:
        if not self._is_stiff:
            return super()._attempt(encounter, starts, step)
        densities = self.equations
        self._time.setValue(self.time)
        courant = step * max(each.courant_stiffness(each.part.filled_cells()) for each in densities)
        if courant > 1:
            return courant

        # The end of the last step before a change of the payoffs still belongs to the old ones.
        end = min(self.time + step, encounter.end * (1 - 1e-12))
        before = [start.unknowns for start in starts]
        whole = self._solved(before, end, step)
        halves = self._solved(self._solved(before, end - step / 2, step / 2), end, step / 2)
        changes = [two.values - one.values for one, two in zip(whole, halves, strict=True)]
        for density, unknowns in zip(densities, halves, strict=True):
            density.stage(unknowns)
        sizes = [
            density.relative_size(change) / density.grid.step_tolerance(IMPLICIT_TOLERANCE)
            for density, change in zip(densities, changes, strict=True)
        ]
        if not np.isfinite(sizes).all():
            return np.inf
        excess = 0.0 if self._takes_given_steps else max(max(sizes) ** 0.5, courant)
        if excess <= 1:
            for density, unknowns, change in zip(densities, halves, changes, strict=True):
                density.accept(unknowns._replace(values=unknowns.values + change), step)
                density.held_back += step * density.blocked()
        return excess

    def _solved(self, before: list[Unknowns], time: float, step: float) -> list[Unknowns]:
        """After one step of FiPy's own. Each system sees the others' densities as they were."""
        self._time.setValue(time)
        for density, unknowns in zip(self.equations, before, strict=True):
            density.stage(unknowns)
        parts = [density.part for density in self.equations]
        after = list(before)
        with ExitStack() as stack:
            for part in parts:
                stack.enter_context(part.steadied(step))
            for equation, variable in self._systems:
                solve_step(equation, variable, step)
                for index, part in enumerate(parts):
                    if not np.array_equal(part.density.value, part.density.old.value):
                        values = part.density.value * part.jacobian
                        after[index] = before[index]._replace(values=values)
                        part.density[:] = part.density.old.value
        return after
