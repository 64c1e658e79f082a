"""Where learning ends: rest points, stationary states, Nash equilibria and the start's path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure

from fpgame.common import Floats, Progress, silent
from fpgame.errors import InputError
from fpgame.inputs.case_file import CaseLike, as_case
from fpgame.model.case import Case
from fpgame.outputs.table import Table
from fpgame.plots.equilibria import path_figure
from fpgame.solvers.long_run.following import NEARBY, PathFromStart
from fpgame.solvers.long_run.monomorphic import MonomorphicGroups
from fpgame.solvers.long_run.rest_equations import RestPoint
from fpgame.solvers.long_run.rest_points import RestPoints
from fpgame.solvers.long_run.self_consistency import StationaryState
from fpgame.solvers.long_run.stationary_states import UNRESOLVED, StationaryStates
from fpgame.solvers.long_run.steady_state import SteadyState, format_strategies, rounded
from fpgame.studies.report import CaseReport, strategy_labels
from fpgame.threads import serial_blas


@serial_blas
def equilibria(case: CaseLike, *, progress: Progress = silent) -> "Equilibria":
    """Find where the learners of `case` can rest, and follow its start until it reaches one."""
    case = as_case(case)
    limit = RestPoints(case)
    report = Equilibria(case, limit.states, limit.nash_play, limit.path, limit.is_complete)
    if case.step is not None:
        progress(0.2)
        try:
            found = StationaryStates(case, limit=limit.states)
            report = replace(
                report,
                stationary_states=found.states,
                kinetic_path=found.path,
                has_all_stationary_states=found.is_complete,
            )
        except InputError as error:
            report = replace(report, stationary_states=[], why_no_states=str(error))
    progress(1.0)
    return report


@dataclass(frozen=True, eq=False, repr=False)
class Equilibria(CaseReport):
    """The long-time behaviour of a case, under its last payoffs."""

    stem = "equilibria"
    title = "Where learning ends"

    case: Case
    rest_points: list[RestPoint]
    nash_play: list[tuple[Floats, ...]] | None
    """Each role's strategy at each Nash equilibrium. None if they are too many to list."""
    first_order_path: PathFromStart
    has_all_rest_points: bool
    stationary_states: list[StationaryState] | None = None
    """At the case's step, if it gives one."""
    kinetic_path: PathFromStart | None = None
    has_all_stationary_states: bool = True
    why_no_states: str = ""

    @property
    def complete(self) -> bool:
        """False if the search's own checks show that a list may lack some states."""
        return self.has_all_rest_points and self.has_all_stationary_states

    @property
    def path(self) -> PathFromStart:
        """That of the learners at the case's step where it is known, and else of the limit."""
        return self.kinetic_path or self.first_order_path

    @property
    def destination(self) -> SteadyState | None:
        """The stable state that the start reaches."""
        return self.path.destination

    @property
    def rate(self) -> float | None:
        """The gap from m to the destination closes as e^(−rate·t), or else as t^(−rate)."""
        return None if self.destination is None else _closing_rate(self.case, self.destination)

    @property
    def nash_equilibria(self) -> Floats:
        """`[equilibrium, action]`: the symmetric ones, or both roles' mixtures end to end."""
        width = sum(map(len, self.case.game.names))
        return np.reshape([np.hstack(play) for play in self.nash_play or ()], (-1, width))

    @property
    def regime(self) -> str:
        """What happens in the long run, in plain words."""
        return " ".join(self.remarks())

    def remarks(self, *, brief: bool = False) -> list[str]:
        case = self.case
        lines = []
        if len(case.encounters) > 1:
            lines.append(
                f"All of this is for the payoffs from t = {case.encounters[-1].start:g} on."
            )
        limit = _verdict(case, self.rest_points, self.first_order_path)
        if self.kinetic_path and self.stationary_states:
            learners = _verdict(case, self.stationary_states, self.kinetic_path)
            lines.append(f"At the step h = {case.step:g}: {learners}")
            if _end_differently(self.kinetic_path, self.first_order_path):
                lines.append(f"The limit h → 0 would mislead here: {limit}")
        elif case.step is not None:
            why = self.why_no_states or UNRESOLVED
            lines.append(f"No stationary state is listed for h = {case.step:g}: {why}.")
            if self.kinetic_path:
                lines.append(self.kinetic_path.why_no_destination([]))
            lines.append(f"In the limit h → 0: {limit}")
        else:
            lines.append(limit)
        for states, has_all in [
            ("rest points", self.has_all_rest_points),
            ("stationary states", self.has_all_stationary_states or not self.stationary_states),
        ]:
            if not has_all:
                lines.append(
                    f"The list of {states} is incomplete: it does not pass the checks of its "
                    "search, so the verdict counts only those that were found."
                )
        if self.nash_play is None:
            lines.append("The Nash equilibria of this game are not listed.")
        return lines

    def tables(self, *, brief: bool = False) -> list[Table]:
        """The rest points, any stationary states, then the Nash equilibria."""
        case = self.case
        wide = len(case.groups) == 1
        as_limit = "" if case.step is None else " as h → 0"
        symmetric = "Symmetric " if len(case.game.names) == 1 else ""
        rows_by_title = {
            f"Rest points of the population{as_limit}": self._rest_point_rows(wide),
            f"Stationary states at h = {case.step}": self._stationary_rows(wide, rounds=True),
            f"{symmetric}Nash equilibria": self._nash_rows(),
        }
        return [Table.from_records(rows, title) for title, rows in rows_by_title.items() if rows]

    def records(self) -> list[dict[str, object]]:
        """The rest points. If there are stationary states too, the rest points have h = 0."""
        points = self._rest_point_rows(wide=True)
        if not self.stationary_states:
            return points
        rows = [row | {"h": 0.0} for row in points]
        rows += [row | {"h": self.case.step} for row in self._stationary_rows(True, rounds=False)]
        blank = dict.fromkeys(key for row in rows for key in row)
        return [blank | row for row in rows]

    def summary(self) -> dict[str, object]:
        states, end = self.stationary_states, self.destination
        alternation = self.path.alternation
        return {
            "rest_points": [_rest_point_summary(point) for point in self.rest_points],
            "stationary_states": None if states is None else list(map(_stationary_summary, states)),
            "nash_equilibria": [by_role(play) for play in self.nash_play or ()],
            "complete": self.complete,
            "regime": self.regime,
            "equation": "kinetic" if self.kinetic_path else "first-order",
            "destination": None if end is None else by_role(end.play),
            "cycles": self.path.cycles,
            "alternates_between": None if alternation is None else list(map(by_role, alternation)),
            "law": "power" if _slows_down(self.case) else "exponential",
            "rate": self.rate,
        }

    def figure(self) -> Figure:
        """The path of m among the rest points, and among the stationary states."""
        panels: dict[str, tuple[Sequence[SteadyState], PathFromStart]] = {}
        panels["The limit h → 0"] = self.rest_points, self.first_order_path
        if self.kinetic_path:
            title = f"Learners at h = {self.case.step:g}"
            panels[title] = self.stationary_states or [], self.kinetic_path
        return path_figure(self.case, panels, self.nash_equilibria)

    # A `wide` row has a cell for each group's every action. The others suit a terminal.

    def _rest_point_rows(self, wide: bool) -> list[dict[str, object]]:
        case = self.case
        rule = next(iter(case.groups.values())).rule
        has_a_total = rule.choice.is_scale_invariant and not rule.choice.on_simplex
        rate = "exponent" if _slows_down(case) else "rate"
        rows = []
        for point in self.rest_points:
            row = _strategy_cells(case, point, wide)
            if has_a_total and len(case.groups) == 1:
                total = None if point.stimuli is None else point.stimuli.sum()
                row[f"total {rule.words.one}"] = total
            gaps = np.abs(self.nash_equilibria - np.hstack(point.play)).max(axis=1)
            row |= {
                "stability": point.stability,
                rate: point.rate,
                "frequency": point.frequency,
                f"spread {rate}": point.spread_rate,
                "gap to Nash": gaps.min().round(12) if len(gaps) else None,
            }
            rows.append(row)
        return rows

    def _stationary_rows(self, wide: bool, rounds: bool) -> list[dict[str, object]]:
        rows = []
        for exact in self.stationary_states or ():
            state = _with_digits_that_hold(exact) if rounds else exact
            row = _strategy_cells(self.case, state, wide)
            if wide:
                row |= cells_by_action(self.case, "variance", state.variances)
            else:
                row["largest variance"] = max(own.max() for own in state.variances.values())
            row |= {
                "stability": state.stability,
                "rate": state.rate,
                "frequency": state.frequency,
                "error": float(f"{state.error:.1g}"),
            }
            rows.append(row)
        return rows

    def _nash_rows(self) -> list[dict[str, object]]:
        names = self.case.game.names
        roles = ["row: ", "column: "] if len(names) > 1 else [""]
        columns = [
            f"strategy {role}{action}"
            for role, actions in zip(roles, names, strict=True)
            for action in actions
        ]
        return [dict(zip(columns, row, strict=True)) for row in self.nash_equilibria]


def cells_by_action(case: Case, name: str, by_group: Mapping[str, Floats]) -> dict[str, object]:
    """A cell for each group's every action, under `name` and that action's label."""
    cells = zip(strategy_labels(case), np.hstack(list(by_group.values())), strict=True)
    return {f"{name} {label}": value for label, value in cells}


def _strategy_cells(case: Case, state: SteadyState, wide: bool) -> dict[str, object]:
    if wide:
        return cells_by_action(case, "strategy", state.strategies)
    return {f"strategy of {name}": format_strategies([s]) for name, s in state.strategies.items()}


def _with_digits_that_hold(state: StationaryState) -> StationaryState:
    def cut(by_group: Mapping[str, Floats]) -> dict[str, Floats]:
        return {name: np.vectorize(rounded)(own, state.error) for name, own in by_group.items()}

    return replace(
        state,
        strategies=cut(state.strategies),
        variances=cut(state.variances),
        rate=rounded(state.rate, state.rate_error),
        frequency=rounded(state.frequency, state.rate_error),
    )


def by_role(values: Sequence[Floats]) -> object:
    """A pair for two roles, and else the value itself."""
    return values if len(values) > 1 else values[0]


def _steady_state_summary(state: SteadyState) -> dict[str, object]:
    return {
        "strategy": by_role(state.play),
        "stability": state.stability,
        "stable": state.stable,
        "rate": state.rate,
        "frequency": state.frequency,
    }


def _rest_point_summary(point: RestPoint) -> dict[str, object]:
    return _steady_state_summary(point) | {
        "stimuli": point.stimuli if len(point.states) == 1 else None,
        "spread_rate": point.spread_rate,
        "groups": {
            name: {"state": point.states[name], "strategy": strategy}
            for name, strategy in point.strategies.items()
        },
    }


def _stationary_summary(state: StationaryState) -> dict[str, object]:
    return _steady_state_summary(state) | {
        "strategy_variance": by_role(state.role_variances),
        "error": state.error,
        "rate_error": state.rate_error,
        "groups": {
            name: {"strategy_variance": state.variances[name], "strategy": strategy}
            for name, strategy in state.strategies.items()
        },
    }


def _slows_down(case: Case) -> bool:
    return any(MonomorphicGroups.of(case).slows_down)


def _closing_rate(case: Case, end: SteadyState) -> float:
    """How fast the mean closes in on `end`. Differences between agents can hold it back."""
    agents_differ = any(np.ptp(g.initial.bounds, axis=0).any() for g in case.groups.values())
    if isinstance(end, RestPoint) and agents_differ and end.spread_rate != 0:
        return min(end.rate, end.variance_rate)
    return end.rate


def _end_differently(first: PathFromStart, second: PathFromStart) -> bool:
    """Whether only one has a destination, or the two are farther apart than a tenth."""
    if first.destination is None or second.destination is None:
        return first.destination is not second.destination
    gap = np.hstack(first.destination.play) - np.hstack(second.destination.play)
    return bool(np.abs(gap).max() > 0.1)


def _verdict(case: Case, states: Sequence[SteadyState], path: PathFromStart) -> str:
    """The long run in plain words, for the rest points or for the stationary states."""
    sentences = []
    slows_down = MonomorphicGroups.of(case).slows_down
    if any(slows_down):
        group = list(case.groups.values())[slows_down.index(True)]
        sentences.append(
            f"Perfect memory: {group.rule.words.many} grow without bound and learning slows down, "
            "so limits are approached as a power of time."
        )
    sentences.append(_how_many_are_stable(states, path))
    if path.destination is None:
        sentences.append(path.why_no_destination(states))
    else:
        sentences.append(_approach(case, path.destination, path.round_length))
        sentences.append(_final_spread(path.destination))
    return " ".join(sentences)


def _how_many_are_stable(states: Sequence[SteadyState], path: PathFromStart) -> str:
    are_stationary = any(isinstance(state, StationaryState) for state in states)
    noun = "stationary state" if are_stationary else "rest point"
    stable = sum(state.stable for state in states)
    if stable > 1:
        choice = "" if path.destination is None else ", and the start decides between them"
        return f"{stable} {noun}s are stable{choice}."
    if stable == 1:
        return f"One {noun} is stable."
    if any(state.stability == "neutral" for state in states):
        return f"No {noun} attracts at a definite rate, but some are neutral."
    if path.swing <= NEARBY:  # The population may rest all the same, split between habits.
        return f"No {noun} is stable."
    return f"No {noun} is stable, so the population does not settle on one strategy."


def _approach(case: Case, end: SteadyState, round_length: float | None) -> str:
    if len(end.play) == 1 and end.error == 0 and np.count_nonzero(end.strategy) == 1:
        goal = f"everybody learns action {case.game.names[0][end.strategy.argmax()]}"
    else:
        goal = f"m tends to {format_strategies(end.play, error=end.error)}"
    rate = rounded(_closing_rate(case, end), end.rate_error)
    if rate == 0:
        return f"From this start {goal}, at a rate that is too small to measure."
    law = f"t^(−{rate:.4g})" if _slows_down(case) else f"exp(−{rate:.4g} t)"
    if round_length is not None and np.isclose(end.frequency * round_length, np.pi):
        manner = ", changing its sign from round to round"
    elif end.frequency > 0:
        manner = ", in a spiral"
    else:
        manner = ""
    return f"From this start {goal}, and the gap closes as {law}{manner}."


def _final_spread(end: SteadyState) -> str:
    if isinstance(end, StationaryState):
        widest = np.sqrt(np.hstack(end.role_variances).max() + end.error)
        return f"Chance keeps agents apart, by a standard deviation of up to {widest:.2g} in λ."
    if isinstance(end, RestPoint) and end.spread_rate == 0:
        return "Agents that differ stay different."
    if len(end.strategies) > 1:
        return "Agents of one group become alike."
    return "Agents become alike."
