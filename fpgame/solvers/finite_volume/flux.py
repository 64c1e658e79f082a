"""The term div(u f): a rule's drift through the faces of a moving grid, and the mass it carries.

A *motion* is the rate of change of a placement. Arrays have the point as their last axis, and each
loop over the points writes one row, so that it vectorises. `axes` is (0, 1, …, n − 1): numba
knows a tuple's length, and unrolls the loops over it. `beta` is None for proportional choice.
"""

from typing import NamedTuple

import numpy as np

from fpgame.common import Floats
from fpgame.compiled import compiled, fused
from fpgame.model import choice, rule
from fpgame.model.rule import Field
from fpgame.numerics.exponential import exp
from fpgame.solvers.finite_volume.grid import Stencil

Axes = tuple[int, ...]

STOCK_TERMS = {"upwind": "ExplicitUpwindConvectionTerm", "van-leer": "VanLeerConvectionTerm"}
"""FiPy's explicit schemes, and the names of their terms there."""
COURANT = {"muscl": 0.5, "upwind": 0.8, "van-leer": 0.4, "central": 1.0}
"""The share of a cell that may flow out in a forward Euler step. For FiPy's terms it is 4/5 of that
at which they turn negative. `central` is implicit, and errs in time about as in space at this."""
NEGLIGIBLE_MASS = 1e-11
"""A cell with less does not limit the time step; its outflow is capped at its content instead."""
EMPTY_DENSITY = 1e-100
"""Below this a density stays where it is, which keeps slow denormal numbers out of the tails."""
LARGEST_EXPONENT = 300.0
"""Odds within e to this power neither overflow nor bring slow denormal numbers."""

drift = fused(rule.drift)
bounded_total = fused(choice.bounded_total)


class Opponents(NamedTuple):
    """What a group faces at one time: `table[own action, outcome]`, and the outcomes' `law`."""

    time: float
    table: Floats
    law: Floats

    @property
    def payoffs(self) -> Floats:
        return np.asarray(self.table.dot(self.law))  # It takes half as long as `@`.


@fused
def mapped(affine: Floats, row: int, points: Floats, point: int, axes: Axes) -> float:
    """One coordinate of the image of `points[:, point]`."""
    size = len(axes)
    value: float = affine[row, size]
    for axis in range(size):
        value += affine[row, axis] * points[axis, point]
    return value


@fused
def _reciprocal_total(placement: Floats, points: Floats, point: int, axes: Axes) -> float:
    """1/Σx at the image of `points[:, point]`."""
    total = absolute_total = 0.0
    for action in range(len(axes)):
        state = mapped(placement, action, points, point, axes)
        total += state
        absolute_total += abs(state)
    return 1 / bounded_total(total, absolute_total)


@compiled
def strategies(placement: Floats, points: Floats, beta: float | None, axes: Axes) -> Floats:
    """λ at the images of `points`."""
    size, count = len(axes), points.shape[1]
    played = np.empty((size, count))
    if beta is None:
        shares = np.empty(count)
        for point in range(count):
            shares[point] = _reciprocal_total(placement, points, point, axes)
        for action in range(size):
            for point in range(count):
                state = mapped(placement, action, points, point, axes)
                played[action, point] = shares[point] * state
        return played

    # Odds against the first action save an exponential. Far ahead of it, they are scaled down.
    leads = beta * (placement - placement[0])
    shifts, totals = np.empty(count), np.empty(count)
    for point in range(count):
        best = LARGEST_EXPONENT
        for action in range(1, size):
            best = max(best, mapped(leads, action, points, point, axes))
        shifts[point] = best - LARGEST_EXPONENT
    for point in range(count):
        played[0, point] = totals[point] = 1.0 if shifts[point] == 0 else 0.0
    for action in range(1, size):
        odds = played[action]
        for point in range(count):
            odds[point] = mapped(leads, action, points, point, axes) - shifts[point]
        for point in range(count):
            odds[point] = exp(max(odds[point], -LARGEST_EXPONENT))
        for point in range(count):
            totals[point] += odds[point]
    for action in range(size):
        for point in range(count):
            played[action, point] /= totals[point]
    return played


@compiled
def velocities(
    placement: Floats, points: Floats, field: Field, beta: float | None, axes: Axes
) -> Floats:
    """The drift at the images of `points`."""
    size, count = len(axes), points.shape[1]
    played = strategies(placement, points, beta, axes)
    found = np.empty((size, count))
    for action in range(size):
        for point in range(count):
            earned = 0.0
            for other in range(size):
                earned += played[other, point] * field.payoffs[other]
            state = mapped(placement, action, points, point, axes)
            found[action, point] = drift(field, action, state, played[action, point], earned)
    return found


@compiled
def face_flows(
    centres: Floats,
    vectors: Floats,
    placement: Floats,
    motion: Floats,
    inverse: Floats,
    field: Field,
    beta: float | None,
    axes: Axes,
) -> Floats:
    """The volume that crosses each face in unit time: the drift less the face's own velocity."""
    size = len(axes)
    flows = np.empty(centres.shape[1])
    # Proportions are quicker to compute on the spot than to store, and then `logit` is unused.
    logit = centres if beta is None else strategies(placement, centres, beta, axes)
    for face in range(len(flows)):
        share = _reciprocal_total(placement, centres, face, axes)
        flow = earned = 0.0
        for action in range(size):
            state = mapped(placement, action, centres, face, axes)
            played = state * share if beta is None else logit[action, face]
            earned += played * field.payoffs[action]
        for action in range(size):
            state = mapped(placement, action, centres, face, axes)
            played = state * share if beta is None else logit[action, face]
            velocity = drift(field, action, state, played, earned)
            normal = 0.0  # L⁻¹ turns the face's vector in ξ into one among the states.
            for axis in range(size):
                normal += vectors[axis, face] * inverse[axis, action]
            flow += normal * (velocity - mapped(motion, action, centres, face, axes))
        flows[face] = flow
    return flows


@fused
def rise_limits(above: float, below: float) -> tuple[float, float]:
    """The least and the greatest rise from a cell's value to that on a face.

    The neighbours rise by between `below` ≤ 0 and `above` ≥ 0. A face's value stays in their range,
    and taking it away must not push the cell out of that range. On a line this is Koren's limiter,
    with twice the room behind.
    """
    return max(below, -2 * above), min(above, -2 * below)


@compiled
def transport(
    stencil: Stencil,
    density: Floats,
    flows: Floats,
    step: float,
    diffusing: Floats,
    updated: Floats,
) -> tuple[float, float]:
    """Scheme `muscl` on any mesh: add to `updated` the density after one forward Euler step.

    `diffusing` is the rate at which diffusion empties each cell meanwhile. Returns the reciprocal
    of the longest step that keeps the bounds, and the mass per unit time that the walls hold back.
    """
    sides, nearby = len(stencil.sides), len(stencil.nearby)
    rises, outflows = np.empty(nearby), np.empty(sides)
    stiffness = held_back = 0.0
    for cell in range(np.uint32(len(density))):
        value = density[cell]
        if value < EMPTY_DENSITY:
            updated[cell] += value
            continue
        above = below = 0.0
        for other in range(nearby):
            rises[other] = density[stencil.neighbours[cell, other]] - value
            above, below = max(above, rises[other]), min(below, rises[other])
        lowest, highest = rise_limits(above, below)

        # Each face is handled by the cell upwind of it.
        leaving = outflow = 0.0
        for side in range(sides):
            flow = stencil.signs[cell, side] * flows[stencil.faces[cell, side]]
            outflows[side] = 0.0
            if flow <= 0:
                continue
            if stencil.neighbours[cell, side] == cell:
                held_back += flow * value
                continue
            rise = 0.0
            for other in range(nearby):
                rise += stencil.reconstruction[cell, side, other] * rises[other]
            outflows[side] = step * flow * (value + min(max(rise, lowest), highest))
            outflow += outflows[side]
            leaving += flow

        volume = stencil.volumes[cell]
        if value * volume > NEGLIGIBLE_MASS:
            stiffness = max(stiffness, 2 * leaving / volume + diffusing[cell])
        # No cell gives away more than diffusion leaves it, so any step keeps the mass and the sign.
        content = value * max(1 - step * diffusing[cell], 0.0)
        share = content * volume / outflow if outflow > content * volume else 1.0
        updated[cell] += max(content - outflow / volume, 0.0)
        for side in range(sides):
            if outflows[side] > 0:
                neighbour = stencil.neighbours[cell, side]
                updated[neighbour] += share * outflows[side] / stencil.volumes[neighbour]
    return stiffness, held_back


def stable_shares(stencil: Stencil, flows: Floats, step: float, scheme: str) -> Floats:
    """For each face, the share of its flow that one of FiPy's terms can bear.

    Nearly empty cells do not limit the step, so their outflow is slowed to the stable rate.
    """
    outward = stencil.outflows(flows)
    excess = step * outward.sum(axis=1) / stencil.volumes / (5 / 4 * COURANT[scheme])
    cells, sides = np.nonzero(outward * (excess > 1)[:, None])
    shares = np.ones(len(flows))
    shares[stencil.faces[cells, sides]] /= excess[cells]
    return shares
