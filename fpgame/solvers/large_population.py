"""A large population with a step and no named method: by its equation, or by many agents.

The kinetic equation converges exponentially, but its cost grows as a power of the actions, and a
sharp choice needs many nodes. Agents care for neither, but their error falls only as the square
root of the work. The model of cost says which will be more accurate in the same few seconds.
"""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np

from fpgame.common import Floats, Progress, part_of, silent
from fpgame.errors import InputError
from fpgame.model.case import Case
from fpgame.numerics.extrapolation import SAMPLES, STUDENT_BOUND
from fpgame.numerics.refinement import Approximation, Hierarchy, Levels, refine_to_goal
from fpgame.results.solution import Solution
from fpgame.solvers.accuracy import (
    ANSWER_BUDGET,
    MAX_SECONDS,
    WORST_ERROR,
    Inaccurate,
    last_good_time,
)
from fpgame.solvers.agents import most_agents, run_seconds, sample_population
from fpgame.solvers.kinetic import (
    GOAL,
    OrderHierarchy,
    check_density_size,
    kinetic_solution,
    snapshot_times,
)
from fpgame.threads import serial_blas

RIVALS_BUDGET = 2.5
"""The seconds for one more level of either. In that time agents reach a few times 10⁻⁴."""
AGENTS_GOAL = 1e-4
"""A tenth of this would take a hundred times as long."""
GROWTH = 4
"""Each level has this many times the agents of the last, and so half of its sampling error."""
TYPICAL_SPREAD = 0.2
"""The standard deviation of λ that is assumed before anything has been solved."""


@serial_blas
def solve_large_population(case: Case, *, progress: Progress, density: bool) -> Solution:
    """Solve by the one that promises the smaller error, and by the other if that disappoints."""
    times = snapshot_times(case)
    if density:
        check_density_size(case)
    equation, agents = OrderHierarchy(case, times), CountHierarchy(case, times, density)
    equation_seconds, agents_seconds = equation.cost(_all_at(0, case)), agents.cost((0,))
    if min(equation_seconds, agents_seconds) > MAX_SECONDS:
        raise _out_of_reach(case)

    sampled = None
    if _agents_go_first(case, equation, equation_seconds, agents):
        sampled = agents.refined(part_of(progress, 0, 0.9))
        progress = part_of(progress, 0.9, 1)
        if sampled.error <= WORST_ERROR or equation_seconds > MAX_SECONDS:
            progress(1.0)
            return agents.solution(sampled, "the kinetic equation would take too long")

    work = max(RIVALS_BUDGET, min(agents_seconds, MAX_SECONDS))
    to_beat = min(agents.expected_error(work, TYPICAL_SPREAD), WORST_ERROR)
    solved = refine_to_goal(
        equation, GOAL, RIVALS_BUDGET, useful=to_beat, progress=part_of(progress, 0, 0.5)
    )
    if solved.error <= WORST_ERROR:  # Now the spread of the strategies is known.
        variance = max(part.strategy_variance.max() for part in solved.result.histories.values())
        to_beat = min(agents.expected_error(work, math.sqrt(variance + solved.error)), WORST_ERROR)
    # No finite population settles an outcome that hangs on round-off.
    may_help = sampled is None and agents_seconds <= MAX_SECONDS and not solved.is_final
    progress = part_of(progress, 0.5, 1)
    # Agents often do a little better than expected, so a close call is worth their run.
    if may_help and solved.error > max(to_beat / 1.5, AGENTS_GOAL):
        with suppress(InputError):  # What agents cannot hold, the equation may still answer.
            sampled = agents.refined(part_of(progress, 0, 0.8))
        progress = part_of(progress, 0.8, 1)
    is_answered = solved.error <= WORST_ERROR or (
        sampled is not None and sampled.error <= WORST_ERROR
    )
    if not is_answered and not solved.is_final:  # Before refusing, wait as if it had been named.
        solved = refine_to_goal(OrderHierarchy(case, times), WORST_ERROR, ANSWER_BUDGET)
    if sampled is not None and sampled.error < solved.error:
        progress(1.0)
        return agents.solution(sampled, "they are more accurate here than the kinetic equation")
    return kinetic_solution(case, times, solved, density, progress)


class CountHierarchy(Hierarchy[Solution]):
    """Replicates of ever more agents, as an estimate of what infinitely many would do."""

    def __init__(self, case: Case, times: Floats, density: bool) -> None:
        self._case, self._times, self._density = case, times, density
        # Whole matches leave no byes, and the rarest group needs a few members.
        unit = math.lcm(case.players, 2)
        sides = len(case.encounters[0].tables)
        fewest = max(64, 4 * case.players, 4 * sides / min(case.shares))
        # The last level takes half of the budget in every case, and not a quarter to all of it.
        agent_seconds = SAMPLES * (run_seconds(case, 1) - run_seconds(case, 0))
        steps_up = math.log(RIVALS_BUDGET / 2 / agent_seconds / fewest, GROWTH)
        fewest *= GROWTH ** (max(steps_up, 1) % 1)
        self._fewest = unit * math.ceil(fewest / unit)
        self.depths = [max(int(math.log(most_agents(case) / self._fewest, GROWTH)), 0)]
        self._runs: dict[int, Solution] = {}

    def cost(self, levels: Levels) -> float:
        if levels[0] >= self.depths[0]:
            return np.inf
        unsolved = {levels[0] - 1, levels[0]} - self._runs.keys()
        return sum(SAMPLES * run_seconds(self._case, self._count(level)) for level in unsolved)

    def expected_error(self, seconds: float, spread: float) -> float:
        """What so much work should reach, if the strategies have this standard deviation."""
        levels = [level for level in range(self.depths[0]) if self.cost((level,)) <= seconds]
        if not levels:
            return np.inf
        return STUDENT_BOUND * spread / math.sqrt(SAMPLES * self._count(levels[-1]))

    def solve(self, levels: Levels, progress: Progress) -> Approximation[Solution]:
        fewer, run = self._run(levels[0] - 1, silent), self._run(levels[0], progress)
        histories = {}
        for (name, history), heads in zip(run.histories.items(), run.case.head_counts, strict=True):
            other = fewer.histories[name]
            # What a few of all the agents would do may happen in no replicate, and show in no
            # scatter. Rounding the shares and the times to whole agents costs about as much.
            unseen = 1 / heads
            mean_error = _bound(
                history.mean_strategy, other.mean_strategy, history.mean_standard_error
            )
            variance_error = _bound(
                history.strategy_variance, other.strategy_variance, history.variance_standard_error
            )
            histories[name] = replace(
                history, mean_error=mean_error + unseen, variance_error=variance_error + unseen
            )
        solution = replace(run, histories=histories)
        return Approximation(solution, float(_mean_errors(solution).max()))

    def refined(self, progress: Progress) -> Approximation[Solution]:
        found = refine_to_goal(self, AGENTS_GOAL, RIVALS_BUDGET, useful=np.inf, progress=progress)
        # Any answer is worth a longer wait, and the runs are kept. That buys two more levels, over
        # which not even a bias of order 1/N would fall far enough if the populations split.
        if WORST_ERROR < found.error < GROWTH**2 * WORST_ERROR:
            found = refine_to_goal(self, WORST_ERROR, ANSWER_BUDGET, useful=np.inf)
        return found

    def solution(self, found: Approximation[Solution], reason: str) -> Solution:
        """The solution with a note that gives the `reason`. Stops if it may be too far off."""
        solution = found.result
        if found.error > WORST_ERROR:
            raise Inaccurate(
                last_good_time(self._times, _mean_errors(solution)),
                f"populations of {solution.case.agents.count:,} agents still differ by chance, and "
                "the kinetic equation can do no better",
                "give agents.count to see how populations of that size end",
            )
        note = f"Agents stand for the large population, because {reason}."
        return replace(solution, notes=(note, *solution.notes))

    def _count(self, level: int) -> int:
        """N at a level. Level −1 only serves the estimate of level 0."""
        return int(self._fewest * GROWTH ** (level + 1))

    def _run(self, level: int, progress: Progress) -> Solution:
        if level not in self._runs:
            sizes = {"agents.count": self._count(level), "agents.replicates": SAMPLES}
            self._runs[level] = sample_population(
                self._case.replace(sizes), self._times, progress=progress, density=self._density
            )
        return self._runs[level]


def _bound(values: Floats, with_fewer: Floats, standard_errors: Floats | None) -> Floats:
    """The sampling error of a moment, and its bias of order 1/N by Richardson's estimate."""
    assert standard_errors is not None
    bias = np.abs(values - with_fewer) / (GROWTH - 1)
    return np.asarray((STUDENT_BOUND * standard_errors + bias).max(axis=1))


def _mean_errors(solution: Solution) -> Floats:
    errors = [
        part.mean_error for part in solution.histories.values() if part.mean_error is not None
    ]
    return np.asarray(np.max(errors, axis=0))


def _agents_go_first(
    case: Case, equation: OrderHierarchy, equation_seconds: float, agents: CountHierarchy
) -> bool:
    if equation_seconds > MAX_SECONDS:
        return True
    # An equation that overruns the budget is waited for only if agents cannot answer within it.
    can_answer = agents.expected_error(RIVALS_BUDGET, TYPICAL_SPREAD) < WORST_ERROR
    if equation_seconds > 2 * RIVALS_BUDGET and can_answer:
        return True
    work = max(RIVALS_BUDGET, equation_seconds)
    return agents.expected_error(work, TYPICAL_SPREAD) < _typical_error(equation, case, work)


def _typical_error(equation: OrderHierarchy, case: Case, seconds: float) -> float:
    """What the equation reaches in so much work: each node along an axis about halves its error."""
    error = np.inf
    for level in count():
        if not equation.cost(_all_at(level, case)) <= seconds:
            break
        error = 0.5 ** equation.lowest_order(_all_at(level, case))
    return float(error)


def _all_at(level: int, case: Case) -> Levels:
    return (level,) * len(case.groups)


def _out_of_reach(case: Case) -> InputError:
    games = case.time.end / case.finite_step
    return InputError(
        f"neither the kinetic equation nor agents can follow these learners through t/h = "
        f"{games:,.0f} games in minutes; lower time.end, or solve the limit h → 0 with "
        'solver.method = "characteristics" or "fipy"',
        "learning.step",
    )
