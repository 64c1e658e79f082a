"""`equilibria` on Q-learners, whose slow modes are the hard case, and on ever more groups.

Run as `python benchmarks/equilibria.py` on an idle machine. It fails if a target is missed.
"""

import sys
import time
import timeit
import tracemalloc

import numpy as np

import fpgame

COUNTS = (8, 16, 32, 64)
HAWK_DOVE = fpgame.Case(
    game=[[1, 4], [2, 2]],
    learning={"rule": "q-learning", "beta": 1.43, "step": 0.05},
    initial={"shape": "point", "center": 0},
    time={"end": 1},
)


def seconds(case, repeats):
    """The shortest of several runs, so that compiling is left out."""
    timer = timeit.Timer(lambda: fpgame.equilibria(case), timer=time.process_time)
    return min(timer.repeat(repeats, number=1))


def megabytes(case):
    tracemalloc.start()
    fpgame.equilibria(case)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def with_groups(count, step):
    """Types of Harley's learners who differ in how fast they forget."""
    decays = np.linspace(0.5, 1.5, count)
    groups = {f"g{k}": {"learning": {"memory_decay": decay}} for k, decay in enumerate(decays)}
    return fpgame.load_case("residuals", {"learning.step": step}).replace({"groups": groups})


def main():
    ratio = seconds(HAWK_DOVE, 3) / seconds(fpgame.load_case("kinetic"), 3)
    print(f"Q-learners in hawk–dove take {ratio:.2f} times as long as `kinetic` (target: 2)")
    misses = ratio > 2
    for step, counts in (None, COUNTS), (0.1, COUNTS[:-1]):
        cases = [with_groups(count, step) for count in counts]
        for unit, costs in [
            ("s", [seconds(case, 1) for case in cases]),
            ("MB", [megabytes(case) for case in cases]),
        ]:
            power = np.polyfit(np.log(counts), np.log(costs), 1)[0]
            shown = ", ".join(f"{cost:.3g}" for cost in costs)
            print(f"step {step}, {counts} groups: {shown} {unit}; power {power:.2f} (target: 2)")
            misses |= power > 2
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
