import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fpgame


def test_a_point_in_a_constant_game_keeps_its_strategy_and_grows_linearly():
    initial = {"shape": "point", "center": [1, 3]}
    solution = fpgame.solve(fpgame.Case(game=[[2, 2], [2, 2]], initial=initial, time={"end": 6}))
    assert solution.method == "characteristics"
    np.testing.assert_allclose(solution.snapshot(-1).stimuli, [[4, 12]], rtol=1e-8)
    np.testing.assert_allclose(solution.mean_strategy[:, 0], 0.25, atol=1e-10)


@pytest.mark.parametrize("residuals", [[0, 0], [0.2, 0.3]])
def test_samples_on_the_axes_follow_the_plain_equations(residuals):
    start, payoffs = np.array([[1.0, 0], [0, 2], [1, 1]]), np.array([[1, 4], [2, 2]])

    def rates(time, flat):
        stimuli = flat.reshape(3, 2)
        played = stimuli / stimuli.sum(axis=1, keepdims=True)
        return (played * (payoffs @ played.mean(axis=0)) + 0.5 * (residuals - stimuli)).ravel()

    expected = solve_ivp(rates, (0, 4), start.ravel(), rtol=1e-11, atol=1e-13).y[:, -1]
    changes = {"initial": fpgame.Samples(stimuli=start), "learning.residuals": residuals}
    solution = fpgame.solve(fpgame.load_case("residuals").replace(changes))
    np.testing.assert_allclose(solution.snapshot(-1).stimuli.ravel(), expected, atol=1e-7)


def test_forgetting_without_residuals_is_perfect_memory_on_an_exponential_clock():
    fading = fpgame.load_case("fading-mixed").using("characteristics")
    clock = np.expm1(0.5 * fading.times) / 0.5
    changes = {"learning.memory_decay": 0, "time.end": clock[-1], "time.snapshots": clock}
    means = [
        fpgame.solve(c, density=False).mean_strategy for c in (fading, fading.replace(changes))
    ]
    np.testing.assert_allclose(*means, atol=1e-9)


def test_the_error_estimate_holds_for_twenty_actions():
    # Permuting actions that start alike in a game that treats them alike changes nothing, so the
    # true mean is the same across each half; the quadrature does not know that.
    halves = np.repeat([0, 1], 10)
    case = fpgame.Case(
        game=np.array([[1, 4], [2, 2]])[np.ix_(halves, halves)],
        learning={"memory_decay": 0.1, "residuals": 0.1},
        initial=fpgame.Bump(center=1 + halves, half_width=0.9),
        time={"end": 20, "snapshots": 3},
    )
    solution = fpgame.solve(case)
    means = solution.mean_strategy.reshape(3, 2, 10)
    errors = np.abs(means - means.mean(axis=2, keepdims=True)).max(axis=(1, 2))
    assert np.all(errors < solution.mean_error)
    assert np.all(solution.mean_error < np.minimum(30 * errors, 1e-4))


def test_the_cloud_carries_the_density_of_pure_forgetting():
    case = fpgame.Case(
        game=np.zeros((4, 4)),
        learning={"memory_decay": 0.5, "residuals": 1},
        initial=fpgame.Uniform(center=[2] * 4, half_width=1),
        time={"end": 1},
    )
    np.testing.assert_allclose(fpgame.solve(case).snapshot(-1).density, np.exp(2) / 16, rtol=1e-8)
