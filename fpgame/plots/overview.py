"""The figure and the animation that a run leaves."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fpgame.errors import InputError, choose
from fpgame.plots.panels import draw_mass, draw_mean, draw_payoff, draw_spread, draw_square, roles
from fpgame.plots.population import SHADES, draw_population
from fpgame.plots.strategies import draw_strategies, evenly
from fpgame.plots.style import blank_figure, new_figure, pixels, plain
from fpgame.results.members import has_members
from fpgame.results.solution import Solution, check_solution
from fpgame.results.summary import equation_name

PANELS_PER_GROUP = 4
MOST_GROUPS = 4
MOST_FRAMES = 101
FIGURE_WIDTH, ROW_GAP, MOMENTS_HEIGHT, GROUP_HEIGHT = 12.0, 0.95, 2.9, 2.0
"""In inches. A fixed layout is drawn in half the time of one that Matplotlib works out."""

Panel = Callable[[Axes], None]


def overview(solution: Solution) -> Figure:
    """The strategies and payoffs over time, and below them snapshots of each group."""
    check_solution(solution)
    groups = list(solution.groups.values())[:MOST_GROUPS] if has_members(solution) else []
    moments = _moment_panels(solution)
    total = MOMENTS_HEIGHT + ROW_GAP + len(groups) * (GROUP_HEIGHT + ROW_GAP) + 0.6
    figure = blank_figure(FIGURE_WIDTH, total, layout=None)

    def draw_row(panels: list[Panel], columns: int, top: float, height: float) -> Axes:
        pitch = (FIGURE_WIDTH - 0.9) / columns
        for column, draw in enumerate(panels):
            inches = np.array([0.85 + column * pitch, top - height, pitch - 0.8, height])
            axes = figure.add_axes(tuple(inches / [FIGURE_WIDTH, total, FIGURE_WIDTH, total]))
            draw(axes)
        return axes

    top = total - 0.65
    last = draw_row(moments, len(moments), top, MOMENTS_HEIGHT)
    top -= MOMENTS_HEIGHT + ROW_GAP
    for part in groups:
        panels = _group_panels(part, with_strategies=len(groups) > 1)
        last = draw_row(panels, PANELS_PER_GROUP, top, GROUP_HEIGHT)
        top -= GROUP_HEIGHT + ROW_GAP
    if groups:
        figure.colorbar(
            SHADES, last.inset_axes((1.05, 0, 0.05, 1)), label="density / peak", ticks=[0, 0.5, 1]
        )
    figure.text(0.5, 0.1 / total, _caption(solution), ha="center", fontsize="small", color="0.3")
    return figure


def plot_panel(solution: Solution, panel: str, ax: Axes | None = None, index: int = -1) -> Figure:
    """Draw one panel of the overview, on `ax` if that is given.

    `panel` is "mean", "spread", "payoff", "mass", "strategies", "square", or "population" at
    `times[index]`. For one group or role, pass `solution.groups[name]`.
    """
    check_solution(solution)
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"should be one of Matplotlib's Axes, not a {type(ax).__name__}", "ax")
    panels: dict[str, Callable[[Axes, Solution], None]] = {
        "mean": draw_mean,
        "spread": draw_spread,
        "payoff": draw_payoff,
        "mass": draw_mass,
        "strategies": draw_strategies,
        "square": draw_square,
        "population": partial(draw_population, index=solution.checked_index(index)),
    }
    name = choose(panel, list(panels), "panel")
    if name in ("mean", "spread"):
        _ = solution.shares  # Two roles are refused, with the mend.
    if ax is None:
        _, (ax,) = new_figure()
    panels[name](ax, solution)
    ax.set_title(f"{ax.get_title()}\n({equation_name(solution)})", fontsize="medium")
    return cast(Figure, ax.figure)


def write_animation(solution: Solution, path: Path) -> None:
    """Write a GIF of each group beside its mean strategy."""
    if not has_members(solution):
        raise InputError("this solution has no population to animate; solve with density=True")
    groups = list(solution.groups.items())[:MOST_GROUPS]
    # A fixed layout keeps the frames from jumping.
    figure = blank_figure(8.8, 3.4 * len(groups), layout=None)
    figure.set_dpi(100)
    panels = list(figure.subplots(len(groups), 2, squeeze=False).flat)
    margin = 0.16 / len(groups)
    figure.subplots_adjust(0.09, margin, 0.97, 1 - margin, wspace=0.33, hspace=0.45)
    figure.text(0.005, 0.01, equation_name(solution), fontsize="small", color="0.3")
    cursors, frames = [], []
    for (name, part), left in zip(groups, panels[::2], strict=True):
        draw_mean(left, part)
        left.set_title(plain(name) if len(groups) > 1 else left.get_title(), fontsize="medium")
        cursors.append(left.axvline(solution.times[0], color="0.3", linewidth=1))
    for index in evenly(solution, MOST_FRAMES):
        for (_, part), cursor, right in zip(groups, cursors, panels[1::2], strict=True):
            cursor.set_xdata([solution.times[index]] * 2)
            right.clear()
            draw_population(right, part, index)
        frames.append(pixels(figure))
    # About four seconds in all, and a pause on the last frame.
    milliseconds = max(50, min(400, 4000 // len(frames)))
    durations = [milliseconds] * (len(frames) - 1) + [1500]
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _moment_panels(solution: Solution) -> list[Panel]:
    sides = roles(solution)
    row: list[Panel] = [partial(draw_mean, solution=solution, role=k) for k in range(len(sides))]
    if len(sides) == 1:
        middle = draw_strategies if has_members(solution) else draw_spread
        row.append(partial(middle, solution=solution))
    elif all(len(part.actions) == 2 for part in solution.groups.values()):
        row.append(partial(draw_square, solution=solution))
    row.append(partial(draw_payoff, solution=solution))
    if solution.has_user_equation:
        row.append(partial(draw_mass, solution=solution))
    return row


def _group_panels(part: Solution, with_strategies: bool) -> list[Panel]:
    row: list[Panel] = [partial(draw_strategies, solution=part)] if with_strategies else []
    for index in evenly(part, PANELS_PER_GROUP - len(row)):
        row.append(partial(draw_population, solution=part, index=index))
    return row


def _caption(solution: Solution) -> str:
    text = f"Method {solution.method}: {equation_name(solution)}."
    if has_members(solution):
        is_cut = any(len(part.actions) > 2 for part in solution.groups.values())
        text += " Each window follows the learners; arrows show the drift"
        text += ", with the other coordinates at their means." if is_cut else "."
        if any(part.history.shows_first_run for part in solution.groups.values()):
            text += " They show run 1."
        if len(solution.groups) > MOST_GROUPS:
            text += f" The first {MOST_GROUPS} of {len(solution.groups)} groups are shown."
    return text
