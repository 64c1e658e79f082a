"""A group as signed weights on the Chebyshev nodes of a box, and what one game does to them.

The weights integrate every smooth function as the density does. So the density itself may be a
point, or far thinner than the nodes' spacing, and the moments still converge exponentially.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy import uint64

from fpgame.common import Bools, Floats
from fpgame.compiled import compiled, outlined
from fpgame.model.group import Group
from fpgame.model.rule import Moves
from fpgame.solvers.kinetic.axis import Axis, axis_holding, chebyshev

BATCH_VALUES = 2**17
"""How many numbers stand in each table while the start is laid on the nodes."""


class Basis:
    """`order` nodes along each axis of a box that holds `group` under all of the payoff `tables`.

    The box holds it for `games` games. If that is infinite, all moves must decay. Nodes are
    numbered with the last axis running fastest.
    """

    def __init__(
        self, group: Group, tables: Sequence[Floats], step: float, order: int, games: float = np.inf
    ) -> None:
        self.group, self.step, self.order = group, step, order
        self._projection = projection(group, tables)
        gain, decay = self._moves(np.hstack(list(tables)))
        corners = np.array(group.initial.bounds)[:, :, None] * self._projection
        lowest, highest = corners.min(axis=0).sum(axis=0), corners.max(axis=0).sum(axis=0)
        self.axes = [
            self._scaled(axis_holding(start, gain[..., k], decay[..., k], games), gain.max())
            for k, start in enumerate(zip(lowest, highest, strict=True))
        ]
        numbers = np.indices([order] * len(self.axes)).reshape(len(self.axes), -1)
        self.places = chebyshev(order)[numbers]
        """Where the nodes lie in [−1, 1], `[axis, node]`."""
        states, self.softened = self._states()
        """The share of a node's choice that is not the rule's own, `[node]`."""
        self.strategies = np.ascontiguousarray(group.rule.choice.strategies(states).T)
        """λ, `[action, node]`."""
        quadrature = group.initial.quadrature(start_order(order, group.action_count))
        self.start = self._weights_of(*quadrature)
        """The weights at time 0, `[node]`."""
        misses = np.subtract(
            group.rule.moments(*quadrature), group.rule.moments(states, self.start)
        )
        self.start_error = float(np.abs(misses).max())
        """How far their moments are from the start's own."""

    def operator(self, table: Floats) -> "Operator":
        """K for the payoffs `table[own action, outcome]`."""
        gain, decay = moves = distinct_moves(self._moves(table))
        # The moves fade as the highest power that these polynomials can follow.
        power = min(2 * self.order // 3, 20)
        matrices = []
        for k, axis in enumerate(self.axes):
            nodes = axis.from_unit(chebyshev(self.order))
            moved = axis.moved(nodes, gain[..., k], decay[..., k], power)
            matrices.append(axis.lagrange(moved, self.order))
        strategies = self.strategies if len(gain) > 1 else np.ones((1, len(self.start)))
        return Operator(strategies, np.array(matrices), still_axes(moves))

    def _weights_of(self, states: Floats, masses: Floats) -> Floats:
        """The weights that stand for `masses` at `states[point, action]`."""
        # With the axes in two halves, the sum over the points is one product of matrices.
        half = len(self.axes) // 2
        batch = max(1, BATCH_VALUES // self.order ** (len(self.axes) - half))
        weights = np.zeros(self.strategies.shape[1])
        for first in range(0, len(masses), batch):
            part = slice(first, first + batch)
            coordinates = states[part] @ self._projection
            factors = [
                axis.lagrange(coordinates[:, k], self.order) for k, axis in enumerate(self.axes)
            ]
            left = reduce(_row_products, factors[:half], masses[part, None])
            weights += (left.T @ reduce(_row_products, factors[half:])).ravel()
        return weights

    def _moves(self, table: Floats) -> Moves:
        """The gain and the decay of one game, `[own action, outcome, axis]`."""
        gain, decay = moves_of(self.group, table, self.step)
        return Moves(gain @ self._projection, decay[..., : self._projection.shape[1]])

    def _scaled(self, axis: Axis, largest_gain: float) -> Axis:
        """The axis with some width, and with the scale on which the choice is smooth."""
        choice, (lower, upper) = self.group.rule.choice, self.group.initial.bounds
        length = float(choice.length((lower + upper) / 2))
        axis = replace(axis, lower=max(axis.lower, choice.floor))
        axis = replace(axis, upper=max(axis.upper, axis.lower + 1e-3 * length))
        if not choice.is_scale_invariant or self._projection.shape[1] == 1:
            return axis
        # Ratios of states are smooth in their logarithms, but a state far below one game's gain
        # hardly matters. The floor sinks as the order rises, so comparing orders shows its cost.
        floor = min(largest_gain or length, length / 4) * np.exp(-self.order / 9)
        return replace(axis, offset=max(floor - axis.lower, 0))

    def _states(self) -> tuple[Floats, Floats]:
        """The nodes' states `[node, action]`, and how far each was softened."""
        states = np.transpose([axis.from_unit(self.places[k]) for k, axis in enumerate(self.axes)])
        totals, count = states.sum(axis=1), self.group.action_count
        zeros = np.zeros(len(states))
        if len(self.axes) < count:
            last = zeros if self.group.rule.choice.is_shift_invariant else 1 - totals
            return np.column_stack([states, last]), zeros
        floor = min(axis.offset or 0 for axis in self.axes)
        if floor == 0:
            return states, zeros
        # x/Σx is singular at the origin, and that would spoil the convergence everywhere.
        padding = floor * np.exp(-totals / floor)
        return states + padding[:, None], count * padding / (totals + count * padding)


class Operator:
    """K: the weights after everybody has played once.

    K w = Σᵢⱼ lawⱼ (⊗ₖ matrices[k, i, j])ᵀ (strategies[i] w), where `matrices[axis, own action,
    outcome, from node, to node]` share a moved node's weight among the nodes. Those that
    `is_still[own action, axis]` marks are the identity.
    """

    def __init__(self, strategies: Floats, matrices: Floats, is_still: Bools) -> None:
        self.strategies, self.matrices, self._is_still = strategies, matrices, is_still
        self._varies = (matrices != matrices[:, :, :1]).any(axis=(2, 3, 4))

    def __call__(self, weights: Floats, law: Floats) -> Floats:
        return _play(self.strategies, self.matrices, self._varies, self._is_still, weights, law)


@compiled
def _play(
    strategies: Floats,
    matrices: Floats,
    varies: Bools,
    is_still: Bools,
    weights: Floats,
    law: Floats,
) -> Floats:
    axes, actions, outcomes, order, _ = matrices.shape
    nodes = len(weights)
    after, moved, spare = np.zeros(nodes), np.empty(nodes), np.empty(nodes)
    mixed = np.empty((order, order))
    for own in range(actions):
        # Where an outcome moves only one coordinate, one matrix mixes all outcomes.
        mixes = varies[:, own].sum() <= 1
        for outcome in range(1 if mixes else outcomes):
            odds = 1.0 if mixes else law[outcome]
            if abs(odds) < 1e-17:  # In a large match, many outcomes are below round-off.
                continue
            for node in range(nodes):
                moved[node] = odds * strategies[own, node] * weights[node]
            for axis in range(axes):
                matrix = matrices[axis, own, outcome]
                if mixes and varies[axis, own]:
                    np.dot(law, matrices[axis, own].reshape(outcomes, -1), mixed.ravel())
                    matrix = mixed
                # The first axis is moved and becomes the last, so that each has its turn.
                if is_still[own, axis]:
                    turn_axes(moved, order, spare)
                else:
                    np.dot(moved.reshape(order, -1).T, matrix, spare.reshape(-1, order))
                moved, spare = spare, moved
            for node in range(nodes):
                after[node] += moved[node]
    return after


@outlined
def turn_axes(mass: Floats, count: int, turned: Floats) -> None:
    """Make the first axis, of `count` cells, the last. Eight at a time fill a line of the cache."""
    cells, rows = uint64(count), uint64(len(mass) // count)
    whole = cells // uint64(8) * uint64(8)
    for first in range(uint64(0), whole, uint64(8)):
        for row in range(rows):
            for cell in range(uint64(8)):
                turned[row * cells + first + cell] = mass[(first + cell) * rows + row]
    for cell in range(whole, cells):
        for row in range(rows):
            turned[row * cells + cell] = mass[cell * rows + row]


def moves_of(group: Group, table: Floats, step: float) -> Moves:
    """What one game does, with the step multiplied in: x ← x + gain − decay·x."""
    gain, decay = group.rule.moves(table)
    return Moves(step * gain, step * decay)


def distinct_moves(moves: Moves) -> Moves:
    """Own actions that all move a learner alike are one, which everybody takes."""
    gain, decay = moves
    return (
        moves
        if (gain != gain[0]).any() or (decay != decay[0]).any()
        else Moves(gain[:1], decay[:1])
    )


def still_axes(moves: Moves) -> Bools:
    """Whether no outcome moves a learner, `[own action, axis]`."""
    return np.asarray(((moves.gain == 0) & (moves.decay == 0)).all(axis=1))


def mixes_outcomes(moves: Moves) -> bool:
    """Whether the outcome decides the move of one coordinate at most, so that one term has all."""
    varies = np.ptp(moves.gain, axis=1) + np.ptp(moves.decay, axis=1) > 0
    return bool(varies.sum(axis=1).max() <= 1)


def projection(group: Group, tables: Sequence[Floats]) -> Floats:
    """The map from a state to the coordinates that matter, `[action, axis]`.

    A choice that sees only differences needs only those, if all states decay alike. On the
    simplex of two actions, one state gives the other.
    """
    choice, identity = group.rule.choice, np.eye(group.action_count)
    decay = group.rule.moves(np.hstack(list(tables))).decay
    if choice.is_shift_invariant and not np.ptp(decay, axis=-1).any():
        return identity[:, :-1] - identity[:, -1:]
    if choice.on_simplex and group.action_count == 2:
        return identity[:, :1]
    return identity


def start_order(order: int, action_count: int) -> int:
    """The order of the start's quadrature. It rises too, so that comparing orders tests it."""
    return order + 8 if action_count == 2 else order // 2 + 3


def _row_products(first: Floats, second: Floats) -> Floats:
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
