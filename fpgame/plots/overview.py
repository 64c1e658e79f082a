"""The figure and the animation that a run leaves."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from PIL import Image

from fpgame.common import Floats, Ints
from fpgame.errors import InputError
from fpgame.games.nash import symmetric_equilibria
from fpgame.model.learning import strategies
from fpgame.model.solution import Solution
from fpgame.plots.population import SHADES, draw_population, members, shaded
from fpgame.plots.style import (
    COLORS,
    blank_figure,
    color,
    draw_simplex,
    new_figure,
    plain,
    simplex_xy,
)

PANELS = 4
MOST_FRAMES = 101
MOST_NASH_ACTIONS = 12
MOST_NAMED_ACTIONS = 7


def overview(solution: Solution) -> Figure:
    """The mean strategy and its spread against the Nash equilibria, and snapshots below them."""
    has_population = solution.grid is not None or solution.cloud is not None
    figure = blank_figure(11, 6.6 if has_population else 3.8)
    layout = figure.add_gridspec(
        1 + has_population, 1, height_ratios=[1.35, 1][: 1 + has_population]
    )
    left, right = _row(figure, layout[0], 2)
    equilibria = _equilibria(solution)
    _draw_mean(left, solution, equilibria)
    shown = _evenly(solution, PANELS) if has_population else np.array([], dtype=int)
    if solution.case.action_count == 3:
        _draw_path(right, solution, equilibria, shown)
    else:
        _draw_spread(right, solution)
    if has_population:
        panels = _row(figure, layout[1], len(shown))
        for axes, index in zip(panels, shown, strict=True):
            draw_population(axes, solution, index)
        for axes in panels[1:]:
            axes.set_ylabel("")
        if any(shaded(solution, index) for index in shown):
            figure.colorbar(
                SHADES, panels[-1].inset_axes((1.05, 0, 0.05, 1)), label="density / peak"
            )
        figure.supxlabel(_caption(solution), fontsize="small", color="0.3")
    return figure


def write_animation(solution: Solution, path: Path) -> None:
    """Write a GIF of the population beside its mean strategy."""
    if solution.grid is None and solution.cloud is None:
        raise InputError("this solution has no population to animate; solve with density=True")
    figure, (left, right) = new_figure(1, 2)
    figure.set(dpi=100, layout_engine="none")  # A fixed layout keeps the frames from jumping.
    left.set_position((0.08, 0.15, 0.39, 0.75))
    right.set_position((0.59, 0.15, 0.38, 0.75))
    _draw_mean(left, solution, _equilibria(solution))
    cursor = left.axvline(solution.times[0], color="0.3", linewidth=1)
    frames = []
    for index in _evenly(solution, MOST_FRAMES):
        cursor.set_xdata([solution.times[index]] * 2)
        right.clear()
        draw_population(right, solution, index)
        figure.canvas.draw()
        frames.append(Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB"))  # type: ignore[attr-defined]
    durations = [max(50, min(400, 4000 // len(frames)))] * (len(frames) - 1) + [1500]
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _row(figure: Figure, place: SubplotSpec, count: int) -> list[Axes]:
    places = place.subgridspec(1, count)
    return [figure.add_subplot(places[column]) for column in range(count)]


def _evenly(solution: Solution, count: int) -> Ints:
    return np.unique(np.linspace(0, len(solution.times) - 1, count).round().astype(np.int64))


def _equilibria(solution: Solution) -> Floats:
    count = solution.case.action_count
    if count <= MOST_NASH_ACTIONS:
        with suppress(InputError):  # Too many ties to list them must not cost a run its results.
            return symmetric_equilibria(solution.case.payoffs)
    return np.empty((0, count))


def _caption(solution: Solution) -> str:
    source = f"Method {solution.method}"
    source += "" if solution.equation == "none" else f", {solution.equation} equation"
    held = ", with the other stimuli at their means" if solution.case.action_count > 2 else ""
    return f"{source}. Each window follows the population; arrows show the drift{held}."


def _named_actions(solution: Solution) -> list[int]:
    """The actions that get a colour: all, or those that are played most in the end."""
    return sorted(np.argsort(-solution.mean_strategy[-1], kind="stable")[:MOST_NAMED_ACTIONS])


def _draw_over_time(axes: Axes, solution: Solution, values: Floats) -> None:
    times, named = solution.times, _named_actions(solution)
    # Where the lines between snapshots are a poor guide, the snapshots are marked.
    jumps = np.abs(np.diff(solution.mean_strategy, axis=0)).max(initial=0) > 0.15
    marker = "." if len(times) < 8 or jumps else ""
    if len(named) < values.shape[1]:
        others = axes.plot(times, np.delete(values, named, axis=1), color="0.8", marker=marker)
        others[0].set_label("other actions")
    for rank, action in enumerate(named):
        label = plain(solution.case.actions[action])
        label = f"action {label}" if label.isdecimal() else label
        axes.plot(times, values[:, action], color=color(rank), marker=marker, label=label)
    later = times[times > 0]
    if len(later) > 2 and np.median(later) < later[-1] / 8:
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(later[0])), linscale=0.5)
    axes.margins(x=0.01)
    axes.set_xlabel("time t")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_mean(axes: Axes, solution: Solution, equilibria: Floats) -> None:
    mean, spread = solution.mean_strategy, np.sqrt(solution.strategy_variance)
    _draw_over_time(axes, solution, mean)
    named = _named_actions(solution)
    for rank, action in enumerate(named):
        band = (mean + sign * spread for sign in (-1, 1))
        lower, upper = (edge[:, action].clip(0, 1) for edge in band)
        axes.fill_between(solution.times, lower, upper, color=color(rank), alpha=0.18, linewidth=0)
    if len(equilibria):
        nearest = equilibria[np.abs(equilibria - mean[-1]).sum(axis=1).argmin()]
        for rank, action in enumerate(named):
            axes.axhline(nearest[action], color=color(rank), linestyle="--", linewidth=1)
        label = "Nash equilibrium" if len(equilibria) == 1 else "nearest Nash"
        axes.plot([], [], color="0.3", linestyle="--", linewidth=1, label=label)
        if len(nearest) == 2 and len(levels := np.setdiff1d(equilibria, nearest)):
            lines = [axes.axhline(y, color="0.5", linestyle=":", linewidth=1) for y in levels]
            lines[0].set_label("other Nash")
    axes.set_ylabel("probability of the action")
    axes.set_title("Mean strategy ± one standard deviation", fontsize="medium")
    # The legend gets a strip of its own above the data.
    legend_rows = -(-len(axes.get_legend_handles_labels()[0]) // 3)
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= min(high, 1.001)])
    axes.set_ylim(low, high + 0.1 * legend_rows * (high - low))
    axes.legend(fontsize="small", ncols=3, loc="upper left", frameon=False, columnspacing=1)


def _draw_spread(axes: Axes, solution: Solution) -> None:
    spread = np.sqrt(solution.strategy_variance)
    _draw_over_time(axes, solution, spread)
    if solution.case.action_count == 2:  # The two lines are the same.
        axes.lines[1].remove()
        axes.lines[0].set_color("0.2")
    axes.set_ylim(0, max(1.05 * spread.max(), 1e-6))
    axes.set_ylabel("standard deviation of the strategy")
    axes.set_title("How much the agents differ", fontsize="medium")


def _draw_path(axes: Axes, solution: Solution, equilibria: Floats, shown: Ints) -> None:
    draw_simplex(axes, solution.case.actions)
    for rank, index in enumerate(shown):
        x, y = simplex_xy(strategies(members(solution, index, 400))).T
        axes.scatter(x, y, s=2, color=COLORS[5 - rank], alpha=0.6, linewidths=0)
        mean = simplex_xy(solution.mean_strategy[index])
        label = f"t = {solution.times[index]:.4g}"
        axes.plot(*mean, "o", color=COLORS[5 - rank], markeredgecolor="k", label=label, zorder=3)
    axes.plot(*simplex_xy(solution.mean_strategy).T, color="k", linewidth=1, label="mean strategy")
    axes.plot(*simplex_xy(equilibria).T, "k*", markersize=9, label="Nash equilibrium")
    axes.set_title("Strategies", fontsize="medium")
    axes.legend(fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(0.85, 1))
