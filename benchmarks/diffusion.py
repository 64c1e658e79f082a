"""The equation with diffusion beside the agents that would give m just as accurately.

The equation's error is measured against long agent runs. One population then gets the size at which
its root-mean-square error is the same. Run as `python benchmarks/diffusion.py` on an idle machine.
"""

import time

from fpgame.io.case_file import load_case
from fpgame.solvers.dispatch import solve
from fpgame.studies.converge import converge

STUDIES = {
    "residuals": ([0.1, 0.05, 0.025], [16, 40, 120], 64),
    "three-cycle": ([0.1, 0.05], [16, 24], 32),
}
"""The steps, the replicates of 100,000 agents that measure each error, and the default cells."""


def seconds(case):
    """Processor time, the shorter of two runs so that compiling is left out."""
    timings = []
    for _ in range(2):
        start = time.process_time()
        solve(case, density=False)
        timings.append(time.process_time() - start)
    return min(timings)


def main():
    print(
        "case         h      error of m           equation  agents as accurate    equation/agents"
    )
    for name, (steps, replicates, cells) in STUDIES.items():
        case = load_case(name, {"solver.cells": cells, "time.snapshots": 2})
        for level in converge(case, steps, [100_000], replicates=replicates).levels:
            error, stepped = level.diffusion.mean, case.replace({"learning.step": level.step})
            count = round(level.agent_count * (level.noise.value / error.value) ** 2)
            equation = seconds(stepped.replace({"solver.diffusion": True}))
            agents = seconds(stepped.replace({"solver.method": "agents", "agents.count": count}))
            print(
                f"{name:11}  {level.step:<5}  {error.value:.1e} ± {error.half_width:.1e}  "
                f"{equation:8.2f} s  {count:9,} in {agents:.3f} s  {equation / agents:10.1f}"
            )


if __name__ == "__main__":
    main()
