"""A convergence study as tables, a figure and files."""

import os
from typing import TYPE_CHECKING

from fpgame.io.folder import output_folder
from fpgame.io.report import Block, Heading, write_report
from fpgame.io.table import Table
from fpgame.studies.converge.orders import Estimate
from fpgame.studies.converge.study import Convergence, Level

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("converge.csv", "converge.png", "converge.html")
SETTINGS = ("step", "agent_count", "epoch_length", "replicates", "time", "clock_time")
PANELS = {
    "mean": ("error of the mean strategy", "error"),
    "variance": ("error of the variance of λ", "variance_error"),
    "distance": ("Wasserstein distance of λ", "distance"),
}
"""For each quantity, its title and its name in the CSV."""
SLOPES: dict[str, dict[str, list[float]]] = {
    "step": {"mean": [1, 2], "variance": [1, 2], "distance": [0.5, 1]},
    "count": {"mean": [-0.5], "variance": [], "distance": [-0.5]},
}
ORDERS = {
    "mean": "mean",
    "variance": "variance",
    "distance": "distance",
    "diffusion": "mean, with diffusion",
    "noise": "noise of one run",
}


def records(study: Convergence) -> list[dict[str, object]]:
    """Every figure of every level, under the names of the CSV's columns."""
    return [_record(level) for level in study.levels]


def tables(study: Convergence) -> list[Table]:
    """The errors of each quantity with their confidence intervals, and then the orders."""
    found = []
    for quantity, (title, _) in PANELS.items():
        series = _series(study, quantity)
        rows = [
            [level.step, level.agent_count, *(_text(values[k]) for values in series.values())]
            for k, level in enumerate(study.levels)
        ]
        found.append(Table(["h", "N", *series], rows, title[0].upper() + title[1:]))
    rungs = [[getattr(level, name) for name in SETTINGS] for level in study.levels]
    orders = [
        [ORDERS[name], order.value and f"{order.value:.3f} ± {order.half_width:.3f}", order.note]
        for name, order in study.orders.items()
    ]
    variable = "h" if study.ladder == "step" else "1/N"
    columns = ["h", "N", "δ", "replicates", "equation time", "clock time"]
    return [
        Table(columns, rungs, f"Levels, with 4h/(δN) = {study.ratio:g} and one game per epoch"),
        *found,
        Table(["error of", "order", "note"], orders, f"Orders in {variable}"),
    ]


def remarks(study: Convergence) -> list[str]:
    """How to read the tables."""
    if study.ratio == 2:
        clock = "With 4h/(δN) = 2 the clock keeps equation time, so there is nothing to correct."
    else:
        clock = (
            "The error on the uncorrected clock levels off because a game moves only 2 of the N "
            "agents: G games advance the equation by t = 2hG/N while the clock shows "
            f"Gδ = {2 / study.ratio:g}t, so it tends to the change in m between those times."
        )
    fixed = "At fixed h the errors tend to the bias of that h; only the noise vanishes with 1/N."
    return [
        "Each error is the largest over actions at the end; ± is its 95% confidence interval.",
        clock,
        *[fixed] * (study.ladder == "count"),
    ]


def figure(study: Convergence) -> "Figure":
    """The errors on logarithmic axes, with reference slopes."""
    from fpgame.plots.style import new_figure, plot_errors

    in_step = study.ladder == "step"
    sizes = [level.step if in_step else level.agent_count for level in study.levels]
    drawing, panels = new_figure(1, 3, panel=(3.9, 4.2))
    for axes, (quantity, (title, _)) in zip(panels, PANELS.items(), strict=True):
        series = _series(study, quantity)
        values, widths = (
            {
                label: [getattr(each, part) if each else float("nan") for each in estimates]
                for label, estimates in series.items()
            }
            for part in ("value", "half_width")
        )
        slopes = SLOPES[study.ladder][quantity]
        slopes = slopes if "diffusion" in series else [slope for slope in slopes if slope < 2]
        xlabel = "learning step h" if in_step else "agents N"
        plot_errors(
            axes, sizes, values, slopes=slopes, intervals=widths, xlabel=xlabel, ylabel=title
        )
        axes.legend(
            frameon=False, fontsize="small", ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2)
        )
    drawing.suptitle("Agents against the equations, with 95% confidence intervals")
    return drawing


def write_convergence(study: Convergence, folder: str | os.PathLike[str]) -> None:
    """Write converge.csv, .png and .html into `folder`."""
    rows, drawing = records(study), figure(study)
    case = study.case
    setting = (
        f"Payoffs {case.payoffs.tolist()}, memory decay {case.learning.memory_decay:g}, residuals "
        f"{case.residuals.tolist()}, a {case.initial.shape} start, matching in "
        f"{case.agents.matching}, seed {case.agents.seed}."
    )
    *details, orders = tables(study)
    blocks: list[Block] = [setting, drawing, orders, *remarks(study), Heading("Levels"), *details]
    with output_folder(folder, FILES) as staging:
        Table(list(rows[0]), [list(row.values()) for row in rows]).write_csv(staging / FILES[0])
        drawing.savefig(staging / FILES[1])
        write_report(staging / FILES[2], "Convergence of agents to the equation", blocks)


def _series(study: Convergence, quantity: str) -> dict[str, list[Estimate | None]]:
    """The estimates of `quantity` on each level, by what they were measured against."""
    levels = study.levels
    first = [getattr(level.first_order, quantity) for level in levels]
    series = {"first-order": first}
    if any(level.diffusion for level in levels):
        series["diffusion"] = [getattr(level.diffusion, quantity, None) for level in levels]
    if quantity == "distance":
        series["sampling floor"] = [Estimate(each.floor, 0) for each in first]
    if quantity == "mean":
        if "diffusion" in series:
            series["its grid error"] = [e and Estimate(e.floor, 0) for e in series["diffusion"]]
        series["uncorrected clock"] = [level.uncorrected_clock for level in levels]
        if study.ladder == "count":
            series["noise of one run"] = [level.noise for level in levels]
    return series


def _record(level: Level) -> dict[str, object]:
    record: dict[str, object] = {name: getattr(level, name) for name in SETTINGS}
    estimates = {
        prefix + name: getattr(errors, quantity, None)
        for prefix, errors in [("", level.first_order), ("diffusion_", level.diffusion)]
        for quantity, (_, name) in PANELS.items()
    }
    estimates |= {"error_uncorrected_clock": level.uncorrected_clock, "noise": level.noise}
    for name, each in estimates.items():
        record |= {name: each and each.value, f"{name}_half_width": each and each.half_width}
    return record | {
        "distance_floor": level.first_order.distance.floor,
        "diffusion_grid_error": level.diffusion and level.diffusion.mean.floor,
    }


def _text(estimate: Estimate | None) -> str | None:
    if estimate is None:
        return None
    return f"{estimate.value:.3e}" + f" ± {estimate.half_width:.1e}" * (estimate.half_width > 0)
