"""The errors of the agents and of the equations on each level, and their orders.

Each error is taken at the end, and is the largest over groups and actions. The kinetic equation
has the agents' step h but N = ∞, so it splits the agents' error against another equation in two:
that equation's bias in h, and the agents' own bias in N.
"""

from collections.abc import Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import Event
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from fpgame.common import Progress, part_of, silent
from fpgame.errors import InputError, RunError
from fpgame.model.case import Case
from fpgame.numerics.regression import FittedOrder, MeasuredError, fit_order
from fpgame.solvers.agents import has_byes
from fpgame.solvers.characteristics import moments
from fpgame.studies.converge.levels import ConvergeOptions, Ladder, replicate_seconds
from fpgame.studies.quantiles import (
    EQUATION_TITLES,
    AgentSample,
    EquationName,
    Prediction,
    half_width,
    observe,
    observed_times,
    predict,
    why_left_out,
)
from fpgame.threads import thread_count

Statistic = Literal["mean", "variance", "distance"]
ERROR_STATISTICS: tuple[Statistic, ...] = get_args(Statistic)

_ByPopulation = dict[str | None, Prediction]
_Samples = dict[str | None, AgentSample]
Predictions = dict[EquationName, _ByPopulation]
"""Those of one level."""
Reasons = dict[EquationName, str]
"""Why an equation is missing from some or all levels."""


@dataclass(frozen=True)
class StrategyErrors:
    """How far apart two distributions of λ are."""

    mean: MeasuredError
    variance: MeasuredError
    distance: MeasuredError
    """The Wasserstein-1 distance."""


Biases = dict[EquationName, dict[float, StrategyErrors]]
"""How far each equation lies from the kinetic one, at falling steps h."""


@dataclass(frozen=True)
class AgentLevel:
    """One (h, N, δ), and what its replicates showed."""

    step: float
    agent_count: int
    epoch_length: float
    replicates: int
    time: float
    """The equation time of the last game."""
    clock_time: float
    """Gδ."""
    mean_strategy: tuple[float, ...]
    """Of each group in turn."""
    standard_error: float
    noise: MeasuredError
    """The standard deviation of m between single populations."""
    uncorrected_clock: MeasuredError
    """The mean's error against the first-order equation at `clock_time`."""
    errors: dict[EquationName, StrategyErrors]
    """Of the agents against each equation. Against the kinetic one only the bias in N is left."""

    @property
    def first_order(self) -> StrategyErrors:
        return self.errors["first-order"]

    @property
    def diffusion(self) -> StrategyErrors | None:
        return self.errors.get("diffusion")


def error_of(errors: StrategyErrors | None, statistic: Statistic) -> MeasuredError | None:
    """One of `errors`, which may be missing."""
    return None if errors is None else getattr(errors, statistic)


def run_levels(
    cases: Sequence[Case], options: ConvergeOptions, *, progress: Progress = silent
) -> tuple[list[AgentLevel], Biases, Reasons]:
    """The agents and each equation on each level. Of those, only the first-order must succeed."""
    missing: Reasons = {}
    if not options.diffusion:
        missing["diffusion"] = "the equation with diffusion was not asked for"
    if not options.kinetic:
        missing["kinetic"] = "the kinetic equation was not asked for"
    elif any(has_byes(case) for case in cases):
        missing["kinetic"] = "the kinetic equation knows no byes; give counts that fill all matches"

    stop = Event()

    def heed_stop(fraction: float) -> None:
        if stop.is_set():
            raise CancelledError

    def gather() -> tuple[list[Predictions], Biases]:
        predictions: list[Predictions] = [{} for _ in cases]
        for (name, level), future in futures.items():
            try:
                predictions[level][name] = future.result()
            except (InputError, RunError) as error:
                missing[name] = f"for h = {cases[level].step:g} {why_left_out(name, error)}"
        return predictions, _measure_biases(cases, predictions, options.ladder, heed_stop)

    # The solves are independent, and spend most of their time in kernels that release the GIL.
    with ThreadPoolExecutor(thread_count()) as pool:
        try:
            futures = _submit(pool, cases, ["first-order"], heed_stop)
            for future in futures.values():
                future.result()  # If it fails, nothing else need start.
            others = [name for name in EQUATION_TITLES if name not in ("first-order", *missing)]
            futures |= _submit(pool, cases, others, heed_stop)
            gathered = pool.submit(gather)
            if thread_count() == 1:
                gathered.result()
            # The agents take up the cores that the few long solves leave idle.
            samples = _observe_levels(cases, part_of(progress, 0, 0.8))
            for done, future in enumerate(futures.values(), start=1):
                wait([future])
                progress(0.8 + 0.2 * done / len(futures))
            predictions, biases = gathered.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    levels = [
        _measure_level(case, options.ratio, observed, predicted)
        for case, observed, predicted in zip(cases, samples, predictions, strict=True)
    ]
    return levels, biases, missing


def _observe_levels(cases: Sequence[Case], progress: Progress) -> list[_Samples]:
    costs = np.cumsum([0] + [replicate_seconds(case) * case.agents.replicates for case in cases])
    return [
        observe(case, density=False, progress=part_of(progress, start, end))
        for case, (start, end) in zip(cases, pairwise(costs / costs[-1]), strict=True)
    ]


def _submit(
    pool: Executor, cases: Sequence[Case], names: Sequence[EquationName], progress: Progress
) -> dict[tuple[EquationName, int], Future[_ByPopulation]]:
    """The solve of each equation on each level. The finest, which takes longest, goes first."""
    futures = {}
    for name in names:
        # No equation depends on N, nor the first-order one on h, so levels may share a solution.
        shared: dict[tuple[float, float], Future[_ByPopulation]] = {}
        for level in reversed(range(len(cases))):
            case = cases[level]
            times = observed_times(case)
            key = times[-1], 0 if name == "first-order" else case.finite_step
            if key not in shared:
                if name == "diffusion":
                    case = _with_diffusion_cells(case, cases[-1].finite_step)
                shared[key] = pool.submit(predict, name, case, times, progress=progress)
            futures[name, level] = shared[key]
    return futures


def _with_diffusion_cells(case: Case, smallest_step: float) -> Case:
    """Cells whose error lies under the O(h²) that is being measured, unless the case has some."""
    if case.solver.cells is not None:
        return case
    if case.max_action_count > 2:
        return case.replace({"solver.cells": 32})  # More would take minutes in three dimensions.
    # Diffusion spreads the density over a width of √h, and the cells keep pace with that.
    cells = round(128 * (smallest_step / case.finite_step) ** 0.5)
    return case.replace({"solver.cells": max(64, cells)})


def _measure_level(
    case: Case, ratio: float, samples: _Samples, predictions: Predictions
) -> AgentLevel:
    """The agents of one level, with 4h/(δN) = `ratio`, against its `predictions`."""
    agents = replace(next(iter(samples.values())).solution, only=None)
    # The final m of each run, `[replicate, action]`, with the actions of each group in turn.
    runs = np.concatenate([each.replicate_means for each in agents.histories.values()], 2)[:, -1]
    mean = runs.mean(axis=0)
    noise = float(runs.std(axis=0, ddof=1).max())

    epoch_length = 4 * case.finite_step / (ratio * case.agents.count)
    clock_time = agents.steps * epoch_length
    # The clock may run past the time up to which the equation holds. Its error then is the floor.
    by_the_clock = moments(case, np.array([clock_time]), strict=False).groups.values()
    clock_mean = np.concatenate([each.mean_strategy[-1] for each in by_the_clock])
    clock_floor = np.max([each.mean_error for each in by_the_clock])

    return AgentLevel(
        step=case.finite_step,
        agent_count=case.agents.count,
        epoch_length=epoch_length,
        replicates=len(runs),
        time=float(agents.times[-1]),
        clock_time=clock_time,
        mean_strategy=tuple(mean.tolist()),
        standard_error=noise / len(runs) ** 0.5,
        # A standard deviation has 1/√2 of the uncertainty of the mean that it belongs to.
        noise=MeasuredError(noise, float(half_width(runs).max()) / 2**0.5),
        uncorrected_clock=_largest(mean - clock_mean, half_width(runs), clock_floor),
        errors={
            name: _worst([_agent_errors(samples[key], predicted[key]) for key in samples])
            for name, predicted in predictions.items()
        },
    )


def _measure_biases(
    cases: Sequence[Case], predictions: Sequence[Predictions], ladder: Ladder, progress: Progress
) -> Biases:
    """What each equation misses of the step h. No agents take part, so there is no noise."""
    biases: Biases = {}
    for case, solved in zip(cases, predictions, strict=True):
        if "kinetic" not in solved:
            continue
        for name in solved:
            if name != "kinetic":
                by_step = biases.setdefault(name, {})
                by_step[case.finite_step] = _bias(solved[name], solved["kinetic"])

    finest, solved = cases[-1], predictions[-1]
    if ladder == "step" and "kinetic" in solved:
        # The kinetic equation goes on to steps that would need far too many agents.
        times = observed_times(finest)
        with suppress(InputError, RunError):  # The table then shows where the steps end.
            for step in (finest.finite_step / 2, finest.finite_step / 4):
                finer = finest.replace({"learning.step": step})
                kinetic = predict("kinetic", finer, times, progress=progress)
                biases["first-order"][step] = _bias(solved["first-order"], kinetic)
    return biases


def fit_orders(
    levels: Sequence[AgentLevel], biases: Biases, ladder: Ladder, missing: Reasons
) -> dict[str, FittedOrder]:
    """The orders in h, or in 1/N, under the keys of the JSON output."""
    sizes = [level.step if ladder == "step" else 1 / level.agent_count for level in levels]

    def explained(order: FittedOrder, reason: str | None) -> FittedOrder:
        return FittedOrder(note=reason) if order.value is None and reason else order

    def of_agents(equation: EquationName, statistic: Statistic) -> FittedOrder:
        errors = [error_of(level.errors.get(equation), statistic) for level in levels]
        floor_weight = 2 if statistic == "distance" else 1  # A sampling floor is no bound.
        return explained(fit_order(sizes, errors, floor_weight), missing.get(equation))

    def of_bias(equation: EquationName, statistic: Statistic) -> FittedOrder:
        by_step = biases.get(equation, {})
        steps = list(by_step)[-3:]  # Free of noise, the smallest steps show an order best.
        order = fit_order(steps, [error_of(by_step[step], statistic) for step in steps])
        return explained(order, missing.get("kinetic") or missing.get(equation))

    orders: dict[str, FittedOrder] = {
        each: of_agents("first-order", each) for each in ERROR_STATISTICS
    }
    orders["diffusion"] = of_agents("diffusion", "mean")
    if ladder == "step":
        orders["bias"] = of_bias("first-order", "mean")
        orders["variance_bias"] = of_bias("first-order", "variance")
        orders["diffusion_bias"] = of_bias("diffusion", "mean")
        orders["diffusion_variance_bias"] = of_bias("diffusion", "variance")
    else:
        orders["count_bias"] = of_agents("kinetic", "mean")
        orders["noise"] = fit_order(sizes, [level.noise for level in levels])
    return orders


def _agent_errors(sample: AgentSample, equation: Prediction) -> StrategyErrors:
    mean_gap = sample.solution.mean_strategy - equation.mean_strategy
    variance_gap = sample.solution.strategy_variance - equation.strategy_variance
    distances = sample.distances(equation.quantiles)
    return StrategyErrors(
        _largest(mean_gap, sample.mean_half_width, equation.mean_error),
        _largest(variance_gap, sample.variance_half_width, equation.variance_error),
        _largest(distances.mean(axis=0), half_width(distances), sample.floor),
    )


def _bias(equation: _ByPopulation, kinetic: _ByPopulation) -> StrategyErrors:
    errors = []
    for population, exact in kinetic.items():
        other = equation[population]
        mean_floor = other.mean_error + exact.mean_error
        variance_floor = other.variance_error + exact.variance_error
        mean = _largest(other.mean_strategy - exact.mean_strategy, 0, mean_floor)
        variance = _largest(other.strategy_variance - exact.strategy_variance, 0, variance_floor)
        # The error of m says nothing of how well cells or points show a whole distribution.
        distance = _largest(np.abs(other.quantiles - exact.quantiles).mean(axis=-1), 0, np.nan)
        errors.append(StrategyErrors(mean, variance, distance))
    return _worst(errors)


def _largest(gaps: ArrayLike, half_widths: ArrayLike, floors: ArrayLike) -> MeasuredError:
    """Noise may decide which gap is the largest, so it takes the largest uncertainty of any."""
    return MeasuredError(*(float(np.max(np.abs(each))) for each in (gaps, half_widths, floors)))


def _worst(populations: Sequence[StrategyErrors]) -> StrategyErrors:
    worst = {}
    for statistic in ERROR_STATISTICS:
        errors = [getattr(each, statistic) for each in populations]
        worst[statistic] = _largest(
            [error.value for error in errors],
            [error.half_width for error in errors],
            [error.floor for error in errors],
        )
    return StrategyErrors(**worst)
