"""Bifurcation diagrams: the states and the start's destination, as one number of the case changes.

The case is examined at a few values. Each state there is followed along its branch, and each jump
of the destination between two values is located.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from matplotlib.figure import Figure
from pydantic import field_validator

from fpgame.common import Floats, Progress, part_of, silent
from fpgame.errors import InputError, RunError
from fpgame.inputs.case_file import CaseLike, as_case
from fpgame.model.case import Case
from fpgame.outputs.table import Table
from fpgame.plots.equilibria import bifurcation_figure
from fpgame.section import Number, Section, listed
from fpgame.solvers.long_run.branches import Branches, Kind, Resolution
from fpgame.solvers.long_run.following import NEARBY, PathFromStart
from fpgame.solvers.long_run.monomorphic import MonomorphicGroups
from fpgame.solvers.long_run.outlook import Outlook
from fpgame.solvers.long_run.rest_points import RestPoints
from fpgame.solvers.long_run.stationary_states import UNRESOLVED, StationaryStates
from fpgame.solvers.long_run.steady_state import SteadyState, format_strategies, rounded
from fpgame.solvers.long_run.tipping import PathEnd, Tipping
from fpgame.studies.equilibria.parameter import VariedKey, varied_key
from fpgame.studies.equilibria.study import by_role, cells_by_action
from fpgame.studies.report import CaseReport
from fpgame.threads import serial_blas

REST_POINT_VALUES, STATIONARY_VALUES = 25, 9
"""At how many values the case is examined. Stationary states cost ten to a hundred times more."""
REST_POINT_RESOLUTION = Resolution(longest_move=0.03, crossing_arc=1e-5, precision=1e-6)
STATIONARY_RESOLUTION = Resolution(longest_move=0.06, crossing_arc=2e-3, precision=1e-4)


class _DiagramOptions(Section):
    parameter: str
    range: Annotated[tuple[Number, Number], listed] | None

    @field_validator("range")
    @classmethod
    def _rises(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends is not None and not ends[0] < ends[1]:
            raise InputError("should be two numbers with low < high")
        return ends


@dataclass(frozen=True)
class Bifurcation:
    """A value at which a branch folds, crosses another, or changes its stability."""

    value: float
    error: float
    kind: Kind
    below: tuple[int, int]
    """How many states are stable just below it, and how many are not."""
    above: tuple[int, int]


@dataclass(frozen=True, eq=False)
class TippingPoint:
    """A value at which the start's destination jumps."""

    value: float
    error: float
    below: tuple[Floats, ...] | None
    """Each role's mean strategy in the end, just below it. None if the start cycles."""
    above: tuple[Floats, ...] | None


@serial_blas
def bifurcation_diagram(
    case: CaseLike,
    parameter: str = "memory_decay",
    span: tuple[float, float] | None = None,
    *,
    progress: Progress = silent,
) -> "BifurcationDiagram":
    """Vary `parameter` over `span`. It is any number of the case, as `Case.replace` names it."""
    options = _DiagramOptions(parameter=parameter, range=span)
    return _Survey(as_case(case), options).diagram(progress)


class _Survey:
    """The work on one diagram. Each value has a *place* between 0 and 1 along its axis."""

    def __init__(self, case: Case, options: _DiagramOptions) -> None:
        self._case = case
        self._notes: list[str] = []
        self._has_step = varied_key(case, options.parameter).name == "step" or self._takes_step()
        # A diagram in the step needs none to be given, and then lies around a small one.
        step = {"learning.step": case.step or 0.05 / (case.fastest_decay or 1)}
        # The method decides which values make a valid case.
        solver = {"method": "kinetic" if self._has_step else "characteristics"}
        self._key = varied_key(case.replace({"solver": solver} | step), options.parameter)
        self._low, self._high = options.range or self._key.default_span(self._has_step)
        self._is_logarithmic = self._key.is_a_scale and self._low > 0
        self._outlooks: dict[float, Outlook[Any]] = {}
        self._check_range()

    def diagram(self, progress: Progress) -> "BifurcationDiagram":
        self._examine_evenly(part_of(progress, 0, 0.4))
        branches = self._branches(part_of(progress, 0.4, 0.8))
        places = sorted(self._outlooks)
        outlooks = [self._outlooks[place] for place in places]

        def path_at(place: float, level: int) -> PathFromStart:
            return self._outlook_at(place).follow(branches.states_at(place), level)

        tipping = Tipping(branches, path_at, outlooks[0].path_levels)
        jumps = tipping.jumps((place, self._outlooks[place].path) for place in places)
        tipping_points = [
            TippingPoint(*self._measured(j.place, j.error), _ending(j.below), _ending(j.above))
            for j in jumps
        ]
        progress(1.0)
        return BifurcationDiagram(
            self._case,
            self._key,
            self._has_step,
            self._is_logarithmic,
            self._values(places),
            [outlook.states for outlook in outlooks],
            [outlook.path for outlook in outlooks],
            [(self._values(branch.places), branch.states) for branch in branches],
            self._bifurcations(branches),
            tipping_points,
            self._notes + self._gaps(branches),
        )

    def _takes_step(self) -> bool:
        if self._case.step is None:
            return False
        try:
            StationaryStates(self._case)
        except InputError as error:
            self._notes.append(f"This diagram is of the limit h → 0, since {error}.")
            return False
        return True

    def _check_range(self) -> None:
        if self._low == self._high:
            raise InputError("the case is valid at no other value of this key", "parameter")
        kinds = []
        for place in (0.0, 0.5, 1.0):
            groups = MonomorphicGroups.of(self._case_at(place))
            kinds.append([*groups.can_die_out, *np.equal(groups.decays, 0)])
        if not kinds[0] == kinds[1] == kinds[2]:
            raise InputError(
                "ends where these learners stop forgetting or can lose an action, and so have "
                "states of another kind; stop short of that, as with 0 < low < high",
                "range",
            )

    def _examine_evenly(self, progress: Progress) -> None:
        """The diagram ends where the stationary states go out of reach."""
        count = STATIONARY_VALUES if self._has_step else REST_POINT_VALUES
        failure = None
        # The power keeps the values off round numbers, at which a bifurcation often lies.
        for place in np.linspace(0, 1, count) ** 1.01:
            try:
                self._examine(float(place))
            except RunError as error:
                failure = error
                if self._outlooks:
                    break
            progress(place)
        if failure is not None:
            if len(self._outlooks) < 2:
                raise failure
            low, high = self._values([min(self._outlooks), max(self._outlooks)])
            self._notes.append(f"Only {low:.3g} to {high:.3g} is drawn. Beyond that, {failure}.")

    def _examine(self, place: float) -> None:
        outlook = self._outlook_at(place)
        if self._has_step and not outlook.first_listing.is_complete:
            raise RunError(UNRESOLVED)
        _ = outlook.path  # That is most of the work, which the progress should show.
        self._outlooks[place] = outlook

    def _branches(self, progress: Progress) -> Branches:
        hardest = max(self._outlooks.values(), key=lambda outlook: sum(outlook.resolution))
        branches = Branches(
            lambda place, level: hardest.equations(self._case_at(place), level),
            (min(self._outlooks), max(self._outlooks)),
            STATIONARY_RESOLUTION if self._has_step else REST_POINT_RESOLUTION,
        )
        for place, outlook in self._outlooks.items():
            branches.add(place, outlook.states)
            progress(place)
        # A branch may leave one crossing and end at the next, between two values. So each
        # interval between bifurcations is examined too.
        for low, high in pairwise(change.place for change in branches.changes):
            if not any(low < place < high for place in self._outlooks):
                with suppress(RunError):
                    self._examine(middle := (low + high) / 2)
                    branches.add(middle, self._outlooks[middle].states)
        return branches

    def _bifurcations(self, branches: Branches) -> list[Bifurcation]:
        changes = branches.changes
        if not changes:
            return []
        counts = []
        for low, high in pairwise(
            [branches.ends[0], *(c.place for c in changes), branches.ends[1]]
        ):
            are_stable = [state.stable for state in branches.states_at((low + high) / 2)]
            counts.append((sum(are_stable), are_stable.count(False)))
        return [
            Bifurcation(*self._measured(change.place, change.error), change.kind, *around)
            for change, around in zip(changes, pairwise(counts), strict=True)
        ]

    def _gaps(self, branches: Branches) -> list[str]:
        """Where the diagram may lack something."""
        doubts = [place for place, outlook in self._outlooks.items() if not outlook.is_complete]
        doubts += [place for branch in branches for place in branch.lost_at]
        if not doubts:
            return []
        values = ", ".join(dict.fromkeys(f"{value:.3g}" for value in self._values(sorted(doubts))))
        return [f"The diagram is incomplete: states may be missing near {values}."]

    def _outlook_at(self, place: float) -> Outlook[Any]:
        case = self._case_at(place)
        return StationaryStates(case, goal=NEARBY) if self._has_step else RestPoints(case)

    def _case_at(self, place: float) -> Case:
        return self._key.case_at(float(np.clip(self._values([place])[0], self._low, self._high)))

    def _values(self, places: Sequence[float] | Floats) -> Floats:
        if self._is_logarithmic:
            return np.asarray(self._low * (self._high / self._low) ** np.array(places))
        return np.asarray(self._low + (self._high - self._low) * np.array(places))

    def _measured(self, place: float, error: float) -> tuple[float, float]:
        """The value at a place, and its error."""
        value, beside = self._values([place, place + error])
        return float(value), float(beside - value)


def _ending(outcome: PathEnd) -> tuple[Floats, ...] | None:
    path = outcome.path
    if path.destination is not None:
        return path.destination.play
    return None if outcome.name == "cycle" else tuple(role[-1] for role in path.play)


@dataclass(frozen=True, eq=False, repr=False)
class BifurcationDiagram(CaseReport):
    """The states and the start's destination against a number of the case."""

    stem = "bifurcation"
    title = "Bifurcation diagram"

    case: Case
    parameter: VariedKey
    has_step: bool
    """Whether the states are the stationary ones, and not the rest points of the limit h → 0."""
    is_logarithmic: bool
    values: Floats
    """Those at which the case was examined. The next two have an entry for each."""
    rest_points: list[Sequence[SteadyState]]
    paths: list[PathFromStart]
    branches: list[tuple[Floats, list[SteadyState]]]
    """The values and the states along each."""
    bifurcations: list[Bifurcation]
    tipping_points: list[TippingPoint]
    notes: list[str]

    def tables(self, *, brief: bool = False) -> list[Table]:
        label = self.parameter.label
        counts = ["stable below", "others below", "stable above", "others above"]
        changes = [
            [rounded(b.value, b.error), b.kind, *b.below, *b.above] for b in self.bifurcations
        ]
        jumps = [
            [rounded(tip.value, tip.error), _in_words(tip.below), _in_words(tip.above)]
            for tip in self.tipping_points
        ]
        tables = [
            Table([label, "kind", *counts], changes, self._heading),
            Table([label, "m ends below", "m ends above"], jumps, "Tipping points of this start"),
        ]
        return [table for table in tables if table.rows]

    def remarks(self, *, brief: bool = False) -> list[str]:
        span = f"for {self.parameter.label} from {self.values[0]:.4g} to {self.values[-1]:.4g}"
        lines = []
        if not self.bifurcations:
            lines.append(f"{self._heading}: none {span}.")
        unsettled = sum(not (p.destination or p.cycles or p.is_on_border) for p in self.paths)
        if unsettled:
            lines.append(
                f"At {unsettled} of the {len(self.values)} values that were tried, the start has "
                "no destination, so no jump of it can show there."
            )
        if not self.tipping_points:
            lines.append(f"The start's destination makes no jump {span}.")
        return lines + self.notes

    def records(self) -> list[dict[str, object]]:
        """The states along each branch, and then the destinations, which have no branch."""
        rows: list[tuple[float, SteadyState, int | None]] = [
            (value, state, number)
            for number, branch in enumerate(self.branches, start=1)
            for value, state in zip(*branch, strict=True)
        ]
        ends = zip(self.values, (path.destination for path in self.paths), strict=True)
        rows += [(value, end, None) for value, end in ends if end is not None]
        return [
            {self.parameter.name: value}
            | cells_by_action(self.case, "strategy", state.strategies)
            | {"stability": state.stability, "rate": state.rate}
            | {"branch": number, "destination": number is None}
            for value, state, number in rows
        ]

    def summary(self) -> dict[str, object]:
        return {
            "bifurcations": [asdict(change) for change in self.bifurcations],
            "tipping_points": [
                {
                    "value": tip.value,
                    "error": tip.error,
                    "below": tip.below and by_role(tip.below),
                    "above": tip.above and by_role(tip.above),
                }
                for tip in self.tipping_points
            ],
        }

    def figure(self) -> Figure:
        axis = self.parameter.label, "log" if self.is_logarithmic else "linear"
        ends = [
            pair for pair in zip(self.values, self.paths, strict=True) if not pair[1].is_on_border
        ]
        marks = [b.value for b in self.bifurcations], [tip.value for tip in self.tipping_points]
        return bifurcation_figure(self.case, self._heading, axis, self.branches, ends, marks)

    @property
    def _heading(self) -> str:
        if not self.has_step:
            return "Bifurcations of the rest points as h → 0"
        at_step = "" if self.parameter.name == "step" else f" at h = {self.case.step:g}"
        return f"Bifurcations of the stationary states{at_step}"


def _in_words(ending: tuple[Floats, ...] | None) -> str:
    """Beside a fold a destination moves so steeply that two decimals are all that hold."""
    return "in a cycle" if ending is None else format_strategies(ending, error=5 * NEARBY)
