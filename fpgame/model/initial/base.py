"""What the solvers may ask of an initial population."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np

from fpgame.common import Floats
from fpgame.errors import InputError
from fpgame.geometry.mesh import MAX_MESH_DIMENSION, lattice
from fpgame.section import Positive, Section

Nodes = tuple[Floats, Floats]
"""States `[node, action]` and their weights, which sum to 1."""


class Initial(Section):
    """A probability distribution of states. `weight` is its share of a mixture."""

    shape: str
    weight: Positive | None = None

    @property
    @abstractmethod
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and the upper corner of a box that holds all of the mass."""

    @abstractmethod
    def sample(self, generator: np.random.Generator, count: int) -> Floats:
        """The states `[agent, action]` of `count` agents."""

    @abstractmethod
    def quadrature(self, order: int) -> Nodes:
        """A rule that is exact for polynomials below degree `order` in each coordinate."""

    @abstractmethod
    def scatter(self, count: int, seed: int) -> Nodes:
        """About `count` evenly scattered nodes (a power of two) with non-negative weights."""

    def as_data(self) -> "Initial":
        """A table names a built-in shape, which would quietly take the place of a subclass."""
        if not type(self).__module__.startswith("fpgame.model.initial."):
            mend = "give its density to fpgame.Density, or draws from it to fpgame.Samples"
            problem = f"the class {type(self).__name__} is code, which a case cannot hold; {mend}"
            raise InputError(problem, "initial")
        return self

    def non_negative(self) -> "Initial":
        """This start for states that cannot be negative. Refuses one that has such states."""
        return self

    @property
    def is_discrete(self) -> bool:
        """True if all mass sits on single points, so that `quadrature` is exact."""
        return False

    @property
    def action_count(self) -> int:
        return len(self.bounds[0])

    @property
    def has_density(self) -> bool:
        """False if some mass sits on single points."""
        return False


class InitialDensity(Initial):
    """A distribution that has a density, so that a grid can hold it."""

    @abstractmethod
    def density(self, states: Floats) -> Floats:
        """f(x, 0) at `states[point, action]`."""

    @abstractmethod
    def cell_masses(self, edges: Sequence[Floats]) -> Floats:
        """The mass in each cell of the grid with these edges, first axis running fastest."""

    @property
    def has_density(self) -> bool:
        return True

    def outline(self) -> Floats:
        """Points that enclose all but about 1e-6 of the mass."""
        lower, upper = self.bounds
        is_small = self.action_count <= MAX_MESH_DIMENSION
        points = self._outer_corners() if is_small else self._farthest_draws()
        # Proportional choice is undefined at the origin, and an axis would hold on to its points.
        return np.asarray(np.where(lower < 0, points, np.maximum(points, 1e-4 * upper)))

    def _outer_corners(self) -> Floats:
        size = 49 if self.action_count == 2 else 17
        edges = [np.linspace(low, high, size + 1) for low, high in zip(*self.bounds, strict=True)]
        masses = self.cell_masses(edges).reshape((size,) * self.action_count)
        ranked = np.sort(masses, axis=None)
        lightest_kept = ranked[np.searchsorted(ranked.cumsum(), 1e-6)]
        # The corners of the cells that are kept, and of those corners the ones on the boundary.
        vertices = np.pad(masses >= lightest_kept, (0, 2))  # An empty layer rolls around.
        axes = range(self.action_count)
        for axis in axes:
            vertices |= np.roll(vertices, 1, axis)
        inner = np.all([np.roll(vertices, way, axis) for axis in axes for way in (-1, 1)], axis=0)
        boundary = (vertices & ~inner)[(slice(-1),) * self.action_count]
        return np.asarray(lattice(edges)[boundary.ravel()])

    def _farthest_draws(self) -> Floats:
        """Along each axis and diagonal. Cells few enough to list would outline only the box."""
        draws = self.sample(np.random.default_rng(0), 2**14)
        mean = draws.mean(axis=0)
        scores = np.ascontiguousarray(((draws - mean) / draws.std(axis=0)).T)
        directions = lattice([np.array([-1.0, 0, 1])] * self.action_count)
        farthest = np.unique([np.argmax(each @ scores) for each in directions if each.any()])
        # A normal law's farthest draw of so many lies at 4 σ, and its 1e-6 quantile at 4.8 σ.
        return np.asarray((mean + 1.2 * (draws[farthest] - mean)).clip(*self.bounds))


def per_action(values: tuple[float, ...], count: int, key: str) -> Floats:
    """One value for each action; a single value serves them all."""
    if len(values) not in (1, count):
        raise InputError(f"has {len(values)} entries; give {count}, one for each action", key)
    return np.full(count, values, dtype=float)


def tensor_product(factors: Sequence[Floats]) -> Floats:
    """All products of one entry from each factor, in the order of `lattice`."""
    return np.asarray(reduce(np.multiply.outer, reversed(factors))).ravel()


@cache
def legendre_rule(order: int) -> Nodes:
    """Gauss–Legendre nodes and weights on [0, 1]."""
    if order <= 200:  # NumPy's time grows as the cube, but this far it is less than SciPy's import.
        nodes, weights = np.polynomial.legendre.leggauss(order)
    else:
        from scipy.special import roots_legendre

        nodes, weights = roots_legendre(order)
    return (nodes + 1) / 2, weights / 2


def sobol(count: int, dimension: int, seed: int) -> Floats:
    """Scrambled Sobol points strictly inside the unit cube."""
    from scipy.stats.qmc import Sobol

    # The points are multiples of 2⁻³⁰, so half of that keeps them off the faces.
    return np.asarray(Sobol(dimension, rng=seed).random(count) + 2.0**-31)
