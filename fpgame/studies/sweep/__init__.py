"""Solve a case for every combination of some of its keys' values."""

from fpgame.studies.sweep.study import sweep, sweep_table

__all__ = ["sweep", "sweep_table"]
