"""The orders that the kinetic equation is solved at, and the model of what each costs."""

import numpy as np

from fpgame.model.case import Case
from fpgame.model.group import Group
from fpgame.model.rule import Moves
from fpgame.solvers.kinetic.basis import mixes_outcomes, projection, start_order

ORDERS = {
    1: (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512),
    2: (12, 16, 22, 30, 40, 54, 72, 96, 128, 170, 224),
    3: (10, 13, 17, 22, 28, 36, 46, 58, 72, 90),
    4: (8, 10, 13, 16, 20, 24, 29, 35),
    5: (6, 8, 10, 12, 14, 17),
    6: (5, 6, 8, 10),
    7: (4, 5, 6, 7),
}
"""The nodes along each axis, by the number of axes. Each costs two to four times the last."""

FLOPS = 1.5e10
"""What one core does in a second, in products of small matrices."""
MAX_TABLE = 5e7
"""The most numbers in one table of a group: 400 MB."""


class GroupCost:
    """The seconds that `group` costs at each of its `orders`, which all fit in memory."""

    def __init__(self, case: Case, group: Group) -> None:
        tables = case.tables_of(group)
        onto = projection(group, tables)
        self._group, self._axes = group, int(onto.shape[1])
        self._actions, self._outcomes = map(int, tables[0].shape)
        self.orders = tuple(
            order for order in ORDERS.get(self._axes, ()) if self._largest_table(order) <= MAX_TABLE
        )
        gain, decay = group.rule.moves(np.hstack(tables))
        mixes = mixes_outcomes(Moves(gain @ onto, decay[..., : self._axes]))
        self._terms = self._actions * (1 if mixes else self._outcomes)

    def nodes(self, order: int) -> int:
        return int(order**self._axes)

    def start_seconds(self, order: int) -> float:
        """Of laying the start on the nodes."""
        initial = self._group.initial
        points = len(initial.quadrature(1)[1]) if initial.is_discrete else self._points(order)
        return points * (2 * self.nodes(order) + 100 * self._axes * order) / FLOPS

    def game_seconds(self, order: int) -> float:
        """Of applying K once: the call, the products along each axis, and mixing the matrices."""
        products = self._axes * self._terms * self.nodes(order) * (2 * order + 30)
        return 2e-5 + (products + 10 * self._entries(order)) / FLOPS

    def _entries(self, order: int) -> int:
        """Of the matrices of K."""
        return int(self._axes * self._actions * self._outcomes * order**2)

    def _points(self, order: int) -> float:
        """Of the quadrature of a start that has a density."""
        return float(start_order(order, self._actions)) ** self._actions

    def _largest_table(self, order: int) -> float:
        # DOP853 keeps about twenty copies of the weights.
        tables = [(20 + self._actions) * float(order) ** self._axes, self._entries(order)]
        return max(tables) if self._group.initial.is_discrete else max(*tables, self._points(order))


def expected_games(case: Case, order: int) -> float:
    """How often K is applied up to the end, unless the population comes to rest before."""
    games = case.time.end / case.finite_step
    if case.agents.matching == "rounds":
        return games
    # Stability holds DOP853 to three games a step. With small moves its steps are longer, since
    # what limits them then is the time in which the drift crosses a few nodes. So the cost stops
    # growing as h falls, until the round-off in K − 1 cuts the steps at about 10⁷ games.
    by_drift = order * case.time.end / case.time_scale / 4
    return 12 * (10 + min(games / 3, by_drift + games / 1e7))


def orders_of(case: Case, group: Group) -> tuple[int, ...]:
    return GroupCost(case, group).orders


def node_count(case: Case, group: Group, order: int) -> int:
    return GroupCost(case, group).nodes(order)


def game_seconds(case: Case, group: Group, order: int) -> float:
    return GroupCost(case, group).game_seconds(order)
