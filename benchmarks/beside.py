"""This checkout's solves, commands and folders beside those of any other revision.

Run as `python benchmarks/beside.py REVISION [solves] [commands]` on an idle machine. The two take
turns, so that a change in the machine's pace hits both. Solves use one core, and commands all.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
ONE_CORE = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
SOLVES = [
    ("residuals", 256),
    ("q-learning", 256),
    ("three-cycle", 64),
    ("three-cycle", None),
    ("q-learning", None),
]
SOLVE = """
import timeit, fpgame
case = fpgame.load_case({name!r}).replace({{"solver.cells": {cells}}})
solution = fpgame.solve(case)
last = solution.snapshot(-1)
exact = fpgame.ExactDensity(case).at(last.stimuli, last.time, 1e-8)
mean = fpgame.solve(case.replace({{"solver": {{"method": "characteristics"}}}})).mean_strategy
print(min(timeit.repeat(lambda: fpgame.solve(case), number=1, repeat=3)))
print(abs(solution.mean_strategy - mean).max(), abs(last.density - exact) @ last.volumes)
"""


def python(source, arguments, folder, **variables):
    environment = os.environ | {"PYTHONPATH": str(source)} | variables
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)


def solves(sources, folder):
    for name, cells in SOLVES:
        script = ["-c", SOLVE.format(name=name, cells=cells)]
        runs = [python(each, script, folder, **ONE_CORE).split() for each in sources * 2]
        theirs, ours = np.array(runs, float).reshape(2, 2, 3).min(axis=0)
        print(
            f"{name}, {cells or 'default'} cells: {ours[0]:.3f} s against {theirs[0]:.3f}, "
            f"{theirs[0] / ours[0]:.1f} times as fast; error of m {ours[1]:.2e} against "
            f"{theirs[1]:.2e}, in L1 {ours[2]:.2e} against {theirs[2]:.2e}",
            flush=True,
        )


def seconds_and_bytes(source, command, folder, **variables):
    started = time.perf_counter()
    python(source, ["-m", "fpgame", *command.split()], folder, **variables)
    seconds = time.perf_counter() - started
    size = sum(file.stat().st_size for file in (folder / "results").rglob("*") if file.is_file())
    shutil.rmtree(folder / "results")
    return seconds, size


def commands(sources, folder):
    def report(label, theirs, ours):
        print(
            f"{label}: {ours[0]:.2f} s against {theirs[0]:.2f}, {ours[0] / theirs[0]:.2f} of the "
            f"time and {ours[1] / theirs[1]:.2f} of the disk",
            flush=True,
        )

    firsts = [
        seconds_and_bytes(each, "run residuals", folder, NUMBA_CACHE_DIR=str(folder / f"cache{k}"))
        for k, each in enumerate(sources)
    ]
    report("a first `run residuals`", *firsts)
    for command, repeats in [
        ("run residuals", 6),
        ("run three-cycle", 2),
        ("run q-learning", 2),
        ("refine three-cycle", 3),
        ("converge residuals", 3),
    ]:
        runs = [seconds_and_bytes(each, command, folder) for each in sources * repeats]
        report(f"`{command}`", *np.reshape(runs, (repeats, 2, 2)).min(axis=0))


def main(revision, asked):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = folder / "other.zip"
        subprocess.run(["git", "archive", "-o", archive, revision, "fpgame"], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, folder / "other")
        for part in (solves, commands):
            if not asked or part.__name__ in asked:
                part([folder / "other", ROOT], folder)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
