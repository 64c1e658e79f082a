"""The kinetic solver beside the agents and the equation with diffusion, on `residuals` at h = 0.05.

Run as `python benchmarks/kinetic.py` on an idle machine. All times are processor time.
"""

import time
import timeit

import fpgame

AGENTS, STANDARD_ERROR = 100_000, 1e-5


def seconds(changes, density=True):
    """The shortest of several solves, so that compiling is left out."""
    case = fpgame.load_case("residuals", {"learning.step": 0.05} | changes)
    timer = timeit.Timer(lambda: fpgame.solve(case, density=density), timer=time.process_time)
    return min(timer.repeat(4, number=1))


def main():
    moments, whole = (seconds({"solver.method": "kinetic"}, density) for density in (False, True))
    variance = fpgame.solve(fpgame.load_case("kinetic"), density=False).strategy_variance[-1, 0]
    needed = variance / STANDARD_ERROR**2
    agents = seconds({"agents.count": AGENTS, "agents.replicates": 1}, False) * needed / AGENTS
    print(f"{'kinetic, the moments':48}{moments:8.3f} s")
    print(f"{'kinetic, with the density':48}{whole:8.3f} s")
    for label, taken, ours in [
        (f"{needed:.1e} agents, for a standard error of {STANDARD_ERROR:.0e}", agents, moments),
        ("diffusion", seconds({"solver.diffusion": True}), whole),
    ]:
        print(f"{label:48}{taken:8.3f} s  {taken / ours:7.1f} times as long")


if __name__ == "__main__":
    main()
