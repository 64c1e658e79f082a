"""What each group meets: its payoffs, and the law of what its opponents do.

An outcome is the opponent's action or, in a larger match, how many opponents take each action.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fpgame.common import Floats, Ints, read_only


@dataclass(frozen=True, eq=False)
class Encounter:
    """The matches from the time `start` to `end`. Groups are coupled through this alone.

    `means` are the groups' mean strategies in the order of the case, each `[..., action]`.
    """

    start: float
    end: float
    tables: tuple[Floats, ...]
    """For each side, `[own action, outcome]`."""
    counts: Ints | None
    """With more than two players, the opponents who take each action, `[outcome, action]`."""
    sides: tuple[int, ...]
    shares: tuple[float, ...]
    """For each group, its side and its share of that side."""

    @property
    def players(self) -> int:
        return 2 if self.counts is None else 1 + int(self.counts[0].sum())

    def play(self, means: Sequence[Floats]) -> list[Floats]:
        """The mean strategy of each side."""
        play: dict[int, Floats] = {}
        for side, share, mean in zip(self.sides, self.shares, means, strict=True):
            play[side] = play[side] + share * mean if side in play else share * mean
        return [play[side] for side in range(len(self.tables))]

    def laws(self, means: Sequence[Floats]) -> list[Floats]:
        """For each side, the probability of each outcome."""
        faced = self.play(means)[::-1]
        if self.counts is None:
            return faced
        return [self._orderings * np.prod(faced[0][..., None, :] ** self.counts, axis=-1)]

    def payoffs(self, means: Sequence[Floats]) -> list[Floats]:
        """For each group, what each of its actions earns on average."""
        earned = [law @ table.T for law, table in zip(self.laws(means), self.tables, strict=True)]
        return [earned[side] for side in self.sides]

    def perturbed(self, size: float, sign: int) -> Self:
        """The same with each payoff shrunk by up to the share `size`, in a pattern of this `sign`.

        The pattern is random, so it breaks every symmetry of the game. Payoffs only shrink, so
        no move can come to overshoot or to leave the orthant.
        """
        generator = np.random.default_rng(0)
        tables = []
        for table in self.tables:
            pattern = sign * generator.uniform(-1, 1, table.shape)
            tables.append(read_only(table * (1 - size * (1 + pattern) / 2)))
        return replace(self, tables=tuple(tables))

    @cached_property
    def _orderings(self) -> Floats:
        """The multinomial coefficient of each outcome."""
        assert self.counts is not None
        whole = math.factorial(self.players - 1)
        return np.array([whole / math.prod(map(math.factorial, row)) for row in self.counts])
