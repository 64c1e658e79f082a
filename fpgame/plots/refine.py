"""The figure of a refinement study."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from fpgame.plots.style import MARKERS, color, new_figure, plot_errors

Series = Mapping[str, Sequence[float | None]]
"""For each scheme, one value for each level."""


def plot_refinement(
    spacings: Sequence[float],
    xlabel: str,
    errors: Mapping[str, Series],
    seconds: Series,
    slopes: Sequence[float],
) -> Figure:
    """A panel for each of `errors` against the spacing, and the first two against the work."""
    figure, panels = new_figure(2, 3, panel=(3.9, 3.2))
    converging, working = [*panels[:2], *panels[3:5]], panels[2::3]
    for axes, (ylabel, series) in zip(converging, errors.items(), strict=True):
        values = {scheme: np.array(levels, dtype=float) for scheme, levels in series.items()}
        plot_errors(axes, spacings, values, slopes=slopes, xlabel=xlabel, ylabel=ylabel)
        axes.legend().remove()  # One legend serves all panels.
    for axes, (ylabel, series) in zip(working, errors.items(), strict=False):
        axes.set(xlabel="processor time (s)", ylabel=ylabel)
        for index, (scheme, levels) in enumerate(series.items()):
            points = np.array([seconds[scheme], levels], dtype=float)
            points = points[:, (points > 0).all(axis=0)]
            if points.size:
                style = {"color": color(index), "marker": MARKERS[index], "markersize": 5}
                axes.loglog(*points, label=scheme, **style)
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter(NullFormatter())
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    for axes in panels:
        if axes.get_yscale() != "log":
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
    return figure
