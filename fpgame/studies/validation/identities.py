"""Exact relations that every solution obeys. Their formulas are written here afresh."""

import numpy as np
from scipy.interpolate import CubicSpline

from fpgame.common import Floats
from fpgame.errors import InputError
from fpgame.plots.validation import Chart, Curve
from fpgame.solvers.agents import simulate
from fpgame.studies.validation.long_times import without_forgetting
from fpgame.studies.validation.measure import (
    CaseMeasure,
    Lab,
    Reading,
    method_name,
    over_runs,
    telling,
)
from fpgame.studies.validation.moments import history


class MeanEquation(CaseMeasure):
    """dm/dt from a spline through m, against E[(diag λ − λλᵀ)/S] A m + μ E[(r − Rλ)/S]."""

    has_reference = True

    def take(self, lab: Lab) -> Reading:
        solution = lab.moments(self.case)
        times = solution.times
        slope = telling(CubicSpline(times, solution.mean_strategy)(times, 1))
        law = telling(np.array([self._law(*members) for members in lab.members(self.case)]))
        curves = [Curve("slope of m", times, slope, dots=True), Curve("formula", times, law)]
        return Reading(slope, Chart("time t", "dm/dt", curves), law)

    def _law(self, stimuli: Floats, mass: Floats) -> Floats:
        stimuli, mass = stimuli[mass > 0], mass[mass > 0]
        totals = stimuli.sum(axis=1)
        played, slowness, residuals = stimuli / totals[:, None], mass / totals, self.case.residuals
        response = np.diag(slowness @ played) - played.T @ (slowness[:, None] * played)
        pull = self.case.learning.memory_decay * slowness @ (residuals - residuals.sum() * played)
        return np.asarray(response @ self.case.payoffs @ (mass @ played) + pull)


class RatioEquation(CaseMeasure):
    """d ln(s₂/s₁)/dt of single agents, against ((A m)₂ − (A m)₁)/S, which holds for μr = 0."""

    has_reference = True

    def take(self, lab: Lab) -> Reading:
        case = self.case.using("characteristics")
        solution, times = lab.moments(case), case.times
        stimuli = np.array([stimuli[:4] for stimuli, _ in lab.members(case)])
        if not stimuli[..., :2].all():
            raise InputError("the ratio needs the first two stimuli to be positive", "case")
        slope = CubicSpline(times, np.log(stimuli[..., 1] / stimuli[..., 0]))(times, 1)
        lead = solution.mean_strategy @ (self.case.payoffs[1] - self.case.payoffs[0])
        law = lead[:, None] / stimuli.sum(axis=-1)
        curves = [Curve("single agents", times, slope, dots=True), Curve("formula", times, law)]
        return Reading(slope, Chart("time t", "d ln(s₂/s₁)/dt", curves), law)


class TimeChange(CaseMeasure):
    """The mean stimuli, against e^(−μt) times those for μ = 0 at the time (e^(μt) − 1)/μ."""

    has_reference = True

    def take(self, lab: Lab) -> Reading:
        case, times = self.case, self.case.times
        stimuli, _ = history(lab, case, "stimuli")
        unhurried, _ = history(lab, without_forgetting(case), "stimuli")
        law = np.exp(-case.learning.memory_decay * times)[:, None] * unhurried
        curves = [Curve("μ > 0", times, stimuli, dots=True), Curve("from μ = 0", times, law)]
        return Reading(stimuli, Chart("time t", "mean stimuli", curves), law)


class Clock(CaseMeasure):
    """The time at which the equation has the agents' final m₁, in units of hG/N for G games."""

    def take(self, lab: Lab) -> Reading:
        agents = lab.moments(self.case.using("agents"))
        assert agents.replicate_means is not None and self.case.learning.step is not None
        unit = self.case.learning.step * agents.steps / self.case.agents.count
        longer = self.case.replace({"time": {"end": 5 * unit, "snapshots": 51}})
        equation = lab.moments(longer.using("characteristics"))
        ticks, mean = equation.times / unit, equation.mean_strategy[:, 0]
        if abs(np.sign(np.diff(mean)).sum()) < len(mean) - 1:
            raise InputError("m₁ must move one way to serve as a clock; shorten the run")
        order = mean.argsort()
        readings = CubicSpline(mean[order], ticks[order])(agents.replicate_means[:, -1, 0])
        played = agents.times / agents.times[-1]
        curves = [
            Curve("agents, at 2hG/N", 2 * played, agents.mean_strategy[:, 0], dots=True),
            Curve("equation", ticks, mean),
            Curve("agents, at 4hG/N", 4 * played, agents.mean_strategy[:, 0], dots=True),
        ]
        value, error = over_runs(readings)
        return Reading(value, Chart("time / (hG/N)", "mean strategy m₁", curves), None, error)


class TotalVariance(CaseMeasure):
    """How much the variance of the total stimulus S grows over the run."""

    def take(self, lab: Lab) -> Reading:
        case = self.case
        if case.method == "agents":
            runs = np.zeros((case.agents.replicates, len(case.times)))

            def watch(replicate: int, snapshot: int, stimuli: Floats) -> None:
                runs[replicate, snapshot] = stimuli.sum(axis=1).var()

            times = simulate(lab.seeded(case), density=False, watch=watch).times
        else:
            times, members = case.times, lab.members(case)
            runs = np.array([[_variance(stimuli.sum(axis=1), mass) for stimuli, mass in members]])
        growth, error = over_runs(runs[:, : len(times)] - runs[:, :1])
        curves = [Curve(method_name(case), times, growth)]
        chart = Chart("time t", "growth of Var S", curves, expected_on="y")
        return Reading(growth[-1], chart, None, None if error is None else error[-1])


def _variance(values: Floats, weights: Floats) -> float:
    return float(weights @ (values - weights @ values) ** 2)
