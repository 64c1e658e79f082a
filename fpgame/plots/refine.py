"""The figures of refinement studies."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from fpgame.plots.style import MARKERS, log_y, new_figure, plot_errors, series_styles

_ByLevel = Mapping[str, Sequence[float | None]]
"""Under each label, one value for each level."""


def refinement_figure(
    title: str,
    spacings: Mapping[str, float],
    xlabel: str,
    errors: Mapping[str, _ByLevel],
    seconds: _ByLevel,
) -> Figure:
    """A panel for each of five `errors` against the spacing, and the third against the work.

    `spacings` has each level's under the label of its tick.
    """
    sizes = list(spacings.values())
    figure, panels = new_figure(2, 3, panel=(3.9, 3.2))
    for axes, (ylabel, by_scheme) in zip(panels[:-1], errors.items(), strict=True):
        values = {scheme: np.array(levels, dtype=float) for scheme, levels in by_scheme.items()}
        plot_errors(axes, sizes, values, slopes=(1, 2), xlabel=xlabel, ylabel=ylabel)
        axes.set_xticks(sizes, list(spacings))
        axes.legend().remove()  # One legend serves all panels.
    ylabel = list(errors)[2]
    _plot_against_work(panels[-1], seconds, errors[ylabel], ylabel)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.suptitle(title)
    for axes in panels:
        if axes.get_yscale() != "log":  # Nothing was drawn there.
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
    return figure


def _plot_against_work(axes: Axes, seconds: _ByLevel, errors: _ByLevel, ylabel: str) -> None:
    axes.set(xlabel="processor time (s)", ylabel=ylabel)
    for scheme, style in series_styles(errors).items():
        points = np.array([seconds[scheme], errors[scheme]], dtype=float)
        points = points[:, (points > 0).all(axis=0)]
        if points.size:
            axes.semilogx(*points, markersize=5, **style)
            log_y(axes)
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=6))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())


def quadrature_figure(
    orders: Sequence[int], nodes: Sequence[int], errors: _ByLevel, reference_error: float
) -> Figure:
    """The errors against the order, where an exponential fall is a straight line."""
    figure, (axes,) = new_figure(panel=(5.2, 3.8))
    for (label, values), marker in zip(errors.items(), MARKERS, strict=False):
        axes.plot(orders, np.array(values), marker=marker, label=label)
    axes.axhline(reference_error, ls=":", color="0.45", label="error of the reference's mean")
    axes.set_yscale("log", nonpositive="mask")
    axes.set_xticks(orders, [f"{order}\n({n})" for order, n in zip(orders, nodes, strict=True)])
    axes.set(xlabel="order (nodes)", ylabel="error")
    axes.legend(frameon=False, fontsize="small")
    return figure
