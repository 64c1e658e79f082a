"""What `run` and `export` say about a solution."""

from pathlib import Path

import numpy as np

from fpgame.cli.terminal import print_json, show
from fpgame.io.table import Table
from fpgame.model.solution import Solution

ROUGH_MEAN = 1e-3
"""A grid whose error in m exceeds this is too coarse for the moments as well as for the shape."""

_EQUATIONS = {
    "first-order": "first order, the limit of small learning steps",
    "diffusion": "with the diffusion term of a finite learning step",
    "none": "none; the stochastic process itself",
}


def report_solution(
    solution: Solution, folder: Path, as_json: bool, stationary: bool = False
) -> None:
    """Print the final state, how it was found and how far to trust it."""
    if as_json:
        print_json(_final_state(solution) | {"stationary": stationary, "folder": folder})
        return
    moments = solution.mean_strategy[-1], solution.strategy_variance[-1]
    rows = list(zip(solution.case.actions, *moments, strict=True))
    when = f"{'Stationary by' if stationary else 'At'} t = {solution.times[-1]:g}"
    show(
        Table(["action", "mean strategy", "variance"], rows, when),
        "",
        f"method    {_method(solution)}",
        f"equation  {_EQUATIONS[solution.equation]}",
        f"error     {_error(solution)}",
        f"density   {_density(solution)}",
        f"files     {folder} (see overview.png; open density.pvd in ParaView)",
    )


def _final_state(solution: Solution) -> dict[str, object]:
    series = {
        "time": solution.times,
        "mean_strategy": solution.mean_strategy,
        "strategy_variance": solution.strategy_variance,
        "mass": solution.mass,
        "resolved": solution.resolved,
        "mean_error": solution.mean_error,
        "variance_error": solution.variance_error,
        "mean_standard_error": solution.mean_standard_error,
        "variance_standard_error": solution.variance_standard_error,
    }
    state: dict[str, object] = {
        "method": solution.method,
        "equation": solution.equation,
        "actions": solution.case.actions,
        "steps": solution.steps,
    }
    state |= {name: values[-1] for name, values in series.items() if values is not None}
    if solution.min_density is not None:
        state["min_density"] = solution.min_density
    elif solution.cloud is not None and solution.cloud.log_density is not None:
        state["min_density"] = np.exp(solution.cloud.log_density.min())
    return state


def _method(solution: Solution) -> str:
    if solution.method == "agents":
        agents = solution.case.agents
        runs = f", {agents.replicates} runs" if agents.replicates > 1 else ""
        return f"agents ({agents.count:,} agents, {solution.steps:,} games{runs})"
    if solution.grid is not None and solution.method == "fipy":
        scheme, cells = solution.case.solver.scheme, solution.grid.mesh.cell_count
        return f"fipy ({scheme}, {cells:,} cells, {solution.steps:,} steps)"
    return f"{solution.method} ({solution.steps:,} steps)"


def _error(solution: Solution) -> str:
    if solution.mean_standard_error is not None:
        caveat = ", taking agents as independent" * (solution.case.agents.replicates == 1)
        return f"standard error {solution.mean_standard_error[-1].max():.1e} in the mean{caveat}"
    if solution.mean_error is not None and solution.variance_error is not None:
        mean, variance = solution.mean_error[-1], solution.variance_error[-1]
        return f"about {mean:.1e} in the mean, {variance:.1e} in the variance"
    return "not estimated; `fpgame refine` measures it"


def _density(solution: Solution) -> str:
    if solution.grid is None:
        return "known at points only; the exported cells are a histogram of them"
    if solution.method == "agents":
        return "a histogram of the agents"
    if (least := solution.min_density or 0) < 0:
        return f"NEGATIVE in places, down to {least:.2g}; the scheme muscl never is"
    if solution.resolved.all():
        return "resolved at every snapshot"
    missed = np.flatnonzero(~solution.resolved)
    error = solution.mean_error if solution.method == "fipy" else None
    is_rough = error is not None and error.max() > ROUGH_MEAN
    verdict = "the moments are rough too: raise solver.cells" if is_rough else "the moments hold"
    return (
        f"unresolved at {len(missed)} of {len(solution.times)} snapshots, first at "
        f"t = {solution.times[missed[0]]:.4g}; those show cell averages, and {verdict}"
    )
