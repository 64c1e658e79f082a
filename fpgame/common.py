"""Array and callback types that the whole package shares."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

Progress: TypeAlias = Callable[[float], None]
"""Called now and then with the fraction of the work that is done."""


def silent(fraction: float) -> None:
    """The `Progress` that shows nothing."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a stage that takes the whole from `start` to `end`."""
    return lambda fraction: progress(start + (end - start) * fraction)


def read_only(values: ArrayLike) -> Floats:
    """Copy `values` into an array that nobody can change."""
    array = np.array(values, dtype=np.float64, order="C")
    array.flags.writeable = False
    return array
