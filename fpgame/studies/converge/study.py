"""`converge`, and its report."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from fpgame.common import Progress, silent
from fpgame.inputs.case_file import CaseLike, as_case
from fpgame.model.case import Case
from fpgame.numerics.regression import FittedOrder, MeasuredError
from fpgame.outputs.report import Shown, shown
from fpgame.outputs.table import Table
from fpgame.studies.converge.errors import (
    ERROR_STATISTICS,
    AgentLevel,
    Biases,
    Statistic,
    StrategyErrors,
    error_of,
    fit_orders,
    run_levels,
)
from fpgame.studies.converge.levels import ConvergeOptions, Ladder, level_cases
from fpgame.studies.quantiles import EQUATION_TITLES, EquationName
from fpgame.studies.report import CaseReport, write_reports

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fpgame.plots.converge import ErrorPanel

_ORDER_LABELS = {
    "mean": "agents: mean",
    "variance": "agents: variance",
    "distance": "agents: distance",
    "diffusion": "agents: mean, against diffusion",
    "count_bias": "agents: bias in N",
    "noise": "agents: noise of one run",
    "bias": "first-order bias: mean",
    "variance_bias": "first-order bias: variance",
    "diffusion_bias": "diffusion's bias: mean",
    "diffusion_variance_bias": "diffusion's bias: variance",
}
_AXIS_LABELS = {
    "mean": "error of the mean strategy",
    "variance": "error of the variance of λ",
    "distance": "Wasserstein distance of λ",
}
_HEADINGS = "error of the mean", "error of the variance", "distance"
_ERROR_KEYS = {"mean": "error", "variance": "variance_error", "distance": "distance"}
_BIAS_KEYS = {"mean": "bias", "variance": "variance_bias", "distance": "distance_bias"}
_LEGEND = (
    "Each error is the largest over actions at the end, and the distance is Wasserstein's, of the "
    "strategy λ. For agents ± is a 95% confidence interval. Between equations it is their "
    "numerical error, which is not estimated for the distance."
)

_ErrorsByEquation = dict[EquationName, list[StrategyErrors | None]]


def converge(
    case: CaseLike,
    steps: Sequence[float] | None = None,
    counts: Sequence[int] | None = None,
    *,
    epochs: Sequence[float] | None = None,
    replicates: int | Sequence[int] | None = None,
    ladder: str = "step",
    ratio: float = 1.0,
    diffusion: bool = True,
    kinetic: bool = True,
    progress: Progress = silent,
) -> "Convergence":
    """Measure the agents' errors on levels of (h, N, δ) with 4h/(δN) = `ratio`.

    `steps` (h), `counts` (N) or else `epochs` (δ), and `replicates` give one value for each level,
    or one for all. With `ladder` "count", N grows at fixed h. The case's `solver.cells` sets the
    grids of the equations.
    """
    case = as_case(case)
    options = ConvergeOptions.from_table(
        {
            "steps": steps,
            "counts": counts,
            "epochs": epochs,
            "replicates": replicates,
            "ladder": ladder,
            "ratio": ratio,
            "diffusion": diffusion,
            "kinetic": kinetic,
        }
    )
    cases = level_cases(case, options)
    levels, biases, missing = run_levels(cases, options, progress=progress)
    orders = fit_orders(levels, biases, options.ladder, missing)
    return Convergence(case, options.ladder, options.ratio, levels, biases, orders)


@dataclass(frozen=True, eq=False, repr=False)
class Convergence(CaseReport):
    """The `levels`, coarsest first, and the `orders` in h, or in 1/N for a ladder in the count."""

    stem = "converge"
    title = "Convergence of agents to the equations"

    case: Case
    ladder: Ladder
    ratio: float
    levels: list[AgentLevel]
    biases: Biases
    orders: dict[str, FittedOrder]

    @property
    def order(self) -> float | None:
        """That of the agents' mean against the first-order equation."""
        return self.orders["mean"].value

    @property
    def diffusion_order(self) -> float | None:
        """That of the agents' mean against the equation with diffusion."""
        return self.orders["diffusion"].value

    def tables(self, *, brief: bool = False) -> list[Table]:
        tables = [self._level_table()]
        for name, errors in self._agent_errors().items():
            title = f"Agents against the {EQUATION_TITLES[name]}"
            if name == "kinetic":
                title += ": their bias in N"
            rows = [
                [Shown(level.step, "g"), level.agent_count, *_cells(each)]
                for level, each in zip(self.levels, errors, strict=True)
            ]
            tables.append(Table(["h", "N", *_HEADINGS], rows, title))
        for name, by_step in self.biases.items():
            title = f"The {EQUATION_TITLES[name]} against the kinetic one: its bias in h"
            rows = [[Shown(step, "g"), *_cells(errors)] for step, errors in by_step.items()]
            tables.append(Table(["h", *_HEADINGS], rows, title))
        return [*tables, self._order_table()]

    def caption(self, table: Table) -> str:
        matching = self.case.agents.matching
        return f"{super().caption(table)}; agents meet in {matching}, to t = {self.case.time.end:g}"

    def footnotes(self, table: Table) -> list[str]:
        if "clock" in table.columns:
            return [self._clock_remark()]
        return [_LEGEND] if "distance" in table.columns else []

    def remarks(self, *, brief: bool = False) -> list[str]:
        remarks = [_LEGEND, self._clock_remark()]
        if self.ladder == "count":
            remarks.append(
                "At fixed h only the noise and the bias in N vanish; the bias in h stays."
            )
        if self.case.agents.replicates == 1:
            remarks.append(
                "agents.replicates = 1 is not used: intervals need several runs, and the table of "
                "levels gives their number."
            )
        return remarks

    def records(self) -> list[dict[str, object]]:
        return [self._record(level) for level in self.levels]

    def summary(self) -> dict[str, object]:
        levels = [
            self._record(level) | {"mean_strategy": level.mean_strategy} for level in self.levels
        ]
        biases = {
            name.replace("-", "_"): [{"step": h, **asdict(each)} for h, each in by_step.items()]
            for name, by_step in self.biases.items()
        }
        return {
            "ladder": self.ladder,
            "ratio": self.ratio,
            "levels": levels,
            "biases": biases,
            "order": self.order,
            "diffusion_order": self.diffusion_order,
            "orders": {name: asdict(order) for name, order in self.orders.items()},
        }

    def figure(self) -> "Figure":
        """The errors on logarithmic axes, with reference slopes."""
        from fpgame.plots.converge import PanelRow, convergence_figure

        mean, _, distance = panels = self._panels(self._agent_errors())
        mean.errors["uncorrected clock"] = [level.uncorrected_clock for level in self.levels]
        distance.errors["sampling floor"] = [
            MeasuredError(level.first_order.distance.floor, 0) for level in self.levels
        ]
        title = "Agents against each equation, with 95% intervals"
        if self.ladder == "count":
            mean.errors["noise of one run"] = [level.noise for level in self.levels]
            counts = [level.agent_count for level in self.levels]
            return convergence_figure("agents N", [PanelRow(title, counts, panels)])

        rows = [PanelRow(title, [level.step for level in self.levels], panels)]
        if self.biases:
            steps = list(self.biases["first-order"])
            biases = {name: [each.get(h) for h in steps] for name, each in self.biases.items()}
            title = "Against the kinetic equation, free of sampling noise"
            rows.append(PanelRow(title, steps, self._panels(biases)))
        return convergence_figure("learning step h", rows)

    def _panels(self, errors: _ErrorsByEquation) -> list["ErrorPanel"]:
        from fpgame.plots.converge import ErrorPanel

        # The slopes that theory predicts.
        slopes: dict[Statistic, list[float]]
        if self.ladder == "count":
            slopes = {"mean": [-0.5, -1], "variance": [-1], "distance": [-0.5]}
        elif "diffusion" in errors:
            slopes = {"mean": [1, 2], "variance": [1, 2], "distance": [0.5, 1]}
        else:
            slopes = {"mean": [1], "variance": [1], "distance": [0.5, 1]}
        return [
            ErrorPanel(
                _AXIS_LABELS[statistic],
                {name: [error_of(each, statistic) for each in errors[name]] for name in errors},
                slopes[statistic],
            )
            for statistic in ERROR_STATISTICS
        ]

    def _agent_errors(self) -> _ErrorsByEquation:
        """Against each equation that was solved on any level."""
        return {
            name: [level.errors.get(name) for level in self.levels]
            for name in EQUATION_TITLES
            if any(name in level.errors for level in self.levels)
        }

    def _level_table(self) -> Table:
        records = [
            {
                "h": Shown(level.step, "g"),
                "N": level.agent_count,
                "δ": Shown(level.epoch_length, ".3e"),
                "runs": level.replicates,
                "clock": Shown(level.clock_time, "g"),
                "error by the clock": _cell(level.uncorrected_clock),
                "noise of one run": _cell(level.noise),
            }
            for level in self.levels
        ]
        return Table.from_records(records, f"Levels, with 4h/(δN) = {self.ratio:g}")

    def _order_table(self) -> Table:
        rows, reasons = [], set()
        for key, order in self.orders.items():
            note = "as above" if order.note in reasons else order.note
            if order.value is None:
                reasons.add(order.note)
            rows.append([_ORDER_LABELS[key], shown(order.value, ".3f", order.half_width), note])
        title = "Orders in h" if self.ladder == "step" else "Orders in 1/N"
        return Table(["error of", "order", "note"], rows, title)

    def _clock_remark(self) -> str:
        players = self.case.players
        if self.ratio * players == 4:
            return "At this ratio the clock keeps equation time, so there is nothing to correct."
        return (
            f"The error by the clock levels off because a game moves only {players} of the N "
            f"agents: G games advance the equation by t = {players}hG/N while the clock shows "
            f"Gδ = {4 / (players * self.ratio):g}t, so it tends to the change in m between "
            "those times."
        )

    def _record(self, level: AgentLevel) -> dict[str, object]:
        settings = "step", "agent_count", "epoch_length", "replicates", "time", "clock_time"
        record: dict[str, object] = {key: getattr(level, key) for key in settings}
        sampled: dict[str, MeasuredError | None] = {
            "error_uncorrected_clock": level.uncorrected_clock,
            "noise": level.noise,
        }
        for name in EQUATION_TITLES:
            prefix = "" if name == "first-order" else f"{name}_"
            for statistic in ERROR_STATISTICS:
                error = error_of(level.errors.get(name), statistic)
                sampled[prefix + _ERROR_KEYS[statistic]] = error
                if name != "kinetic":
                    bias = error_of(self.biases.get(name, {}).get(level.step), statistic)
                    record[prefix + _BIAS_KEYS[statistic]] = bias.value if bias else None
        for key, error in sampled.items():
            record[key] = error.value if error else None
            record[f"{key}_half_width"] = error.half_width if error else None
        record["distance_floor"] = level.first_order.distance.floor
        record["diffusion_grid_error"] = level.diffusion.mean.floor if level.diffusion else None
        return record


def write_convergence(study: Convergence, folder: str | os.PathLike[str]) -> None:
    """The same as `study.write(folder)`."""
    write_reports([study], folder)


def _cell(error: MeasuredError | None) -> Shown | None:
    """Between two equations there is no noise, and the floor takes its place."""
    if error is None:
        return None
    uncertainty = error.half_width or error.floor
    return Shown(error.value, ".2e", None if np.isnan(uncertainty) else uncertainty)


def _cells(errors: StrategyErrors | None) -> list[Shown | None]:
    return [_cell(error_of(errors, statistic)) for statistic in ERROR_STATISTICS]
