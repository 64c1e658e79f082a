"""Sharing work among the cores. Kernels release the GIL, so threads are enough."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, cached_property
from typing import Any, TypeVar

import numba

Part = TypeVar("Part")
Result = TypeVar("Result")

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count() -> int:
    """How many threads may run kernels: all cores, but for NUMBA_NUM_THREADS or a limit."""
    return int(_thread_limit.get() or numba.config.NUMBA_NUM_THREADS)


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Keep the solvers in this block to `count` threads, since others run beside them."""
    token = _thread_limit.set(count)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def on_all_cores(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """The results in the order of the `parts`. `work` must not call this function in turn."""
    if len(parts) <= 1 or thread_count() == 1:
        return [work(part) for part in parts]
    context = copy_context()  # It holds NumPy's `errstate`.
    pool = _pool(os.getpid(), thread_count())
    return list(pool.map(lambda part: context.copy().run(work, part), parts))


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Starting threads anew would cost as much as a part. A forked process has none of the old."""
    return ThreadPoolExecutor(threads)


class _SerialBlas(ContextDecorator):
    """Keeps BLAS to one thread within a function or a block.

    NumPy and SciPy each bring a BLAS, and numba calls SciPy's. Their idle threads spin, so where
    the two are used in turn they fight for the cores, and take up to forty times as long.

    The limit holds for the whole process. So the first thread to come sets it, and the last to
    leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(self._libraries.limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()

    @cached_property
    def _libraries(self) -> Any:
        """Only those that are loaded can be found."""
        import scipy.linalg  # noqa: F401
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()


serial_blas = _SerialBlas()
