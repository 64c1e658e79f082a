import json
from pathlib import Path

import numpy as np
import pytest

import fpgame
from fpgame.solvers.finite_volume.diffusion import Diffusion
from fpgame.solvers.finite_volume.domains import starting_densities
from fpgame.solvers.finite_volume.flux import Opponents
from fpgame.solvers.finite_volume.grid import box_placement, unit_grid
from fpgame.solvers.finite_volume.stepping import TimeStepper

CASE = fpgame.load_case("diffusion")
DATA = Path(__file__).parents[1] / "data"


def term(case, grid, mean):
    """The diffusion of the case's learners, and what they face."""
    diffusion = Diffusion(case.groups["population"].rule, case.step, grid)
    return diffusion, Opponents(0.0, np.array(case.game.payoffs, dtype=float), mean)


def tensor(case, stimuli, mean):
    """(h/2) D, written out again from its definition."""
    played = stimuli / stimuli.sum(axis=1, keepdims=True)
    payoffs, learning = np.array(case.game.payoffs), case.learning
    gains = played * (payoffs @ mean)
    drift = gains + learning.memory_decay * (learning.residuals - stimuli)
    noise = (played * (payoffs**2 @ mean))[:, :, None] * np.eye(len(mean))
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
        (diffusion, opponents), density, supply = (
            term(CASE, grid, mean),
            bell(stimuli),
            source(stimuli),
        )
        step = 0.5 / (cells**2 // 16)
        for _ in range(cells**2 // 16):
            arrivals = np.zeros_like(density)
            losses = diffusion.spread(density, placement, opponents, step, arrivals)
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
    diffusion, opponents = term(case, grid, mean)
    # The jumps that it remembers from a box of another shape must not survive.
    diffusion.spread(
        density, box_placement(np.ones(3), np.array([9, 2, 4])), opponents, 0, arrivals
    )
    diffusion.spread(density, placement, opponents, 1e-4, arrivals)
    jumps = stimuli - stimuli[middle]
    expected = 2 * tensor(case, stimuli[[middle]], mean)[0]
    np.testing.assert_allclose(arrivals * jumps.T @ jumps / 1e-4, expected, rtol=1e-8)
    np.testing.assert_allclose(arrivals @ jumps, 0, atol=1e-15)


def test_the_variance_of_the_total_grows_by_ht_when_every_payoff_is_one():
    changes = {"game": np.ones((2, 2)), "learning.memory_decay": 0, "solver.cells": 48}
    solution = fpgame.solve(CASE.replace(changes))
    first, last = (
        np.cov(snapshot.stimuli.sum(axis=1), aweights=snapshot.mass, ddof=0)
        for snapshot in (solution.snapshot(0), solution.snapshot(-1))
    )
    assert last - first == pytest.approx(0.05 * 4, rel=0.01)


@pytest.mark.slow
def test_a_tensor_of_rank_one_gives_geometric_brownian_motion():
    # With no payoffs s − r is multiplied by one lognormal factor.
    changes = {"game": np.zeros((2, 2)), "learning.step": 0.2, "time.end": 1}
    last = fpgame.solve(CASE.replace(changes), density=False).snapshot(-1)
    gaps, first = last.stimuli - [0.2, 0.3], np.array([0.8, 1.7])
    expected = (np.outer(first, first) + np.eye(2) * 0.25 / 11) * np.exp(-1 + 0.2 * 0.25)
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


def test_a_refusal_for_mass_on_an_axis_names_a_method_that_answers():
    case = fpgame.load_case(DATA / "faults/diffusion-refused.toml")
    with pytest.raises(fpgame.RunError, match=r'axis absorbs.*"kinetic"'):
        fpgame.solve(case)
    assert fpgame.solve(case.using("kinetic"), density=False).mean_error[-1] < 1e-3


@pytest.mark.parametrize("scheme", ["van-leer", "upwind"])
@pytest.mark.parametrize("domain", [None, [[0, 7], [0, 7]]])
@pytest.mark.slow
def test_the_stock_schemes_take_diffusion(scheme, domain):
    changes = {"solver.cells": 20, "solver.domain": domain, "time": {"end": 0.5, "snapshots": 2}}
    case = fpgame.load_case(DATA / "faults/vanleer-diffusion.toml", changes)
    stock = fpgame.solve(case.replace({"solver.scheme": scheme}))
    finer = fpgame.solve(case.replace({"solver": {"diffusion": True, "cells": 40}}))
    assert np.abs(stock.mean_strategy - finer.mean_strategy).max() < stock.mean_error[-1] < 0.05
    assert np.abs(stock.mass - 1).max() < 1e-12


@pytest.mark.slow
def test_the_estimate_covers_a_grid_that_converges_slowly():
    # Mass piles up at an axis. 96 cells give 0.646 and still fall, and agents give 0.642.
    case = fpgame.load_case(DATA / "faults/diffusion-estimate-low.toml")
    solution = fpgame.solve(case.replace({"solver.cells": 40}))
    assert solution.mean_strategy[-1, 0] - solution.mean_error[-1] < 0.635
    with pytest.raises(fpgame.RunError, match=r'holds at no time after the start.*"kinetic"'):
        fpgame.solve(case)


@pytest.mark.slow
def test_the_estimate_covers_a_density_that_collapses_onto_a_line():
    # Every payoff is 1, so S tends to R + 1/μ = 2.8. The drift of λ is then linear, with its rest
    # point at ¼, and its variance tends to hλ(1 − λ)/(2μRS + h(1 − μ²R²)).
    exact = 0.02 * 0.25 * 0.75 / (2 * 0.4 * 2.8 + 0.02 * (1 - 0.4**2))
    changes = {"time": {"end": 70, "snapshots": 3}, "solver.cells": 40}
    solution = fpgame.solve(fpgame.load_case(DATA / "faults/stationary-line.toml", changes))
    assert abs(solution.strategy_variance[-1, 0] - exact) < solution.variance_error[-1] < exact / 2
    assert abs(solution.mean_strategy[-1, 0] - 0.25) < solution.mean_error[-1] < 0.05


def test_a_stationary_density_takes_no_more_steps():
    case = CASE.replace({"learning.step": 0.02, "time.end": 2e6})
    stepper = TimeStepper(case, starting_densities(case, {"population": 24}))

    def count():
        assert stepper.steps < 2000

    stepper.advance(2e6, count)
    # The kinetic equation has its stationary state at m₁ = 0.594018.
    assert stepper.densities[0].moments()[0][0] == pytest.approx(0.594018, abs=3e-3)


@pytest.mark.slow
def test_a_start_that_round_off_tips_has_a_large_error():
    changes = {"learning": {"memory_decay": 1, "residuals": 0.1, "step": 0.01}, "time.end": 60}
    changes |= {"solver": {"diffusion": True, "cells": 16}, "time.snapshots": 2}
    solution = fpgame.solve(fpgame.load_case(DATA / "faults/symmetric-start.toml", changes))
    assert solution.mean_error[-1] > 0.3


@pytest.mark.slow
def test_a_population_that_lingers_at_an_unstable_state_is_not_at_rest():
    # The even split is unstable for μr < ¼. The density is all but still there for a long time.
    changes = {"learning": {"memory_decay": 1, "residuals": 0.19, "step": 0.02}, "time.end": 400}
    changes |= {"initial": {"shape": "bump", "center": [0.7, 0.7 + 1e-11], "half_width": 0.3}}
    changes |= {"solver": {"diffusion": True, "domain": [[0, 1.6], [0, 1.6]]}}
    case = fpgame.load_case(DATA / "faults/symmetric-start.toml", changes)
    stepper = TimeStepper(case, starting_densities(case, {"population": 12}))
    stepper.advance(400)
    assert stepper.densities[0].moments()[0, 1] > 0.6


def test_a_cycle_is_not_taken_for_rest():
    # For μr < 0.05 this game has a limit cycle, which goes round in under 30 units of time.
    changes = {"learning.step": 0.002, "solver.diffusion": True, "time.end": 120}
    case = fpgame.load_case("three-cycle", changes)
    stepper, means = TimeStepper(case, starting_densities(case, {"population": 8})), []
    for time in range(90, 121, 3):
        stepper.advance(time)
        means.append(stepper.densities[0].moments()[0, 0])
    assert not stepper.rests
    assert np.ptp(means) > 0.1


def test_the_error_of_m_enters_the_error_of_the_density():
    # On 20 cells the rows' density lies 0.5 in L1 from that on 80. The coarser runs' cells are too
    # large to show it, but their mean states do.
    changes = {"learning.step": 0.005, "time.end": 6, "solver": {"diffusion": True, "cells": 20}}
    solution = fpgame.solve(fpgame.load_case(DATA / "faults/displaced-density.toml", changes))
    for group in solution.groups.values():
        assert group.density_error[-1] > 0.5
        assert np.all(group.density_error >= np.minimum(2 * group.mean_error, 2))


def test_learners_who_imagine_every_payoff_spread_as_theory_says():
    # For EWA with full imagination a move is linear: the opponent's column of payoffs, less x.
    # By symmetry m stays at ½, so dC/dt = −2C + h(C + the covariance of that column).
    payoffs = np.array([[-1.0, 1], [1, -1]])
    learning = {"rule": "ewa", "beta": 1, "imagination": 1, "step": 0.1}
    changes = {"game": payoffs, "learning": learning, "initial.center": [0, 0], "time.end": 0.5}
    last = fpgame.solve(CASE.replace(changes | {"solver.cells": 48})).snapshot(-1)
    kept = np.exp(-1.9 * 0.5)
    expected = kept * np.eye(2) * 0.25 / 11 + (1 - kept) * 0.1 / 1.9 * np.cov(payoffs, ddof=0)
    found = np.cov(last.stimuli.T, aweights=last.mass, ddof=0)
    np.testing.assert_allclose(found, expected, rtol=0.01)


@pytest.mark.parametrize("name", ["q-learning", "roth-erev", "two-roles", "volunteers", "shock"])
def test_other_rules_and_societies_come_near_their_real_learners(name):
    case = fpgame.load_case(DATA / f"learners/{name}.toml")
    solution = fpgame.solve(case.replace({"solver": {"diffusion": True, "cells": 32}}))
    expected = json.loads((DATA / "learners/expected.json").read_text())[name]
    for group, found in solution.groups.items():
        real, limit = (
            expected[equation].get(group, expected[equation])
            for equation in ("pairs", "first_order")
        )
        for key, share in [("mean_strategy", 0.35), ("strategy_variance", 0.2)]:
            effect = np.abs(np.subtract(real[key], limit[key])).max()
            assert np.abs(getattr(found, key)[-1] - real[key]).max() < share * effect


@pytest.mark.slow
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
