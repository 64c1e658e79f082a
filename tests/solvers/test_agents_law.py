"""The simulator plays exactly the stated process."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from scipy.stats import chisquare

from fpgame.io.case_file import load_case
from fpgame.model.case import Case
from fpgame.solvers.agents import simulate, streams
from fpgame.solvers.agents.population import Population, update_rule

# Dyadic numbers keep the arithmetic exact, so a state is its own key.
STEP, DECAY = 0.5, 0.5
PAYOFFS = np.array([[1, 4, 3], [2, 0, 5], [7, 1, 2]])
RESIDUALS = np.array([0.25, 0.5, 0])
START = np.array([[1, 2, 1], [3, 1, 2], [0.5, 0.5, 2], [2, 1.5, 1]])


def after_game(law, first, second, size):
    outcomes = Counter()
    for state, chance in law.items():
        before = np.reshape(state, (-1, size))
        played = before / before.sum(axis=1, keepdims=True)
        for a, b in product(range(size), repeat=2):
            after = before.copy()
            for agent, own, other in [(first, a, b), (second, b, a)]:
                after[agent] += DECAY * STEP * (RESIDUALS[:size] - before[agent])
                after[agent, own] += STEP * PAYOFFS[own, other]
            outcomes[tuple(after.flat)] += chance * played[first, a] * played[second, b]
    return outcomes


def enumerated_law(start, turns, seats):
    """Each turn seats `seats` of the agents in a uniformly random order."""
    law = {tuple(start.flat): 1.0}
    orders = list(permutations(range(len(start)), seats))
    for _ in range(turns):
        following = Counter()
        for order in orders:
            part = {state: chance / len(orders) for state, chance in law.items()}
            for first, second in zip(order[::2], order[1::2], strict=True):
                part = after_game(part, first, second, start.shape[1])
            following.update(part)
        law = following
    return law


@pytest.mark.parametrize(
    ("matching", "count", "size", "turns", "seats"),
    [
        ("pairs", 3, 2, 3, 2),
        ("pairs", 4, 3, 2, 2),
        ("rounds", 3, 3, 2, 2),
        ("rounds", 4, 2, 2, 4),
    ],
)
def test_frequencies_match_the_enumerated_law(matching, count, size, turns, seats):
    start, trials = START[:count, :size], 60_000
    case = Case(
        game=PAYOFFS[:size, :size],
        learning={"memory_decay": DECAY, "residuals": RESIDUALS[:size], "step": STEP},
        initial={"shape": "samples", "stimuli": start},
        time={"end": 1},
        agents={"count": count, "matching": matching, "seed": 1},
    )
    population, seen = Population(case, update_rule(case), 0), Counter()
    for _ in range(trials):
        population.stimuli[:] = start
        population.play(turns * seats // 2)
        seen[tuple(population.stimuli.ravel().tolist())] += 1

    law = enumerated_law(start, turns, seats)
    assert seen.keys() <= law.keys()
    expected, observed = np.transpose([(trials * law[state], seen[state]) for state in law])
    rare = expected <= max(5, expected.min())
    pooled = [np.append(counts[~rare], counts[rare].sum()) for counts in (observed, expected)]
    assert len(pooled[0]) > 100
    assert chisquare(*pooled).pvalue > 1e-3


def total_variances(matching, count, replicates):
    """Of S over agents and replicates, at each snapshot, when every game pays 1."""
    case = Case(
        game=np.ones((2, 2)),
        learning={"step": 0.1},
        initial={"shape": "point", "center": [1, 2]},
        time={"end": 2, "snapshots": 3},
        agents={"count": count, "replicates": replicates, "matching": matching},
    )
    variances = np.empty((replicates, 3))

    def watch(replicate, snapshot, stimuli):
        variances[replicate, snapshot] = stimuli.sum(axis=1).var()

    simulate(case, density=False, watch=watch)
    return variances


@pytest.mark.parametrize(("count", "replicates"), [(4, 1500), (50_000, 16)])
def test_pairs_spread_the_total_stimulus(count, replicates):
    variances = total_variances("pairs", count, replicates)[:, 1:]
    expected = 0.1 * np.array([1, 2]) * (1 - 2 / count)
    error = variances.std(axis=0, ddof=1) / replicates**0.5
    assert np.all(np.abs(variances.mean(axis=0) - expected) < 4 * error)
    assert np.all(error < 0.03 * expected)


def test_rounds_do_not_spread_the_total_stimulus():
    assert total_variances("rounds", 1000, 2).max() < 1e-28


def test_byes_spread_the_total_stimulus_binomially():
    # Five agents play two games a round, so t = 2 takes 25 rounds, each with a bye for one in five.
    variances = total_variances("rounds", 5, 1000)[:, -1]
    error = variances.std(ddof=1) / 1000**0.5
    assert variances.mean() == pytest.approx(0.1**2 * 25 * 0.2 * 0.8, abs=4 * error)


@pytest.mark.parametrize(
    ("step", "mean", "variance"),
    [(0.1, 0.47318, 0.03079), (0.05, 0.48359, 0.01670), (0.025, 0.48913, 0.00901)],
)
def test_agrees_with_an_independent_simulation(step, mean, variance):
    """The figures come from another program's 40 runs of 200,000 agents."""
    changes = {"learning.step": step, "agents.replicates": 16, "time.snapshots": 2}
    found = simulate(load_case("residuals", changes), density=False)
    mean_error = np.hypot(found.mean_standard_error[-1, 0], 4e-5)
    variance_error = found.variance_standard_error[-1, 0] * np.sqrt(1 + 16 / 80)
    assert found.mean_strategy[-1, 0] == pytest.approx(mean, abs=4 * mean_error)
    assert found.strategy_variance[-1, 0] == pytest.approx(variance, abs=4 * variance_error + 5e-6)
    assert mean_error < 2e-4


def test_each_lane_is_numpys_sfc64():
    stream = streams.new_stream(np.random.SeedSequence(5))
    states = stream.state.reshape(4, -1).T.copy()
    words = np.concatenate([streams.take(stream, 10**6).copy() for _ in range(3)])
    for state, lane in zip(states, words.reshape(-1, streams.LANES).T, strict=True):
        reference = np.random.SFC64()
        reference.state = reference.state | {"state": {"state": state}}
        assert np.array_equal(reference.random_raw(len(lane)), lane)


def test_pairs_are_unbiased_where_a_bare_multiplication_is_not():
    # Of 2³² values, two would fall on every third of these agents, and one on the others.
    count, players = 3 * 2**30, np.empty(120_000, np.uint32)
    streams.draw_pairs(streams.new_stream(np.random.SeedSequence(0)), count, players)
    assert chisquare(np.bincount(players[::2] % 3)).pvalue > 1e-3
    streams.draw_pairs(streams.new_stream(np.random.SeedSequence(1)), count + 1, players)
    first, second = players[::2], players[1::2]
    assert chisquare(np.bincount((second - (second > first)) % 3)).pvalue > 1e-3
