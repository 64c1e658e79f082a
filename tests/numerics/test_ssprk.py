import numpy as np
import pytest

from fpgame.numerics.ssprk import FIVE_STAGES, TEN_STAGES


def tableau(method):
    """Butcher's, from a step on the coefficients of the stages' rates."""
    rates, stages = np.eye(len(method.lengths)), []

    def euler(state, stage):
        stages.append(state)
        return state + method.lengths[stage] * rates[stage]

    def blend(first, second, share):
        assert 0 <= share <= 1  # Or else the step would not keep the sign.
        return first + share * (second - first)

    weights = method.step(np.zeros(len(rates)), euler, blend)
    return np.array(stages), weights


@pytest.mark.parametrize("method", [FIVE_STAGES, TEN_STAGES])
def test_the_step_is_of_fourth_order_and_its_estimate_of_third(method):
    a, weights = tableau(method)
    c = a.sum(axis=1)
    trees = np.array([c**0, c, c**2, a @ c, c**3, c * (a @ c), a @ c**2, a @ a @ c])
    exact = 1 / np.array([1, 2, 3, 6, 4, 8, 12, 24])
    np.testing.assert_allclose(trees @ weights, exact, rtol=0, atol=1e-14)
    np.testing.assert_allclose(method.times, c, rtol=0, atol=1e-14)
    np.testing.assert_allclose(method.weights, weights, rtol=0, atol=1e-14)
    estimated = trees @ method.error_weights
    assert np.abs(estimated[:4]).max() < 1e-13
    assert np.abs(estimated[4:]).min() > 1e-3
