"""How long the equation with diffusion takes to become stationary."""

import numpy as np

from fpgame.errors import InputError, RunError
from fpgame.model.case import Case
from fpgame.solvers.finite_volume.checked import DIFFUSION_CELLS
from fpgame.solvers.finite_volume.march import moments, visit

TOLERANCE = 1e-5
"""The mean and the standard deviation of λ are stationary once they stay within this."""
WINDOW = 2.0
"""The time between looks, in units of 1/μ."""
MAX_WINDOWS = 512


def settling_time(case: Case) -> float:
    """March on a coarse grid until the moments have stood still for the last quarter of the run."""
    decay = case.learning.memory_decay
    if decay == 0 or not case.residuals.all():
        raise InputError(
            "a stationary density exists only if memory_decay and every residual are positive",
            "learning",
        )
    times = WINDOW / decay * np.arange(1, MAX_WINDOWS + 1)
    cells = DIFFUSION_CELLS[case.action_count][0] // 2
    history, swings = [], []
    for marcher in visit(case, cells, times, guarded=False):
        mean, variance = moments(marcher)
        history.append([mean, np.sqrt(variance)])
        looks = len(history)
        swings.append(np.ptp(history[3 * looks // 4 - 1 :], axis=0).max())
        if looks >= 8 and swings[-1] < TOLERANCE:
            return marcher.time
        if looks >= 128 and swings[-1] > 0.9 * swings[looks // 2]:
            break
    raise RunError(
        f"the population has not settled by t = {marcher.time:.4g}: its moments still swing by "
        f"{swings[-1]:.1g}. It may cycle for ever; `fpgame equilibria` tells"
    )
