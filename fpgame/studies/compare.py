"""Agents beside the first-order equation and the equation with diffusion."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fpgame.common import Floats, Progress, part_of, silent
from fpgame.errors import InputError, RunError
from fpgame.io.table import Table
from fpgame.model.case import Case
from fpgame.model.solution import Solution
from fpgame.studies import strategy_laws as laws

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPLICATES = 8
"""For a case with one replicate, since a confidence band needs several."""


@dataclass(frozen=True, eq=False)
class Compared:
    """One equation beside the agents. Arrays are `[time, action]`."""

    mean_strategy: Floats
    strategy_variance: Floats
    distance: Floats
    """The Wasserstein-1 distance of λ from a population of agents, averaged over replicates."""
    mean_error: Floats
    """An estimate of the numerical error of m at each time."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `agents`, and the `equations` named "first-order" and "diffusion" at the same times."""

    agents: Solution
    mean_half_width: Floats
    """Of the 95% confidence interval, `[time, action]`."""
    variance_half_width: Floats
    distance_floor: Floats
    """The distance that sampling alone would cause."""
    equations: dict[str, Compared]
    diffusion_note: str | None
    """Why the equation with diffusion is missing, if it is."""

    def table(self, *, every_time: bool = False) -> Table:
        """A row for each action and source, at the end or at every snapshot."""
        agents, rows = self.agents, list[list[object]]()
        for time in range(len(agents.times)) if every_time else [-1]:
            for action, name in enumerate(agents.case.actions):
                at, key = (time, action), [agents.times[time], name]
                mean = agents.mean_strategy[at], self.mean_half_width[at]
                variance = agents.strategy_variance[at], self.variance_half_width[at]
                rows.append([*key, "agents", *mean, *variance, None, None])
                for source, each in self.equations.items():
                    moments = each.mean_strategy[at], None, each.strategy_variance[at], None
                    distances = each.distance[at], self.distance_floor[at]
                    rows.append([*key, source, *moments, *distances])
        columns = ["time", "action", "source", "mean", "mean ±", "variance", "variance ±"]
        return Table([*columns, "distance", "floor"], rows)

    def remarks(self) -> list[str]:
        """What the table holds, and what is missing from it."""
        case, end = self.agents.case, self.agents.times[-1]
        remarks = [
            f"{case.agents.replicates} runs of {case.agents.count:,} agents in "
            f"{case.agents.matching}, h = {case.learning.step:g}; ± is a 95% confidence interval.",
            "The distance is Wasserstein's, of λ; sampling alone would give the floor.",
        ]
        if end != case.time.end:
            remarks.append(f"Whole games end at t = {end:.10g}, and the equations are taken there.")
        if self.diffusion_note:
            remarks.append(f"Only the first-order equation is shown; {self.diffusion_note}.")
        else:
            error = self.equations["diffusion"].mean_error[-1]
            remarks.append(f"The grid's error in the mean with diffusion is about {error:.1g}.")
        return remarks

    def figure(self) -> "Figure":
        """The mean, its gap from the agents, the variance and the distance, over time."""
        from fpgame.plots.compare import comparison_figure

        curves = {
            name: np.array([each.mean_strategy, each.strategy_variance, each.distance])
            for name, each in self.equations.items()
        }
        bands = self.mean_half_width, self.variance_half_width
        return comparison_figure(self.agents, *bands, self.distance_floor, curves)


def compare(case: Case, progress: Progress = silent) -> Comparison:
    """Run the agents of `case`, and solve each equation that applies at the times they reach.

    If the case asks for diffusion, a failure to solve that equation raises; if not, it is noted.
    """
    replicates = case.agents.replicates if case.agents.replicates > 1 else REPLICATES
    played = case.using("agents").replace({"agents.replicates": replicates})
    times = laws.observed_times(played)
    predictions, note = {"first-order": laws.first_order(case, times)}, None
    try:
        predictions["diffusion"] = laws.with_diffusion(case, times, part_of(progress, 0, 0.5))
    except (InputError, RunError) as error:
        if case.solver.diffusion:
            raise
        note = laws.why_no_diffusion(error)
    seen = laws.observe(played, part_of(progress, 0.5, 1), density=True)
    equations = {
        name: Compared(
            each.mean_strategy,
            each.strategy_variance,
            seen.distances(each.quantiles).mean(axis=0),
            each.mean_error,
        )
        for name, each in predictions.items()
    }
    bands = seen.mean_half_width, seen.variance_half_width
    return Comparison(seen.solution, *bands, seen.floor, equations, note)
