"""The numba decorators, so that every kernel is cached and keeps its type annotations."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return cast(Callable[P, R], numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Paste a helper into the kernels that call it, so that its array arguments cost nothing."""
    return cast(Callable[P, R], numba.njit(inline="always", error_model="numpy")(function))
