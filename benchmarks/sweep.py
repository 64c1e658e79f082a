"""A 32×32 sweep by characteristics on one core and on two, and its memory. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time

TARGET = 1.7


def run(side, cores):
    """The seconds that the whole command takes, and the peak megabytes of its largest process."""
    command = [
        *[sys.executable, "-m", "fpgame", "sweep", "residuals"],
        *["--set", "solver.method=characteristics"],
        *["--vary", f"learning.memory_decay=0.05:2:{side}:log"],
        *["--vary", f"game.payoffs[0][1]=1:4:{side}"],
    ]
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("the sweep failed")
        return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    if len(os.sched_getaffinity(0)) < 2:
        raise SystemExit("this needs two cores")
    results = {}
    for side, cores in [(4, 2), (32, 2), (32, 1)]:
        results[side, cores] = seconds, megabytes = run(side, cores)
        print(f"{side:2}×{side:<2} on {cores} cores: {seconds:6.1f} s, {megabytes:4.0f} MB")
    print(f"two cores / one: {results[32, 1][0] / results[32, 2][0]:.2f} (target: {TARGET})")
    print(f"memory for 64 times the points: {results[32, 2][1] / results[4, 2][1]:.2f} times")


if __name__ == "__main__":
    main()
