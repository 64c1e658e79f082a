"""Measurements that come from studies: orders of convergence, and the stationary spread."""

from typing import Annotated, Literal

import numpy as np

from fpgame.errors import RunError
from fpgame.model.section import Whole, any_case
from fpgame.plots.validation import Chart, Curve
from fpgame.solvers.dispatch import stationary
from fpgame.studies.refine import refine
from fpgame.studies.validation.measure import CaseMeasure, Lab, Reading, over_runs, telling

GridQuantity = Literal["order", "error"]


class Refine(CaseMeasure):
    """The `order` of the density's L1 error on the finest `cells`, or that `error` itself."""

    cells: tuple[Whole, ...]
    quantity: Annotated[GridQuantity, any_case(GridQuantity, "quantity")] = "order"

    def take(self, lab: Lab) -> Reading:
        study = lab.run(refine, self.case, cells=self.cells)
        (levels,) = study.levels.values()
        if (order := study.order()).value is None:
            raise RunError(f"the study finds no order: {order.flag or 'too few levels'}")
        distances = {level.cells: level.change or level.error for level in levels}
        errors = {cells: distance.l1 or 0.0 for cells, distance in distances.items() if distance}
        cells, l1 = np.array(list(errors.items())).T
        curves = [
            Curve("measured", cells, l1, dots=True),
            Curve(f"order {order.value:.2f}", cells, l1[-1] * (cells[-1] / cells) ** order.value),
        ]
        label = "L1 change to the next grid" if study.by_changes else "L1 error of the density"
        chart = Chart("cells along each axis", label, curves, "log", "log")
        return Reading(order.value if self.quantity == "order" else l1[-1], chart)


class Stationary(CaseMeasure):
    """The stationary Var λ of the diffusion equation, against agents in the run's second half."""

    has_reference = True

    def take(self, lab: Lab) -> Reading:
        variance = telling(lab.run(stationary, self.case).strategy_variance[-1])
        agents = lab.moments(self.case.using("agents"))
        assert agents.replicate_variances is not None
        late = agents.times >= agents.times[-1] / 2
        reference, error = over_runs(telling(agents.replicate_variances[:, late].mean(axis=1)))
        curves = [
            Curve("agents", agents.times, telling(agents.strategy_variance), dots=True),
            Curve("stationary density", agents.times[[0, -1]], [variance, variance]),
        ]
        return Reading(variance, Chart("time t", "Var λ", curves), reference, error)
