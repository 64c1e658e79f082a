"""How far the end of a run lies from the exact solution, or from the end of a finer run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
import scipy  # Its subpackages load on first use.

from fpgame.common import Bools, Floats
from fpgame.errors import InputError
from fpgame.geometry.mesh import Mesh, TensorGrid, lattice, simplex_sizes, split
from fpgame.geometry.series import GridSeries, too_thin
from fpgame.model.case import Case
from fpgame.results.history import History
from fpgame.results.solution import Solution
from fpgame.solvers.characteristics import ExactDensity, carry_clouds, moments
from fpgame.solvers.characteristics.density_error import sample_cells

Moment = Literal["mean", "variance"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)
"""Arrays of moments are `[moment, action]` in this order, with each group's actions in turn."""


KnownDensity = Callable[[Floats, float], Floats]
"""f at `states[point, action]` and a time."""
TRACED_CELLS = 2**16
"""Beyond three actions, the sample of cells that stands for all. Its L1 error is good to 1%."""
QUADRATURE_NODES = 10**6
"""For the moments of a known density. In two dimensions they then err by about 10⁻¹³."""


class _Norms(NamedTuple):
    l1: float
    l2: float
    linf: float


@dataclass(frozen=True)
class Distance:
    """The signed differences of the moments, and the largest norms over the groups' densities."""

    difference: tuple[float, ...]
    """Of m, for each action of each group in turn."""
    variance_difference: tuple[float, ...]
    l1: float | None = None
    l2: float | None = None
    linf: float | None = None

    @classmethod
    def of(cls, gaps: Floats, norms: Sequence[_Norms | None] = ()) -> Self:
        """From the differences `[moment, action]`. It has norms only if every group has."""
        known = [each for each in norms if each is not None]
        largest = np.max(known, axis=0).tolist() if known and len(known) == len(norms) else []
        return cls(tuple(gaps[0].tolist()), tuple(gaps[1].tolist()), *largest)

    @property
    def mean(self) -> float:
        return max(map(abs, self.difference))

    @property
    def variance(self) -> float:
        return max(map(abs, self.variance_difference))

    def differences(self, moment: Moment) -> tuple[float, ...]:
        return self.difference if moment == "mean" else self.variance_difference


@dataclass(frozen=True)
class ReferenceMoments:
    """Accurate `moments[moment, action]` at the end, and their own `errors[moment]`."""

    moments: Floats
    errors: Floats

    @classmethod
    def of(cls, histories: Iterable[History]) -> Self:
        groups = list(histories)
        errors = np.array([[each.mean_error, each.variance_error] for each in groups])
        return cls(final_moments(groups), errors[..., -1].max(axis=0))


class ExactSolution:
    """The first-order equation at the case's end, by characteristics."""

    def __init__(self, case: Case) -> None:
        end = np.array([case.time.end])
        found = moments(case, end)
        self.reference = ReferenceMoments.of(found.groups.values())
        self._densities = {name: ExactDensity(case, name, found) for name in case.groups}
        # These tracers measure the mass outside a grid, in steps of 3·10⁻⁵.
        self._clouds = carry_clouds(case, end, 2**15, found)

    def distance(self, solution: Solution) -> Distance:
        norms = [self._norms(group) for group in solution.groups.values()]
        return Distance.of(cell_moments(solution) - self.reference.moments, norms)

    def _norms(self, group: Solution) -> _Norms | None:
        if _has_collapsed(group):
            return None
        cloud, mesh = self._clouds[group.group.name], group.case.solver.mesh
        tracers = cloud.stimuli[-1]
        inside = _box_covers(group, tracers) if mesh is None else mesh.covers(tracers)
        grid, outside = _grid(group), cloud.weights[~inside].sum()
        exact = partial(self._densities[group.group.name].at, time=float(group.times[-1]))
        if grid.has_mesh:
            return _norms_against(group, exact(grid.centres(-1)), outside)
        cells, chances = sample_cells(grid.mass[-1], grid.geometry.dimension, TRACED_CELLS)
        volumes = grid.volumes(-1)[cells]
        centres = grid.to_stimuli(-1, grid.geometry.centroids_of(cells))
        return _norms(grid.mass[-1, cells] / volumes - exact(centres), volumes / chances, outside)


class KnownSolution:
    """Densities that the user knows, at the end of the `finest` run and on its domain."""

    def __init__(self, known: Mapping[str, KnownDensity], finest: Solution) -> None:
        self._known = known
        # The gap from a lower rule bounds the error of the higher one.
        lower, higher = (self._moments(finest, order) for order in (2, 3))
        self.reference = ReferenceMoments(higher, np.abs(higher - lower).max(axis=1))

    def distance(self, solution: Solution) -> Distance:
        norms = [
            _norms_against(group, self._density(group, _grid(group).centres(-1)), 0.0)
            for group in solution.groups.values()
        ]
        return Distance.of(cell_moments(solution) - self.reference.moments, norms)

    def _moments(self, finest: Solution, order: int) -> Floats:
        histories = {}
        for name, group in finest.groups.items():
            grid = _grid(group)
            nodes, weights = _quadrature(grid, order)
            states = grid.to_stimuli(-1, nodes)
            masses = weights * np.linalg.det(grid.axes[-1]) * self._density(group, states)
            if not masses.sum() > 0:
                raise InputError(f"has no mass on the grid at t = {group.times[-1]:g}", "exact")
            mean, variance = group.group.rule.moments(states, masses / masses.sum())
            # One cell holds the mass, by which the groups are pooled.
            whole = replace(grid, mass=np.array([[masses.sum()]]))
            histories[name] = History(mean[None], variance[None], whole)
        return _listed_moments(replace(finest, times=finest.times[-1:], histories=histories))

    def _density(self, group: Solution, states: Floats) -> Floats:
        values = np.asarray(self._known[group.group.name](states, float(group.times[-1])))
        if values.shape != (len(states),) or not np.isfinite(values).all():
            found = "some that are not finite" if values.ndim == 1 else f"the shape {values.shape}"
            wanted = "should return one number for each row of states[point, action]"
            raise InputError(f"{wanted}, but for {len(states)} rows gives {found}", "exact")
        return values


def _quadrature(grid: GridSeries, order: int) -> tuple[Floats, Floats]:
    """Gauss's `nodes[node, axis]` in ξ and weights, with this many along each axis of each cell."""
    if isinstance(grid.geometry, Mesh):
        from fpgame.solvers.finite_volume.grid import simplex_rule

        barycentric, shares = simplex_rule(grid.geometry.dimension, order)
        points, weights = [], []
        for kind, _, corners in grid.geometry.batches():
            simplices, count = split(kind, corners)
            points.append((barycentric @ simplices).reshape(-1, simplices.shape[-1]))
            weights.append(np.outer(count * simplex_sizes(simplices), shares).ravel())
        return np.concatenate(points), np.concatenate(weights)
    # A box may have cells of its own for this, as many as are quick to sum.
    cells = int(QUADRATURE_NODES ** (1 / grid.geometry.dimension) / 3)
    roots, shares = np.polynomial.legendre.leggauss(order)
    places = np.add.outer(np.arange(cells), (roots + 1) / 2).ravel() / cells
    edges = grid.geometry.edges
    nodes = lattice([along[0] + np.ptp(along) * places for along in edges])
    return nodes, lattice([np.ptp(a) * np.tile(shares, cells) / 2 / cells for a in edges]).prod(1)


def is_pooled(case: Case, has_user_equation: bool) -> bool:
    """Whether the whole population's moments follow the groups', since its masses may change."""
    return has_user_equation and len(case.groups) > 1 and len(case.game.names) == 1


def _listed_moments(solution: Solution) -> Floats:
    histories = list(solution.histories.values())
    if is_pooled(solution.case, solution.has_user_equation):
        histories.append(solution.history)
    return final_moments(histories)


def final_moments(histories: Iterable[History]) -> Floats:
    """`[moment, action]` at the end."""
    return np.hstack([[each.mean_strategy[-1], each.strategy_variance[-1]] for each in histories])


def cell_moments(solution: Solution) -> Floats:
    """The `final_moments` of the cells. Method `kinetic` reports better ones, that need none."""
    if solution.method != "kinetic":
        return _listed_moments(solution)
    ends = [(each.group.rule, each.snapshot(-1)) for each in solution.groups.values()]
    return np.hstack([rule.moments(end.stimuli, end.mass) for rule, end in ends])


def distance_to_finer(solution: Solution, finer: Solution) -> Distance:
    """The distance from a run on the same cells or on a finer grid, wherever that lies."""
    norms = [_norms_to_finer(group, finer.groups[name]) for name, group in solution.groups.items()]
    return Distance.of(cell_moments(solution) - cell_moments(finer), norms)


def _norms_to_finer(group: Solution, finer: Solution) -> _Norms | None:
    """Between the masses in the coarser cells, as every `density_error` from coarser grids is."""
    if _has_collapsed(group) or _has_collapsed(finer):
        return None
    grid, fine = _grid(group), _grid(finer)
    centres, fine_centres = grid.centres(-1), fine.centres(-1)
    density = fine.mass[-1] / fine.volumes(-1)
    if np.array_equal(centres, fine_centres):
        return _norms_against(group, density, 0.0)
    if group.case.solver.mesh is not None:
        values = scipy.interpolate.griddata(fine_centres, density, centres)
        at_wall = np.isnan(values)
        values[at_wall] = scipy.interpolate.griddata(
            fine_centres, density, centres[at_wall], method="nearest"
        )
        return _norms_against(group, values, 0.0)

    # The finer values are means over smaller cells. Two points along each axis, this far out in
    # a coarser cell, make up the rest of its mean to fourth order.
    edges, fine_edges = _edges(grid), _edges(fine)
    reach = np.sqrt(max(1 - (len(edges[0]) - 1) ** 2 / (len(fine_edges[0]) - 1) ** 2, 0) / 12)
    pairs = [along[:-1] + np.outer([0.5 - reach, 0.5 + reach], np.diff(along)) for along in edges]
    corners = [grid.to_stimuli(-1, lattice(sides)) for sides in product(*pairs)]
    values = np.mean([_interpolated(finer, density, states) for states in corners], axis=0)
    return _norms_against(group, values, fine.mass[-1, ~_box_covers(group, fine_centres)].sum())


def _interpolated(group: Solution, density: Floats, states: Floats) -> Floats:
    """Linear interpolation would err at second order, as the schemes do, so this is cubic."""
    edges = _edges(_grid(group))
    indices = []
    for along, places in zip(edges, _grid_coordinates(group, states).T, strict=True):
        # A spline gives the cells' indices even where the grid is graded.
        index_at = scipy.interpolate.CubicSpline(along, np.arange(len(along)) - 0.5)
        indices.append(index_at(places.clip(along[0], along[-1])))
    array = density.reshape([len(along) - 1 for along in edges], order="F")
    values = scipy.ndimage.map_coordinates(array, indices, order=3, mode="reflect")
    return np.asarray(values * _box_covers(group, states))


def _edges(grid: GridSeries) -> Sequence[Floats]:
    """Of the layers of cells along each axis, in ξ."""
    if isinstance(grid.geometry, TensorGrid):
        return grid.geometry.edges
    return [np.unique(along) for along in grid.geometry.points.T]


def _norms_against(group: Solution, density: Floats, mass_outside: float) -> _Norms:
    """Against a `density` at the group's cell centres, which has some mass outside its cells."""
    grid = _grid(group)
    volumes = grid.volumes(-1)
    return _norms(grid.mass[-1] / volumes - density, volumes, mass_outside)


def _norms(differences: Floats, volumes: Floats, mass_outside: float) -> _Norms:
    gaps = np.abs(differences)
    return _Norms(float(volumes @ gaps + mass_outside), (volumes @ gaps**2) ** 0.5, gaps.max())


def _grid_coordinates(group: Solution, states: Floats) -> Floats:
    grid = _grid(group)
    return np.linalg.solve(grid.axes[-1], (states - grid.origin[-1]).T).T


def _box_covers(group: Solution, states: Floats) -> Bools:
    places = _grid_coordinates(group, states)
    lower, upper = np.transpose([along[[0, -1]] for along in _edges(_grid(group))])
    return np.asarray(((lower <= places) & (places <= upper)).all(axis=1))


def _has_collapsed(group: Solution) -> bool:
    """Whether the grid was widened to be stored, so that its density is not the true one."""
    if group.case.solver.mesh is not None:
        return False
    grid = _grid(group)
    # A widened grid lies just at the limit, so half of it lies beyond.
    return bool(too_thin(grid.origin, grid.axes / 2)[-1])


def _grid(group: Solution) -> GridSeries:
    assert group.grid is not None
    return group.grid
