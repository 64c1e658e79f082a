"""Steps a second of fictitious play and its smoothed form, beside Nashpy and QuantEcon."""

import time
from collections import deque
from functools import partial

import nashpy
import numpy as np
from quantecon import game_theory
from scipy.stats import gumbel_r

from fpgame.classical.learning import learn
from fpgame.games.game import Game

BETA = 2.0
TARGET = 100  # times the faster peer, on the 3×3 game


def steps_per_second(run):
    """The best of three runs of at least 0.3 s of CPU time."""

    def seconds(steps):
        started = time.process_time()
        run(steps)
        return time.process_time() - started

    run(10)
    steps = 1000
    while seconds(steps) < 0.3:
        steps *= 2
    return steps / min(seconds(steps) for _ in range(3))


def contenders(size):
    row, column = np.random.default_rng(0).random((2, size, size))
    game, nash = Game.bimatrix(row, column), nashpy.Game(row, column)
    quant = game_theory.NormalFormGame((game_theory.Player(row), game_theory.Player(column.T)))
    plain = game_theory.FictitiousPlay(quant)
    # Gumbel shocks of scale 1/β give the logit response.
    smoothed = game_theory.StochasticFictitiousPlay(quant, gumbel_r(scale=1 / BETA))
    logit = partial(nash.stochastic_fictitious_play, etha=1 / BETA, epsilon_bar=0)
    return {
        "fictitious-play": (
            lambda steps: learn(game, "fictitious-play", steps=steps),
            lambda steps: deque(nash.fictitious_play(steps), maxlen=1),
            lambda steps: plain.play(num_reps=steps),
        ),
        "smoothed-fictitious-play": (
            lambda steps: learn(game, "smoothed-fictitious-play", steps=steps, beta=BETA),
            lambda steps: deque(logit(steps), maxlen=1),
            lambda steps: smoothed.play(num_reps=steps),
        ),
    }


def main():
    print(f"{'steps a second':32}{'fpgame':>12}{'Nashpy':>10}{'QuantEcon':>10}{'ratio':>8}")
    missed = False
    for size in (3, 50):
        for rule, runs in contenders(size).items():
            ours, nash, quant = map(steps_per_second, runs)
            ratio = ours / max(nash, quant)
            missed |= size == 3 and ratio < TARGET
            print(
                f"{f'{rule} {size}×{size}':32}{ours:12,.0f}{nash:10,.0f}{quant:10,.0f}{ratio:8.0f}"
            )
    print(f"target, a ratio of {TARGET} on 3×3: {'missed' if missed else 'met'}")
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
