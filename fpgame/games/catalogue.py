"""Textbook games by name."""

import numpy as np

from fpgame.errors import choose
from fpgame.games.game import Game


def _three_player_mismatch() -> Game:
    """Each player earns 1 for every other player who takes the other action."""
    taken = np.indices((2, 2, 2))
    return Game([(taken != own).sum(axis=0) for own in taken], [["left", "right"]] * 3)


_CATALOGUE = {
    "hawk-dove": Game.symmetric([[1, 4], [2, 2]], ["hawk", "dove"]),
    "prisoners-dilemma": Game.symmetric([[3, 0], [5, 1]], ["cooperate", "defect"]),
    "stag-hunt": Game.symmetric([[4, 0], [3, 3]], ["stag", "hare"]),
    "coordination": Game.symmetric([[1, 0], [0, 1]], ["left", "right"]),
    "rock-paper-scissors": Game.symmetric(
        [[0, -1, 1], [1, 0, -1], [-1, 1, 0]], ["rock", "paper", "scissors"]
    ),
    "matching-pennies": Game.bimatrix(
        [[1, -1], [-1, 1]], [[-1, 1], [1, -1]], [["heads", "tails"]] * 2
    ),
    "battle-of-the-sexes": Game.bimatrix(
        [[3, 0], [0, 2]], [[2, 0], [0, 3]], [["opera", "football"]] * 2
    ),
    "shapley": Game.symmetric([[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
    "three-player-mismatch": _three_player_mismatch(),
}


def game_names() -> list[str]:
    """The names that `named_game` knows."""
    return list(_CATALOGUE)


def named_game(name: str) -> Game:
    """The catalogue's game of this name, in any letter case."""
    return _CATALOGUE[choose(name, _CATALOGUE, "game")]
