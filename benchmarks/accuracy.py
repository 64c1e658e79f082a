"""The errors of default solves on the examples that have an independent solution.

Run as `python benchmarks/accuracy.py`.
"""

import json
from pathlib import Path

import numpy as np

import fpgame
from fpgame.studies.refine.distances import Exact

REFERENCE = Path(__file__).parents[1] / "tests/solvers/reference_moments.json"


def main():
    print("| example | `characteristics`: m | `fipy`: m | variance | L1 of the density |")
    print("|---|---|---|---|---|")
    for name, expected in json.loads(REFERENCE.read_text()).items():
        case, mean = fpgame.load_case(name), expected["mean_strategy"]
        traced = fpgame.solve(case.using("characteristics"), density=False)
        row = [f"`{name}`", f"{np.abs(traced.mean_strategy[-1] - mean).max():.0e}", "", "", ""]
        if case.method == "fipy":
            grid = fpgame.solve(case)
            ratios = grid.strategy_variance[-1] / expected["strategy_variance"]
            row[2] = f"{np.abs(grid.mean_strategy[-1] - mean).max():.0e}"
            row[3] = f"{np.abs(ratios - 1).max():.2%}"
            row[4] = f"{Exact(case).distance(grid).l1:.1e}" if grid.resolved[-1] else "not resolved"
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
