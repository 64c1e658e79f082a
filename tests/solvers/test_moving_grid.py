"""`solve` refuses a default grid that misses its tolerances, so asserting those proves nothing.

These tests set the cells, or ask for more: the states' own moments, exact densities and orders.
"""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import fpgame
from fpgame.solvers.characteristics import ExactDensity

RESIDUALS = fpgame.load_case("residuals")
FAULTS = Path(__file__).parents[1] / "data/faults"


def assert_sound(solution):
    assert np.abs(solution.mass - 1).max() < 1e-12
    assert solution.min_density >= 0
    assert solution.mean_strategy.min() >= 0
    np.testing.assert_allclose(solution.mean_strategy.sum(axis=1), 1, atol=1e-12)
    last = solution.snapshot(-1)
    assert np.isfinite([last.density, *last.drift.T]).all()
    assert last.mesh.volumes.min() > 0


def by_plain_integration(case):
    """The stimuli `[time, node, action]` and their weights, from the equation as it is printed."""
    nodes, weights = case.initial.quadrature(24 if len(case.game.payoffs) == 2 else 8)
    decay, residuals = case.learning.memory_decay, np.array(case.learning.residuals)

    def rates(time, flat):
        stimuli = flat.reshape(nodes.shape)
        played = stimuli / stimuli.sum(axis=1, keepdims=True)
        gains = played * (np.array(case.game.payoffs) @ (weights @ played))
        return (gains + decay * (residuals - stimuli)).ravel()

    span = 0, case.time.end
    path = solve_ivp(rates, span, nodes.ravel(), "DOP853", case.times, rtol=1e-9, atol=1e-20).y
    return path.T.reshape(-1, *nodes.shape), weights


def assert_lies_where_the_learners_are(solution):
    """The density's centre and width along each axis, and the honesty of the error of m."""
    stimuli, weights = by_plain_integration(solution.case)
    for index, true in enumerate(stimuli):
        found = solution.snapshot(index)
        centre, true_centre = found.mass @ found.stimuli, weights @ true
        width = np.sqrt(found.mass @ (found.stimuli - centre) ** 2)
        true_width, floor = np.sqrt(weights @ (true - true_centre) ** 2), 1e-4 * centre.sum()
        assert np.all(np.abs(centre - true_centre) < 0.01 * true_width + floor)
        assert np.all(np.abs(width - true_width) < 0.03 * true_width + floor)
    error = np.abs(
        solution.mean_strategy - weights @ (stimuli / stimuli.sum(axis=2, keepdims=True))
    )
    assert np.all(error.max(axis=1) < solution.mean_error + 2e-6)


def test_pure_forgetting_is_an_affine_map_that_moves_no_mass_between_cells():
    solution = fpgame.solve(RESIDUALS.replace({"game": np.zeros((2, 2)), "solver.cells": 16}))
    grid, shrunk = solution.grid, np.exp(-0.5 * solution.times)[:, None]
    np.testing.assert_allclose(grid.mass - grid.mass[0], 0, atol=1e-13)
    np.testing.assert_allclose(grid.origin, [0.2, 0.3] + shrunk * [0.8, 1.7], rtol=1e-5)
    np.testing.assert_allclose(grid.axes, shrunk[..., None] * grid.axes[0], rtol=1e-4, atol=1e-13)


def test_the_density_of_a_constant_game_converges_at_second_order():
    # Every payoff is 2, so each agent keeps its strategy while its total S grows by 2t.
    case = RESIDUALS.replace({"game": np.full((2, 2), 2), "learning.memory_decay": 0})
    errors = []
    for cells in (32, 64, 128):
        last = fpgame.solve(case.replace({"solver.cells": cells, "time.snapshots": 2})).snapshot(-1)
        shrunk = 1 - 8 / last.stimuli.sum(axis=1)
        exact = case.initial.density(shrunk[:, None] * last.stimuli) * shrunk
        errors.append(np.abs(last.density - exact) @ last.volumes)
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 2, atol=0.15)


@pytest.mark.parametrize("method", ["fipy", "characteristics"])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_of_time_does_not_matter(method, factor):
    case = RESIDUALS.using(method)
    changes = {"learning.memory_decay": 0.5 * factor, "time.end": 4 / factor}
    scaled = case.replace(changes | {"game.payoffs": factor * np.array(case.game.payoffs)})
    plain, scaled = fpgame.solve(case, density=False), fpgame.solve(scaled, density=False)
    np.testing.assert_allclose(scaled.mean_strategy, plain.mean_strategy, rtol=0, atol=1e-11)
    np.testing.assert_allclose(scaled.strategy_variance, plain.strategy_variance, rtol=1e-8)


@pytest.mark.parametrize(("name", "order"), [("wide", [1, 0]), ("three-cycle", [2, 1, 0])])
def test_the_numbering_of_actions_does_not_matter(name, order):
    case = fpgame.load_case(name, {"solver.cells": 12, "time.snapshots": 3})
    renumbered = case.replace(
        {
            "game.payoffs": np.array(case.game.payoffs)[np.ix_(order, order)],
            "learning.residuals": np.array(case.learning.residuals)[order],
            "initial.center": np.array(case.initial.center)[order],
        }
    )
    expected = fpgame.solve(case).mean_strategy[:, order]
    np.testing.assert_allclose(fpgame.solve(renumbered).mean_strategy, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", ["fipy", "characteristics"])
@pytest.mark.parametrize("name", ["residuals", "fading"])
def test_a_density_that_becomes_a_point_keeps_right_moments(name, method):
    def balance(share):
        return share * (1 - share) * (2 - 3 * share) + 0.5 * (0.2 - 0.5 * share)

    solution = fpgame.solve(fpgame.load_case(name, {"time.end": 2000}).using(method))
    rest = brentq(balance, 0.1, 0.9) if name == "residuals" else 1
    assert solution.mean_strategy[-1, 0] == pytest.approx(rest, abs=1e-8)
    assert solution.strategy_variance[-1].max() < 1e-18
    assert not solution.resolved[-1]
    assert_sound(solution)


def test_strategies_survive_when_every_stimulus_underflows():
    case = fpgame.load_case("fading", {"game.payoffs": np.zeros((2, 2)), "time.end": 900})
    solution = fpgame.solve(case.using("fipy"))
    np.testing.assert_allclose(solution.mean_strategy[-1], solution.mean_strategy[0], atol=1e-6)
    assert_sound(solution)


def bumps(half_width):
    parts = [fpgame.Bump(center=c, half_width=half_width, weight=c[0]) for c in ([1, 3], [3, 1])]
    return fpgame.Mixture(components=parts)


def disc(stimuli):
    return ((stimuli - 1.5) ** 2).sum(axis=1) < 1


@pytest.mark.parametrize(
    "changes",
    [
        {"initial.shape": "uniform"},
        {"initial.shape": "uniform", "time.end": 60},
        {"initial.shape": "uniform", "initial.center": [0.5, 0.5]},
        {"initial.shape": "gaussian", "initial.std": 0.4},
        {"initial": bumps(0.3), "time.end": 20},
        {"initial": bumps(0.01)},
        {"initial": fpgame.Density(function=disc, lower=[0, 0], upper=[3, 3])},
        {"initial.center": [1e-6, 2e-6], "initial.half_width": 5e-7},
        {"initial.half_width": [0.9, 1e-3]},
        {"initial.center": [1, 1e-8], "initial.half_width": [0.5, 5e-9]},
        {"initial.center": [0.5, 0.5], "learning.memory_decay": 0, "time.end": 1e6},
        {"game.payoffs": [[-0.1, 4], [2, -0.15]], "time.snapshots": [0.5, 3]},
    ],
)
def test_awkward_starts(changes):
    solution = fpgame.solve(RESIDUALS.replace(changes).using("fipy"), density=False)
    assert_sound(solution)
    assert_lies_where_the_learners_are(solution)


@pytest.mark.parametrize("name", ["slow-two", pytest.param("slow-three", marks=pytest.mark.slow)])
def test_a_hopeless_grid_is_given_up_early_and_characteristics_say_why(name):
    case, done = fpgame.load_case(FAULTS / f"{name}.toml"), []
    solution = fpgame.solve(case, progress=done.append, density=False)
    assert solution.method == "characteristics"
    assert "took over from the grid: with" in solution.notes[0]
    assert len(done) < 300  # One call for each step.


@pytest.mark.slow
def test_a_grid_that_is_asked_for_by_name_is_not_replaced():
    case = fpgame.load_case(FAULTS / "slow-three.toml").using("fipy")
    with pytest.raises(fpgame.RunError, match=r'"characteristics", or set solver.cells'):
        fpgame.solve(case)
    solution = fpgame.solve(case.replace({"solver.cells": 12}))
    assert solution.method == "fipy"
    assert solution.mean_error.max() > 1e-3


def test_a_default_grid_is_refined_for_its_density():
    case = fpgame.load_case(FAULTS / "resolved-but-l1.toml", {"time.snapshots": 3})
    coarse, default = fpgame.solve(case.replace({"solver.cells": 64})), fpgame.solve(case)
    assert not coarse.resolved[-1]
    assert default.resolved.all()
    for solution in (coarse, default):
        last = solution.snapshot(-1)
        exact = ExactDensity(case).at(last.stimuli, last.time, 1e-9)
        error = np.abs(last.density - exact) @ last.volumes
        assert solution.density_error[-1] == pytest.approx(error, rel=0.5)
    assert error < 0.05


def test_a_balanced_start_stays_balanced_or_stops():
    try:
        solution = fpgame.solve(fpgame.load_case(FAULTS / "symmetric-start.toml"), density=False)
        assert solution.mean_strategy[-1, 0] == pytest.approx(0.5, abs=1e-6)
    except fpgame.RunError as stop:
        assert "only up to t =" in str(stop) and "round-off" in str(stop)


@pytest.mark.parametrize("changes", [None, [{"time": 1e6, "payoffs": [[1, 1], [2, 3]]}]])
def test_a_population_at_rest_takes_no_steps(changes):
    short = RESIDUALS.replace({"time.end": 200, "solver.cells": 24})
    long = fpgame.solve(short.replace({"time.end": 2e6, "game.changes": changes}))
    if changes:
        short = short.replace({"game.payoffs": changes[0]["payoffs"]})
    short = fpgame.solve(short)
    assert long.steps < 2.5 * short.steps
    np.testing.assert_allclose(long.mean_strategy[-1], short.mean_strategy[-1], atol=1e-8)


def test_a_cycle_goes_on_to_the_end():
    case = fpgame.load_case("three-cycle", {"time": {"end": 150, "snapshots": 31}})
    solution = fpgame.solve(case.replace({"solver.cells": 8}))
    exact = fpgame.solve(case.using("characteristics"), density=False).mean_strategy
    assert np.ptp(exact[-6:, 0]) > 0.1
    np.testing.assert_allclose(solution.mean_strategy, exact, rtol=0, atol=0.01)


def test_a_sliver_is_reported_as_unresolved():
    resolved = fpgame.solve(fpgame.load_case("residuals-long")).resolved
    assert resolved[:5].all()
    assert not resolved[-5:].any()


def test_a_density_that_is_called_resolved_lies_where_it_should():
    # With perfect memory the density gets so thin that a tiny error of m moves it by its width.
    case = fpgame.load_case("mixed-long", {"time.spacing": "log", "time.snapshots": 9})
    solution, exact = fpgame.solve(case), ExactDensity(case)
    assert solution.resolved[:6].all()
    for snapshot in map(solution.snapshot, np.flatnonzero(solution.resolved)):
        errors = np.abs(snapshot.density - exact.at(snapshot.stimuli, snapshot.time))
        assert errors @ snapshot.volumes <= 0.05


def test_the_time_step_is_an_upper_bound():
    assert fpgame.solve(RESIDUALS.replace({"solver.time_step": 0.05})).steps == 80


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.sampled_from([2, 2, 2, 2, 3]), st.booleans(), st.booleans())
def test_random_games_and_starts(seed, size, forgets, has_residuals):
    generator = np.random.default_rng(seed)
    center = generator.uniform(0.2, 3, size)
    case = fpgame.Case(
        game=generator.uniform(0, 4, (size, size)),
        learning={
            "memory_decay": forgets * generator.uniform(0.05, 1),
            "residuals": has_residuals * generator.uniform(0, 0.5, size),
        },
        initial=fpgame.Bump(center=center, half_width=center * generator.uniform(0.05, 0.8, size)),
        time={"end": generator.uniform(0.5, 12), "snapshots": 4},
        solver={"cells": 64 if size == 2 else 32},
    )
    solution = fpgame.solve(case)
    assert_sound(solution)
    assert_lies_where_the_learners_are(solution)


@pytest.mark.parametrize("name", ["residuals", "fading"])
def test_steps_of_five_stages_add_little_to_the_grids_error(name):
    """With a `time_step`, however long, all steps take ten stages."""
    case = fpgame.load_case(name)
    usual, careful = fpgame.solve(case), fpgame.solve(case.replace({"solver.time_step": 100}))
    assert usual.mean_error.max() < 1.05 * careful.mean_error.max()
    assert usual.density_error.max() < 1.25 * careful.density_error.max()


def test_long_steps_leave_the_error_of_m_to_the_cells():
    """Or else a study of the cells would show a wrong order. With few snapshots, steps are long."""
    case = fpgame.load_case("three-cycle", {"time.snapshots": 2, "solver.cells": 32})
    exact = fpgame.solve(case.using("characteristics"), density=False).mean_strategy[-1]
    usual = fpgame.solve(case).mean_strategy[-1]
    short = fpgame.solve(case.replace({"solver.time_step": 0.2})).mean_strategy[-1]
    assert np.abs(usual - short).max() < 0.15 * np.abs(short - exact).max()
