"""Where points run: in processes on this machine, or on the workers of a Dask scheduler."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from functools import lru_cache
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from fpgame.errors import InputError, RunError
from fpgame.model.case import Case
from fpgame.studies.sweep.point import Outcome
from fpgame.studies.sweep.worker_start import follow_parent

if TYPE_CHECKING:
    from distributed import Client


class Task(NamedTuple):
    """A point of the sweep, the key under which it is saved, and its case."""

    point: int
    key: str
    case: Case


Work: TypeAlias = Callable[[Case, int], Outcome]
"""Solves a case on so many threads."""
Finished: TypeAlias = Generator[tuple[Task, Outcome], None, None]

WAITING_PER_WORKER = 4
"""Only so many points are handed out ahead, which keeps memory flat however many there are."""
CONNECT_SECONDS, FIRST_WORKER_SECONDS = 10, 120
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
CRASH: Outcome = {"failure": "its worker died, perhaps for lack of memory"}


def run_locally(work: Work, tasks: Iterator[Task], cores: int | None) -> Finished:
    """Yield each task and its outcome as it finishes. One core, or one task, stays in process."""
    from loky import cpu_count

    cores = cores or cpu_count()
    first = list(islice(tasks, cores))
    tasks, processes = chain(first, tasks), len(first)
    if processes <= 1:
        yield from ((task, work(task.case, cores)) for task in tasks)
        return
    threads = cores // processes
    while lost := (yield from _until_a_crash(work, tasks, processes, threads)):
        # A crash takes all running points with it. Run alone, each shows whether it was the cause.
        suspects = iter(lost)
        while culprits := (yield from _until_a_crash(work, suspects, 1, threads)):
            yield culprits[0], CRASH


def run_on_cluster(work: Work, tasks: Iterator[Task], address: str) -> Finished:
    """Yield each task and its outcome as it finishes. Dask reruns what a lost worker had."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError("a scheduler needs Dask; install fpgame's extra `cluster`") from None
    try:
        get_address_host_port(address)  # A Client with a malformed address hangs at exit.
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
            executor = client.get_executor(pure=False)
            window = _cluster_window(client)
            for task, future in _completed(executor, work, tasks, 1, window):
                crashed = isinstance(future.exception(), KilledWorker)
                yield task, CRASH if crashed else future.result()
        except Exception as error:
            raise RunError(
                f"the cluster at {address} failed ({str(error) or type(error).__name__}); "
                "mend that and run the sweep again, which resumes it"
            ) from error


def _cluster_window(client: "Client") -> Callable[[], int]:
    """How many points to hand out. It is asked again each second, since workers come and go."""

    @lru_cache(maxsize=1)
    def during(second: int) -> int:
        return WAITING_PER_WORKER * max(1, sum(client.nthreads().values()))

    return lambda: during(int(time.monotonic()))


def _until_a_crash(
    work: Work, tasks: Iterator[Task], processes: int, threads: int
) -> Generator[tuple[Task, Outcome], None, list[Task]]:
    """Yield outcomes, and return the tasks that were lost when a process died."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        processes, env=ONE_THREAD, initializer=follow_parent, initargs=(os.getpid(),)
    )
    window = 1 if processes == 1 else WAITING_PER_WORKER * processes
    lost: list[Task] = []
    try:
        for task, future in _completed(pool, work, tasks, threads, lambda: 0 if lost else window):
            if isinstance(future.exception(), BrokenExecutor):
                lost.append(task)
            else:
                yield task, future.result()
    finally:
        pool.shutdown(kill_workers=True)
    return lost


def _completed(
    executor: Executor, work: Work, tasks: Iterator[Task], threads: int, window: Callable[[], int]
) -> Iterator[tuple[Task, Future[Outcome]]]:
    """Keep `window()` tasks submitted, and yield each with its future when that is done."""
    running: dict[Future[Outcome], Task] = {}
    while True:
        for task in islice(tasks, max(0, window() - len(running))):
            try:
                future = executor.submit(work, task.case, threads)
            except BrokenExecutor as error:
                future = Future()
                future.set_exception(error)
            running[future] = task
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future
