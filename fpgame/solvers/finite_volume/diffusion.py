"""The term (h/2) Σ ∂ᵢ∂ⱼ(Dᵢⱼ f) on an upright uniform grid, conservative and non-negative.

Selling's algorithm writes each cell's tensor as Σ ρ e eᵀ, with weights ρ ≥ 0 and integer offsets
e. Sending mass to the cells at ±e at the rate hρ/2 is then a second-order scheme for the Itô form.
A jump through a wall is not made, which is the no-flux condition.

A *superbase* is n + 1 integer vectors b that sum to zero and span the lattice. Once it is *obtuse*,
with every bᵢᵀ D bⱼ ≤ 0, those products are the weights −ρ, one for each pair.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fpgame.common import Floats
from fpgame.compiled import compiled, subroutine
from fpgame.model.rule import Rule
from fpgame.solvers.finite_volume.flux import Axes, Opponents, mapped, strategies
from fpgame.solvers.finite_volume.grid import Grid
from fpgame.solvers.finite_volume.tensor_flux import LEAST_MOVING_DENSITY

Targets: TypeAlias = NDArray[np.int32]
"""The cells at ±e, `[cell, pair, side]`."""
WALL, UNKNOWN = -1, -2
_PAIRS = np.array(
    [[0, 1, 2, 3], [0, 2, 1, 3], [1, 2, 0, 3], [0, 3, 1, 2], [1, 3, 0, 2], [2, 3, 0, 1]]
)
"""Two vectors of a superbase, and then the others. The first three pairs serve two dimensions."""


class Diffusion:
    """Remembers each cell's superbase and the targets of its jumps, since those rarely change."""

    def __init__(self, rule: Rule, learning_step: float, grid: Grid) -> None:
        self._rule = rule
        self._learning_step = learning_step
        self._grid = grid
        size, count = len(grid.axes), len(grid.volumes)
        superbase = np.vstack([np.eye(size), -np.ones(size)])
        self._superbases = np.repeat(superbase[:, :, None], count, axis=2)
        """`[vector, axis, cell]`: whole numbers, as floats to multiply the tensors by."""
        self._targets = np.full((count, size * (size + 1) // 2, 2), UNKNOWN, np.int32)
        self._table = self._moves = np.zeros(0)
        """The latest payoffs, and their gains and decays side by side, `[action, outcome, …]`."""

    def tensors(self, placement: Floats, opponents: Opponents) -> Floats:
        """(h/2) D, `[action, action, cell]`."""
        grid = self._grid
        if opponents.table is not self._table:
            self._table = opponents.table
            self._moves = np.concatenate(self._rule.moves(self._table), axis=2)
        products = self._learning_step / 2 * (self._moves.mT * opponents.law) @ self._moves
        played = strategies(placement, grid.centres, self._rule.choice.beta, grid.axes)
        return _mean_squares(placement, grid.centres, played, products, grid.axes)

    def spread(
        self, density: Floats, placement: Floats, opponents: Opponents, step: float, updated: Floats
    ) -> Floats:
        """Add to `updated` what arrives in one Euler step; return each cell's rate of loss."""
        tensors = self.tensors(placement, opponents)
        cells, axes = self._grid.cells_per_axis, self._grid.axes
        per_cell = cells / (2 * placement.diagonal())  # Turns a length into a number of cells.
        tensors *= np.outer(per_cell, per_cell)[:, :, None]
        return _spread(
            density, tensors, self._superbases, self._targets, cells, axes, step, updated
        )


@compiled
def _mean_squares(
    placement: Floats, centres: Floats, played: Floats, products: Floats, axes: Axes
) -> Floats:
    """The mean square of the move gain − decay·x, from the mean `products` of gains and decays."""
    size = len(axes)
    tensors = np.zeros((size, size, centres.shape[1]))
    for i in range(size):
        for j in range(i + 1):
            for own in range(size):
                constant, square = products[own, i, j], products[own, size + i, size + j]
                by_i, by_j = products[own, size + i, j], products[own, i, size + j]
                for cell in range(centres.shape[1]):
                    x = mapped(placement, i, centres, cell, axes)
                    y = mapped(placement, j, centres, cell, axes)
                    entry = constant - by_i * x - by_j * y + square * x * y
                    tensors[i, j, cell] += played[own, cell] * entry
            for cell in range(centres.shape[1]):
                tensors[j, i, cell] = tensors[i, j, cell]
    return tensors


@compiled
def _spread(
    density: Floats,
    tensors: Floats,
    superbases: Floats,
    targets: Targets,
    cells: int,
    axes: Axes,
    step: float,
    updated: Floats,
) -> Floats:
    """`tensors` count lengths in cells."""
    size, count = len(axes), len(density)
    pairs = size * (size + 1) // 2
    losses, traces, weights = np.zeros(count), np.empty(count), np.empty((pairs, count))
    # These two loops run in vector registers, and few cells need their weights again.
    for cell in range(count):
        # A singular tensor would need endless offsets. This floor is of the scheme's own order.
        traces[cell] = _raise_least_eigenvalue(tensors, cell, 1 / (2 * cells) ** 2, axes)
    for pair in range(pairs):
        for cell in range(count):
            weights[pair, cell] = _weight(tensors, superbases, cell, pair, axes)

    for cell in range(count):
        if density[cell] < LEAST_MOVING_DENSITY or not traces[cell] > 0:
            continue
        is_aimed = targets[cell, 0, 0] != UNKNOWN
        while True:
            acute = -1
            for pair in range(pairs):
                if weights[pair, cell] < -1e-9 * tensors[0, 0, cell]:
                    acute = pair
            if acute < 0:
                break
            _flip(superbases, cell, acute, axes)
            is_aimed = False
            for pair in range(pairs):
                weights[pair, cell] = _weight(tensors, superbases, cell, pair, axes)
        if not is_aimed:
            _aim(superbases, cell, cells, axes, targets)

        loss = 0.0
        for pair in range(pairs):
            for side in range(2):
                if targets[cell, pair, side] >= 0:
                    loss += max(weights[pair, cell], 0.0)
        losses[cell] = loss
        # However long the step, a cell sends no more than it holds.
        sent = density[cell] * step / max(step * loss, 1.0)
        for pair in range(pairs):
            for side in range(2):
                if targets[cell, pair, side] >= 0:
                    updated[targets[cell, pair, side]] += sent * max(weights[pair, cell], 0.0)
    return losses


@subroutine
def _raise_least_eigenvalue(tensors: Floats, cell: int, share: float, axes: Axes) -> float:
    """Add to the diagonal until it is at least about `share` of the old trace, and return that."""
    a, b, d = tensors[0, 0, cell], tensors[0, 1, cell], tensors[1, 1, cell]
    trace = a + d
    determinant = a * d - b * b
    minors = trace
    if len(axes) == 3:
        c, e, f = tensors[0, 2, cell], tensors[1, 2, cell], tensors[2, 2, cell]
        minors = determinant + trace * f - c * c - e * e
        trace += f
        determinant = determinant * f - a * e * e - d * c * c + 2 * b * c * e
        minors = max(minors, share * trace**2)
    # The determinant over the sum of the next smaller minors is within a factor n of it.
    least = determinant / minors if minors > 0 else 0.0
    for axis in range(len(axes)):
        tensors[axis, axis, cell] += max(share * trace - least, 0.0)
    return float(trace)


@subroutine
def _weight(tensors: Floats, superbases: Floats, cell: int, pair: int, axes: Axes) -> float:
    """−bᵢᵀ D bⱼ."""
    i, j, weight = _PAIRS[pair, 0], _PAIRS[pair, 1], 0.0
    for row in range(len(axes)):
        image = 0.0
        for column in range(len(axes)):
            image += tensors[row, column, cell] * superbases[i, column, cell]
        weight -= image * superbases[j, row, cell]
    return weight


@subroutine
def _flip(superbases: Floats, cell: int, pair: int, axes: Axes) -> None:
    """Selling's flip: negate one of the pair, and add it to the others so that the sum stays 0."""
    size, acute = len(axes), _PAIRS[pair, 0]
    for axis in range(size):
        for other in _PAIRS[pair, 2 : size + 1]:
            superbases[other, axis, cell] += (4 - size) * superbases[acute, axis, cell]
        superbases[acute, axis, cell] *= -1


@subroutine
def _aim(superbases: Floats, cell: int, cells: int, axes: Axes, targets: Targets) -> None:
    """Each pair's offset e is the integer vector at right angles to the rest of the superbase."""
    size = len(axes)
    for pair in range(size * (size + 1) // 2):
        first, second = _PAIRS[pair, 2], _PAIRS[pair, 3]
        for side in range(2):
            target, stride, inside = 0, 1, True
            for axis in range(size):
                p, q = (axis + 1) % size, (axis + 2) % size
                if size == 2:
                    offset = (axis - p) * superbases[first, p, cell]
                else:
                    offset = (
                        superbases[first, p, cell] * superbases[second, q, cell]
                        - superbases[first, q, cell] * superbases[second, p, cell]
                    )
                index = cell // stride % cells + (2 * side - 1) * int(offset)
                inside &= 0 <= index < cells
                target += index * stride
                stride *= cells
            targets[cell, pair, side] = target if inside else WALL
