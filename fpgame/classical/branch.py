"""Curves of logit equilibria, followed by arclength through folds and bifurcations."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import brentq

from fpgame.classical.logit import STABLE_RADIUS, LogitEquilibrium, LogitSystem
from fpgame.common import Floats
from fpgame.errors import RunError

MAX_TRIALS = 100_000
# Steps are relative to 1 + |coordinate|.
_LONGEST_STEP = 0.15
_CROSSING_STEP = 1e-5  # Branches that come closer than this are taken to cross.
_SHORTEST_STEP = 1e-12
_UNDETERMINED = 1e-13
_LARGEST_MOVE = 0.02  # of a probability in one step


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """A curve of logit equilibria in the order of arclength, ending at the precision `beta`."""

    system: LogitSystem
    points: Floats
    beta: float

    @cached_property
    def equilibria(self) -> list[LogitEquilibrium]:
        *inner, last = self.points
        return [*map(self.system.equilibrium, inner), self.system.equilibrium(last, self.beta)]

    @property
    def folds(self) -> list[float]:
        """The values of β at which the curve turns round."""
        precisions = self.points[:, -1]
        moving = np.flatnonzero(np.abs(np.diff(precisions)) > 1e-14 * precisions[1:])
        rising = np.diff(precisions)[moving] > 0
        return [self.equilibria[k].beta for k in moving[1:][rising[1:] != rising[:-1]]]

    def pieces(
        self, schedule: str = "simultaneous", order: Sequence[int] | None = None
    ) -> list[tuple[bool, list[LogitEquilibrium]]]:
        """The curve cut where stability changes: whether each piece is stable, and its points."""
        first = self.equilibria[0]
        pieces = [(first.is_stable(schedule, order), [first])]
        changes = stability_changes(self.system, self.points, schedule, order)
        for equilibrium, change in zip(self.equilibria[1:], changes, strict=True):
            if change is not None:
                pieces[-1][1].append(change)
                pieces.append((not pieces[-1][0], [change]))
            pieces[-1][1].append(equilibrium)
        return pieces


def stability_changes(
    system: LogitSystem, points: Iterable[Floats], schedule: str, order: Sequence[int] | None = None
) -> Iterator[LogitEquilibrium | None]:
    """For each step of a curve, the equilibrium at which stability changes, if it does."""

    def excess(point: Floats) -> float:
        return system.equilibrium(point).spectral_radius(schedule, order) - STABLE_RADIUS

    for (before, was), (after, now) in pairwise((point, excess(point) < 0) for point in points):
        yield None if was == now else system.equilibrium(_locate(system, before, after, excess))


def follow(system: LogitSystem, start: Floats, end: float, *, rising: bool) -> Iterator[Floats]:
    """Yield points from `start` until λ rises through `end`; the last one has λ = `end`."""
    yield start
    if rising and start[-1] >= end:
        return
    point, step = start, 0.01
    tangent = _tangent(system, point, np.eye(len(point))[-1] * (1 if rising else -1))
    unstable = system.unstable_directions(point)
    for _ in range(MAX_TRIALS):
        trial = _advance(system, point, tangent, step)
        # A change of stability is approached in ever shorter steps. That tells a true crossing
        # from a near miss, where a long step would land on another branch.
        count = unstable if trial is None else system.unstable_directions(trial[0])
        if trial is None or (count != unstable and step > _CROSSING_STEP):
            step /= 2
            if step < _SHORTEST_STEP:
                break
            continue
        # Only a crossing may leave the direction to round-off, and there the steps are short.
        if step > 100 * _CROSSING_STEP and _directions(system, trial[0]).S[-1] < _UNDETERMINED:
            break
        if trial[0][-1] >= end > point[-1]:
            last = _locate(system, point, trial[0], lambda p: p[-1] - end)
            yield np.append(last[:-1], end)
            return
        (point, tangent), unstable = trial, count
        step = min(1.5 * step, _LONGEST_STEP)
        yield point
    raise RunError(
        f"past β = {point[-1] / system.game.stake:.6g}, round-off hides the branch of logit "
        "equilibria; ask for a smaller β"
    )


def whole_principal_branch(system: LogitSystem) -> Iterator[Floats]:
    """The principal branch up to λ = 10⁸; in a very degenerate game, to at least 10⁴."""
    point = system.origin
    try:
        for point in follow(system, system.origin, 1e8, rising=True):
            yield point
    except RunError:
        if point[-1] < 1e4:
            raise


def between(system: LogitSystem, before: Floats, after: Floats, fraction: float) -> Floats:
    """The point of the curve at this fraction of the way between two neighbours."""
    if fraction in (0, 1):
        return after if fraction else before
    chord = after - before
    point = _correct(system, before + fraction * chord, chord / (1 + np.abs(before)) ** 2)
    if point is None:
        raise RunError("the branch of logit equilibria was lost between two of its points")
    return point


def _locate(
    system: LogitSystem, before: Floats, after: Floats, function: Callable[[Floats], float]
) -> Floats:
    fraction = brentq(lambda f: function(between(system, before, after, f)), 0, 1, xtol=1e-15)
    return between(system, before, after, fraction)


def _advance(
    system: LogitSystem, point: Floats, tangent: Floats, step: float
) -> tuple[Floats, Floats] | None:
    """The next point and its tangent, unless the step is too long to be trusted."""
    scale = 1 + np.abs(point)
    guess = point + step * tangent
    found = _correct(system, guess, tangent / scale**2)
    if found is None or np.abs((found - guess) / scale).max() > 0.2 * step:
        return None
    if np.abs(system.probabilities(found) - system.probabilities(point)).max() > _LARGEST_MOVE:
        return None
    turned = _tangent(system, found, tangent)
    return (found, turned) if np.abs((turned - tangent) / scale).max() < 0.3 else None


def _tangent(system: LogitSystem, point: Floats, heading: Floats) -> Floats:
    """The curve's direction nearest to `heading`, with a largest relative component of 1."""
    scale = 1 + np.abs(point)
    direction = _directions(system, point).Vh[-1]
    tangent: Floats = direction * scale / np.abs(direction).max()
    return tangent if direction @ (heading / scale) > 0 else -tangent


def _directions(system: LogitSystem, point: Floats) -> Any:
    """The singular value decomposition of the Jacobian, in relative coordinates."""
    return np.linalg.svd(system.linearize(point)[1] * (1 + np.abs(point)))


def _correct(system: LogitSystem, point: Floats, normal: Floats) -> Floats | None:
    """Newton's method, given up as soon as it stops contracting."""
    allowed = _LONGEST_STEP
    for _ in range(30):
        point = system.normalized(point)
        step = system.newton_step(point, normal)
        if step is None:
            return point
        size = np.abs(step / (1 + np.abs(point))).max()
        if size > allowed:
            return None
        point, allowed = point + step, max(0.7 * size, 1e-7)
    return None
