"""Method `agents`: the stochastic process itself. It shares no formula with the equation."""

from fpgame.solvers.agents.simulation import simulate

__all__ = ["simulate"]
