"""One group's cell masses through time, driven by the laws of outcomes that the moments found."""

from collections.abc import Iterator, Sequence

import numpy as np

from fpgame.common import Bools, Floats, Progress
from fpgame.model.group import Group
from fpgame.model.initial import Initial, InitialDensity, Mixture
from fpgame.model.rule import Moves
from fpgame.numerics.ssprk import EULER_STEPS, TEN_STAGES
from fpgame.solvers.kinetic.basis import distinct_moves, moves_of
from fpgame.solvers.kinetic.cells import Box, CellMasses, CellOperator, Grading, euler_step
from fpgame.solvers.kinetic.evolution import Interval

BOX_TAIL_MASS, SPILT_MASS = 1e-6, 3e-5
"""A side that is no wall moves out when its outermost cells hold more mass than the first. Above
the second, the step is taken again. Both are far below the error of any grid."""
BOX_MARGIN = 0.12
"""The room on each side of a box that is fitted to the mass, as a share of its width. With less,
the box is refitted so often that the remapping blurs the density."""


class OverBudget(Exception):
    """The cells have cost more than they may."""


class MovingBox:
    """Masses on a box that follows them. `walls` are the corners of a box that nobody leaves.

    `stride` scales the time steps of random pairs; None plays whole rounds.
    """

    def __init__(
        self,
        group: Group,
        step: float,
        gradings: Sequence[Grading],
        walls: Floats,
        stride: float | None,
    ) -> None:
        self._group, self._step, self._gradings = group, step, gradings
        self._walls, self._stride = walls, stride
        self._clock = 0.0
        self._cached: tuple[Box, Interval, CellOperator] | None = None
        self.games_applied = 0
        self._box = self._box_around(*group.initial.bounds, margin=0)
        self._mass = _start_masses(group.initial, self._box)
        self._work = np.empty((2 + len(gradings), len(self._mass)))

    def snapshots(
        self, intervals: list[Interval], clock: Floats, most_games: float, progress: Progress
    ) -> Iterator[CellMasses]:
        """The group at each reading of the `clock`. K may be applied `most_games` times."""
        for reading in clock:
            for interval in intervals:
                if interval.clock[0] < reading:
                    self._advance(interval, min(interval.clock[-1], reading), most_games)
            progress(reading / clock[-1])
            # Only round-off is divided out.
            yield CellMasses(self._box, self._mass / self._mass.sum())

    def _advance(self, interval: Interval, end: float, most_games: float) -> None:
        self._clock = max(self._clock, interval.clock[0])
        table = interval.encounter.tables[self._group.side]
        moves = distinct_moves(moves_of(self._group, table, self._step))
        while self._clock < end:
            if self.games_applied > most_games:
                raise OverBudget
            box, before = self._box, self._mass
            while True:
                games, after = self._step_on(box, before, interval, moves, end - self._clock)
                outermost, filled = box.extent(after, BOX_TAIL_MASS)
                outermost[np.array([box.lower, box.upper]) == self._walls] = 0
                if outermost.max() <= SPILT_MASS:
                    break
                box = self._widened(box, outermost > BOX_TAIL_MASS, moves)
                before = self._box.carry(self._mass, box)
            if outermost.max() > BOX_TAIL_MASS:
                self._box = self._widened(box, outermost > BOX_TAIL_MASS, moves)
            else:
                self._box = self._narrowed(box, filled)
            self._mass = after if self._box is box else box.carry(after, self._box)
            self._clock = end if games == end - self._clock else self._clock + games

    def _step_on(
        self, box: Box, mass: Floats, interval: Interval, moves: Moves, left: float
    ) -> tuple[float, Floats]:
        """One of the equal steps that cover the games `left`: its games, and the new masses."""
        if self._cached is None or self._cached[:2] != (box, interval):
            self._cached = box, interval, box.operator(self._group.rule, moves)
        operator, side, work = self._cached[2], self._group.side, self._work
        if self._stride is None:
            self.games_applied += 1
            return 1.0, euler_step(operator, mass, interval.law_in(side, self._clock), 1.0, work)

        # The first games after a change shape the density most, so the steps grow slowly.
        bound = EULER_STEPS * operator.longest_step
        growing = operator.longest_step + (self._clock - interval.clock[0]) / EULER_STEPS
        longest = min(self._stride * min(growing, bound), bound)
        games = float(left / np.ceil(left / longest * (1 - 1e-12)))
        laws = interval.law(side, self._clock + games * TEN_STAGES.times)
        self.games_applied += len(laws)
        after = TEN_STAGES.step(
            mass,
            lambda now, stage: euler_step(operator, now, laws[stage], games / EULER_STEPS, work),
            lambda first, second, share: first + share * (second - first),
        )
        return games, after

    def _widened(self, box: Box, is_hit: Bools, moves: Moves) -> Box:
        """A box with room for another move on the sides `[lower or upper, axis]` that are hit."""
        corners, outward = np.array([box.lower, box.upper]), np.array([[-1], [1]])
        jumps = outward * (moves.gain[:, :, None] - moves.decay[:, :, None] * corners)
        room = np.maximum(2 * BOX_MARGIN * (box.upper - box.lower), jumps.max(axis=(0, 1)))
        lower, upper = corners + is_hit * outward * room
        return self._box_around(lower, upper, margin=0)

    def _narrowed(self, box: Box, filled: Floats) -> Box:
        """A box around the `filled` corners, if this one is much too wide along some axis."""
        if np.all(filled[1] - filled[0] >= 0.8 * (box.upper - box.lower)):
            return box
        fitted = self._box_around(filled[0], filled[1], BOX_MARGIN)
        is_slack = fitted.upper - fitted.lower < 0.8 * (box.upper - box.lower)
        if not is_slack.any():
            return box
        lower, upper = np.where(is_slack, [fitted.lower, fitted.upper], [box.lower, box.upper])
        return Box(self._gradings, lower, upper)

    def _box_around(self, lower: Floats, upper: Floats, margin: float) -> Box:
        # Thick enough for the cells' sizes to be computed from their corners.
        thinnest = 1e-5 * np.abs([lower, upper]).max() + 1e-12 * np.abs(self._walls).max()
        room = np.maximum(margin * (upper - lower), (thinnest - (upper - lower)) / 2)
        return Box(self._gradings, *np.array([lower - room, upper + room]).clip(*self._walls))


def _start_masses(start: Initial, box: Box) -> Floats:
    if isinstance(start, Mixture):
        parts = start.components
        weights = np.array([part.weight for part in parts], dtype=float)
        return np.average([_start_masses(part, box) for part in parts], axis=0, weights=weights)
    if isinstance(start, InitialDensity):
        return start.cell_masses(list(box.edges))
    return box.binned(*start.quadrature(1))
