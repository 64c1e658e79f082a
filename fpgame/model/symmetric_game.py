"""The `[game]` section of a case: the symmetric game that the population plays."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import model_validator

from fpgame.common import Floats
from fpgame.errors import InputError
from fpgame.games.catalogue import named_game
from fpgame.games.game import Game
from fpgame.model.section import Number, Section, listed

MAX_ACTIONS = 200


class SymmetricGame(Section):
    """`payoffs[own][other]`, the names of the `actions`, and a `baseline` added to every payoff."""

    payoffs: Annotated[tuple[tuple[Number, ...], ...], listed]
    actions: tuple[str, ...] | None = None
    baseline: Number = 0.0

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        size = len(self.payoffs)
        if not 2 <= size <= MAX_ACTIONS:
            raise InputError(f"needs 2 to {MAX_ACTIONS} rows, one for each action", "payoffs")
        for index, row in enumerate(self.payoffs):
            if len(row) != size:
                problem = f"has {len(row)} entries; a game with {size} rows needs {size} in each"
                raise InputError(problem, f"payoffs[{index}]")
        if self.actions is not None and (len(self.actions), len(set(self.actions))) != (size, size):
            raise InputError(f"should be {size} different names, one for each row", "actions")
        return self

    @property
    def matrix(self) -> Floats:
        """A, with the baseline added."""
        return np.asarray(np.add(self.payoffs, self.baseline))

    def normal_form(self) -> Game:
        """The same game for the classical rules and for Nash equilibria."""
        return Game.symmetric(self.matrix, self.actions)


def to_symmetric_game(value: Any) -> SymmetricGame:
    """Take a matrix, a `Game`, a catalogue name, or the table of a case file."""
    if isinstance(value, SymmetricGame):
        return value
    if not isinstance(value, Mapping):
        key = "name" if isinstance(value, str | Game) else "payoffs"
        value = {key: value}
    table = dict(value)
    if (source := table.pop("name", None)) is not None:
        game = source if isinstance(source, Game) else named_game(str(source))
        if game.players != 2 or not game.is_symmetric:
            raise InputError("a population needs a symmetric two-player game; `learn` takes any")
        is_named = game.actions != Game(game.payoffs).actions
        table = {
            "payoffs": game.payoffs[0],
            "actions": game.actions[0] if is_named else None,
        } | table
        if actions := SymmetricGame(**table).actions:
            try:
                game.renamed([actions, actions])
            except InputError as error:
                raise InputError(error.problem, "actions") from None
    return SymmetricGame(**table)
