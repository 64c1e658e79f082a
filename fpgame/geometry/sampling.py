"""From cells to points and back, without the false comb that binning cell centres leaves."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from fpgame.common import Floats
from fpgame.geometry.mesh import Mesh, TensorGrid

_CUBE = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], bool)


def scattered(cells: Mesh | TensorGrid, mass: Floats, count: int, size: float = 1) -> Floats:
    """`count` points of equal weight, shared among the cells by `mass` and spread through them.

    Each cell is first enlarged about its centre, by the factor `size`.
    """
    below = mass.clip(min=0).cumsum()
    homes = np.searchsorted(below, (np.arange(count) + 0.5) * (below[-1] / count))
    if isinstance(cells, TensorGrid):
        layers = np.unravel_index(homes, cells.shape, order="F")
        offsets = size * (_even_places(cells.dimension, count).T - 0.5)
        axes = zip(cells.middles, cells.edges, layers, offsets, strict=True)
        return np.transpose([own[at] + np.diff(ends)[at] * by for own, ends, at, by in axes])
    blocks = []
    for block in cells.cells.values():
        corners = block[homes[homes < len(block)]]
        weights = _corner_weights(cells.dimension, block.shape[1], count)[: len(corners)]
        weights = size * weights + (1 - size) / block.shape[1]
        blocks.append([np.vecdot(weights, along[corners]) for along in cells.points.T])
        homes = homes[len(corners) :] - len(block)
    return np.concatenate(blocks, axis=1).T


@lru_cache(maxsize=4)
def _even_places(dimension: int, count: int) -> Floats:
    """Places that fill the unit cube evenly. The root of xᵈ⁺¹ = x + 1 is the golden ratio's kin."""
    root = np.roots([1, *[0] * (dimension - 1), -1, -1]).real.max()
    strides = root ** -np.arange(1.0, dimension + 1)
    return np.asarray((0.5 + np.outer(strides, np.arange(count))).T % 1)


@lru_cache(maxsize=4)
def _corner_weights(dimension: int, corners: int, count: int) -> Floats:
    """Places that fill one cell evenly, as the weights of its corners, `[place, corner]`."""
    places = _even_places(dimension, count)
    if corners == dimension + 1:
        # The gaps between sorted even numbers fill a simplex evenly.
        return np.diff(np.sort(places), prepend=0, append=1)
    factors = np.where(_CUBE[:corners, :dimension], places[:, None], 1 - places[:, None])
    return np.asarray(factors.prod(axis=2))


def shared_out(points: Floats, weights: Floats, edges: Sequence[Floats], blur: int = 0) -> Floats:
    """The weight in each cell between `edges`, first axis running fastest.

    Each point is shared among the nearest cell centres, and each of `blur` passes spreads the cells
    to their neighbours. Both keep the total and, but for the outermost half cells, the mean.
    """
    centres = [(along[1:] + along[:-1]) / 2 for along in edges]
    shape = [len(along) for along in centres]
    # For each point, the cell below it; and for each axis, the offsets and shares of its two sides.
    below = np.zeros(len(points), dtype=np.int64)
    sides = []
    stride = 1
    for values, along in zip(points.T, centres, strict=True):
        gaps = np.diff(along)
        if np.ptp(gaps) < 1e-9 * gaps[0]:  # Even cells need no search, which is most of the time.
            place = ((values - along[0]) / gaps.mean()).clip(0, len(gaps))
        else:
            place = np.interp(values, along, np.arange(len(along)))
        lower = np.minimum(place.astype(int), len(along) - 2)
        sides.append([(0, 1 - (place - lower)), (stride, place - lower)])
        below += stride * lower
        stride *= len(along)
    mass = np.zeros(math.prod(shape))
    for corner in product(*sides):
        offsets, shares = zip(*corner, strict=True)
        mass += np.bincount(below + sum(offsets), math.prod(shares, start=weights), len(mass))
    mass = mass.reshape(shape, order="F")
    for axis, along in enumerate(centres):
        # Half of each inner cell steps to its neighbours, with odds that go nowhere on average.
        lines, gaps = np.moveaxis(mass, axis, -1), np.diff(along)
        downward = gaps[1:] / (gaps[1:] + gaps[:-1])
        for _ in range(blur):
            moving = lines[..., 1:-1] / 2
            lines[..., 1:-1] = moving
            lines[..., :-2] += downward * moving
            lines[..., 2:] += (1 - downward) * moving
    return mass.ravel(order="F")


def darkest(density: Floats, mass: Floats) -> float:
    """The density that gets the darkest colour: the peak, unless a spike would hide the rest.

    A spike is cut off at 20 times the geometric mean density of the sparsest two fifths of the
    mass. A normal density peaks at 7 times that in the plane, and at 14 times in space.
    """
    if not np.any(density > 0):
        return 1.0
    order = np.argsort(density)[np.count_nonzero(density <= 0) :]
    rising = mass[order]
    sparsest = np.diff(np.minimum(rising.cumsum(), 0.4 * rising.sum()), prepend=0)
    cut = 20 * np.exp(sparsest @ np.log(density[order]) / sparsest.sum())
    return float(min(density.max(), cut))
