"""Stopping a run whose mass meets a wall that the true population would not meet."""

import numpy as np

from fpgame.errors import RunError
from fpgame.solvers.finite_volume.marcher import Marcher

ABSORBED = 1e-3
"""With diffusion, the mass allowed in the cells along an axis that absorbs (μrᵢ = 0)."""
PILED_UP = 0.2
"""The same along any axis: beyond it the density there is a spike that no cell resolves."""


def mass_at_edge(marcher: Marcher) -> float:
    """How much mass has met the edge of a fixed domain, the axes aside."""
    domain = marcher.case.solver.domain
    if domain is None or not marcher.case.solver.diffusion:
        return marcher.held_back
    layers = marcher.grid.marginals(marcher.masses)[:, [0, -1]]
    return max(marcher.held_back, float(layers[np.array(domain) > 0].sum()))


def check_axes(marcher: Marcher) -> None:
    """Raise once diffusion collects mass on an axis, which real agents never reach."""
    case, placement = marcher.case, marcher.placement
    on_axis = placement[:, -1] <= placement.diagonal() * (1 + 1e-9)
    collected = marcher.grid.marginals(marcher.masses)[:, 0] * on_axis
    allowed = np.where(case.learning.memory_decay * case.residuals > 0, PILED_UP, ABSORBED)
    if np.any(collected > allowed):
        action = np.argmax(collected / allowed)
        raise RunError(
            f"at t = {marcher.time:.4g} more than {allowed[action]:.1%} of the mass has collected "
            f"where the stimulus of action {case.actions[action]!r} is zero. That axis absorbs "
            "under the diffusion equation if memory_decay × residual is small against the step, "
            'although agents never reach it. Turn solver.diffusion off; for finite h use "agents"'
        )
