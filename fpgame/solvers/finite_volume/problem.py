"""The population's equation as FiPy objects, to which a user can add terms."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fpgame.common import Floats, Progress, silent
from fpgame.errors import InputError, RunError, choose
from fpgame.inputs.case_file import CaseLike, as_case
from fpgame.model.case import Case
from fpgame.results.history import relative_masses
from fpgame.results.solution import Solution
from fpgame.section import NonNegative, checked
from fpgame.solvers.accuracy import Inaccurate
from fpgame.solvers.finite_volume.densities import CellDensity
from fpgame.solvers.finite_volume.domains import (
    Cells,
    WallGuard,
    check_size,
    first_cells,
    fixed_densities,
)
from fpgame.solvers.finite_volume.estimates import CoarserRunsCheck
from fpgame.solvers.finite_volume.fipy_internals import fipy, terms_of, uncoupled, variables_of
from fpgame.solvers.finite_volume.flux import COURANT, Opponents
from fpgame.solvers.finite_volume.grid import fipy_box
from fpgame.solvers.finite_volume.group_problem import GroupProblem
from fpgame.solvers.finite_volume.recorder import Recorder
from fpgame.solvers.finite_volume.stepping import STEP_MARGIN, TimeStepper
from fpgame.solvers.finite_volume.user_equation import EquationDensity, EquationStepper

Builder = Callable[["FipyProblem"], Any]
"""It returns what `FipyProblem.solve` takes, and may set the problem's start and constraints."""

GROUP_ATTRIBUTES = (
    *("mesh", "density", "mass", "mean_strategy", "payoffs", "mean_payoff"),
    *("drift", "convection", "diffusion"),
)
_UNRECORDED = "The equation and its start were set in FiPy, and the case does not record them."
_HIDDEN_ERROR = (
    "On these skewed cells FiPy's DiffusionTerm has an error that no finer mesh removes, and that "
    "refining does not show."
)


def fipy_problem(case: CaseLike) -> "FipyProblem":
    """The equation of `case` on its domain or mesh, or else on a box that holds the population."""
    return FipyProblem(case)


class UserRun(NamedTuple):
    solution: Solution
    order: int
    """The formal order of the equation's terms."""
    has_hidden_error: bool
    """Whether they have an error that refining does not show."""


class FipyProblem:
    """`groups` has a `GroupProblem` for each group; with only one, its attributes are these too.

    Groups with equally many actions share one mesh. `time` is a FiPy variable, which the drift
    follows through changes of the payoffs.
    """

    def __init__(self, case: CaseLike, cells: Cells | None = None) -> None:
        case = as_case(case)
        self.case = (
            case if case.solver.method == "fipy" else case.replace({"solver.method": "fipy"})
        )
        cells = cells or first_cells(self.case)
        for group in self.case.groups.values():
            if obstacle := group.grid_obstacle(smooth=True):
                raise InputError(f'{obstacle}; fpgame.solve needs none for solver.method = "fipy"')
        check_size(self.case, cells)
        starts = fixed_densities(self.case, cells)
        one_of_each = {start.group.action_count: start for start in starts}
        meshes = {count: self._mesh(start) for count, start in one_of_each.items()}
        self.groups = {
            start.group.name: GroupProblem(
                start, meshes[start.group.action_count], case.solver.scheme
            )
            for start in starts
        }
        self.time = fipy.Variable(0.0, name="time")
        sources = [self.time, *(part.density for part in self.groups.values())]
        # The owners let `solve` refuse an equation that was built from another problem's parts.
        self.time.owner = self
        for part in self.groups.values():
            part.couple(partial(self._opponents, part.start.group.side), sources)
            for name in ("density", "mass", "mean_strategy", "payoffs", "mean_payoff"):
                getattr(part, name).owner = self
            part.drift.owner = part
        # The densities with which the last run began and ended.
        self._began: list[Floats] = []
        self._ended: list[Floats] = []
        self._start_recording()

    def __getattr__(self, name: str) -> Any:
        if name not in GROUP_ATTRIBUTES:
            raise AttributeError(f"a FipyProblem has no attribute {name!r}")
        if len(self.groups) > 1:
            names = ", ".join(map(repr, self.groups))
            mend = f"use problem.groups[name].{name}, with a name from {names}"
            raise InputError(f"each group has its own {name}; {mend}")
        (part,) = self.groups.values()
        return getattr(part, name)

    def safe_step(self) -> float:
        """The longest `dt` that convection and diffusion allow now, with a margin."""
        stiffness = 1e-300
        for part in self.groups.values():
            rates = part.emptying_rates(part.drift.value) / COURANT[part.scheme]
            stiffness = max(stiffness, float(np.max(rates + part.diffusing_rates())))
        return STEP_MARGIN / stiffness

    def solve(self, equation: Any = None, *, progress: Progress = silent) -> Solution:
        """March from t = 0 through the case's snapshots, and leave the density at the end.

        `equation` is a FiPy equation, several joined by `&`, or a dictionary of them by group. A
        group without one follows the plain equation. The run starts from the density as it stands,
        unless that is where the last run left it: then it has the same start as that run.
        """
        return self._run(equation, progress).solution

    def record(self, time: float | None = None) -> None:
        """In your own loop, keep the densities as a snapshot at `self.time`, which `time` sets."""
        time = checked(NonNegative, float(self.time.value) if time is None else time, "time")
        if self._times and time <= self._times[-1]:
            mend = "set problem.time before each record, or pass the time"
            raise InputError(f"t = {self._times[-1]:g} is recorded already; {mend}")
        if not all(np.isfinite(values).all() for values in self._densities()):
            raise RunError(f"at t = {time:g} a density is not finite; take shorter steps")
        self.time.setValue(time)
        since = time - self._times[-1] if self._times else 0.0
        for density in self._recorded:
            density.values = density.part.density.value * density.part.jacobian
            density.held_back += since * density.blocked()
        self._times.append(time)
        self._recorder.record()

    def solution(self) -> Solution:
        """What `record` has kept, to save, plot or export."""
        if not self._times:
            raise InputError("nothing is recorded yet; call problem.record() in your loop")
        times = {"end": self._times[-1] or self.case.time.end, "snapshots": self._times}
        notes = [
            f"{_UNRECORDED} It was solved in the user's own loop, without estimates of errors."
        ]
        piled = max(density.held_back for density in self._recorded)
        if piled > self.case.solver.edge_tolerance:
            notes.append(
                f"The drift has pushed about {piled:.2g} of the mass against walls without a "
                "constraint. Unless the equation lets it out, m is wrong: widen solver.domain."
            )
        return Solution(
            self.case.replace({"time": times}),
            "fipy",
            np.array(self._times),
            self._recorder.histories(),
            notes=tuple(notes),
            has_user_equation=True,
        )

    def _run(self, equation: Any, progress: Progress, build: Builder | None = None) -> UserRun:
        """With the function that built the equation, coarser grids estimate its errors."""
        if self._ended and all(map(np.array_equal, self._densities(), self._ended)):
            for part, values in zip(self.groups.values(), self._began, strict=True):
                part.density.setValue(values)
        self._began = self._densities()
        is_plain = equation is None and all(map(_is_untouched, self.groups.values()))
        stepper = self._stepper(equation)
        order = min(density.order for density in stepper.equations)
        check = None
        if build is not None and self.case.solver.mesh is None:
            check = CoarserRunsCheck(self.case, partial(_coarser_stepper, build), order)
            check.begin(first_cells(self.case))

        recorder = Recorder(stepper)
        guard = WallGuard(stepper, has_user_terms=not is_plain)

        def after_step() -> None:
            stepper.check_masses()
            guard()

        try:
            for index, moments in enumerate(recorder.snapshots(after_step, progress=progress)):
                if check is not None:
                    check.excesses(index, stepper, moments)
        except Inaccurate as stop:
            mend = "see that the equation's terms stay finite, and that some mass remains"
            raise RunError(f"{stop.cause}; {mend}") from None
        finally:
            self.time.setValue(stepper.time)
            for density in stepper.equations:
                density.stage(density.unknowns)
            self._ended = self._densities()

        histories = recorder.histories()
        notes = [] if is_plain else [_UNRECORDED]
        if check is not None:
            histories = {name: check.with_errors(name, own) for name, own in histories.items()}
        elif self.case.solver.mesh is None:
            notes.append("Its errors were not estimated; solve(case, equation=build) does that.")
        else:
            mend = "refine(case, meshes=..., equation=build) measures them"
            notes.append(f"Its errors were not estimated, for want of a coarser mesh; {mend}.")
        has_hidden_error = any(density.has_hidden_error for density in stepper.equations)
        if has_hidden_error:
            notes.append(_HIDDEN_ERROR)
        solution = Solution(self.case, "fipy", self.case.times, histories, stepper.steps)
        solution = replace(solution, notes=tuple(notes), has_user_equation=not is_plain)
        return UserRun(solution, order, has_hidden_error)

    def _stepper(self, equation: Any, *, is_cautious: bool = False) -> EquationStepper:
        equations = self._by_group(equation)
        densities = [
            EquationDensity(part, self.time, equations.get(name))
            for name, part in self.groups.items()
        ]
        is_coupled = isinstance(equation, fipy.terms.term.Term) and len(equations) > 1
        coupled = equation if is_coupled else None
        return EquationStepper(self.case, densities, self.time, coupled, is_cautious=is_cautious)

    def _by_group(self, equation: Any) -> dict[str, Any]:
        if equation is None:
            return {}
        if isinstance(equation, Mapping):
            given = list(equation.items())
        elif isinstance(equation, fipy.terms.term.Term):
            given = [(None, each) for each in uncoupled(equation)]
        else:
            given = [(None, equation)]
        found: dict[str, Any] = {}
        for key, each in given:
            name = self._group_of(each, key)
            if name in found:
                raise InputError(f"has two equations for the group {name!r}; keep one", "equation")
            self._check_variables(each, self.groups[name])
            found[name] = each
        return found

    def _group_of(self, equation: Any, key: str | None) -> str:
        """The group whose density the equation moves: by its `key`, or by its `TransientTerm`."""
        terms = terms_of(equation) if isinstance(equation, fipy.terms.term.Term) else []
        moved = [term.var for term in terms if isinstance(term, fipy.TransientTerm)]
        if not moved:
            example = "TransientTerm() + problem.convection == 0"
            raise InputError(f"should be a FiPy equation in time, such as {example}", "equation")
        if any(variable is not moved[0] for variable in moved) or len(uncoupled(equation)) > 1:
            problem = "has TransientTerms of several variables for one group; give each its own"
            raise InputError(problem, "equation")
        if key is not None and key not in self.groups:
            nearest = choose(key, self.groups, "group")
            raise InputError(f"unknown group {key!r}; did you mean {nearest!r}?")
        names = [
            name
            for name, part in self.groups.items()
            if key in (None, name) and (moved[0] is None or moved[0] is part.density)
        ]
        if not names:
            mend = "its TransientTerm must have the group's density as its var"
            raise InputError(f"belongs to another problem or group; {mend}", "equation")
        if len(names) > 1:
            raise InputError("give each group its own, as in {name: equation}", "equation")
        return names[0]

    def _check_variables(self, equation: Any, part: GroupProblem) -> None:
        for used in variables_of(equation, lambda variable: not hasattr(variable, "owner")):
            if getattr(used, "owner", self) not in (self, part):
                mend = "build it again from this one's terms and variables"
                raise InputError(f"belongs to another problem or group; {mend}", "equation")
        # FiPy takes a variable from any mesh with as many cells. A sum over another mesh is fine.
        on_mesh = fipy.CellVariable | fipy.FaceVariable
        for used in variables_of(
            equation, lambda v: isinstance(v, on_mesh) and not hasattr(v, "owner")
        ):
            if isinstance(used, on_mesh) and used.mesh is not part.mesh:
                whose = f"the mesh of the group {part.start.group.name!r}"
                raise InputError(f"mixes two meshes; put every variable on {whose}", "equation")

    def _mesh(self, start: CellDensity) -> Any:
        """FiPy's mesh of the start's grid, in the coordinates of the states."""
        if self.case.solver.mesh is not None:
            return start.grid.fipy_mesh
        half_widths, middle = start.placement.diagonal(), start.placement[:, -1]
        cells, grading = start.grid.cells_per_axis, self.case.solver.grading
        return fipy_box(middle - half_widths, middle + half_widths, cells, grading)

    def _start_recording(self) -> None:
        self._times: list[float] = []
        self._recorded = [EquationDensity(part, self.time) for part in self.groups.values()]
        self._recorder = Recorder(TimeStepper(self.case, self._recorded))

    def _densities(self) -> list[Floats]:
        return [part.density.value.copy() for part in self.groups.values()]

    def _opponents(self, side: int) -> Opponents:
        """Each group weighs by its share at the start, times its mass."""
        time, parts = float(self.time.value), self.groups.values()
        encounter = self.case.encounter_at(time)
        masses = np.array([part.mass.value for part in parts])
        factors = relative_masses(encounter.sides, encounter.shares, masses)
        means = [f * part.mean_strategy.value for f, part in zip(factors, parts, strict=True)]
        return Opponents(time, encounter.tables[side], encounter.laws(means)[side])


def _is_untouched(part: GroupProblem) -> bool:
    """Whether it has the case's start, and no constraint."""
    is_constrained = part.density.constraints or part.drift.constraints
    return not (is_constrained or part.constrained_walls(part.density).any()) and np.allclose(
        part.density.value * part.jacobian, part.start.values, rtol=1e-14, atol=0
    )


def solve_built(case: Case, build: Builder, progress: Progress, *, estimate: bool) -> UserRun:
    """Solve the equation that `build` makes for the case and, to `estimate`, for coarser grids."""
    problem = FipyProblem(case)
    return problem._run(build(problem), progress, build if estimate else None)


def check_builder(case: Case, build: object) -> None:
    if isinstance(build, fipy.terms.term.Term) or not callable(build):
        example = "lambda problem: TransientTerm() + problem.convection == 0"
        problem = f"should be a function that builds it for any grid, such as {example}"
        raise InputError(problem, "equation")
    if case.solver.method not in (None, "fipy"):
        raise InputError('must be "fipy" for an equation of your own, or left out', "solver.method")


def _coarser_stepper(build: Builder, twin: Case, cells: Cells) -> TimeStepper:
    """Its steps suit its cells, so it also shows the error of a user's long ones."""
    problem = FipyProblem(twin, cells)
    return problem._stepper(build(problem), is_cautious=True)
