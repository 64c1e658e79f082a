"""One `solve` for every method."""

from fpgame.common import Progress, silent
from fpgame.model.case import Case
from fpgame.model.solution import Solution


def solve(case: Case, progress: Progress = silent, *, density: bool = True) -> Solution:
    """Solve `case` by its method. With `density` false only the moments are sure to be kept."""
    match case.method:
        case "fipy":
            from fpgame.solvers.finite_volume.checked import solve_on_grid

            return solve_on_grid(case, progress)
        case "characteristics":
            from fpgame.solvers.characteristics import solve_by_characteristics

            return solve_by_characteristics(case, progress, density=density)
        case "agents":
            from fpgame.solvers.agents import simulate

            return simulate(case, progress, density=density)
