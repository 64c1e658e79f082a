"""The figure of a validation check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from fpgame.plots.style import MARKERS, color, new_figure, plain

Scale = Literal["linear", "log"]


@dataclass(frozen=True)
class Curve:
    """`y[point]` or `y[point, series]` against `x`. With `dots`, the points are not joined."""

    label: str
    x: ArrayLike
    y: ArrayLike
    dots: bool = False


@dataclass(frozen=True)
class Chart:
    """What a measurement shows. `expected_on` is the axis on which its value can be read."""

    xlabel: str
    ylabel: str
    curves: Sequence[Curve]
    xscale: Scale = "linear"
    yscale: Scale = "linear"
    expected_on: Literal["x", "y"] | None = None


def check_figure(title: str, charts: Mapping[str, Chart], expected: ArrayLike) -> Figure:
    """Overlay the charts of a check's variants, which are keyed by their labels."""
    figure, (axes,) = new_figure(panel=(7.2, 2.9))
    # Fixed margins halve the time that a report of many figures takes.
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.12, right=0.62, bottom=0.18, top=0.89)
    for index, (variant, chart) in enumerate(charts.items()):
        for position, curve in enumerate(chart.curves):
            x = np.asarray(curve.x, dtype=float)
            y = np.asarray(curve.y, dtype=float).reshape(len(x), -1)
            y = np.where(y > 0, y, np.nan) if chart.yscale == "log" else y
            shown = x > 0 if chart.xscale == "log" else np.isfinite(x)
            lines = axes.plot(
                x[shown],
                y[shown],
                color=color(index if len(charts) > 1 else position),
                linestyle="" if curve.dots else "-",
                linewidth=1.3,
                marker=MARKERS[index % len(MARKERS)] if curve.dots else "",
                markersize=4.5,
                fillstyle="none",
            )
            lines[0].set_label(plain(_legend(curve.label, variant)))
    if chart.expected_on:
        rule = axes.axvline if chart.expected_on == "x" else axes.axhline
        for index, value in enumerate(np.unique(np.asarray(expected))):
            rule(value, color="0.3", linestyle=":", linewidth=1, label="" if index else "expected")
    axes.set(xlabel=plain(chart.xlabel), ylabel=plain(chart.ylabel), title=plain(title))
    axes.set(xscale=chart.xscale, yscale=chart.yscale if _has_points(charts) else "linear")
    axes.minorticks_off()
    if chart.xscale == "log" and chart.curves and np.size(levels := chart.curves[0].x) <= 8:
        ticks = np.trim_zeros(np.asarray(levels))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        if axes.get_yscale() == "log":
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1.1), frameon=False, fontsize=8)
    return figure


def _legend(label: str, variant: str) -> str:
    return f"{label} ({variant})" if label and variant not in ("", label) else label or variant


def _has_points(charts: Mapping[str, Chart]) -> bool:
    """A logarithmic axis needs something positive to show."""
    return any(np.any(np.greater(c.y, 0)) for chart in charts.values() for c in chart.curves)
