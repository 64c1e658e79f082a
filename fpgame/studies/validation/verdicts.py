"""Running checks, judging them, and reporting."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from fpgame.common import Floats, Progress, silent
from fpgame.errors import InputError, RunError
from fpgame.io.report import Block, Heading, write_report
from fpgame.io.table import Table
from fpgame.plots.validation import check_figure
from fpgame.studies.validation.measure import MIN_REPLICATES, Lab, Reading
from fpgame.studies.validation.suite import Check, Claim, load_suite

LISTED_VALUES = 12
"""The report lists each value of a check that has at most this many."""


@dataclass(frozen=True, eq=False)
class Verdict:
    """The outcome of a check. Of its values, the one nearest to failing stands for all."""

    check: Check
    readings: dict[str, Reading]
    values: Floats
    """Rows of measured value, expected value and tolerance, the worst first."""
    seconds: float
    problem: str = ""
    """Why nothing could be compared, if so."""

    @property
    def measured(self) -> float:
        return float(self.values[0, 0])

    @property
    def expected(self) -> float:
        return float(self.values[0, 1])

    @property
    def tolerance(self) -> float:
        return float(self.values[0, 2])

    @property
    def passed(self) -> bool:
        return bool(_strain(self.check.claim, self.values).max() <= 1)

    def summary(self) -> dict[str, object]:
        """The entry of the JSON output."""
        claim = self.check.claim
        keys = ["measured", "expected", "tolerance", "passed", "problem", "seconds"]
        words = {"name": claim.name, "claim": claim.claim, "source": claim.source}
        relation = "equals" if claim.at_least is None else "at least"
        return words | {"relation": relation} | {key: getattr(self, key) for key in keys}

    def rows(self) -> Iterator[list[object]]:
        """A row for each value."""
        claim = self.check.claim
        for row, strain in zip(self.values, _strain(claim, self.values), strict=True):
            measured, expected, tolerance = row.tolist()
            wanted = f"{expected:.6g}" if claim.at_least is None else f"≥ {expected:.6g}"
            result = "pass" if strain <= 1 else "FAIL"
            off = float(f"{measured - expected:.2g}")
            yield [claim.name, measured, wanted, off, float(f"{tolerance:.2g}"), result]


@dataclass(frozen=True, eq=False)
class Validation:
    """The verdicts on a suite."""

    verdicts: list[Verdict]
    seed: int

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def conclusion(self) -> str:
        failed = [verdict.check.name for verdict in self.verdicts if not verdict.passed]
        count = f"{len(self.verdicts) - len(failed)} of {len(self.verdicts)} checks pass"
        return f"{count} (seed {self.seed})." + (f" Failed: {', '.join(failed)}." if failed else "")

    def table(self) -> Table:
        """One row for each check."""
        return _table([next(verdict.rows()) for verdict in self.verdicts])

    def summary(self) -> dict[str, object]:
        """The JSON output."""
        checks = [verdict.summary() for verdict in self.verdicts]
        return {"passed": self.passed, "seed": self.seed, "checks": checks}

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file with the claim, the source, the values and a figure of each check."""
        write_report(path, "Validation of fpgame", self._blocks())

    def _blocks(self) -> Iterator[Block]:
        yield self.conclusion
        yield "Where a check has several values, this table shows the one nearest to failing."
        yield self.table()
        for topic, verdicts in groupby(self.verdicts, lambda verdict: verdict.check.topic):
            yield Heading(topic)
            for verdict in verdicts:
                claim = verdict.check.claim
                yield f"{claim.name}: {claim.claim}"
                yield f"Expected from: {claim.source} {verdict.problem}"
                rows = list(verdict.rows())
                yield _table(rows if len(rows) <= LISTED_VALUES else rows[:1])
                if charts := {label: reading.chart for label, reading in verdict.readings.items()}:
                    yield check_figure(claim.name, charts, verdict.values[:, 1])


def validate(
    suite: str | Path | Sequence[Check] = "quick", seed: int = 0, progress: Progress = silent
) -> Validation:
    """Run a suite, or the checks that `load_suite` gave. `seed` is added to every check's own."""
    if seed < 0:
        raise InputError("must be 0 or more", "seed")
    checks = load_suite(suite) if isinstance(suite, str | Path) else suite
    lab, verdicts = Lab(seed), []
    for done, check in enumerate(checks, 1):
        try:
            verdicts.append(_judge(check, lab))
        except InputError as error:
            raise InputError(f"check {check.name!r}: {error}") from None
        progress(done / len(checks))
    return Validation(verdicts, seed)


def _judge(check: Check, lab: Lab) -> Verdict:
    began, readings, problem = time.perf_counter(), {}, ""
    try:
        readings = {label: measure.take(lab) for label, measure in check.measures.items()}
        values = _compared(check.claim, list(readings.values()))
    except RunError as error:
        values, problem = np.full((1, 3), np.nan), f"Not measured: {error}"
    worst_first = np.argsort(-_strain(check.claim, values), kind="stable")
    return Verdict(check, readings, values[worst_first], time.perf_counter() - began, problem)


def _compared(claim: Claim, readings: list[Reading]) -> Floats:
    def joined(name: str) -> Floats:
        parts = [np.asarray(getattr(reading, name), dtype=float) for reading in readings]
        return np.concatenate(parts, axis=None)

    measured = joined("values")
    stated = claim.expected if claim.at_least is None else claim.at_least
    expected = joined("reference") if stated is None else np.array(stated)
    if not measured.size or expected.shape not in ((), measured.shape):
        raise RunError(f"expected {expected.size} values, and found {measured.tolist()}")
    tolerance = (claim.tolerance or 0) + (claim.relative_tolerance or 0) * np.abs(expected)
    if claim.standard_errors is not None:
        if any(reading.standard_error is None for reading in readings):
            problem = (
                f"needs a random measurement with at least {MIN_REPLICATES} replicates or runs"
            )
            raise InputError(problem, "standard_errors")
        tolerance = tolerance + claim.standard_errors * joined("standard_error")
    return np.column_stack(np.broadcast_arrays(measured, expected, tolerance))


def _strain(claim: Claim, values: Floats) -> Floats:
    """Above 1 where a value fails, as one that is not finite does."""
    measured, expected, tolerance = values.T
    with np.errstate(all="ignore"):
        if claim.at_least is None:
            strain = np.where(measured == expected, 0, np.abs(measured - expected) / tolerance)
        else:
            shortfall = expected - tolerance - measured
            strain = np.where(shortfall > 0, 2 + shortfall, shortfall)
    return np.where(np.isfinite(values).all(axis=1), strain, np.inf)


def _table(rows: list[list[object]]) -> Table:
    return Table(["check", "measured", "expected", "off by", "tolerance", "result"], rows)
