"""Method `fipy` as users get it: every run is checked, and a default grid is refined as needed."""

from dataclasses import replace

import numpy as np

from fpgame.common import Floats, Progress, silent
from fpgame.errors import RunError
from fpgame.model.case import Case
from fpgame.model.series import GridSeries
from fpgame.model.solution import Solution
from fpgame.solvers import characteristics
from fpgame.solvers.finite_volume.march import is_fixed, march

DEFAULT_CELLS = {2: (64, 128, 256), 3: (32, 64)}
"""By the number of actions: the cells along each axis that are tried in turn."""
WANTED, TOLERATED = 2e-4, 2e-3
"""Errors of the mean and the standard deviation of λ: to stop refining, and to give an answer."""
MOST_SMEARING = 2.0
"""A density that takes up this many times its true volume is not resolved."""


def solve_on_grid(case: Case, progress: Progress = silent) -> Solution:
    """Solve by finite volumes, and estimate the error by an independent run."""
    solver = case.solver
    ladder = (solver.cells,) if solver.cells else DEFAULT_CELLS[case.action_count]
    is_automatic = not solver.cells and solver.scheme == "muscl" and not is_fixed(case)
    coarser = None
    for cells in ladder:
        solution = march(case, cells, progress)
        if solver.diffusion:
            mean_error, spread_error = _against_coarser(solution, coarser, cells)
            coarser = solution
        else:
            solution, mean_error, spread_error = _against_characteristics(solution)
        error = max(mean_error.max(), spread_error.max())
        if error <= WANTED or not is_automatic:
            break
    if is_automatic and not error <= TOLERATED:
        other = "agents" if solver.diffusion else "characteristics"
        raise RunError(
            f"with {cells} cells along each axis the moments are still off by about {error:.1g}; "
            f'use solver.method = "{other}", or set solver.cells to accept a grid as it is'
        )
    return replace(solution, mean_error=mean_error)


def _differences(solution: Solution, mean: Floats, variance: Floats) -> Floats:
    spreads = np.sqrt(solution.strategy_variance) - np.sqrt(variance)
    return np.asarray(np.abs([solution.mean_strategy - mean, spreads]).max(axis=2))


def _against_characteristics(solution: Solution) -> tuple[Solution, Floats, Floats]:
    exact = characteristics.moments(solution.case, solution.times, tolerance=1e-5)
    mean_error, spread_error = _differences(solution, exact.mean, exact.variance)
    assert solution.grid is not None
    smearing = _entropy(solution.grid) - exact.expansion
    is_sharp = smearing - smearing[0] < np.log(MOST_SMEARING)
    solution = replace(solution, resolved=solution.resolved & is_sharp)
    return solution, mean_error + exact.error, spread_error


def _against_coarser(solution: Solution, coarser: Solution | None, cells: int) -> Floats:
    """Richardson's estimate, for an order of only 1.6 because the axes can spoil the second."""
    case = solution.case
    if is_fixed(case):
        case = case.replace({"solver.edge_tolerance": 0.1})
    try:
        coarser = coarser or march(case, max(cells // 2, 3))
    except RunError:
        return np.ones((2, len(solution.times)))
    return _differences(solution, coarser.mean_strategy, coarser.strategy_variance) / 2


def _entropy(grid: GridSeries) -> Floats:
    """−∫ f log f at each time: the logarithm of the volume that the density takes up."""
    in_unit = -(grid.mass * np.log(np.maximum(grid.mass / grid.mesh.volumes, 1e-300))).sum(axis=1)
    return np.asarray(in_unit + np.linalg.slogdet(grid.axes).logabsdet)
