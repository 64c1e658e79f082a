"""The two forms in which a solution keeps its population over time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fpgame.common import Bools, Floats
from fpgame.model.mesh import Mesh

THINNEST = 1e-7
"""No stored grid is thinner than this share of its distance from the origin, so that the sizes of
its cells can still be computed from the coordinates of their corners."""
SMALLEST = 1e-30
"""Nor is one nearer to the origin than this, so that densities stay finite."""


@dataclass(frozen=True, eq=False)
class CloudSeries:
    """Points `stimuli[time, point, action]` with `weights[point]` that sum to 1."""

    stimuli: Floats
    weights: Floats
    log_density: Floats | None = None


@dataclass(frozen=True, eq=False)
class GridSeries:
    """Cell masses `mass[time, cell]` on one mesh in ξ, placed by s = origin + axes ξ."""

    mesh: Mesh
    origin: Floats
    axes: Floats
    mass: Floats

    @classmethod
    def on_unit_grid(cls, cells: int, origin: Floats, axes: Floats, mass: Floats) -> Self:
        """A series on [−1, 1]ⁿ with `cells` along each axis, widened where it is too thin."""
        origin, axes = origin.copy(), axes.copy()
        for index in np.flatnonzero(too_thin(origin, axes)):
            lift = max(SMALLEST / origin[index].sum(), 1)
            origin[index], axes[index] = lift * origin[index], lift * axes[index]
            left, lengths, right = np.linalg.svd(axes[index])
            left[:, -1] *= np.sign(np.linalg.det(left @ right))
            axes[index] = left * np.maximum(lengths, THINNEST * origin[index].sum()) @ right
            origin[index] = np.maximum(origin[index], THINNEST * origin[index].sum())
        edges = [np.linspace(-1, 1, cells + 1)] * origin.shape[1]
        return cls(Mesh.grid(edges), origin, axes, mass)

    @classmethod
    def on_boxes(cls, cells: int, lower: Floats, upper: Floats, mass: Floats) -> Self:
        """A series on upright boxes with the corners `lower` and `upper`, `[time, action]`."""
        half_widths = (upper - lower) / 2
        axes = half_widths[:, :, None] * np.eye(lower.shape[1])
        return cls.on_unit_grid(cells, lower + half_widths, axes, mass)

    def to_stimuli(self, index: int, points: Floats) -> Floats:
        """Where the mesh's `points` in ξ lie at this snapshot."""
        return np.asarray(self.origin[index] + points @ self.axes[index].T)

    def volumes(self, index: int) -> Floats:
        """The sizes of the cells in stimuli at this snapshot."""
        return np.asarray(self.mesh.volumes * np.linalg.det(self.axes[index]))


def too_thin(origin: Floats, axes: Floats) -> Bools:
    """For each time, whether a grid must be widened to be stored."""
    totals = origin.sum(axis=1)
    return np.asarray((np.linalg.svdvals(axes)[:, -1] < THINNEST * totals) | (totals < SMALLEST))
