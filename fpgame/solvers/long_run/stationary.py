"""Solving a case for as long as it takes to become stationary.

The kinetic equation says where the start goes and how fast, and so how long the run must be. That
run is then an ordinary one, of the kinetic equation or of the one with diffusion.
"""

from dataclasses import replace

import numpy as np

from fpgame.common import Floats, Progress, silent
from fpgame.errors import InputError, RunError
from fpgame.inputs.case_file import CaseLike, as_case
from fpgame.model.case import Case
from fpgame.results.history import History
from fpgame.results.solution import Solution
from fpgame.solvers.accuracy import WORST_ERROR
from fpgame.solvers.dispatch import solve
from fpgame.solvers.long_run.following import NEARBY
from fpgame.solvers.long_run.self_consistency import StationaryState
from fpgame.solvers.long_run.stationary_states import StationaryStates
from fpgame.solvers.long_run.steady_state import format_strategies
from fpgame.threads import serial_blas

FINAL_GAP = {"kinetic": 1e-7, "fipy": 5e-5}
"""How near to the stationary state each method is taken: to well within its own error."""


@serial_blas
def stationary(case: CaseLike, *, progress: Progress = silent) -> Solution:
    """Solve until the start has reached its stable state, which the last snapshot then shows.

    The equation is the kinetic one. If the case asks for `fipy`, it is the one with diffusion.
    """
    case = _with_named_method(as_case(case))
    found = StationaryStates(case)
    state = found.path.destination
    if not isinstance(state, StationaryState):
        reason = found.path.why_no_destination(found.states)
        raise RunError(f"{reason} `fpgame equilibria` lists the stationary states")

    # The path ends near the state. From there on the gap closes at the state's own rate.
    gap = np.clip(state.error, FINAL_GAP[case.method], NEARBY)
    if state.rate_error > state.rate:
        raise RunError(
            "these learners settle too slowly for a run; `fpgame equilibria` has the state"
        )
    end = found.path.times[-1] + np.log(NEARBY / gap) / state.rate
    snapshots = len(case.times) if len(case.times) > 2 else None
    case = case.replace({"time.end": float(f"{end:.3g}"), "time.snapshots": snapshots})
    if case.method == "kinetic":
        return _kinetic_run(case, state, progress)
    return _run_with_diffusion(case, state, found.states, progress)


def _with_named_method(case: Case) -> Case:
    """A named method is obeyed, so that agents never take over: they would never be stationary."""
    if case.solver.method not in (None, "fipy", "kinetic"):
        problem = f'{case.solver.method!r} has no stationary state to find; use "kinetic"'
        raise InputError(problem, "solver.method")
    if case.step is None:
        problem = "is missing; a stationary state belongs to learners with a step h, such as 0.05"
        raise InputError(problem, "learning.step")
    if case.method == "fipy":
        return case.replace({"solver.method": "fipy", "solver.diffusion": True})
    return case.using("kinetic")


def _kinetic_run(case: Case, state: StationaryState, progress: Progress) -> Solution:
    solution = solve(case, progress=progress)
    histories = {}
    for name, history in solution.histories.items():
        goal = state.strategies[name], state.variances[name]
        gaps = np.abs(_moments(history)[:, -1] - goal).max(axis=1)
        if gaps.max() > WORST_ERROR:
            mend = 'solve up to a given time instead, with method "kinetic" or "agents"'
            raise RunError(f"{_not_settled(solution, state)}; {mend}")
        histories[name] = _with_larger_last_errors(history, gaps + state.error)
    return replace(solution, histories=histories)


def _run_with_diffusion(
    case: Case, state: StationaryState, states: list[StationaryState], progress: Progress
) -> Solution:
    mend = 'set solver.method = "kinetic", and remove the other keys of [solver]'
    is_default_grid = case.solver.cells is None
    if is_default_grid and case.max_action_count > 2:
        # A finer grid would take many minutes, for the sake of the way there.
        case = case.replace({"solver.cells": 32})
    end = case.time.end
    if case.times[-2] < 0.85 * end:  # Across so long an interval, a change says nothing of the end.
        case = case.replace({"time.snapshots": np.append(case.times, 0.9 * end)})
    solution = solve(case, progress=progress)

    # This equation has states of its own, which only lie near the kinetic ones. So arrival, and
    # the way that is left, are judged by the change between the last two snapshots.
    play = np.hstack(_last_play(solution))
    nearest = min(states, key=lambda other: np.abs(np.hstack(other.play) - play).max())
    interval = solution.times[-1] - solution.times[-2]
    histories = {}
    for name, history in solution.histories.items():
        changes = np.ptp(_moments(history)[:, -2:], axis=1).max(axis=1)
        if nearest is not state or changes[0] > NEARBY:
            raise RunError(f"{_not_settled(solution, state)}; {mend}")
        # Twice the tail of the geometric series that the last change begins.
        way_left = 2 * changes / np.expm1(state.rate * interval)
        histories[name] = _with_larger_last_errors(history, way_left)
    error = max(h.mean_error[-1] for h in histories.values() if h.mean_error is not None)
    if error > WORST_ERROR and is_default_grid:
        raise RunError(f"the default grid may be off by {error:.2g}; {mend}")
    return replace(solution, histories=histories)


def _moments(history: History) -> Floats:
    """`[mean or variance, time, action]`."""
    return np.array([history.mean_strategy, history.strategy_variance])


def _with_larger_last_errors(history: History, more: Floats) -> History:
    """`more` is added to the last error of the mean, and to that of the variance."""
    assert history.mean_error is not None and history.variance_error is not None
    errors = np.array([history.mean_error, history.variance_error])
    errors[:, -1] += more
    return replace(history, mean_error=errors[0], variance_error=errors[1])


def _last_play(solution: Solution) -> list[Floats]:
    means = [history.mean_strategy[-1] for history in solution.histories.values()]
    return solution.case.encounters[-1].play(means)


def _not_settled(solution: Solution, state: StationaryState) -> str:
    found, expected = format_strategies(_last_play(solution)), format_strategies(state.play)
    return (
        f"at t = {solution.times[-1]:g} this equation has m = {found}, and has not settled by the "
        f"learners' stable state {expected}"
    )
