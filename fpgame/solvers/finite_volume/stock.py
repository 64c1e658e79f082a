"""Schemes `upwind` and `van-leer`: FiPy's own explicit convection terms."""

from typing import Any

import numpy as np

from fpgame.common import Floats
from fpgame.solvers.finite_volume.fipy_import import fipy
from fpgame.solvers.finite_volume.stencil import Grid

COURANT = {"upwind": 0.8, "van-leer": 0.4}
"""The share of a cell that may flow out in one step. Van Leer turns negative above 0.5."""


class StockScheme:
    """Steps a FiPy variable with one of FiPy's terms."""

    def __init__(self, name: str, grid: Grid, density: Any) -> None:
        term = fipy.ExplicitUpwindConvectionTerm if name == "upwind" else fipy.VanLeerConvectionTerm
        self.courant = COURANT[name]
        self._grid, self._density = grid, density
        self._velocity = fipy.FaceVariable(mesh=grid.fipy_mesh, rank=1)
        self._equation = fipy.TransientTerm() + term(coeff=self._velocity) == 0

    def advance(self, flows: Floats, step: float) -> None:
        """One step with these volume flows through the faces."""
        vectors = self._grid.face_vectors
        self._velocity.setValue(self._tamed(flows, step) * vectors / (vectors**2).sum(axis=0))
        self._density.updateOld()
        # Under FiPy's default tolerance a step that changes little is silently skipped.
        solver = fipy.LinearLUSolver(tolerance=1e-14)
        self._equation.solve(var=self._density, dt=step, solver=solver)

    def _tamed(self, flows: Floats, step: float) -> Floats:
        """Slow the outflow of empty cells, which do not limit the step, to a stable rate."""
        stencil = self._grid.stencil
        outward = np.maximum(stencil.signs * flows[stencil.faces], 0)
        excess = step * outward.sum(axis=1) / stencil.volumes / (1.25 * self.courant)
        cells, sides = np.nonzero(outward * (excess > 1)[:, None])
        tamed = flows.copy()
        tamed[stencil.faces[cells, sides]] /= excess[cells]
        return tamed
