"""Cell masses on an upright box, and what games do to them, with none lost and none negative."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import wrightomega

from fpgame.common import Bools, Floats
from fpgame.compiled import compiled
from fpgame.model.rule import Moves, Rule
from fpgame.numerics.remap import add_remapped, remap
from fpgame.solvers.kinetic.basis import still_axes, turn_axes

EMPTY_MASS = 1e-30
"""Less is dropped. That spares the cells that nobody has reached, and slow denormal numbers."""


@dataclass(frozen=True, eq=False)
class Grading:
    """`cells` on [0, 1]: half are spread evenly in x, and half in log(x + `depth`)."""

    cells: int
    depth: float

    @cached_property
    def edges(self) -> Floats:
        """The inverse of the map in `_source_places`, in closed form."""
        logs, depth = np.log1p(1 / self.depth), self.depth
        sums = logs * (np.linspace(0, 2, self.cells + 1) + depth) + np.log(logs * depth)
        edges: Floats = wrightomega(sums) / logs - depth
        edges[[0, -1]] = 0, 1
        return edges


class CellOperator(NamedTuple):
    """K on a box of cells. Its axes come in the order of the masses', the last action's first."""

    strategies: Floats
    """λ at the centres, `[own action, cell]`. Actions that all move a learner alike are one."""
    places: Floats
    """Where a move takes each edge from, `[own action, axis, outcome, edge]`."""
    varies: Bools
    """Whether that depends on the outcome, `[own action, axis]`."""
    is_still: Bools
    """Whether nothing moves along the axis, `[own action, axis]`."""
    longest_step: float
    """The most games in a forward Euler step of random pairs that keeps every mass positive."""


@dataclass(frozen=True, eq=False)
class Box:
    """A graded grid between two corners. Its masses have the last action's axis first, as FiPy's.

    Mass that a move takes out of the box stays in the outermost cells.
    """

    gradings: Sequence[Grading]
    lower: Floats
    upper: Floats

    @property
    def cells(self) -> int:
        """Along each axis."""
        return self.gradings[0].cells

    @cached_property
    def edges(self) -> Floats:
        """`[axis, edge]`."""
        shares = np.array([grading.edges for grading in self.gradings])
        return self.lower[:, None] + (self.upper - self.lower)[:, None] * shares

    @cached_property
    def centres(self) -> Floats:
        """`[cell, action]`, with each action's column in one piece, which NumPy sums far faster."""
        middles = [(along[1:] + along[:-1]) / 2 for along in reversed(self.edges)]
        return np.reshape(np.meshgrid(*middles, indexing="ij")[::-1], (len(middles), -1)).T

    def operator(self, rule: Rule, moves: Moves) -> CellOperator:
        """K on these cells. `moves` are a game's distinct ones, with the step multiplied in."""
        places = self._places(self.edges, moves)
        if len(places) == 1:
            strategies = np.ones((1, self.cells ** len(self.edges)))
        else:
            strategies = np.ascontiguousarray(rule.choice.strategies(self.centres).T)
        varies = (places != places[:, :, :1]).any(axis=(2, 3))
        is_still = still_axes(moves)[:, ::-1].copy()
        # A game empties a cell at most. A move by the share s of a cell takes at most 3s of its
        # mass, since no parabola that is kept positive exceeds three times its mean.
        shifts = np.abs(places - np.arange(self.cells + 1)).max(axis=-1).sum(axis=1)
        outflow = min(max(3 * shifts.max(), 1e-9), 1)
        return CellOperator(strategies, places, varies, is_still, float(1 / outflow))

    def carry(self, mass: Floats, other: "Box") -> Floats:
        """The same `mass[cell]` on the cells of another box."""
        still = np.zeros((1, 1, len(self.gradings)))
        for places in self._places(other.edges, Moves(still, still))[0]:
            mass = remap(mass.reshape(self.cells, -1), places, np.ones(1))
        return mass.ravel()

    def binned(self, points: Floats, weights: Floats | None = None) -> Floats:
        """The number of `points[point, action]` in each cell, or their weight."""
        cell = np.zeros(len(points), int)
        for along, values in zip(self.edges[::-1], points.T[::-1], strict=True):
            cell = cell * self.cells + np.searchsorted(along[1:-1], values, side="right")
        return np.bincount(cell, weights, self.cells ** len(self.edges)).astype(float)

    def extent(self, mass: Floats, tail: float) -> tuple[Floats, Floats]:
        """The mass in the outermost layers of cells, and the corners that leave out a `tail`.

        Both are `[lower or upper, axis]`.
        """
        return _extent(mass, self.edges, tail)

    def _places(self, edges: Floats, moves: Moves) -> Floats:
        """Where in this box the `moves` take `edges[axis, edge]` from, as in a `CellOperator`."""
        depths = np.array([grading.depth for grading in self.gradings])
        return _source_places(edges, moves.gain, moves.decay, self.edges, depths)


class CellMasses(NamedTuple):
    """A group at one time."""

    box: Box
    mass: Floats

    def distance(self, finer: "CellMasses") -> float:
        """In L1, on the cells of the `finer` grid."""
        return float(np.abs(self.box.carry(self.mass, finer.box) - finer.mass).sum())


@compiled
def euler_step(
    operator: CellOperator, mass: Floats, law: Floats, games: float, work: Floats
) -> Floats:
    """mass + games (K mass − mass). For one game that is K mass, a whole round.

    `work` has rows as long as `mass`, two more than there are axes. Allocating them here would cost
    more than the game.
    """
    actions, _, outcomes, edges = operator.places.shape
    chosen, total = work[0], work[1]
    total[:] = 0
    for own in range(actions):
        for cell in range(len(mass)):
            chosen[cell] = operator.strategies[own, cell] * mass[cell]
        # Where an outcome moves only one coordinate, one remap mixes all outcomes.
        mixes = operator.varies[own].sum() <= 1
        for outcome in range(1 if mixes else outcomes):
            if mixes or law[outcome] >= 1e-14:  # In a large match, most are rarer.
                _add_move(operator, own, outcome, mixes, law, chosen, total, work[2:])
    after = np.empty_like(mass)
    turn_axes(total, edges - 1, after)
    for cell in range(len(mass)):
        blend = (1 - games) * mass[cell] + games * after[cell]
        after[cell] = blend if blend > EMPTY_MASS else 0.0
    return after


@compiled
def _add_move(
    operator: CellOperator,
    own: int,
    outcome: int,
    mixes: bool,
    law: Floats,
    mass: Floats,
    total: Floats,
    work: Floats,
) -> None:
    """Add to `total` where the `mass` goes, times the odds of that.

    A remap works along the first axis, so each in turn is made the first. `total` is left one turn
    short of the masses' own order.
    """
    _, axes, _, edges = operator.places.shape
    cells, moved, odds = edges - 1, work[0], np.empty(1)
    for axis in range(axes):
        is_last, is_still = axis == axes - 1, operator.is_still[own, axis]
        odds[0] = law[outcome] if is_last and not mixes else 1.0
        places, weights = operator.places[own, axis], law
        if not (mixes and operator.varies[own, axis]):
            places, weights = places[outcome : outcome + 1], odds
        if not is_last:
            if not is_still:
                moved[:] = 0
                add_remapped(mass.reshape(cells, -1), places, weights, moved.reshape(cells, -1))
            turn_axes(mass if is_still else moved, cells, work[1 + axis])
            mass = work[1 + axis]
        elif is_still:
            for cell in range(len(mass)):
                total[cell] += odds[0] * mass[cell]
        else:
            add_remapped(mass.reshape(cells, -1), places, weights, total.reshape(cells, -1))


@compiled
def _source_places(
    edges: Floats, gain: Floats, decay: Floats, box_edges: Floats, depths: Floats
) -> Floats:
    """The box's cells below the source of each edge. The outermost edges cover the whole box."""
    (actions, outcomes, axes), cells = gain.shape, box_edges.shape[1] - 1
    places = np.empty((actions, axes, outcomes, edges.shape[1]))
    for own, axis, outcome in np.ndindex(actions, axes, outcomes):
        low, high, depth = box_edges[axis, 0], box_edges[axis, -1], depths[axis]
        kept, whole = max(1 - decay[own, outcome, axis], 1e-100), np.log1p(1 / depth)
        line = places[own, axes - 1 - axis, outcome]
        line[0], line[-1] = 0, cells
        for edge in range(1, len(line) - 1):
            source = (edges[axis, edge] - gain[own, outcome, axis]) / kept
            share = min(max((source - low) / (high - low), 0.0), 1.0)
            place = cells * (share + np.log1p(share / depth) / whole) / 2
            line[edge] = min(max(place, line[edge - 1]), cells)
    return places


@compiled
def _extent(mass: Floats, edges: Floats, tail: float) -> tuple[Floats, Floats]:
    axes, cells = edges.shape[0], edges.shape[1] - 1
    outermost, corners, ones = np.empty((2, axes)), np.empty((2, axes)), np.ones(len(mass) // cells)
    for axis in range(axes):
        # The masses' last axis is the first action's. Each is summed out after its turn.
        lines = mass.reshape(-1, cells)
        layers, mass = ones[: len(lines)] @ lines, lines @ ones[:cells]
        below, above, first, last = 0.0, 0.0, 0, cells
        for cell in range(cells):
            below, above = below + layers[cell], above + layers[cells - 1 - cell]
            first, last = first + (below < tail), last - (above <= tail)
        outermost[0, axis], outermost[1, axis] = layers[0], layers[-1]
        corners[0, axis], corners[1, axis] = edges[axis, first], edges[axis, last]
    return outermost, corners
