import numpy as np
import pytest

import fpgame
from fpgame.solvers.finite_volume.diffusion import Diffusion
from fpgame.solvers.finite_volume.frame import box_placement
from fpgame.solvers.finite_volume.stencil import unit_grid

CASE = fpgame.load_case("diffusion")


def tensor(case, stimuli, mean):
    """(h/2) D, written out again from its definition."""
    played = stimuli / stimuli.sum(axis=1, keepdims=True)
    gains = played * (case.payoffs @ mean)
    drift = gains + case.learning.memory_decay * (case.residuals - stimuli)
    noise = (played * (case.payoffs**2 @ mean))[:, :, None] * np.eye(len(mean))
    outer = drift[:, :, None] * drift[:, None] - gains[:, :, None] * gains[:, None]
    return case.learning.step / 2 * (noise + outer)


def test_a_manufactured_solution_converges_at_second_order():
    # With the source −∂ᵢ∂ⱼ(Dᵢⱼ f), a bell stands still.
    mean, placement = np.array([0.4, 0.6]), box_placement(np.array([1, 1]), np.array([4, 4]))

    def bell(stimuli):
        return np.exp(-((stimuli - 2.5) ** 2).sum(axis=1) / (2 * 0.25**2))

    def source(stimuli, gap=3e-4):
        total = 0
        for i, j, a, b in np.ndindex(2, 2, 2, 2):
            moved = stimuli + gap * ((-1) ** a * np.eye(2)[i] + (-1) ** b * np.eye(2)[j])
            total -= (-1) ** (a + b) * tensor(CASE, moved, mean)[:, i, j] * bell(moved)
        return total / (2 * gap) ** 2

    errors = []
    for cells in (32, 64, 128):
        grid = unit_grid(2, cells)
        stimuli = 2.5 + 1.5 * grid.centres.T
        diffusion, density, supply = Diffusion(CASE, grid), bell(stimuli), source(stimuli)
        step = 0.5 / (cells**2 // 16)
        for _ in range(cells**2 // 16):
            arrivals = np.zeros_like(density)
            losses = diffusion.spread(density, placement, mean, step, arrivals)
            density = density + arrivals + step * (supply - losses * density)
        errors.append(np.abs(density - bell(stimuli)).mean())
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 2, atol=0.1)


def test_jumps_have_the_covariance_of_the_tensor_in_three_dimensions():
    case = fpgame.load_case("three-cycle", {"learning.step": 0.02, "solver.diffusion": True})
    grid, mean = unit_grid(3, 21), np.array([0.2, 0.5, 0.3])
    placement = box_placement(np.array([1, 0.5, 2]), np.array([3, 6, 3]))
    stimuli = grid.centres.T * placement.diagonal() + placement[:, -1]
    middle = len(stimuli) // 2
    density, arrivals = 1.0 * (np.arange(len(stimuli)) == middle), np.zeros(len(stimuli))
    Diffusion(case, grid).spread(density, placement, mean, 1e-4, arrivals)
    jumps = stimuli - stimuli[middle]
    expected = 2 * tensor(case, stimuli[[middle]], mean)[0]
    np.testing.assert_allclose(arrivals * jumps.T @ jumps / 1e-4, expected, rtol=1e-8)
    np.testing.assert_allclose(arrivals @ jumps, 0, atol=1e-15)


def test_the_variance_of_the_total_grows_by_ht_when_every_payoff_is_one():
    solution = fpgame.solve(CASE.replace({"game": np.ones((2, 2)), "learning.memory_decay": 0}))
    first, last = (
        np.cov(snapshot.stimuli.sum(axis=1), aweights=snapshot.mass, ddof=0)
        for snapshot in (solution.snapshot(0), solution.snapshot(-1))
    )
    assert last - first == pytest.approx(0.05 * 4, rel=0.01)


def test_a_tensor_of_rank_one_gives_geometric_brownian_motion():
    # With no payoffs s − r is multiplied by one lognormal factor.
    changes = {"game": np.zeros((2, 2)), "learning.step": 0.2, "time.end": 1}
    last = fpgame.solve(CASE.replace(changes)).snapshot(-1)
    gaps, start = last.stimuli - [0.2, 0.3], np.array([0.8, 1.7])
    expected = (np.outer(start, start) + np.eye(2) * 0.25 / 11) * np.exp(-1 + 0.2 * 0.25)
    np.testing.assert_allclose(last.mass * gaps.T @ gaps, expected, rtol=2e-3)
    assert last.density.min() >= 0


@pytest.mark.parametrize("changes", [{}, {"solver.domain": [[0, 8], [0, 8]]}])
def test_it_predicts_the_agents(changes):
    # The agents' figures are from 40 runs of 200,000.
    solution = fpgame.solve(CASE.replace(changes))
    assert solution.equation == "diffusion"
    assert solution.mean_strategy[-1, 0] == pytest.approx(0.48359, abs=1e-3)
    assert solution.strategy_variance[-1, 0] == pytest.approx(0.01670, rel=0.07)
    assert np.abs(solution.mass - 1).max() < 1e-12
    assert solution.min_density >= 0
    assert solution.snapshot(-1).mesh.points.min() > -1e-12


def test_snapshots_a_rounding_error_apart_do_no_harm():
    changes = {"time.snapshots": [1, 1 + 1e-15], "solver.cells": 32}
    assert fpgame.solve(CASE.replace(changes)).mean_strategy[-1, 0] == pytest.approx(
        0.483, abs=1e-3
    )


def test_mass_that_collects_on_an_absorbing_axis_stops_the_run():
    with pytest.raises(fpgame.RunError, match="axis absorbs"):
        fpgame.solve(fpgame.load_case("fading", {"solver.diffusion": True, "learning.step": 0.05}))


def test_the_stationary_density_of_small_steps_solves_the_lyapunov_equation():
    from scipy.linalg import solve_continuous_lyapunov

    # By symmetry the rest point is λ = ½ and s = r + π/(2μ) = 1.5, where each action earns π = 2.
    # A m does not vary between agents, so only λ and forgetting enter their Jacobian.
    learning = {"memory_decay": 1, "residuals": 0.5, "step": 0.002}
    changes = {"game": [[1, 3], [3, 1]], "learning": learning, "initial.center": [1, 2]}
    case = CASE.replace(changes)
    last = fpgame.stationary(case).snapshot(-1)
    jacobian = 2 * (np.eye(2) - 0.5) / 3 - np.eye(2)
    noise = 2 * tensor(case, np.full((1, 2), 1.5), np.full(2, 0.5))[0]
    expected = solve_continuous_lyapunov(jacobian, -noise)
    found = np.cov(last.stimuli.T, aweights=last.mass, ddof=0)
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_there_is_no_stationary_density_without_residuals():
    with pytest.raises(fpgame.InputError, match="every residual"):
        fpgame.stationary(CASE.replace({"learning.residuals": [0, 1]}))
