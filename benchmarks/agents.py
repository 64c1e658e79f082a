"""The agent simulator beside a plain numba loop, on two cores, and its memory at N = 10⁷.

Run as `python benchmarks/agents.py` on an idle machine.
"""
# ruff: noqa: NPY002

import subprocess
import sys
import time

import numba
import numpy as np

from fpgame.io.case_file import load_case
from fpgame.solvers.agents import simulate

STEP = 0.05
REPEATS = 3
PEAK_MEMORY = """
import resource, fpgame
changes = {"solver.method": "agents", "learning.step": 0.2, "agents.count": 10**7}
fpgame.solve(fpgame.load_case("residuals", changes))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@numba.njit
def plain_two_actions(stimuli, payoffs, decay, residuals, step, games):
    """The process as one would first write it, with no calls and no temporary arrays."""
    count = len(stimuli)
    for _ in range(games):
        first, second = np.random.randint(count), np.random.randint(count - 1)
        second += second >= first
        own = int(np.random.random() * (stimuli[first, 0] + stimuli[first, 1]) >= stimuli[first, 0])
        total = stimuli[second, 0] + stimuli[second, 1]
        other = int(np.random.random() * total >= stimuli[second, 0])
        for action in range(2):
            stimuli[first, action] += decay * step * (residuals[action] - stimuli[first, action])
            stimuli[second, action] += decay * step * (residuals[action] - stimuli[second, action])
        stimuli[first, own] += step * payoffs[own, other]
        stimuli[second, other] += step * payoffs[other, own]


@numba.njit(inline="always")
def plain_choice(stimuli, agent):
    total = 0.0
    for action in range(stimuli.shape[1]):
        total += stimuli[agent, action]
    threshold = np.random.random() * total
    for action in range(stimuli.shape[1] - 1):
        threshold -= stimuli[agent, action]
        if threshold < 0:
            return action
    return stimuli.shape[1] - 1


@numba.njit
def plain_any_actions(stimuli, payoffs, decay, residuals, step, games):
    count, size = stimuli.shape
    for _ in range(games):
        first, second = np.random.randint(count), np.random.randint(count - 1)
        second += second >= first
        own, other = plain_choice(stimuli, first), plain_choice(stimuli, second)
        for action in range(size):
            stimuli[first, action] += decay * step * (residuals[action] - stimuli[first, action])
            stimuli[second, action] += decay * step * (residuals[action] - stimuli[second, action])
        stimuli[first, own] += step * payoffs[own, other]
        stimuli[second, other] += step * payoffs[other, own]


def make_case(actions, count, games, replicates=1):
    changes = {
        "learning.step": STEP,
        "agents.count": count,
        "agents.replicates": replicates,
        "time.end": 2 * STEP * games / count,
        "time.snapshots": 2,
    }
    if actions > 2:
        changes |= {
            "game.payoffs": np.random.default_rng(0).uniform(1, 4, (actions, actions)),
            "learning.residuals": 0.2,
            "initial.center": [1] * actions,
            "initial.half_width": 0.5,
        }
    return load_case("residuals", changes)


def best_time(job, clock=time.process_time):
    """The shortest of a few runs, which leaves compilation out."""
    seconds = []
    for _ in range(REPEATS):
        start = clock()
        job()
        seconds.append(clock() - start)
    return min(seconds)


def games_per_second(actions, count):
    """The plain loop alone, and a whole `simulate` with its start and its moments."""
    case = make_case(actions, count, games=10**8)
    stimuli, games = case.initial.sample(np.random.default_rng(0), count), 5 * 10**6
    rule = case.payoffs, case.learning.memory_decay, case.residuals, STEP
    plain_loop = plain_two_actions if actions == 2 else plain_any_actions
    plain = games / best_time(lambda: plain_loop(stimuli, *rule, games))
    return plain, 10**8 / best_time(lambda: simulate(case, density=False))


def main():
    print("actions  agents     plain loop  fpgame  ratio   (million games a second, one core)")
    for actions in (2, 5):
        for count in (10**3, 10**5, 10**6):
            plain, ours = games_per_second(actions, count)
            rates = f"{plain / 1e6:10.1f}  {ours / 1e6:6.1f}  {ours / plain:5.1f}"
            print(f"{actions:7}  {count:<9,}  {rates}")

    case = make_case(2, 10**5, games=2 * 10**7, replicates=16)
    one, two = (
        best_time(lambda k=k: simulate(case, density=False, threads=k), time.perf_counter)
        for k in (1, 2)
    )
    print(f"16 replicates: {one:.2f} s on one core, {two:.2f} s on two, ratio {one / two:.2f}")

    peak = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY]))
    megabytes = peak / 1e6 * (1 if sys.platform == "darwin" else 1024)
    print(f"N = 10,000,000 with histogram and cloud: peak memory {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
