"""A whole problem: the game, the learners, where they start, and how to solve."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainValidator, model_validator

from fpgame.common import Floats
from fpgame.errors import InputError
from fpgame.games.game import MAX_MAGNITUDE
from fpgame.model.initial import Initial, to_initial
from fpgame.model.initial.base import per_action
from fpgame.model.learning import Learning
from fpgame.model.overrides import with_overrides
from fpgame.model.section import Section
from fpgame.model.settings import Agents, Method, Solver, Time
from fpgame.model.symmetric_game import SymmetricGame, to_symmetric_game


class Case(Section):
    """An immutable, valid problem. Each section is an object, or a dictionary of its keys."""

    game: Annotated[SymmetricGame, PlainValidator(to_symmetric_game)]
    learning: Learning = Learning()
    initial: Annotated[Initial, PlainValidator(to_initial)]
    time: Time
    solver: Solver = Solver()
    agents: Agents = Agents()

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A copy with keys such as `"time.end"` or `"game.payoffs[0][1]"` changed.

        None removes a key.
        """
        return self.from_table(with_overrides(self.table(), changes))

    def using(self, method: Method) -> Self:
        """The same population under another method, without the diffusion term."""
        return self.replace({"solver.method": method, "solver.diffusion": False})

    @property
    def action_count(self) -> int:
        return len(self.game.payoffs)

    @property
    def actions(self) -> tuple[str, ...]:
        return self.game.actions or tuple(str(k + 1) for k in range(self.action_count))

    @property
    def payoffs(self) -> Floats:
        """A, with the baseline added."""
        return self.game.matrix

    @property
    def residuals(self) -> Floats:
        """r, one for each action."""
        return per_action(self.learning.residuals, self.action_count, "learning.residuals").copy()

    @property
    def method(self) -> Method:
        """The method asked for, or else the default for this case."""
        solver = self.solver
        on_a_grid = solver.diffusion or solver.is_fixed
        if solver.method is not None:
            return solver.method
        if on_a_grid or (self.action_count <= 3 and self.initial.has_density):
            return "fipy"
        return "characteristics"

    @property
    def time_scale(self) -> float:
        """Roughly the time in which the initial stimuli change by their own size."""
        size = np.sum(self.initial.bounds) / 2
        forgetting = self.learning.memory_decay * (size + self.residuals.sum())
        speed = np.abs(self.payoffs).max() + forgetting
        return float(size / speed) if speed else self.time.end

    @property
    def times(self) -> Floats:
        """The times of the snapshots. The last is the end."""
        end, snapshots = self.time.end, self.time.snapshots
        if isinstance(snapshots, tuple):
            return np.union1d(snapshots, [end])
        if self.time.spacing == "linear":
            return np.linspace(0, end, snapshots)
        first = min(self.time_scale / 10, end / 100)
        return np.append(0.0, np.geomspace(end, first, snapshots - 1)[::-1])

    @model_validator(mode="after")
    def _is_a_valid_problem(self) -> Self:
        self.game.normal_form()  # Now, and not when the figure needs it after a long run.
        if self.initial.action_count != self.action_count:
            raise InputError(
                f"has {self.initial.action_count} stimuli for each agent, but the game has "
                f"{self.action_count} actions; give one for each",
                "initial",
            )
        if not 1 / MAX_MAGNITUDE <= self.initial.bounds[1].max() <= MAX_MAGNITUDE:
            sizes = f"{1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}"
            raise InputError(
                f"needs a largest stimulus between {sizes}; change the units", "initial"
            )
        self._check_stimuli_stay_positive()
        if self.solver.diffusion:
            self._check_diffusion()
        if self.method == "fipy":
            self._check_grid()
        step, decay = self.learning.step, self.learning.memory_decay
        if (self.solver.diffusion or self.method == "agents") and step and decay * step >= 1:
            raise InputError(f"must be below 1/memory_decay = {1 / decay:g}", "learning.step")
        return self

    def _check_stimuli_stay_positive(self) -> None:
        floor = self.learning.memory_decay * self.residuals + np.min(self.game.payoffs, axis=1)
        needed = float(f"{-floor.min():.15g}")
        if self.game.baseline < needed:
            raise InputError(
                f"the payoffs of action {self.actions[floor.argmin()]!r} can turn its stimulus "
                f"negative; set game.baseline = {needed + 0:.15g} or more (this changes the "
                "dynamics, so it is never done for you)",
                "game.baseline",
            )

    def _check_diffusion(self) -> None:
        for unsupported, problem in [
            (self.method != "fipy", 'needs solver.method = "fipy"'),
            (self.action_count > 3, "needs two or three actions"),
            (not self.initial.has_density, "needs an initial density, such as a narrow bump"),
            (self.agents.matching != "pairs", 'holds only for agents.matching = "pairs"'),
            (self.solver.mesh is not None, "needs a grid; use solver.domain, not solver.mesh"),
            (self.solver.grading != 1, "needs a uniform grid; remove solver.grading"),
            (self.learning.step is None, "needs the learning step h; add learning.step"),
        ]:
            if unsupported:
                raise InputError(f"{problem}, or turn it off", "solver.diffusion")

    def _check_grid(self) -> None:
        count, solver, mend = self.action_count, self.solver, 'use "characteristics" or "agents"'
        if count > 3:
            raise InputError(f"FiPy's meshes stop at three actions; {mend}", "solver.method")
        if not self.initial.has_density:
            raise InputError(f"a grid cannot hold points or samples; {mend}", "solver.method")
        if solver.domain is not None and len(solver.domain) != count:
            raise InputError(f"needs {count} ranges, one for each action", "solver.domain")
        if solver.mesh is not None and solver.mesh.dimension != count:
            problem = f"has {solver.mesh.dimension} dimensions; {count} actions need {count}"
            raise InputError(problem, "solver.mesh")
