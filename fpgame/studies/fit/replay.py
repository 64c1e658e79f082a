"""The experiment run again by a fit's own learners, and their play beside the observed one.

The learners see none of the data. This is a parametric bootstrap: it shows what a rule gets wrong
even where its likelihood is the best.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpgame.common import Floats, Ints
from fpgame.inputs.choices import Choices
from fpgame.outputs.report import shown
from fpgame.outputs.table import Table
from fpgame.solvers.agents import record_play
from fpgame.studies.fit.estimation import Fit
from fpgame.studies.fit.forecast import action_labels, case_of

REPLAYED_CHOICES = 2_000_000
"""The experiments of one replay hold about this many, which take under a second to simulate."""
FEWEST_EXPERIMENTS, MOST_EXPERIMENTS = 40, 200
"""With 40, one lies beyond each end of a 95% range; 200 settle an end to 5% of the range."""
FREQUENCY = "frequency"
STATISTICS = (FREQUENCY, "spread between subjects", "spread between sessions")


class ReplayedStatistic(NamedTuple):
    """A statistic of the data, with its mean and its 95% range over the model's experiments."""

    observed: float
    predicted: float
    low: float
    high: float

    @property
    def misfit(self) -> str:
        """What is wrong with the model's value, if anything. Round-off is no misfit."""
        if self.observed > self.high + 1e-12:
            return "too little"
        if self.observed < self.low - 1e-12:
            return "too much"
        return ""


class ReplayedAction(NamedTuple):
    label: str
    statistics: dict[str, ReplayedStatistic]
    curves: list[Floats]
    """Over time, by subject and by session: x, and then the four numbers of a statistic."""

    @property
    def frequency(self) -> ReplayedStatistic:
        return self.statistics[FREQUENCY]


@dataclass(frozen=True, eq=False)
class Replay:
    """How well the fit `name` reproduces the play of each action."""

    name: str
    actions: list[ReplayedAction]

    def commonest(self, count: int) -> list[ReplayedAction]:
        """The actions that were taken most, in the game's order."""
        taken = np.array([action.frequency.observed for action in self.actions])
        return [self.actions[k] for k in sorted(np.argsort(-taken, kind="stable")[:count])]

    def records(self) -> list[dict[str, object]]:
        return [
            {"action": action, "statistic": name, **found._asdict(), "misfit": found.misfit}
            for name, action, found in self._statistics()
        ]

    def table(self) -> Table:
        rows = [
            [name, action, *(shown(value, ".1%") for value in found), found.misfit]
            for name, action, found in self._statistics()
        ]
        columns = ["statistic", "action", "observed", "predicted", "low", "high", "the model has"]
        return Table(columns, rows, f"Play under {self.name}")

    def verdict(self) -> str:
        """The widest gap in a frequency, and whatever lies outside the model's range."""
        worst = max(self.actions, key=lambda a: abs(a.frequency.observed - a.frequency.predicted))
        gap = (
            f"{self.name} predicts {worst.frequency.predicted:.0%} for {worst.label}, against "
            f"{worst.frequency.observed:.0%} observed, its widest gap."
        )
        misfits = defaultdict(list)
        for name, action, found in self._statistics():
            if found.misfit:
                what = "play" if name == FREQUENCY else name
                misfits[f"{found.misfit} {what}"].append(action)
        if not misfits:
            return f"{gap} Its 95% ranges hold all frequencies and spreads."
        faults = "; ".join(f"{fault} ({', '.join(labels)})" for fault, labels in misfits.items())
        return f"{gap} Misfit: {faults}."

    def _statistics(self) -> list[tuple[str, str, ReplayedStatistic]]:
        return [
            (name, action.label, action.statistics[name])
            for name in STATISTICS
            for action in self.actions
            if name in action.statistics
        ]


def replay(fit: Fit, seed: int) -> Replay:
    random = np.random.default_rng(seed)
    count = int(np.clip(REPLAYED_CHOICES // len(fit.choices), FEWEST_EXPERIMENTS, MOST_EXPERIMENTS))
    actions = []
    for treatment in fit.choices.games:
        choices = fit.choices.of_treatment(treatment)
        found = _replayed_actions(choices, _experiments(fit, choices, count, random))
        if len(fit.choices.games) > 1:
            if len(found) == 2:  # The second of two actions only mirrors the first.
                found = found[:1]
            found = [
                each._replace(label=f"{each.label} in treatment {treatment}") for each in found
            ]
        actions += found
    return Replay(fit.name, actions)


def _replayed_actions(choices: Choices, experiments: NDArray[np.uint8]) -> list[ReplayedAction]:
    names = STATISTICS if np.ptp(choices.sessions) > 0 else STATISTICS[:2]
    labels = action_labels(choices.game)
    actions = []
    for side in np.unique(choices.sides).tolist():
        tally = _Tally(choices, side)
        simulated = zip(*map(tally.patterns, experiments), strict=True)
        summary, *curves = map(_beside_range, tally.patterns(choices.actions), simulated)
        first = side * len(choices.game.names[0])
        for k in range(len(choices.game.names[side])):
            statistics = {
                name: ReplayedStatistic(*summary[:, i, k].tolist()) for i, name in enumerate(names)
            }
            drawn = [np.vstack([x, y[..., k]]) for x, y in zip(tally.axes, curves, strict=True)]
            actions.append(ReplayedAction(labels[first + k], statistics, drawn))
    return actions


def _beside_range(observed: Floats, simulated: tuple[Floats, ...]) -> Floats:
    """The four numbers of a `ReplayedStatistic`, along a new first axis."""
    low, high = np.quantile(simulated, [0.025, 0.975], axis=0)
    return np.array([observed, np.mean(simulated, axis=0), low, high])


def _experiments(
    fit: Fit, choices: Choices, count: int, random: np.random.Generator
) -> NDArray[np.uint8]:
    """The actions `[experiment, choice]` of one treatment, in sessions of the real sizes."""
    game, periods = choices.game, choices.period_count
    side_count = len(game.names)
    seats = 1 if side_count > 1 else game.players or 2  # of one side, in a match

    # Sessions of one size are replicates of one case.
    alike: dict[int, list[tuple[int, slice]]] = defaultdict(list)
    agent_of_series = np.empty_like(choices.sides)
    for session in np.unique(choices.sessions):
        members = np.flatnonzero(choices.sessions == session)
        sides = choices.sides[members]
        # A session gets as many more agents as fill its last match. The column's follow the row's.
        size = seats * math.ceil(np.bincount(sides).max() / seats)
        agent_of_series[members] = np.where(sides, size + sides.cumsum(), (1 - sides).cumsum()) - 1
        span = slice(choices.spans[members[0], 0], choices.spans[members[-1], 1])
        alike[size * side_count] += [(experiment, span) for experiment in range(count)]

    agent_of_choice = agent_of_series[choices.series]
    learners = fit.learners(game)
    actions = np.empty((count, len(choices)), dtype=np.uint8)
    for size, sessions in alike.items():
        by_side = np.arange(size).reshape(side_count, -1)
        batch_size = max(1, REPLAYED_CHOICES // (size * periods))
        for first in range(0, len(sessions), batch_size):
            batch = sessions[first : first + batch_size]
            agents = {"count": size, "replicates": len(batch), "seed": int(random.integers(2**62))}
            play = record_play(case_of(game, learners, {"end": periods}, agents))
            for played, (experiment, span) in zip(play.action, batch, strict=True):
                # Agents are sorted by type, and subjects must not be.
                seating = random.permuted(by_side, axis=1).ravel()
                agent = seating[agent_of_choice[span]]
                actions[experiment, span] = played[choices.turns[span], agent]
    return actions


class _Tally:
    """Counts one side's choices, real and simulated alike: over time, by subject and by session."""

    MOST_BLOCKS = 16
    """Of periods. Single periods would be too noisy to show a trend."""
    MOST_RANKS = 60
    """Of subjects or sessions: as many as a panel of the figure has room for."""

    def __init__(self, choices: Choices, side: int) -> None:
        subjects, turns = choices.series, choices.turns
        self._is_own = choices.sides[subjects] == side
        self._action_count = len(choices.tables[side])
        subjects, turns = subjects[self._is_own], turns[self._is_own]
        blocks = turns // math.ceil((turns.max() + 1) / self.MOST_BLOCKS)
        self._blocks = np.unique(blocks, return_inverse=True)[1]  # All may have missed one.
        self._units = [
            np.unique(unit, return_inverse=True)[1]
            for unit in (subjects, choices.sessions[subjects])
        ]
        self._ranks = [
            np.linspace(0, unit.max(), min(unit.max() + 1, self.MOST_RANKS)).round().astype(int)
            for unit in self._units
        ]
        mean_periods = 1 + np.bincount(self._blocks, turns) / np.bincount(self._blocks)
        self.axes = [mean_periods, *(ranks + 1.0 for ranks in self._ranks)]

    def patterns(self, actions: NDArray[np.integer[Any]]) -> list[Floats]:
        """The `STATISTICS`, and the frequencies along each of `axes`; all are `[..., action]`."""
        own = actions[self._is_own]
        overall = np.bincount(own, minlength=self._action_count) / len(own)
        by_unit = [self._frequencies(unit, own) for unit in self._units]
        statistics = np.array([overall, *(each.std(axis=0) for each in by_unit)])
        ranked = [np.sort(each, axis=0)[at] for each, at in zip(by_unit, self._ranks, strict=True)]
        return [statistics, self._frequencies(self._blocks, own), *ranked]

    def _frequencies(self, bins: Ints, actions: NDArray[np.integer[Any]]) -> Floats:
        size = self._action_count
        counts = np.bincount(bins * size + actions, minlength=(bins.max() + 1) * size)
        counts = counts.reshape(-1, size)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))
