"""The density of the first-order equation at any point, traced back along its characteristic.

Backward in time the flow expands, and most points run off to where no learner can have been. Two
bounds on the learners' states let the stepper drop such points early.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fpgame.common import Floats
from fpgame.errors import InputError
from fpgame.geometry.series import GridSeries
from fpgame.geometry.smoothing import DISJOINT
from fpgame.inputs.case_file import CaseLike, as_case
from fpgame.model.case import Case
from fpgame.model.group import Group
from fpgame.model.initial import InitialDensity
from fpgame.results.history import RESOLVED
from fpgame.solvers.characteristics import dop853
from fpgame.solvers.characteristics.density_error import (
    DensityQuery,
    displacement_errors,
    distances,
    is_widened,
)
from fpgame.solvers.characteristics.equations import (
    GroupNodes,
    NodeSystem,
    build_system,
    chart_for,
    largest_payoff,
)
from fpgame.solvers.characteristics.flow import MeanPath
from fpgame.solvers.characteristics.quadrature import LimitMoments, moments
from fpgame.threads import on_all_cores

TRACED_TOGETHER = 32
"""This many points share their steps: enough to vectorise, and a slow one holds up few others."""
BATCHES_PER_PART = 128
"""A thread's part then takes milliseconds, and handing it over next to nothing."""


class ExactDensity:
    """A group's f(x, t) up to the case's end, as f(x₀, 0) over the Jacobian of the flow from x₀.

    `group` is a name, needed if the case has several. `found` are its moments, if they are known.
    """

    def __init__(
        self, case: CaseLike, group: str | None = None, found: LimitMoments | None = None
    ) -> None:
        self._case = case = as_case(case)
        names = list(case.groups)
        if group is None and len(names) == 1:
            group = names[0]
        if group not in names:
            raise InputError(f"should be one of {', '.join(map(repr, names))}", "group")
        self._group = case.groups[group]
        initial = self._group.initial
        if not (isinstance(initial, InitialDensity) and initial.has_density):
            problem = "has no density, since its mass sits on points or on the simplex"
            raise InputError(problem, self._group.key("initial"))
        self._initial = initial
        self._follow(found or moments(case, case.times))

    def _follow(self, found: LimitMoments) -> None:
        self.found = found
        """The moments along whose path of m the density is traced."""
        self._plays = [interval.play() for interval in found.path.intervals]
        self._least_totals = _least_totals(found.path, self._group)
        self._displacements: dict[float, float] = {}

    def at(self, stimuli: ArrayLike, time: float, tolerance: float = 1e-11) -> Floats:
        """The density at the states `stimuli[point, action]`.

        Positions are traced to the relative `tolerance`, so the density must be far wider. It
        warns if the density's `displacement` is too large for it to be called resolved.
        """
        states = np.asarray(stimuli, dtype=float)
        if states.shape[1:] != (self._group.action_count,):
            raise InputError(f"should have rows of {self._group.action_count} numbers", "stimuli")
        if self.displacement(time) > RESOLVED:
            warnings.warn(
                f"at t = {time:g} the density is too thin for the error of m to leave it in its "
                f"place, and may be off by {self.displacement(time):.2g} in L1; ask at an earlier "
                "time, or use the moments",
                stacklevel=2,
            )
        if len(states) == 0:
            return np.zeros(0)
        return self.values([DensityQuery(states, float(time), tolerance)])[0]

    def displacement(self, time: float) -> float:
        """A bound on the L1 distance by which the error of m has moved this density at `time`."""
        if not 0 <= time <= self._case.time.end:
            raise InputError(f"should lie between 0 and the end, {self._case.time.end:g}", "time")
        time = float(time)
        if time not in self._displacements:
            (bound,) = displacement_errors(self.found, self._group, np.array([time]))
            self._displacements[time] = float(bound)
        return self._displacements[time]

    def error(self, grid: GridSeries, times: Floats) -> Floats:
        """Estimates of the L1 error of a grid's snapshots at these `times`.

        They include how far the error of m may have displaced this density itself. Where that
        matters, a path that was solved to a loose goal is replaced by a finer one.
        """
        is_open = ~is_widened(grid)
        displaced = np.zeros(len(times))
        displaced[is_open] = displacement_errors(self.found, self._group, times[is_open])
        if not self._needs_finer_path(displaced):
            errors = distances(self.values, self._group.rule.choice, grid, times)
            # Learners need not be followed long after their density has collapsed.
            is_near = ~is_open & (errors < 1)
            displaced[is_near] = displacement_errors(self.found, self._group, times[is_near])
        if self._needs_finer_path(displaced):
            self._follow(self.found.at_default_goal)
            return self.error(grid, times)
        return np.where(is_open | is_near, errors + displaced, DISJOINT).clip(max=DISJOINT)

    def _needs_finer_path(self, displaced: Floats) -> bool:
        return (
            displaced.max(initial=0) > RESOLVED / 50
            and self.found.at_default_goal is not self.found
        )

    def values(self, queries: Sequence[DensityQuery]) -> list[Floats]:
        """The density for each query, unchecked. One pass through the kernel serves them all."""
        # Each query fills whole batches, padded with NaN, which the stepper ignores.
        sizes = np.array([len(query.states) for query in queries])
        batches = np.ceil(sizes / TRACED_TOGETHER).astype(int)
        firsts = TRACED_TOGETHER * (np.cumsum(batches) - batches)
        states = np.full((TRACED_TOGETHER * batches.sum(), self._group.action_count), np.nan)
        for first, query in zip(firsts, queries, strict=True):
            states[first : first + len(query.states)] = query.states
        times = np.repeat([float(query.time) for query in queries], batches)
        tolerances = np.repeat([query.tolerance for query in queries], batches)

        starts, log_jacobians = self._origins(states, times, tolerances)
        has_origin = np.isfinite(log_jacobians)
        at_start = self._initial.density(starts[has_origin])
        log_growth = np.minimum(log_jacobians[has_origin], 600)  # More would overflow.
        values = np.zeros(len(states))
        values[has_origin] = at_start * np.exp(log_growth)
        return [values[first : first + size] for first, size in zip(firsts, sizes, strict=True)]

    def _origins(self, states: Floats, times: Floats, tolerances: Floats) -> tuple[Floats, Floats]:
        """Where batches of `states` set out from, and their log-Jacobians, or NaN if nowhere."""
        case = self._case
        actions = self._group.action_count
        # The chart must suit the smaller of the states now and those at the start.
        sums = np.abs(states[::TRACED_TOGETHER]).sum(axis=1)
        sizes = np.append(sums[sums > 0], np.abs(self._initial.bounds).sum() / 2)
        typical = np.outer(sizes, np.ones(actions) / actions)
        chart = chart_for(case, self._group, typical, backward=True)
        nodes = GroupNodes(self._group, chart, np.zeros(TRACED_TOGETHER))

        width = self._plays[0].powers.shape[-1]
        unknowns = np.zeros((len(times), (actions + 1) * TRACED_TOGETHER + width))
        blocks = unknowns[:, :-width].reshape(len(times), actions + 1, TRACED_TOGETHER)
        blocks[:, :-1] = chart.coordinates(states).reshape(-1, TRACED_TOGETHER, actions).mT
        limits = chart.coordinates(_outer_limits(case, self._group, times.max()))
        # Proportional choice is singular at the origin. Less mass than the tolerance lies so near.
        near_origin = tolerances.min() ** 0.5 * sizes.min() / 10

        for index in reversed(range(len(self._plays))):
            encounter = case.encounters[index]
            due = times > encounter.start if index > 0 else times >= 0
            elapsed = np.minimum(times[due], encounter.end) - encounter.start
            if self._group.rule.choice.has_floor:
                floors = np.maximum(self._least_totals[index], near_origin) / chart.unit
            else:
                floors = np.zeros(len(self._least_totals[index]))
            system = partial(build_system, [nodes], encounter, self._plays[index])
            traced = unknowns[due]
            _trace_back(system, traced, elapsed, tolerances[due], limits, floors)
            unknowns[due] = traced
        rows = blocks.mT.reshape(-1, actions + 1)
        return chart.states(rows[:, :-1]), rows[:, -1]


def _trace_back(
    system: Callable[[], NodeSystem],
    batches: Floats,
    starts: Floats,
    tolerances: Floats,
    limits: Floats,
    floors: Floats,
) -> None:
    """`dop853.trace_back` on all cores. Each part has a system of its own to compute in."""

    def trace(first: int) -> None:
        part = slice(first, first + BATCHES_PER_PART)
        work = np.empty((dop853.WORK_ROWS, batches.shape[1]))
        own = batches[part], work, starts[part], tolerances[part]
        dop853.trace_back(system(), *own, limits, floors)

    on_all_cores(trace, range(0, len(batches), BATCHES_PER_PART))


def _outer_limits(case: Case, group: Group, time: float) -> Floats:
    """Bounds below and above each state up to `time`, `[which, action]`, with room to spare."""
    payoff = largest_payoff(case, group)
    speed = max(
        np.abs(terms.constant).max() + (abs(terms.payoff) + abs(terms.foregone)) * payoff
        for terms in (group.rule.chosen, group.rule.unchosen)
    )
    reach = 2 * (np.abs(group.initial.bounds).max() + speed * time)
    return np.outer([max(group.rule.choice.floor, -reach), reach], np.ones(group.action_count))


def _least_totals(path: MeanPath, group: Group) -> list[Floats]:
    """For each step of each interval, a bound below the sum of any learner's non-negative states.

    That sum gains at least what the worst action brings, and fades by the fastest decay at most.
    """
    number = list(path.case.groups).index(group.name)
    decay = path.case.fastest_decay
    log_total = np.log(max(group.initial.bounds[0].sum(), 1e-300))
    bounds = []
    for encounter, means, _ in path.intervals:
        knots = means.knots
        payoffs = encounter.payoffs(list(path.by_group(means.at_knots).values()))[number]
        field = group.rule.field(payoffs)
        by_action = field.chosen_inflow + group.action_count * field.spill * field.payoffs
        gains = np.maximum(field.inflow.sum(axis=1) + by_action.min(axis=1), 0)
        # S(t) = e^(−decay·t) [S(0) + ∫ gain e^(decay·s) ds], in logarithms, which cannot overflow.
        log_gains = np.log(np.minimum(gains[:-1], gains[1:]) * np.diff(knots) + 1e-300)
        logs = np.logaddexp.accumulate([log_total, *log_gains + decay * knots[:-1]]) - decay * knots
        # The halving allows for payoffs that dip within a step.
        bounds.append(np.exp(logs[:-1] - decay * np.diff(knots)) / 2)
        log_total = logs[-1]
    return bounds
