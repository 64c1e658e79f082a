"""A second `fpgame run`, figure and export included, beside importing the libraries alone."""

import subprocess
import sys
import tempfile
import time

TARGET = 3
REPEATS = 5
COMMANDS = {
    "import FiPy, numba, xarray, pyplot": ["-c", "import fipy, numba, xarray, matplotlib.pyplot"],
    "fpgame run residuals": ["-m", "fpgame", "run", "residuals"],
    "fpgame --help": ["-m", "fpgame", "--help"],
}


def seconds(arguments, folder):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as folder:
        # The commands take turns, and the first round fills the caches.
        rounds = [
            [seconds(arguments, folder) for arguments in COMMANDS.values()]
            for _ in range(1 + REPEATS)
        ]
    best = [min(times) for times in zip(*rounds[1:], strict=True)]
    for name, taken in zip(COMMANDS, best, strict=True):
        print(f"{name:36}{taken:6.2f} s")
    print(f"run / imports: {best[1] / best[0]:.2f} (target: at most {TARGET})")


if __name__ == "__main__":
    main()
