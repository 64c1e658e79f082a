"""Dormand and Prince's method 8(5,3), compiled around the equations of the nodes.

SciPy's own stepper spends far longer in Python than a few hundred nodes need for a step
(`benchmarks/characteristics.py`). Its tableau is borrowed from a file that SciPy does not
document, here and nowhere else, and a test holds them to the conditions of their order.
"""

import runpy
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fpgame.common import Floats
from fpgame.compiled import borrowing, outlined, subroutine
from fpgame.solvers.characteristics.equations import NodeSystem, clear, polynomial, rates, step_at

STAGE_COUNT = 16
END_STAGE = 12
"""It lies at the step's end, and is the next step's first. Later stages serve to interpolate."""
POWER_COUNT = 8
"""The interpolant has degree 7."""

# The rows of a work array: each stage's rates, and then these.
TRIAL, BEFORE, FIFTH_ORDER_ERROR, THIRD_ORDER_ERROR = range(STAGE_COUNT, STAGE_COUNT + 4)
WORK_ROWS = STAGE_COUNT + 4
# The entries of a clock: the last step's start, the time, the next step's length, and the end.
LAST_TIME, TIME, NEXT_STEP, END_TIME = range(4)


class Tableau(NamedTuple):
    weights: Floats
    """`[stage, earlier stage]`. The row `END_STAGE` makes the step."""
    offsets: Floats
    errors: Floats
    """The weights of the two estimates, of fifth and of third order."""
    interpolant: Floats
    """The weight of each stage at the fraction θ of a step, `[rising power of θ, stage]`."""


def scipy_tableau() -> Tableau:
    # To import `scipy.integrate` for these numbers would take a tenth of a whole `fpgame run`.
    table = runpy.run_path(str(files("scipy") / "integrate/_ivp/dop853_coefficients.py"))
    weights = table["A"]

    # Hairer's dense output is θ (r₀ + (1 − θ)(r₁ + θ (r₂ + …))). This multiplies it out.
    whole = weights[END_STAGE]
    first, last = np.eye(STAGE_COUNT)[[0, END_STAGE]]
    interpolant = np.zeros((POWER_COUNT, STAGE_COUNT))
    factor = Polynomial([1])
    for index, term in enumerate([whole, first - whole, 2 * whole - first - last, *table["D"]]):
        factor *= Polynomial([0, 1] if index % 2 == 0 else [1, -1])
        interpolant[: index + 2] += np.outer(factor.coef.astype(float), term)
    return Tableau(weights, table["C"], np.array([table["E5"], table["E3"]]), interpolant)


_WEIGHTS, _OFFSETS, _ERRORS, _INTERPOLANT = scipy_tableau()


def error_scale(value: Floats) -> Floats:
    """What a tolerance is a share of. It is absolute for a small unknown, and then relative."""
    return 1 + np.abs(value) / 10


_error_scale = subroutine(error_scale)


@borrowing
def advance(
    system: NodeSystem,
    now: Floats,
    work: Floats,
    clock: Floats,
    tolerance: float,
    due: Floats,
    shown: Floats,
    knots: Floats,
    powers: Floats,
    extremes: Floats,
) -> tuple[int, int]:
    """Step until `shown` holds the unknowns at the times `due`, or `knots` is full, or the end.

    Each step leaves its end in `knots` and the mean strategies within it in `powers`, and widens
    `extremes[least or greatest, unknown]`. Returns how many times were shown and how many steps
    taken, which is −1 if the steps have shrunk to nothing.
    """
    means = system.means.reshape(-1)
    first_mean = len(now) - len(means)
    filled = taken = 0
    if clock[TIME] == 0:
        rates(system, 0.0, now, work[END_STAGE])
        _copy(means, now[first_mean:])
    while True:
        time = clock[TIME]
        while filled < len(due) and due[filled] <= time:
            if due[filled] == time:
                _copy(now, shown[filled])
            else:
                _interpolate(work, clock[LAST_TIME], time, due[filled], shown[filled])
            filled += 1
        if 0 < filled == len(due) or taken == len(knots) or time == clock[END_TIME]:
            return filled, taken

        _copy(work[END_STAGE], work[0])
        error = np.inf
        until = time
        while error > 1:
            until = min(time + clock[NEXT_STEP], clock[END_TIME])
            if until == time:
                return filled, -1
            _stages(system, time, until - time, now, work, 1, END_STAGE + 1)
            error = _error(until - time, now, work, tolerance)[0]
            clock[NEXT_STEP] = (until - time) * _growth(error)
        _copy(now, work[BEFORE])
        _copy(work[TRIAL], now)
        _copy(means, now[first_mean:])  # The integrated means must not drift from the true ones.
        _widen(extremes[0], extremes[1], now)

        _stages(system, time, until - time, work[BEFORE], work, END_STAGE + 1, STAGE_COUNT)
        _dense_output(work, first_mean, until - time, powers[taken])
        knots[taken] = until
        taken += 1
        clock[LAST_TIME] = time
        clock[TIME] = until


@borrowing
def trace_back(
    system: NodeSystem,
    batches: Floats,
    work: Floats,
    starts: Floats,
    tolerances: Floats,
    limits: Floats,
    floors: Floats,
) -> None:
    """Take `batches[batch, unknown]` of one group, which meets a given play, from `starts` to 0.

    A node whose coordinates leave `limits[lower or upper, action]` becomes NaN. So does one whose
    proportional states sum to less than `floors[step of the play]`.
    """
    nodes = system.blocks[0].nodes
    for batch in range(len(batches)):
        now = batches[batch]
        time = starts[batch]
        step = time / 2
        rates(system, time, now, work[0])
        while True:
            remaining = _drop_strays(system, now, limits, floors[step_at(system.play.knots, time)])
            if remaining == 0 or time <= 0:
                break
            until = max(time - step, 0.0)
            _stages(system, time, until - time, now, work, 1, END_STAGE + 1)
            error, worst = _error(until - time, now, work, tolerances[batch])
            step = (time - until) * _growth(error)
            if error <= 1:
                time = until
                _copy(work[TRIAL], now)
                _copy(work[END_STAGE], work[0])
            elif step < 1e-11 * time:
                now[worst % nodes] = np.nan  # It has run into a singularity.


@outlined
def _drop_strays(system: NodeSystem, now: Floats, limits: Floats, floor: float) -> int:
    """Turn the nodes that are out of bounds into NaN, and count the others."""
    actions = limits.shape[1]
    nodes = system.blocks[0].nodes
    remaining = 0
    for node in range(nodes):
        is_inside = True
        total = 0.0
        for k in range(actions):
            z = now[k * nodes + node]
            is_inside &= limits[0, k] <= z <= limits[1, k]
            if floor > 0:
                total += np.exp(z) - system.shifts[0, k]
        if is_inside and total >= floor:
            remaining += 1
        else:
            for k in range(actions + 1):
                now[k * nodes + node] = np.nan
    return remaining


@outlined
def _stages(
    system: NodeSystem, time: float, step: float, now: Floats, work: Floats, first: int, stop: int
) -> None:
    """Fill in these stages' rates. The last one's unknowns are left in `work[TRIAL]`."""
    for stage in range(first, stop):
        _copy(now, work[TRIAL])
        for earlier in range(stage):
            _add(step * _WEIGHTS[stage, earlier], work[earlier], work[TRIAL])
        rates(system, time + _OFFSETS[stage] * step, work[TRIAL], work[stage])


@outlined
def _error(step: float, now: Floats, work: Floats, tolerance: float) -> tuple[float, int]:
    """The error of a step as a multiple of the `tolerance`, and the unknown that errs the most."""
    clear(work[FIFTH_ORDER_ERROR : THIRD_ORDER_ERROR + 1])
    for stage in range(END_STAGE + 1):
        _add(step / tolerance * _ERRORS[0, stage], work[stage], work[FIFTH_ORDER_ERROR])
        _add(step / tolerance * _ERRORS[1, stage], work[stage], work[THIRD_ORDER_ERROR])
    # Sizes are kept between 1e-100 and 1e100, so that their squares are numbers.
    fifth = 1e-100
    third = 0.0
    worst = 0
    for index in range(len(now)):
        if not np.isnan(now[index]):
            share = 1 / _error_scale(now[index])
            size = share * abs(work[FIFTH_ORDER_ERROR, index])
            if not size <= fifth:  # A step that gives NaN is the worst of all.
                fifth = size if size < 1e100 else 1e100
                worst = index
            third = max(third, min(1e100, share * abs(work[THIRD_ORDER_ERROR, index])))
    # Hairer's blend of the two behaves like an estimate of eighth order.
    return fifth**2 / np.sqrt(fifth**2 + third**2 / 100), worst


@subroutine
def _growth(error: float) -> float:
    """The usual controller: the next step over this one."""
    return float(min(max(0.85 * error ** (-1 / 8), 0.2), 6.0))


@outlined
def _interpolate(work: Floats, start: float, end: float, time: float, out: Floats) -> None:
    """The unknowns at a `time` within the last step."""
    _copy(work[BEFORE], out)
    for stage in range(STAGE_COUNT):
        weight = polynomial(_INTERPOLANT[:, stage], (time - start) / (end - start))
        _add((end - start) * weight, work[stage], out)


@outlined
def _dense_output(work: Floats, first: int, step: float, powers: Floats) -> None:
    """The last step's interpolant of the unknowns from `first` on, as rising `powers`."""
    clear(powers)
    _copy(work[BEFORE, first:], powers[0])
    for power in range(1, POWER_COUNT):
        for stage in range(STAGE_COUNT):
            _add(step * _INTERPOLANT[power, stage], work[stage, first:], powers[power])


# numba's own array arithmetic would allocate, and its assignment of slices is slow.


@outlined
def _add(weight: float, source: Floats, target: Floats) -> None:
    if weight != 0:
        for index in range(len(source)):
            target[index] += weight * source[index]


@outlined
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@outlined
def _widen(least: Floats, greatest: Floats, values: Floats) -> None:
    for index in range(len(values)):
        least[index] = min(least[index], values[index])
        greatest[index] = max(greatest[index], values[index])
