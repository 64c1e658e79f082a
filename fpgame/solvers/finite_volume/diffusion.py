"""The term (h/2) Σ ∂ᵢ∂ⱼ(Dᵢⱼ f) on an upright uniform grid, conservative and non-negative.

Selling's algorithm writes each cell's tensor as Σ ρ e eᵀ, with weights ρ ≥ 0 and integer offsets
e. Sending mass to the cells at ±e at the rate hρ/2 is then a second-order scheme for the Itô form.
A jump through a wall is not made, which is the no-flux condition.
"""

import numpy as np

from fpgame.common import Floats, Ints
from fpgame.compiled import compiled, inlined
from fpgame.model import learning
from fpgame.model.case import Case
from fpgame.solvers.finite_volume.stencil import Grid
from fpgame.solvers.finite_volume.velocity import drift, mapped, reciprocal_total

tensor_entry = compiled(learning.diffusion)
TOO_LITTLE = 1e-14
"""A density in ξ below this does not spread, which saves the work in the empty corners."""


class Diffusion:
    """Remembers each cell's last superbase, from which the next is rarely more than a flip away."""

    def __init__(self, case: Case, grid: Grid) -> None:
        size = case.action_count
        self._learning, self._payoffs = case.learning, case.payoffs
        self._residuals = tuple(case.residuals.tolist())
        self._centres, self._cells = grid.centres, grid.cells_per_axis
        superbase = np.vstack([np.eye(size), -np.ones(size)]).astype(np.int64)
        self._superbases = np.tile(superbase, (grid.mesh.cell_count, 1, 1))

    def spread(
        self, density: Floats, placement: Floats, mean: Floats, step: float, updated: Floats
    ) -> Floats:
        """Add to `updated` what arrives in one Euler step; return each cell's rate of loss."""
        return _spread(
            density,
            self._centres,
            self._cells,
            self._superbases,
            placement,
            (self._payoffs @ mean, self._payoffs**2 @ mean),
            (self._learning.step or 0.0, self._learning.memory_decay),
            self._residuals,
            step,
            updated,
        )


@compiled
def _spread(
    density: Floats,
    centres: Floats,
    cells: int,
    superbases: Ints,
    placement: Floats,
    earnings: tuple[Floats, Floats],
    rates: tuple[float, float],
    residuals: tuple[float, ...],
    step: float,
    updated: Floats,
) -> Floats:
    size = len(residuals)
    (payoffs, squared_payoffs), (learning_step, memory_decay) = earnings, rates
    losses = np.zeros(len(density))
    gains, drifts, noises = np.empty(size), np.empty(size), np.empty(size)
    per_cell = np.empty(size)
    tensor, weights = np.empty((size, size)), np.empty((size + 1, size + 1))
    position, offset = np.empty(size, dtype=np.int64), np.empty(size, dtype=np.int64)
    targets, jump_rates = np.empty(size * (size + 1), dtype=np.int64), np.empty(size * (size + 1))
    for axis in range(size):
        per_cell[axis] = cells / (2 * placement[axis, axis])

    for cell in range(len(density)):
        if density[cell] < TOO_LITTLE:
            continue
        share = reciprocal_total(placement, centres, cell, size)
        for i in range(size):
            position[i] = int((centres[i, cell] + 1) * cells / 2)
            stimulus = mapped(placement, i, centres, cell, size)
            played = stimulus * share
            gains[i], noises[i] = played * payoffs[i], played * squared_payoffs[i]
            drifts[i] = drift(stimulus, played, payoffs[i], memory_decay, residuals[i])
        for i in range(size):
            for j in range(size):
                entry = tensor_entry(noises[i] * (i == j), gains[i], gains[j], drifts[i], drifts[j])
                tensor[i, j] = learning_step / 2 * entry * per_cell[i] * per_cell[j]
        # A singular tensor would need endless offsets. This floor is of the scheme's own order.
        _raise_least_eigenvalue(tensor, 1 / (2 * cells) ** 2, size)
        _make_obtuse(superbases, cell, tensor, weights, size)

        jumps = 0
        for i in range(size):
            for j in range(i + 1, size + 1):
                _offset(superbases, cell, i, j, offset, size)
                for sign in (-1, 1):
                    target, inside = 0, True
                    for axis in range(size - 1, -1, -1):
                        index = position[axis] + sign * offset[axis]
                        target, inside = target * cells + index, inside & (0 <= index < cells)
                    if inside and weights[i, j] > 0:
                        targets[jumps], jump_rates[jumps] = target, weights[i, j]
                        losses[cell] += weights[i, j]
                        jumps += 1
        sent = density[cell] * step / max(step * losses[cell], 1.0)
        for jump in range(jumps):
            updated[targets[jump]] += sent * jump_rates[jump]
    return losses


@inlined
def _raise_least_eigenvalue(tensor: Floats, share: float, size: int) -> None:
    """Add to the diagonal until the least eigenvalue is at least about `share` of the trace."""
    a, b, d = tensor[0, 0], tensor[0, 1], tensor[1, 1]
    trace, determinant = a + d, a * d - b * b
    minors = trace
    if size == 3:
        c, e, f = tensor[0, 2], tensor[1, 2], tensor[2, 2]
        minors = determinant + trace * f - c * c - e * e
        trace, determinant = trace + f, determinant * f - a * e * e - d * c * c + 2 * b * c * e
        minors = max(minors, share * trace**2)
    least = determinant / minors if minors > 0 else 0.0
    for axis in range(size):
        tensor[axis, axis] += max(share * trace - least, 0.0)


@inlined
def _make_obtuse(superbases: Ints, cell: int, tensor: Floats, weights: Floats, size: int) -> None:
    """Flip the cell's n + 1 vectors, which sum to zero, until every −bᵢᵀ D bⱼ is non-negative."""
    while True:
        acute, partner = -1, -1
        for i in range(size):
            for j in range(i + 1, size + 1):
                weights[i, j] = 0.0
            for row in range(size):
                image = 0.0
                for column in range(size):
                    image += tensor[row, column] * superbases[cell, i, column]
                for j in range(i + 1, size + 1):
                    weights[i, j] -= image * superbases[cell, j, row]
            for j in range(i + 1, size + 1):
                if weights[i, j] < -1e-9 * tensor[0, 0]:
                    acute, partner = i, j
        if acute < 0:
            return
        for axis in range(size):
            for other in range(size + 1):
                if other != acute and other != partner:
                    superbases[cell, other, axis] += (4 - size) * superbases[cell, acute, axis]
            superbases[cell, acute, axis] *= -1


@inlined
def _offset(superbases: Ints, cell: int, i: int, j: int, offset: Ints, size: int) -> None:
    """The integer vector at right angles to all of the superbase but bᵢ and bⱼ."""
    first = 0 if i > 0 else (1 if j > 1 else 2)
    if size == 2:
        offset[0], offset[1] = -superbases[cell, first, 1], superbases[cell, first, 0]
        return
    second = 6 - i - j - first
    for axis in range(3):
        p, q = (axis + 1) % 3, (axis + 2) % 3
        offset[axis] = (
            superbases[cell, first, p] * superbases[cell, second, q]
            - superbases[cell, first, q] * superbases[cell, second, p]
        )
