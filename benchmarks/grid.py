"""Method `fipy`: on examples, other rules and societies, hard cases, large grids and all cores.

Run as `python benchmarks/grid.py [PART ...]` on an idle machine. The figures are processor times.
The two of a ratio are taken in turn, so that a change in the machine's pace hits both.
"""

import math
import sys
import time
import timeit
import tracemalloc
from pathlib import Path

import numba
import numpy as np

import fpgame
from fpgame.numerics.exponential import exp
from fpgame.threads import limited_threads, thread_count

ROOT = Path(__file__).parents[1]
RESIDUALS = fpgame.load_case("residuals")


def seconds(case):
    start = time.process_time()
    with limited_threads(1):
        fpgame.solve(case)
    return time.process_time() - start


def ratio(case, reference, repeats=5):
    times = np.min([(seconds(case), seconds(reference)) for _ in range(repeats)], axis=0)
    return times[0] / times[1]


def peak_memory(case):
    tracemalloc.start()
    fpgame.solve(case)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def examples():
    for name, repeats in [("residuals", 15), ("residuals-long", 3), ("three-cycle", 2)]:
        case = fpgame.load_case(name)
        print(f"{name}: {min(seconds(case) for _ in range(repeats)):.3f} s")


def rules():
    same = RESIDUALS.replace({"learning": {"rule": "q-learning", "beta": 1}})
    print(f"Q-learning over Harley, both on `residuals`: {ratio(same, RESIDUALS):.2f} (at most 2)")
    example = ratio(fpgame.load_case("q-learning"), RESIDUALS)
    print(f"the example `q-learning` over `residuals`: {example:.2f}")


def societies():
    def types(count):
        decays = np.linspace(0.5, 0.4, count)
        groups = {f"type {k}": {"learning": {"memory_decay": d}} for k, d in enumerate(decays)}
        return RESIDUALS.replace({"groups": groups})

    def matches(players):
        # The payoffs of `residuals`, averaged over the opponents, so that the solution is the same.
        first = np.linspace(0, 1, players)
        table = np.array(RESIDUALS.game.payoffs) @ [first, 1 - first]
        return RESIDUALS.replace({"game": {"players": players, "payoffs_by_count": table}})

    memory = peak_memory(RESIDUALS)
    for word, build, counts in [("groups", types, (2, 4, 16)), ("players", matches, (3, 10, 40))]:
        for count in counts:
            case = build(count)
            slower, larger = ratio(case, RESIDUALS, 3), peak_memory(case) / memory
            print(f"{count} {word}: {slower:.2f} times the time, {larger:.2f} times the memory")


def hard_cases():
    for name, example, target in [("slow-two", "residuals", 40), ("slow-three", "three-cycle", 10)]:
        case = fpgame.load_case(ROOT / f"tests/data/faults/{name}.toml")
        found = ratio(case, fpgame.load_case(example), 2)
        print(f"{name}: {found:.1f} solves of `{example}` (at most {target})")
    long, short = (RESIDUALS.replace({"time.end": spans / 0.5}) for spans in (1e6, 100))
    print(f"`residuals` to μt = 10⁶ over μt = 100: {ratio(long, short, 2):.2f} (at most 3)")


def large_grid(actions, cells):
    generator = np.random.default_rng(actions)
    return fpgame.Case(
        game=generator.uniform(0, 3, (actions, actions)),
        learning={"memory_decay": 0.3, "residuals": [0.1] * actions},
        initial=fpgame.Bump(center=generator.uniform(1, 2, actions), half_width=0.4),
        time={"end": 3},
        solver={"method": "fipy", "cells": cells},
    )


def large_grids():
    """Whole solves with 21 snapshots. These times are by the clock on the wall."""
    for actions, cells in [(2, 512), (3, 64), (4, 24), (5, 16), (6, 10)]:
        fpgame.solve(large_grid(actions, 6))  # It compiles.
        case, count = large_grid(actions, cells), cells**actions
        taken = []
        for threads in (1, thread_count()):
            started = time.perf_counter()
            with limited_threads(threads):
                steps = fpgame.solve(case).steps
            taken.append(time.perf_counter() - started)
        alone, together = taken
        print(
            f"{cells}^{actions} cells: {alone:.2f} s, {1e9 * alone / count / steps:.0f} ns for a "
            f"cell and step; {alone / together:.2f} times as fast on {thread_count()} cores; "
            f"{peak_memory(case) / count:.0f} bytes for a cell (at most 250)",
            flush=True,
        )


def exponential():
    """Ours stays only while it beats the library's in a compiled loop."""

    def nanoseconds(function):
        @numba.njit(error_model="numpy")
        def fill(arguments, values):
            for index in range(len(arguments)):
                values[index] = function(arguments[index])

        arrays = np.linspace(-20, 0, 1000), np.empty(1000)
        return 1e3 * min(timeit.repeat(lambda: fill(*arrays), timer=time.process_time, number=1000))

    ours, library = nanoseconds(exp), nanoseconds(math.exp)
    print(f"exp: {ours:.1f} ns, {library / ours:.1f} times as fast as `math.exp` (at least 1.5)")


if __name__ == "__main__":
    asked = sys.argv[1:]
    for part in (examples, rules, societies, hard_cases, large_grids, exponential):
        if not asked or part.__name__ in asked:
            part()
