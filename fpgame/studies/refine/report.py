"""A refinement study as tables, remarks, a figure and files."""

import os
from dataclasses import astuple
from typing import TYPE_CHECKING, Literal

from fpgame.io.folder import output_folder
from fpgame.io.report import Heading, write_report
from fpgame.io.table import Table
from fpgame.studies.refine.convergence import Flag, Order
from fpgame.studies.refine.study import Level, Quantity, Refinement

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = tuple(f"refine.{suffix}" for suffix in ("csv", "tex", "png", "pdf", "html"))

Measure = Literal["error", "change"]
LABELS: dict[Quantity, str] = {"mean": "mean", "l1": "L1", "l2": "L2", "linf": "max"}
BRIEF_ORDERS: tuple[Quantity, ...] = ("mean", "l1")
KEYS: dict[Quantity, str] = {
    "mean": "mean_{}",
    "l1": "density_{}",
    "l2": "density_{}_l2",
    "linf": "density_{}_max",
}
MEANINGS: dict[Flag, str] = {
    "oscillating": "the error changes sign, or rises and falls, so no single order describes it",
    "diverging": "the error does not fall as these levels get finer",
    "erratic": "the error falls faster than any of these schemes can make it, so by chance",
    "round-off": "the error is within round-off, or within the error of the reference",
    "unresolved": "the cells are too coarse for the density; use more, or an earlier time.end",
    "step not reached": "the solver needs shorter steps than were asked for; ask for shorter ones",
    "failed": "a run stopped",
}


def records(study: Refinement) -> list[dict[str, object]]:
    """Every number of every level under flat names, as the CSV and the JSON give them."""
    rows = []
    for scheme, levels in study.levels.items():
        for index, level in enumerate(levels):
            row = {"scheme": scheme, **vars(level)}
            del row["error"], row["change"]
            for quantity, key in KEYS.items():
                # With diffusion the change is the only error that can be measured.
                measure: Measure = "change" if study.case.solver.diffusion else "error"
                row[key.format("error")] = _value(level, measure, quantity)
                if study.by_changes:
                    row[key.format("change")] = _value(level, "change", quantity)
                order = study.orders(quantity, scheme)[index]
                row[key.format("order")], row[key.format("flag")] = astuple(order)
            rows.append(row)
    return rows


def tables(study: Refinement, *, brief: bool = False) -> list[Table]:
    """The errors with their orders, and the extrapolation of the mean."""
    measures: list[Measure] = ["error"] if study.exact_mean else []
    measures += ["change"] if study.by_changes else []
    found = [_level_table(study, measure, brief) for measure in measures]
    return [table for table in [*found, _extrapolation_table(study)] if table.rows]


def remarks(study: Refinement, *, brief: bool = False) -> list[str]:
    """Why an order is missing from `tables`, and what else a reader must know."""
    flags, lines, shown = set(), [], BRIEF_ORDERS if brief else LABELS
    for scheme, levels in study.levels.items():
        flags |= {order.flag for each in shown for order in study.orders(each, scheme)}
        flags |= {found.flag for found in study.extrapolations(scheme)}
        for level in levels:
            if level.failure:
                lines.append(f"{scheme} at {_name(study, level)} stopped: {level.failure}")
            elif level.is_negative:
                least = f"{level.min_density:.2g}"
                lines.append(f"{scheme} at {_name(study, level)} went negative, down to {least}.")
    if len(levels) < 3:
        lines.append("Extrapolation, and orders from changes, need three levels.")
    if study.varied == "time_step" and not study.case.solver.is_fixed:
        lines.append(
            "The moving grid itself depends on the step; a fixed domain keeps the two apart."
        )
    return [f"{flag}: {meaning}." for flag, meaning in MEANINGS.items() if flag in flags] + lines


def figure(study: Refinement) -> "Figure":
    """Errors against the spacing, with reference slopes, and against the work."""
    from fpgame.plots.refine import plot_refinement

    measure: Measure = "change" if study.by_changes else "error"
    errors = {
        f"{measure} of the {'mean strategy' if label == 'mean' else 'density, ' + label}": {
            scheme: [_value(level, measure, quantity) for level in levels]
            for scheme, levels in study.levels.items()
        }
        for quantity, label in LABELS.items()
    }
    seconds = {name: [level.seconds for level in each] for name, each in study.levels.items()}
    spacings = [level.spacing for level in next(iter(study.levels.values()))]
    xlabel = {"cells": "1 / cells", "mesh": "mean cell width", "time_step": "time step"}
    return plot_refinement(spacings, xlabel[study.varied], errors, seconds, slopes=(1, 2))


def write_refinement(study: Refinement, folder: str | os.PathLike[str]) -> None:
    """Write refine.csv, .tex, .png, .pdf and .html into `folder`."""
    rows, shown, drawn = records(study), tables(study), figure(study)
    for row, level in zip(rows, sum(study.levels.values(), list[Level]()), strict=True):
        del row["mean_strategy"]
        for index, action in enumerate(study.case.actions):
            row[f"mean_strategy[{action}]"] = level.mean_strategy and level.mean_strategy[index]
    with output_folder(folder, FILES) as staging:
        Table(list(rows[0]), [list(row.values()) for row in rows]).write_csv(staging / "refine.csv")
        latex = "\n".join(f"% {table.title}\n{table.latex()}" for table in shown)
        (staging / "refine.tex").write_text(latex, encoding="utf-8")
        drawn.savefig(staging / "refine.png")
        drawn.set_layout_engine("none")  # Laying it out again would double the time.
        drawn.savefig(staging / "refine.pdf")
        write_report(
            staging / "refine.html",
            "Refinement study",
            [_introduction(study), *shown, *remarks(study), Heading("Convergence and work"), drawn],
        )


def _introduction(study: Refinement) -> str:
    case, solver = study.case, study.case.solver
    place = "a grid that follows the density"
    if study.varied == "mesh" or solver.mesh is not None:
        place = "a fixed mesh"
    elif solver.domain is not None:
        place = f"the fixed domain {[list(along) for along in solver.domain]}"
    equation = "equation with diffusion" if solver.diffusion else "first-order equation"
    return (
        f"The {equation} on {place}, for payoffs {case.payoffs.tolist()}, memory decay "
        f"{case.learning.memory_decay:g} and residuals {case.residuals.tolist()}, judged at "
        f"t = {case.time.end:g}. The mean's error is its largest over the actions. The density's "
        "is taken at the centres of the cells, and L1 includes any mass that the grid misses. "
        "The grid convergence index (GCI) has a safety factor of 1.25."
    )


def _level_table(study: Refinement, measure: Measure, brief: bool) -> Table:
    has_orders = (measure == "change") == study.by_changes
    is_negative = any(level.is_negative for levels in study.levels.values() for level in levels)
    rows = []
    for scheme, levels in study.levels.items():
        for index, level in enumerate(levels):
            row: list[tuple[str, object]] = [("scheme", scheme), ("cells", level.cells)]
            row += [("time step", level.time_step)] if study.varied == "time_step" else []
            row += [] if brief else [("steps", level.steps)]
            row += [("seconds", _rounded(level.seconds, 2))]
            for quantity, label in LABELS.items():
                row += [(label, _rounded(_value(level, measure, quantity), 3))]
                if has_orders and (not brief or quantity in BRIEF_ORDERS):
                    row += [("order", _order_text(study.orders(quantity, scheme)[index]))]
            row += [("least density", _rounded(level.min_density, 2))] if is_negative else []
            rows.append([cell for _, cell in row])
    against = (
        "Errors against characteristics" if measure == "error" else "Changes to the next level"
    )
    return Table([name for name, _ in row], rows, f"{against} at t = {study.case.time.end:g}")


def _extrapolation_table(study: Refinement) -> Table:
    rows: list[list[object]] = []
    for scheme, levels in study.levels.items():
        for index, found in enumerate(study.extrapolations(scheme)):
            finest, exact = levels[-1].mean_strategy, study.exact_mean
            trusted = not found.flag
            means = [finest and finest[index], found.extrapolated if trusted else None]
            means += [exact[index]] if exact and not study.by_changes else []
            digits = [f"{mean:.9f}" if isinstance(mean, float) else None for mean in means]
            order = _order_text(Order(found.order, found.flag))
            gci = _rounded(100 * found.gci, 2) if trusted and found.gci else None
            rows.append([scheme, study.case.actions[index], *digits, order, gci])
    means_shown = ["finest", "extrapolated"] + ["exact"] * (not study.by_changes)
    title = "Richardson extrapolation of the mean strategy from the three finest levels"
    return Table(["scheme", "action", *means_shown, "order", "GCI (%)"], rows, title)


def _value(level: Level, measure: Measure, quantity: Quantity) -> float | None:
    return getattr(getattr(level, measure), quantity, None)


def _name(study: Refinement, level: Level) -> str:
    return (
        f"time step {level.time_step:g}" if study.varied == "time_step" else f"{level.cells} cells"
    )


def _order_text(order: Order) -> str | None:
    return order.flag or (None if order.value is None else f"{order.value:.2f}")


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else float(f"{value:.{digits}g}")
