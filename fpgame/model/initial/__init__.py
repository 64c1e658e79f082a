"""Initial populations: the shapes of the `[initial]` table, and any callable density."""

from fpgame.model.initial.atoms import Point, Samples
from fpgame.model.initial.base import Initial, InitialDensity
from fpgame.model.initial.callable import Density
from fpgame.model.initial.mixture import Mixture, shape_of, to_initial
from fpgame.model.initial.products import Bump, Gaussian, Uniform

__all__ = [
    "Bump",
    "Density",
    "Gaussian",
    "Initial",
    "InitialDensity",
    "Mixture",
    "Point",
    "Samples",
    "Uniform",
    "shape_of",
    "to_initial",
]
