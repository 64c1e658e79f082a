"""One coordinate of the states: how far it can go, and polynomials on that interval."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fpgame.common import Floats, read_only

HEADROOM = 3
"""An interval that is cut short is this many times as long as the learners can travel, so that
the moves fade only where nobody is."""


@dataclass(frozen=True)
class Axis:
    """An interval that the moves keep, or are made to keep by `moved`."""

    lower: float
    upper: float
    cut_from: tuple[float, float] | None = None
    """If the moves lead out of the interval: the start's own, from which they fade outward."""
    offset: float | None = None
    """If given, the polynomials are in log(x + offset), and else in x."""

    def to_unit(self, values: Floats) -> Floats:
        """The place of each value in [−1, 1]."""
        if self.offset is None:
            share = (values - self.lower) / (self.upper - self.lower)
        else:
            share = np.log1p((values - self.lower) / (self.lower + self.offset)) / self._log_length
        return np.asarray(2 * share - 1).clip(-1, 1)

    def from_unit(self, places: Floats) -> Floats:
        share = (places + 1) / 2
        if self.offset is None:
            return self.lower + share * (self.upper - self.lower)
        return self.lower + np.expm1(share * self._log_length) * (self.lower + self.offset)

    @property
    def _log_length(self) -> float:
        return float(np.log1p((self.upper - self.lower) / (self.lower + (self.offset or 0))))

    def lagrange(self, values: Floats, order: int) -> Floats:
        """Each node's Lagrange polynomial at `values`, `[..., node]`, in barycentric form."""
        signs = (-1.0) ** np.arange(order)
        signs[[0, -1]] /= 2
        terms = self.to_unit(values)[..., None] - chebyshev(order)
        # At a node itself, a tiny gap gives that node all of the weight. It changes no other gap.
        terms += 1e-100
        np.divide(signs, terms, out=terms)
        terms *= 1 / (terms @ np.ones((order, 1)))
        return terms

    def moved(self, values: Floats, gain: Floats, decay: Floats, power: int) -> Floats:
        """Where each move x + gain − decay·x takes `values`, `[..., value]`.

        A move that would leave the interval fades toward its end, as this `power`.
        Clamping it would put a kink into what the polynomials must follow.
        """
        gain, decay = gain[..., None], decay[..., None]
        moves = gain - decay * values
        if self.cut_from is not None:
            for end, anchor in zip((self.upper, self.lower), self.cut_from, strict=True):
                if end != anchor:
                    leaves = (gain - decay * end) / (end - anchor) > 1e-14
                    fading = ((values - anchor) / (end - anchor)).clip(min=0) ** power
                    moves = moves * (1 - leaves * fading)
        return np.asarray(values + moves).clip(self.lower, self.upper)


@cache
def chebyshev(order: int) -> Floats:
    """The extreme points of a Chebyshev polynomial, rising from −1 to 1."""
    return read_only(np.sin(np.linspace(-np.pi / 2, np.pi / 2, order)))


def axis_holding(start: tuple[float, float], gain: Floats, decay: Floats, games: float) -> Axis:
    """The interval that holds a start under the moves x + gain − decay·x, in `games` games.

    Each move draws x toward gain/decay, so the hull of those points and the start is kept for
    ever. It is cut short where that is far beyond reach, as it is when nothing decays.
    """
    most_games = games + 6 * np.sqrt(games) + 8  # In random pairs their number is Poisson's.
    ends, is_cut = [], False
    for outward, near, far in (-1, start[0], start[1]), (1, start[1], start[0]):
        speeds = outward * (gain - decay * near)
        speeds, decays = speeds[speeds > 0], decay[speeds > 0]
        with np.errstate(divide="ignore", over="ignore"):
            to_fixed_point = (speeds / decays).max(initial=0)
        within_reach = HEADROOM * (abs(near - far) + (most_games * speeds).max(initial=0))
        ends.append(float(near + outward * min(to_fixed_point, within_reach)))
        is_cut |= bool(within_reach < to_fixed_point)
    return Axis(ends[0], ends[1], start if is_cut else None)
