"""A case is solved as it is written: which method it gets, and agents that take over."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare

from fpgame import Case, InputError, RunError, load_case, solve
from fpgame.common import silent
from fpgame.solvers import large_population
from fpgame.solvers.agents import sample_population

FAULTS = Path(__file__).parents[1] / "data/faults"
STEP = {"learning.step": 0.05}


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(large_population, "RIVALS_BUDGET", 0.3)
    monkeypatch.setattr(large_population, "ANSWER_BUDGET", 0.3)


@pytest.mark.parametrize(
    ("changes", "method"),
    [
        ({}, "fipy"),
        ({"initial.shape": "point"}, "characteristics"),
        ({"agents.count": 50}, "fipy"),
        (STEP, "kinetic"),
        (STEP | {"solver.cells": 32, "agents.replicates": 4}, "kinetic"),
        (STEP | {"agents.count": 100_000}, "agents"),
        (STEP | {"solver.scheme": "muscl", "agents.count": 50}, "fipy"),
        (STEP | {"solver.time_step": 0.1}, "fipy"),
        (STEP | {"solver.diffusion": True}, "fipy"),
        (STEP | {"solver.diffusion": False}, "kinetic"),
        (STEP | {"solver.method": "characteristics", "agents.count": 50}, "characteristics"),
    ],
)
def test_the_case_decides_and_its_copies_agree(changes, method):
    case = load_case("residuals", changes)
    assert case.method == case.replace({"time.end": 1}).method == method


def test_a_key_of_fipy_is_blamed_where_no_grid_can_serve():
    with pytest.raises(InputError, match=r'solver.time_step: asks for method "fipy".*points'):
        load_case("residuals", {"initial.shape": "point", "solver.time_step": 0.1})


def test_a_step_is_not_dropped():
    solution = solve(FAULTS / "step-ignored.toml", density=False)
    assert solution.method == "kinetic"
    assert solution.mean_strategy[-1, 0] == pytest.approx(0.002505, abs=1e-6)


def test_agents_answer_for_seven_actions():
    solution = solve(FAULTS / "seven-actions.toml")
    assert solution.method == "agents" and "take too long" in solution.notes[0]
    assert abs(solution.mean_strategy[-1, 3] - 0.3198) <= solution.mean_error[-1] < 0.004
    again = solve(solution.case.replace({"agents.replicates": 2}), density=False)
    assert np.array_equal(again.replicate_means, solution.replicate_means[:2])


def test_agents_answer_for_a_sharp_choice(small_budget):
    solution = solve(FAULTS / "sharp-choice.toml")
    assert solution.method == "agents" and np.array_equal(solution.times, np.linspace(0, 1, 21))
    assert abs(solution.mean_strategy[-1, 2] - 1) <= solution.mean_error[-1] < 0.005


def test_a_named_method_is_obeyed():
    case = load_case(FAULTS / "seven-actions.toml", {"solver.method": "kinetic"})
    with pytest.raises((InputError, RunError), match='"agents"'):
        solve(case.replace({"learning.beta": 1, "time.end": 3000}), density=False)


@pytest.mark.parametrize("matching", ["pairs", "rounds"])
def test_the_error_of_agents_covers_a_closed_form(small_budget, matching):
    """With nine equal payoffs, m is a martingale of Pólya's urns."""
    start = np.arange(1.0, 10)
    case = Case(
        game=np.ones((9, 9)),
        learning={"step": 2},
        initial={"shape": "point", "center": start},
        time={"end": 20, "snapshots": [1e-9, 2e-9, 6, 20]},
        agents={"matching": matching},
    )
    solution = solve(case, density=False)
    assert solution.method == "agents" and solution.mean_error.max() < 2e-3
    assert np.all(np.abs(solution.mean_strategy - start / 45).max(axis=1) <= solution.mean_error)
    if matching == "rounds":
        variance = start / 45 * (1 - start / 45) * (1 - 45 * 67 / (47 * 65))
        assert (
            np.abs(solution.strategy_variance[-1] - variance).max() <= solution.variance_error[-1]
        )


@pytest.mark.slow
def test_agents_that_split_are_no_answer_and_the_mends_work(small_budget):
    case = Case(
        game=np.eye(8),
        learning={"memory_decay": 1, "residuals": 0.001, "step": 0.2},
        initial={"shape": "point", "center": 0.2},
        time={"end": 20, "snapshots": [1, 2, 4]},
        agents={"matching": "rounds"},
    )
    with pytest.raises(RunError, match=r"differ by chance.*give agents\.count") as stop:
        solve(case, density=False)
    changes = {"time.end": stop.value.holds_until, "time.snapshots": 2}
    shorter = solve(case.replace(changes), density=False)
    assert np.all(np.abs(shorter.mean_strategy - 1 / 8).max(axis=1) <= shorter.mean_error)
    assert solve(case.replace({"agents.count": 20, "agents.replicates": 8})).outcomes


def test_what_neither_can_follow_is_refused_at_once():
    case = load_case("residuals", {"learning.step": 1e-8, "agents.matching": "rounds"})
    with pytest.raises(InputError, match=r'learning.step: neither.*"characteristics" or "fipy"'):
        solve(case)


def test_the_pooled_cloud_is_a_fair_sample_of_a_start_from_samples():
    points = np.column_stack([np.arange(1.0, 11), np.ones(10)])
    case = load_case("residuals", STEP | {"initial": {"shape": "samples", "stimuli": points}})
    case = case.replace({"agents.count": 20_000, "agents.replicates": 64})
    start = sample_population(case, np.zeros(1), progress=silent, density=True).cloud.stimuli[0]
    _, counts = np.unique(start[:, 0], return_counts=True)
    assert len(counts) == 10 and chisquare(counts).pvalue > 1e-3


def test_progress_rises_to_one_when_agents_answer():
    game = {"payoffs": (1 + np.eye(7)).tolist()}
    case = load_case("residuals").table() | {"game": game, "solver": {}}
    case["learning"] = {"step": 0.1, "memory_decay": 1, "residuals": 0.1}
    case["initial"] = {"shape": "point", "center": [1, 2, 3, 4, 5, 6, 7]}
    seen = []
    solution = solve(Case.from_table(case), progress=seen.append, density=False)
    assert solution.method == "agents"
    assert np.all(np.diff(seen) >= 0) and seen[-1] == 1


def test_the_equation_is_waited_for_where_agents_split(monkeypatch):
    """The first action starts a little ahead in a game of coordination, and so takes everybody."""
    monkeypatch.setattr(large_population, "RIVALS_BUDGET", 0.01)
    case = Case(
        game=np.diag([1, 1, 0.2]),
        learning={"rule": "q-learning", "beta": 20, "step": 0.2},
        initial={"shape": "point", "center": [0.302, 0.3, 0.1]},
        time={"end": 30, "snapshots": 3},
        agents={"matching": "rounds"},
    )
    solution = solve(case, density=False)
    assert solution.method == "kinetic"
    assert solution.mean_strategy[-1, 0] == pytest.approx(1, abs=0.01)
