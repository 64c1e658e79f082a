"""Method `fipy` as users get it: every run is checked, and a default grid is refined as needed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fpgame.common import Bools, Floats, Progress, silent
from fpgame.errors import RunError
from fpgame.model.case import Case
from fpgame.model.series import GridSeries
from fpgame.model.solution import Solution
from fpgame.solvers import characteristics
from fpgame.solvers.finite_volume.march import check_size, is_fixed, march

DEFAULT_CELLS = {2: (64, 128, 256), 3: (32, 64)}
"""By the number of actions: the cells along each axis that are tried in turn."""
MEAN_TOLERANCE = 2e-4
"""A default grid must get m right to this, and λ's standard deviation to this plus 2%."""
SPREAD_TOLERANCE = 0.02
DIFFUSION_ALLOWANCE = 3
"""The equation with diffusion is itself off by O(h²), so its grid may err this much more."""
MOST_SMEARING = 2.0
"""A density that takes up this many times its true volume is not resolved."""
MOST_SHIFT = 0.25
"""Nor is one that lies this many of its standard deviations away from its true place."""

Checked = tuple[Solution, float]
"""A solution with its `mean_error`, and its largest error as a multiple of the tolerance."""


class GridTooCoarse(RunError):
    """No default grid is accurate enough."""


def solve_on_grid(case: Case, progress: Progress = silent) -> Solution:
    """Solve by finite volumes, and estimate the error by an independent run."""
    solver = case.solver
    ladder = (solver.cells,) if solver.cells else DEFAULT_CELLS[case.action_count]
    check_size(case, ladder[0])
    is_automatic = not solver.cells and solver.scheme == "muscl" and not is_fixed(case)
    if solver.diffusion:
        run = _checked_by_coarsening(case, progress)
    else:
        run = _checked_by_characteristics(case, progress, is_automatic)
    for cells in ladder:
        solution, excess = run(cells)
        if excess <= 1 or not is_automatic:
            return solution
        if not excess <= (ladder[-1] / cells) ** 2.5:
            break
    raise GridTooCoarse(
        f"with {cells} cells along each axis the moments miss their tolerance {excess:.2g} times "
        f"over; {_other_ways(case)}"
    )


def _other_ways(case: Case) -> str:
    method = "agents" if case.solver.diffusion else "characteristics"
    return f'use solver.method = "{method}", or set solver.cells to take a grid as it is'


def _checked_by_characteristics(
    case: Case, progress: Progress, is_automatic: bool
) -> Callable[[int], Checked]:
    exact = characteristics.moments(case, case.times, tolerance=MEAN_TOLERANCE / 20)
    bounded_steps = case.time.end / (case.solver.time_step or np.inf)
    usual_steps = len(exact.step_times) + len(case.times) + bounded_steps

    def run(cells: int) -> Checked:
        steps = 0

        def watch(fraction: float) -> None:
            nonlocal steps
            steps += 1
            if is_automatic and steps > cells * usual_steps:
                raise GridTooCoarse(f"the grid cannot follow this density; {_other_ways(case)}")
            progress(fraction)

        solution = march(case, cells, watch)
        error, excess = _differences(solution, exact.mean, exact.variance)
        assert solution.grid is not None
        resolved = solution.resolved & _is_faithful(solution.grid, exact)
        return replace(solution, resolved=resolved, mean_error=error + exact.error), excess

    return run


def _checked_by_coarsening(case: Case, progress: Progress) -> Callable[[int], Checked]:
    def run(cells: int) -> Checked:
        solution = march(case, cells, progress)
        coarse = march(case, max(5 * cells // 8, 3), guarded=False)
        error, excess = _differences(solution, coarse.mean_strategy, coarse.strategy_variance)
        richardson = 1 / ((8 / 5) ** 2 - 1)
        mean_error = np.maximum.accumulate(richardson * error)
        return replace(solution, mean_error=mean_error), richardson * excess / DIFFUSION_ALLOWANCE

    return run


def _differences(solution: Solution, mean: Floats, variance: Floats) -> tuple[Floats, float]:
    """The difference in m at each time, and the largest difference over its tolerance."""
    means = np.abs(solution.mean_strategy - mean).max(axis=1)
    spreads = np.abs(np.sqrt(solution.strategy_variance) - np.sqrt(variance))
    allowed = MEAN_TOLERANCE + SPREAD_TOLERANCE * np.sqrt(variance)
    return means, float(np.max([means.max() / MEAN_TOLERANCE, (spreads / allowed).max()]))


def _is_faithful(grid: GridSeries, exact: characteristics.Moments) -> Bools:
    """For each time, whether the density is neither smeared nor out of place."""
    # The entropy −∫ f log f is the logarithm of the volume that a density takes up.
    in_unit = -(grid.mass * np.log(np.maximum(grid.mass / grid.mesh.volumes, 1e-300))).sum(axis=1)
    smearing = in_unit + np.linalg.slogdet(grid.axes).logabsdet - exact.expansion

    centres = grid.mesh.centroids
    mean = grid.mass @ centres
    squares = np.tensordot(grid.mass, centres[:, :, None] * centres[:, None], 1)
    covariance = squares - mean[:, :, None] * mean[:, None]
    gap = (
        np.linalg.solve(grid.axes, (exact.mean_stimuli - grid.origin)[..., None]) - mean[..., None]
    )
    shift = (gap.mT @ np.linalg.pinv(covariance) @ gap).ravel()
    return np.asarray((smearing - smearing[0] < np.log(MOST_SMEARING)) & (shift < MOST_SHIFT**2))
