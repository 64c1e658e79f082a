"""Validation: suites of checks, each of which measures something that theory predicts."""

from fpgame.studies.validation.suite import Check, load_suite
from fpgame.studies.validation.verdicts import Validation, Verdict, validate

__all__ = ["Check", "Validation", "Verdict", "load_suite", "validate"]
