"""The nonlocal drift on a grid that is placed in stimulus space by an affine map.

A placement is the matrix [L | c] of s = L ξ + c, and a motion is its rate of change. `residuals`
is a tuple, so that numba knows the dimension and unrolls the loops over it.
"""

import numpy as np

from fpgame.common import Floats
from fpgame.compiled import compiled
from fpgame.model import learning

drift = compiled(learning.drift)
bounded_total = compiled(learning.bounded_total)


@compiled
def mapped(affine: Floats, row: int, points: Floats, point: int, size: int) -> float:
    """One coordinate of the image of `points[:, point]`."""
    value: float = affine[row, size]
    for axis in range(size):
        value += affine[row, axis] * points[axis, point]
    return value


@compiled
def reciprocal_total(placement: Floats, points: Floats, point: int, size: int) -> float:
    """1/S at the image of `points[:, point]`."""
    total = absolute_total = 0.0
    for action in range(size):
        stimulus = mapped(placement, action, points, point, size)
        total += stimulus
        absolute_total += abs(stimulus)
    return 1 / bounded_total(total, absolute_total)


@compiled
def mean_strategy(
    density: Floats,
    volumes: Floats,
    centres: Floats,
    placement: Floats,
    residuals: tuple[float, ...],
) -> Floats:
    """m = ∫ λ f, by the midpoint rule."""
    size = len(residuals)
    shares = np.empty(len(density))
    for cell in range(len(density)):
        shares[cell] = (
            density[cell] * volumes[cell] * reciprocal_total(placement, centres, cell, size)
        )
    mean = np.empty(size)
    for action in range(size):
        total = 0.0
        for cell in range(len(density)):
            total += shares[cell] * mapped(placement, action, centres, cell, size)
        mean[action] = total
    return mean


@compiled
def face_flows(
    centres: Floats,
    vectors: Floats,
    placement: Floats,
    motion: Floats,
    inverse: Floats,
    payoffs: Floats,
    memory_decay: float,
    residuals: tuple[float, ...],
) -> Floats:
    """The volume that crosses each face in unit time: the drift less the face's own velocity."""
    size = len(residuals)
    flows = np.empty(centres.shape[1])
    for face in range(len(flows)):
        share = reciprocal_total(placement, centres, face, size)
        flow = 0.0
        for action in range(size):
            stimulus = mapped(placement, action, centres, face, size)
            velocity = drift(
                stimulus, stimulus * share, payoffs[action], memory_decay, residuals[action]
            )
            normal = 0.0
            for axis in range(size):
                normal += vectors[axis, face] * inverse[axis, action]
            flow += normal * (velocity - mapped(motion, action, centres, face, size))
        flows[face] = flow
    return flows
