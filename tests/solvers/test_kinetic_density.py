"""The kinetic equation's density and cloud."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta, binom, poisson

from fpgame import Case, InputError, load_case, solve
from fpgame.numerics.remap import remap
from fpgame.results.history import History
from fpgame.solvers.accuracy import with_error_of_the_mean
from fpgame.threads import limited_threads

LEARNERS = Path(__file__).parents[1] / "data/learners"
EXPECTED = json.loads((LEARNERS / "expected.json").read_text(encoding="utf-8"))
KINETIC = {"solver.method": "kinetic", "time.snapshots": 2}


def own_moments(solution):
    end = solution.snapshot(-1)
    return solution.group.rule.moments(end.stimuli, end.mass)


@pytest.mark.parametrize("matching", ["pairs", "rounds"])
@pytest.mark.parametrize("name", EXPECTED)
def test_the_learners_cases(name, matching):
    solution = solve(load_case(LEARNERS / f"{name}.toml", KINETIC | {"agents.matching": matching}))
    for group, own in solution.groups.items():
        expected = EXPECTED[name][matching].get(group, EXPECTED[name][matching])
        mean, variance = own_moments(own)
        if name == "cross":
            noise = np.sqrt(variance[0] / len(own.cloud.weights))
            assert own.grid is None and own.cloud.stimuli.sum(axis=2) == pytest.approx(1)
            assert mean == pytest.approx(expected["mean_strategy"], abs=4 * noise)
            assert variance == pytest.approx(expected["strategy_variance"], rel=0.04)
        else:
            tolerance = {2: 1e-4, 3: 5e-4}[len(mean)]
            assert mean == pytest.approx(expected["mean_strategy"], abs=tolerance)
            assert own.mass == pytest.approx(1, abs=1e-12) and own.min_density >= 0


def test_a_remap_loses_nothing_and_stays_positive_beside_spikes():
    random = np.random.default_rng(0)
    mass = random.random((40, 7)) ** 8 * (random.random((40, 7)) < 0.5)
    places = np.sort(random.uniform(-9, 49, (3, 41))).clip(0, 40)
    places[:, 0], places[:, -1] = 0, 40
    moved = remap(mass, places, np.array([0.2, 0.3, 0.5]))
    assert moved.min() >= 0
    assert moved.sum(axis=1) == pytest.approx(mass.sum(axis=0), rel=1e-14)


def coin_tossers(half_width, games, cells=None, step=0.1):
    """They choose evenly whatever their state, and add the step to the state that they chose."""
    return Case(
        game={"payoffs": np.ones((2, 2))},
        learning={
            "rule": "custom",
            "beta": 0,
            "chosen": {"payoff": 1},
            "unchosen": {},
            "step": step,
        },
        initial={"shape": "bump", "center": [0, 1], "half_width": half_width},
        time={"end": games * step, "snapshots": 2},
        solver={"method": "kinetic", "cells": cells},
    )


def true_error(solution):
    """In random pairs, each of the coin tossers' states gains an independent Poisson number."""
    end, step = solution.snapshot(-1), solution.case.step
    games = solution.times[-1] / step
    counts = np.arange(games + 100)
    odds, half_width = poisson.pmf(counts, games / 2), solution.group.initial.half_width[0]
    below = []
    for axis in range(2):
        z = (np.unique(end.mesh.points[:, axis])[:, None] - counts * step - axis) / half_width
        below.append(beta.cdf((z + 1) / 2, 5, 5) @ odds)
    return np.abs(np.outer(np.diff(below[1]), np.diff(below[0])).ravel() - end.mass).sum()


def test_the_density_converges_to_a_closed_form_within_its_error():
    solutions = [solve(coin_tossers(0.3, 20, cells)) for cells in (24, 48, 96)]
    errors = np.array([true_error(solution) for solution in solutions])
    assert [solution.grid.mesh.cell_count for solution in solutions] == [24**2, 48**2, 96**2]
    assert np.all(errors[:-1] > 3.5 * errors[1:]) and errors[-1] < 1e-3
    assert np.all(errors <= [solution.density_error[-1] for solution in solutions])
    assert solutions[-1].resolved.all()


def test_a_comb_that_coarse_grids_smooth_out_alike_is_not_called_resolved():
    solution = solve(coin_tossers(0.01, 80, 64))
    assert true_error(solution) > 0.3
    assert solution.density_error[-1] > true_error(solution) / 3


def test_the_grid_is_graded_toward_the_axes_where_a_population_splits():
    changes = {"game.payoffs": [[1, 4], [2, 2]], "initial.center": [1, 2], "time.end": 30}
    solution = solve(load_case("fading", KINETIC | changes | {"learning.step": 0.1}))
    mean, variance = own_moments(solution)
    assert mean[0] == pytest.approx(0.60652, abs=2e-4)
    assert variance[0] == pytest.approx(0.23203, rel=5e-3)


def test_a_mixture_with_a_point_starts_with_its_exact_masses():
    parts = [
        {"shape": "uniform", "center": [0, 1], "half_width": 1, "weight": 3},
        {"shape": "point", "center": [0.4, 0.3], "weight": 1},
    ]
    case = coin_tossers(0.3, 1, 8).replace({"initial": {"shape": "mixture", "components": parts}})
    start = solve(case).snapshot(0)
    across, up = (np.diff(np.unique(along)) / 2 for along in start.mesh.points.T[:2])
    expected = 0.75 * np.outer(up, across).ravel()
    expected[np.abs(start.stimuli - [0.4, 0.3]).sum(axis=1).argmin()] += 0.25
    assert start.mass == pytest.approx(expected, abs=1e-12)


def test_too_many_cells_are_refused():
    with pytest.raises(InputError, match=r"solver\.cells"):
        solve(coin_tossers(0.3, 20, 100_000))


def test_small_moves_take_long_steps_and_keep_the_closed_form():
    """Two thousand games, each of which moves a learner by a small part of a cell."""
    solution = solve(coin_tossers(0.3, 2000, 32, step=1e-4))
    assert true_error(solution) <= solution.density_error[-1] < 0.02
    assert solution.min_density >= 0


def test_the_error_of_m_enters_that_of_the_density():
    """Two binomial laws of 100 draws, whose odds differ by 0.001, are 0.016 apart in L1."""
    case = coin_tossers(0.3, 100)
    exact = History(np.full((2, 2), 0.5), np.zeros((2, 2)), density_error=np.zeros(2))
    (found,) = with_error_of_the_mean(case, case.times, {"": exact}, np.array([0, 1e-3])).values()
    counts = np.arange(101)
    distance = np.abs(binom.pmf(counts, 100, 0.5) - binom.pmf(counts, 100, 0.501)).sum()
    assert found.density_error[0] == 0 and distance <= found.density_error[1] < 1.5 * distance


def test_learners_who_start_on_a_point_stay_on_the_exact_points():
    case = coin_tossers(0.3, 4, step=0.25).replace({"initial": {"shape": "point", "center": 0}})
    assert np.all(solve(case).cloud.stimuli % 0.25 == 0)


def test_the_number_of_cores_changes_no_draw():
    clouds = []
    for threads in 1, 3:
        with limited_threads(threads):
            clouds.append(solve(load_case("kinetic", {"time.end": 1})).cloud.stimuli)
    assert np.array_equal(*clouds)
    assert len(np.unique(clouds[0][-1], axis=0)) == 2**14
