"""Agents and equations over time, in four panels."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fpgame.common import Floats
from fpgame.model.solution import Solution
from fpgame.plots.style import color, new_figure, plain

LINES = {"first-order": "--", "diffusion": "-"}
MOST_ACTIONS = 6


def comparison_figure(
    agents: Solution,
    mean_band: Floats,
    variance_band: Floats,
    floor: Floats,
    equations: Mapping[str, Floats],
) -> Figure:
    """Each of `equations` holds its mean, variance and distance, as `[quantity, time, action]`."""
    case, times = agents.case, agents.times
    figure, (means, gaps, variances, distances) = new_figure(2, 2, panel=(4.4, 3.1))
    most_played = np.sort(np.argsort(-agents.mean_strategy.max(axis=0))[:MOST_ACTIONS])
    shown = [0] if case.action_count == 2 else most_played.tolist()
    legend = []
    for index, action in enumerate(shown):
        ink, mean = color(index), agents.mean_strategy[:, action]
        for axes, centre, band in [
            (means, mean, mean_band[:, action]),
            (gaps, 0 * mean, mean_band[:, action]),
            (variances, agents.strategy_variance[:, action], variance_band[:, action]),
        ]:
            axes.fill_between(times, centre - band, centre + band, color=ink, alpha=0.25, lw=0)
            if axes is not gaps:
                axes.plot(
                    times, centre, "o", color=ink, markersize=3, markevery=1 + len(times) // 50
                )
        for name, (predicted, variance, distance) in equations.items():
            curves = predicted[:, action], predicted[:, action] - mean, variance[:, action]
            for axes, curve in zip((means, gaps, variances), curves, strict=True):
                axes.plot(times, curve, LINES[name], color=ink, linewidth=1.3)
            distances.plot(times, _positive(distance[:, action]), LINES[name], color=ink, lw=1.3)
        distances.plot(times, _positive(floor[:, action]), ":", color=ink)
        label = plain(f"action {case.actions[action]}")
        legend.append(Line2D([], [], color=ink, linewidth=6, label=label))

    means.set(ylabel="mean strategy m")
    gaps.set(ylabel="m: equation − agents")
    variances.set(ylabel="variance of λ")
    distances.set(ylabel="Wasserstein distance of λ")
    if np.any(floor[:, shown] > 0):
        distances.set_yscale("log")
    for axes in figure.axes:
        axes.set_xlabel("equation time t")
        if case.time.spacing == "log" and len(times) > 2:
            axes.set_xscale("log", nonpositive="mask")
            axes.set_xlim(times[1] / 1.2, times[-1] * 1.2)
    legend.append(Line2D([], [], color="0.2", marker="o", ls="", ms=3, label="agents, 95% band"))
    legend += [Line2D([], [], color="0.2", ls=LINES[name], label=name) for name in equations]
    legend.append(Line2D([], [], color="0.2", ls=":", label="sampling floor"))
    figure.legend(handles=legend, loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle(
        f"{case.agents.replicates} runs of {case.agents.count:,} agents, h = {case.learning.step:g}"
        + f" (the {MOST_ACTIONS} most played actions)" * (case.action_count > MOST_ACTIONS)
    )
    return figure


def _positive(values: Floats) -> Floats:
    """Leave out zeros and round-off, which a logarithmic axis cannot show."""
    return np.where(values > 1e-12, values, np.nan)
