"""The errors of a run: against characteristics or, with diffusion, against two coarser runs.

*Moments* are the mean and the variance of λ, `[which, action]`. An *excess* is an error over its
tolerance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from fpgame.common import Floats
from fpgame.geometry.mesh import TensorGrid
from fpgame.model.case import Case
from fpgame.numerics.extrapolation import richardson_error
from fpgame.numerics.remap import remap
from fpgame.results.history import History
from fpgame.solvers import characteristics
from fpgame.solvers.accuracy import WORST_ERROR
from fpgame.solvers.finite_volume.densities import CellDensity
from fpgame.solvers.finite_volume.domains import (
    Cells,
    is_default_grid,
    start_stepper,
    starting_densities,
)
from fpgame.solvers.finite_volume.flux import STOCK_TERMS
from fpgame.solvers.finite_volume.stepping import Rests, TimeStepper

MEAN_TOLERANCE, SPREAD_TOLERANCE = 2e-4, 0.02
"""A default grid must get m right to the first, and λ's standard deviation to that plus the second
share of itself. Neither error then shows in a figure."""
EXPANSION_ERROR = 0.1
"""The equation with diffusion is itself off by about this share of what that term changes, so its
grid may err by as much more."""
COARSENING = 8 / 5
"""A grid that checks another has this many times fewer cells along each axis: enough for their
difference to show the error, and few enough to leave the second such grid a shape to resolve."""
PAYOFF_PERTURBATION = 1e-6
"""Of the coarser runs: far above round-off, and far below the tolerance of m."""


def _gaps(first: Floats, second: Floats) -> Floats:
    """The differences in λ's mean and in its standard deviation, `[which, action]`."""
    return np.abs([first[0] - second[0], np.sqrt(first[1]) - np.sqrt(second[1])])


def _tolerances(moments: Floats) -> Floats:
    """For those differences."""
    return np.asarray(MEAN_TOLERANCE + np.outer([0, SPREAD_TOLERANCE], np.sqrt(moments[1])))


def _coarser(cells: Cells) -> Cells:
    return {name: max(round(count / COARSENING), 3) for name, count in cells.items()}


class RunCheck(ABC):
    """Estimates the errors of one run after another. It never alters the numbers of the grid."""

    first_order: characteristics.LimitMoments
    """The moments of the first-order equation."""
    rests: Rests = ()
    steps_per_cell: float = np.inf
    """A grid should need no more steps than this for each cell along an axis."""

    @abstractmethod
    def begin(self, cells: Cells) -> None:
        """Get ready for a run on these cells."""

    @abstractmethod
    def excesses(self, index: int, stepper: TimeStepper, moments: list[Floats]) -> list[float]:
        """Each group's largest excess at the snapshot that the run has reached."""

    @abstractmethod
    def with_errors(self, name: str, history: History) -> History:
        """A group's history from the latest run, with its errors."""

    def _first_order_at(self, name: str, index: int) -> Floats:
        history = self.first_order.groups[name]
        return np.array([history.mean_strategy[index], history.strategy_variance[index]])


class CharacteristicsCheck(RunCheck):
    """The case is solved once by characteristics, and each run is held to those."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.first_order = characteristics.moments(case, case.times, MEAN_TOLERANCE / 20)
        self.rests = self.first_order.path.rests
        # A state that dies out goes on falling at rest, which matters once the payoffs change.
        rules = [group.rule for group in case.groups.values()]
        if any(rule.choice.has_floor and not rule.unchosen.constant.all() for rule in rules):
            self.rests = [(start, end) for start, end in self.rests if end >= case.time.end]
        forced_steps = len(case.times) + case.time.end / (case.solver.time_step or np.inf)
        self.steps_per_cell = len(self.first_order.step_times) + forced_steps

    def begin(self, cells: Cells) -> None:
        """The same characteristics serve every run."""

    def excesses(self, index: int, stepper: TimeStepper, moments: list[Floats]) -> list[float]:
        found = []
        for name, ours in zip(self._case.groups, moments, strict=True):
            exact = self._first_order_at(name, index)
            found.append(float((_gaps(ours, exact) / _tolerances(exact)).max()))
        return found

    def with_errors(self, name: str, history: History) -> History:
        assert history.grid is not None
        exact_density = characteristics.ExactDensity(self._case, name, self.first_order)
        density_error = exact_density.error(history.grid, self._case.times)
        self.first_order = exact_density.found  # It may have been solved again, more finely.
        exact = self.first_order.groups[name]
        mean_gap = np.abs(history.mean_strategy - exact.mean_strategy).max(axis=1)
        variance_gap = np.abs(history.strategy_variance - exact.strategy_variance).max(axis=1)
        return replace(
            history,
            mean_error=mean_gap + exact.mean_error,
            variance_error=variance_gap + exact.variance_error,
            density_error=density_error,
        )


class CoarserRunsCheck(RunCheck):
    """Two coarser runs keep step with the run, each with its own m.

    They solve the case's twins. So if round-off could tip the population, one ends elsewhere.
    """

    def __init__(
        self,
        case: Case,
        users_stepper: Callable[[Case, Cells], TimeStepper] | None = None,
        order: int = 2,
    ) -> None:
        """A user's equation comes with what starts a run of it, and the `order` of its terms."""
        self._case = case
        self._start = users_stepper or start_stepper
        self._has_user_terms = users_stepper is not None
        self._order = 1 if case.solver.scheme in STOCK_TERMS else order  # Their order in time.
        self._must_meet_tolerances = is_default_grid(case) and not self._has_user_terms
        if self._must_meet_tolerances:
            self.first_order = characteristics.moments(
                case, case.times, MEAN_TOLERANCE, strict=False
            )

    def begin(self, cells: Cells) -> None:
        self._twins = []
        for twin in self._case.twins(PAYOFF_PERTURBATION):
            cells = _coarser(cells)
            self._twins.append(self._start(twin, cells))
        self._errors: dict[str, list[Floats]] = {name: [] for name in self._case.groups}
        # The most that diffusion has changed the mean and the spread of each group so far.
        self._effects = {name: np.zeros((2, 1)) for name in self._case.groups}

    def excesses(self, index: int, stepper: TimeStepper, moments: list[Floats]) -> list[float]:
        for twin in self._twins:
            twin.advance(stepper.time)
        found = []
        for number, name in enumerate(self._case.groups):
            densities = [run.densities[number] for run in (stepper, *self._twins)]
            levels = np.array([moments[number], densities[1].moments(), densities[2].moments()])
            masses = np.array([density.masses.sum() for density in densities])
            changes = np.abs(np.diff(levels, axis=0)).max(axis=2), np.abs(np.diff(masses))
            last, previous = np.column_stack(changes)
            # Roache's factors of safety, for an assumed order and for an observed one.
            assumed, observed = self._extrapolated_errors(last, previous)
            errors = np.maximum(3 * assumed, 1.25 * observed)
            density_error = self._density_error(densities) if masses.all() else 0.0
            self._errors[name].append(np.append(errors, density_error))
            found.append(
                self._excess(name, index, levels, errors[0]) if self._must_meet_tolerances else 0.0
            )
        return found

    def with_errors(self, name: str, history: History) -> History:
        mean, variance, mass, density = np.transpose(self._errors[name])
        # Where the runs cross, their difference is small by luck.
        mean = np.maximum.accumulate(mean)
        # To shift a mean of λ by e takes a change of the density of 2e at least. None exceeds 2.
        density = np.minimum(np.maximum(density, 2 * mean), 2)
        if self._has_user_terms:
            relative = np.divide(
                mass, history.mass, out=np.zeros_like(mass), where=history.mass > 0
            )
            history = replace(history, mass_error=np.maximum.accumulate(relative) * history.mass)
        return replace(history, mean_error=mean, variance_error=variance, density_error=density)

    def _excess(self, name: str, index: int, levels: Floats, mean_error: float) -> float:
        """The likely errors must meet the tolerances, and the stated one must be an answer."""
        effect = _gaps(levels[0], self._first_order_at(name, index))
        self._effects[name] = np.maximum(self._effects[name], effect.max(axis=1, keepdims=True))
        allowed = _tolerances(levels[0]) + EXPANSION_ERROR * self._effects[name]
        likely = _gaps(levels[0], levels[1]) / (COARSENING**self._order - 1)
        return float(np.maximum((likely / allowed).max(), mean_error / WORST_ERROR))

    def _extrapolated_errors(self, last: Floats, previous: Floats) -> tuple[Floats, Floats]:
        """Richardson's estimates from two changes: at the scheme's order, and at the observed one.

        A small last change may be luck, so the scheme's order is also applied to the one before.
        """
        shrinking = COARSENING**self._order
        assumed = np.maximum(last, previous / shrinking) / (shrinking - 1)
        return assumed, richardson_error(last, previous, COARSENING, self._order)

    def _density_error(self, densities: Sequence[CellDensity]) -> float:
        """Richardson's estimate of the L1 error, or what a displacement of the whole may cost.

        An error of m, in any group, carries the density to the wrong place. The coarser cells
        cannot show that for a density that is thinner than they are, but its mean state does.
        """
        fine, coarse, coarsest = densities
        distances = _l1_distance(fine, coarse), _l1_distance(coarse, coarsest)
        by_shape = richardson_error(*distances, COARSENING, self._order)

        places = [each.masses @ each.centres / each.masses.sum() for each in densities]
        last, previous = np.abs(np.diff(places, axis=0))
        shifts = np.maximum(*self._extrapolated_errors(last, previous))
        # A shift changes the density by that times its total variation along the axis.
        masses, widths = fine.grid.as_array(fine.masses), np.diff(_edges(fine))
        variations = [
            np.abs(np.diff(masses.swapaxes(axis, -1) / widths)).sum() for axis in fine.grid.axes
        ]
        by_shift = shifts / fine.placement.diagonal() @ variations
        return float(max(by_shape, by_shift) / masses.sum())


def _edges(density: CellDensity) -> Floats:
    """Those of its tensor grid along any axis, in ξ."""
    return cast(TensorGrid, density.grid.geometry).edges[0]


def _l1_distance(fine: CellDensity, coarse: CellDensity) -> float:
    """Between two densities on upright grids, taken on the coarser cells."""
    cells = fine.grid.cells_per_axis
    masses = fine.grid.as_array(fine.masses.clip(min=0))
    edges = _edges(coarse)
    old, new = fine.placement, coarse.placement
    for axis in fine.grid.axes:
        from_middle = new[axis, -1] - old[axis, -1] + new[axis, axis] * edges
        places = np.interp(from_middle / old[axis, axis], _edges(fine), np.arange(cells + 1))
        # One more cell at each end takes what lies outside the coarser grid.
        places = np.concatenate([[0.0], places, [cells]])
        # Each remap turns the first axis into the last, so they end in their old order.
        moved = remap(np.ascontiguousarray(masses).reshape(cells, -1), places[None], np.ones(1))
        masses = moved.reshape(*masses.shape[1:], -1)
    return float(np.abs(masses - np.pad(coarse.grid.as_array(coarse.masses), 1)).sum())


def own_excesses(case: Case, cells: Cells, times: Floats, rests: Rests = ()) -> Floats:
    """For each group, a measure of the error that its own cells make at these `times`.

    A group also inherits errors from those whom it faces, and its own cells cannot mend those. So
    the run is repeated with a coarser, passive copy of each group. The two face the same opponents,
    and differ only by what their own cells do.
    """
    active, passive = starting_densities(case, cells), starting_densities(case, _coarser(cells))
    stepper = TimeStepper(case, active + passive, rests)
    excesses = np.zeros(len(active))
    for time in times:
        stepper.advance(time)
        for group, (fine, coarse) in enumerate(zip(active, passive, strict=True)):
            moments = fine.moments()
            excess = (_gaps(moments, coarse.moments()) / _tolerances(moments)).max()
            excesses[group] = max(excesses[group], excess)
    return excesses
