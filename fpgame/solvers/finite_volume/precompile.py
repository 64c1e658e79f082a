"""A first run compiles the grid's kernels in a second process, while it compiles its check.

numba compiles on one thread only. The kernels come back through the cache on disk, so if anything
goes wrong over there, they are simply compiled here.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

from fpgame.compiled import on_compiling
from fpgame.model.case import Case
from fpgame.solvers.finite_volume.domains import start_stepper
from fpgame.threads import thread_count


@contextmanager
def compiling_ahead(case: Case) -> Iterator[None]:
    """If this block has anything to compile, the kernels of a moving grid compile meanwhile."""
    processes: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        if processes or thread_count() == 1 or case.solver.is_fixed:
            return
        import cloudpickle

        # -P keeps the user's folder off the path.
        command = [sys.executable, "-P", "-c", f"import {__name__} as this; this.take_a_step()"]
        with suppress(OSError, TypeError, pickle.PicklingError), TemporaryFile() as file:
            cloudpickle.dump(case, file)
            file.seek(0)
            quiet = subprocess.DEVNULL
            processes.append(subprocess.Popen(command, stdin=file, stdout=quiet, stderr=quiet))

    try:
        with on_compiling(start):
            yield
        for process in processes:
            process.wait()
    finally:
        for process in processes:
            process.kill()
            process.wait()


def take_a_step() -> None:
    """On the case from standard input. The kernels are the same for any number of cells."""
    case = pickle.load(sys.stdin.buffer)
    start_stepper(case, dict.fromkeys(case.groups, 4)).advance(case.time_scale / 100)
