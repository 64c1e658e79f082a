"""Meshes as plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import Self

import numpy as np

from fpgame.common import Floats, Ints

SIMPLICES = {
    "triangle": [[0, 1, 2]],
    "quad": [[0, 1, 2], [0, 2, 3]],
    "tetra": [[0, 1, 2, 3]],
    "hexahedron": [[0, a, b, 6] for a, b in [(1, 2), (2, 3), (3, 7), (7, 4), (4, 5), (5, 1)]],
}
"""How each type of cell splits into positively oriented simplices."""


def lattice(axes: Sequence[Floats]) -> Floats:
    """All points `[point, axis]` of a tensor grid, first axis running fastest as in FiPy."""
    coordinates = np.meshgrid(*reversed(axes), indexing="ij", copy=False)
    return np.stack(coordinates[::-1], axis=-1).reshape(-1, len(axes))


@dataclass(frozen=True, eq=False)
class Mesh:
    """`points[point, axis]`, and for each type of cell its `[cell, corner]` in VTK's order.

    Cells are numbered through the types in the order of `cells`.
    """

    points: Floats
    cells: Mapping[str, Ints]

    @classmethod
    def grid(cls, edges: Sequence[Floats]) -> Self:
        """The quadrilaterals or hexahedra between these edges, first axis running fastest."""
        sizes = [len(along) for along in edges]
        numbers = np.arange(np.prod(sizes)).reshape(sizes[::-1])
        first = numbers[(slice(-1),) * len(sizes)].reshape(-1, 1)
        square = np.array([0, 1, sizes[0] + 1, sizes[0]])
        if len(sizes) == 2:
            return cls(lattice(edges), {"quad": first + square})
        cube = np.concatenate([square, square + sizes[0] * sizes[1]])
        return cls(lattice(edges), {"hexahedron": first + cube})

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mesh)
            and np.array_equal(self.points, other.points)
            and list(self.cells) == list(other.cells)
            and all(np.array_equal(self.cells[kind], other.cells[kind]) for kind in self.cells)
        )

    @property
    def dimension(self) -> int:
        return int(self.points.shape[1])

    @property
    def cell_count(self) -> int:
        return sum(map(len, self.cells.values()))

    @property
    def volumes(self) -> Floats:
        """The signed area or volume of each cell."""
        return self._moments[:, 0]

    @property
    def centroids(self) -> Floats:
        return self._moments[:, 1:] / self._moments[:, :1]

    @cached_property
    def _moments(self) -> Floats:
        blocks = []
        for kind, cells in self.cells.items():
            moments = np.zeros((len(cells), 1 + self.dimension))
            for simplex in SIMPLICES[kind]:
                corners = self.points[cells[:, simplex]]
                size = np.linalg.det(corners[:, 1:] - corners[:, :1]) / factorial(self.dimension)
                moments[:, 0] += size
                moments[:, 1:] += size[:, None] * corners.mean(axis=1)
            blocks.append(moments)
        return np.concatenate(blocks)
