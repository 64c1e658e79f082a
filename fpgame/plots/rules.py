"""Figures of the classical rules: time series, paths, and branches of logit equilibria."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fpgame.classical.branch import Branch
from fpgame.classical.trajectory import Trajectory
from fpgame.common import Floats
from fpgame.games.game import Game
from fpgame.games.nash import bimatrix_equilibria
from fpgame.model.solution import Solution
from fpgame.plots.style import COLORS, MARKERS, color, draw_simplex, new_figure, plain, simplex_xy

_DASHES = ("-", "--", ":", "-.")
_MOST_PLAYERS = len(_DASHES)
_MOST_RUNS = 20
_PROBABILITY = (-0.03, 1.03)


def plot_learning(
    trajectories: Trajectory | Sequence[Trajectory], population: Solution | None = None
) -> Figure:
    """A time series for each rule and for the population's m(t), then all the paths together."""
    runs = [trajectories] if isinstance(trajectories, Trajectory) else trajectories
    game = runs[0].game
    by_rule: dict[str, list[Trajectory]] = {}
    for run in runs:
        by_rule.setdefault(run.rule, []).append(run)
    square = game.shape[:2] == (2, 2)
    triangles = [p for p in range(min(game.players, _MOST_PLAYERS)) if game.shape[p] == 3]
    figure, panels = _grid(len(by_rule) + (population is not None) + square + len(triangles))
    free = iter(panels)

    actions = _leading_actions([path for run in runs for path in run.strategies])
    paths = {}
    for rule, own in by_rule.items():
        paths[rule] = [run.strategies for run in own[:_MOST_RUNS]]
        axes = next(free)
        _draw_series(axes, game, own[0].times, paths[rule], actions)
        title = rule + (f" ({len(paths[rule])} of {len(own)} runs)" if own[_MOST_RUNS:] else "")
        axes.set(title=title, xlabel="time" if rule == "replicator" else "step")
    if population is not None:
        paths["population m(t)"] = [(population.mean_strategy,) * 2]
        axes = next(free)
        _draw_series(axes, game, population.times, paths["population m(t)"], actions)
        axes.set(title="population m(t)", xlabel="equation time t")
        if population.case.time.spacing == "log":
            axes.set_xscale("symlog", linthresh=population.times[1])

    for player in ([None] if square else []) + triangles:
        axes = next(free)
        _draw_paths(axes, game, paths, player)
    if square or triangles:
        handles, labels = axes.get_legend_handles_labels()
        _legend(figure, handles, labels)
    return figure


def plot_branches(
    branches: Sequence[Branch], schedule: str = "simultaneous", order: Sequence[int] | None = None
) -> Figure:
    """Each player's logit equilibria against β: solid where stable under `schedule`."""
    game, beta = branches[0].system.game, branches[0].beta
    pieces = [
        (stable, branch is branches[0], points)
        for branch in branches
        for stable, points in branch.pieces(schedule, order)
    ]
    figure, panels = _grid(min(game.players, 6))
    for player, axes in enumerate(panels):
        paths = [np.array([point.profile[player] for point in points]) for *_, points in pieces]
        actions = _leading_actions(paths)
        for (stable, principal, points), path in zip(pieces, paths, strict=True):
            betas, width = [point.beta for point in points], 2.2 if principal else 1.0
            for rank, action in enumerate(actions):
                axes.plot(betas, path[:, action], "-" if stable else "--", c=color(rank), lw=width)
        names = [_name(game, player, action) for action in actions]
        _name_lines(axes, {name: _key(color=color(rank)) for rank, name in enumerate(names)})
        axes.set(title=f"player {player + 1}", xlabel="precision β")
        if beta * game.stake > 100:
            axes.set_xscale("symlog", linthresh=10 ** round(-math.log10(game.stake)))
        axes.set_xlim(left=0)
    keys = {f"stable ({schedule} updates)": _key(), "unstable": _key(linestyle="--")}
    if branches[1:]:
        keys |= {"principal branch": _key(linewidth=2.2), "other branches": _key(linewidth=1)}
    _legend(figure, list(keys.values()), list(keys))
    return figure


def _grid(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    figure, panels = new_figure(math.ceil(count / columns), columns, panel=(4.6, 3.6))
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _key(**style: Any) -> Line2D:
    return Line2D([], [], **{"color": "0.2", **style})


def _legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = int(figure.get_figwidth() / 2.3)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def _name(game: Game, player: int, action: int) -> str:
    name = game.actions[player][action]
    return plain(f"action {name}" if name.isdecimal() else name)


def _name_lines(axes: Axes, keys: dict[str, Line2D]) -> None:
    """Name a single line on the axis, and several in a legend."""
    short = [name if len(name) <= 30 else name[:29].rstrip("\\") + "…" for name in keys]
    axes.set(ylabel="probability" if short[1:] else f"probability of {short[0]}", ylim=_PROBABILITY)
    if short[1:]:
        axes.legend(
            keys.values(), short, loc=(1.01, 0), frameon=False, fontsize=8, handlelength=1.6
        )


def _leading_actions(paths: Sequence[Floats]) -> list[int]:
    """The first of two actions; otherwise as many of the most played as there are colours."""
    weights = np.zeros(max(path.shape[1] for path in paths))
    for path in paths:
        weights[: path.shape[1]] += path.mean(axis=0)
    return [0] if len(weights) <= 2 else sorted(np.argsort(-weights)[: len(COLORS)].tolist())


def _draw_series(
    axes: Axes, game: Game, times: Floats, runs: Sequence[Sequence[Floats]], actions: list[int]
) -> None:
    alike = all(np.array_equal(path, run[0]) for run in runs for path in run)
    alike &= len(set(game.actions)) == 1
    keys = {}
    for player in range(1 if alike else min(game.players, _MOST_PLAYERS)):
        for rank, action in enumerate(a for a in actions if a < game.shape[player]):
            style: dict[str, Any] = {
                "color": color(rank if actions[1:] else player),
                "linestyle": _DASHES[player],
            }
            values = np.transpose([run[player][:, action] for run in runs])
            axes.plot(times, values, linewidth=1.3 if len(runs) == 1 else 0.7, **style)
            name = _name(game, player, action)
            keys[name if alike else f"player {player + 1}: {name}"] = _key(**style)
    _name_lines(axes, dict(list(keys.items())[:16]))


def _draw_paths(
    axes: Axes, game: Game, paths: dict[str, list[tuple[Floats, ...]]], player: int | None
) -> None:
    """In `player`'s simplex, or else in the square of the first two players' first actions."""

    def place(profile: Sequence[Floats]) -> Floats:
        if player is None:
            return np.stack([profile[0][..., 0], profile[1][..., 0]])
        return simplex_xy(profile[player]).T

    if player is None:
        first, second = _name(game, 0, 0), _name(game, 1, 0)
        axes.set(xlabel=f"player 1: probability of {first}", xlim=_PROBABILITY, aspect="equal")
        axes.set(ylabel=f"player 2: probability of {second}", ylim=_PROBABILITY)
    else:
        draw_simplex(axes, game.actions[player])
    axes.set_title("paths" + ("" if player is None else f" of player {player + 1}") + ", with ends")
    for rank, (label, runs) in enumerate(paths.items()):
        marker = MARKERS[(rank + rank // len(COLORS)) % len(MARKERS)]
        for run in runs:
            name = label if run is runs[0] else None
            axes.plot(*place(run), c=color(rank), lw=0.9, marker=marker, markevery=[-1], label=name)
    if game.players == 2 and max(game.shape) <= 10:
        nash = np.transpose([place(profile) for profile in bimatrix_equilibria(game)])
        axes.plot(*nash, "o", ms=12, mfc="none", mec="black", label="Nash equilibrium")
