"""Games from TOML, CSV and `.nfg` files and from the catalogue."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fpgame.errors import InputError, choose, fold
from fpgame.games.catalogue import named_game
from fpgame.games.game import Game, finite_array
from fpgame.io.nfg import read_nfg
from fpgame.io.spreadsheet import Numbers, read_numbers
from fpgame.io.text import read_toml
from fpgame.model.overrides import key_path, with_overrides

_SOURCES = ("payoffs", "name", "file")
_KEYS = (*_SOURCES, "column_payoffs", "actions", "baseline")


def load_game(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Game:
    """The game in a TOML, CSV or `.nfg` file, or the catalogue's game of that name.

    `overrides` changes keys such as `"game.baseline"` or `"game.payoffs[0][1]"`.
    """
    path = Path(source)
    if path.suffix.lower() == ".toml":
        tables = [table for key, table in read_toml(path).items() if key.casefold() == "game"]
        if len(tables) != 1:
            raise InputError(f"{path} needs one [game] table")
        return _overridden(_spelt_right(tables[0]), path.parent, overrides or {})
    is_file = path.suffix or path.is_file() or path.parent != Path()
    if overrides:
        return _overridden({"file" if is_file else "name": str(source)}, Path(), overrides)
    return _read_payoff_file(path) if is_file else named_game(str(source))


def game_from_table(table: dict[str, Any], folder: Path) -> Game:
    """The game that a `[game]` table describes. A `file` is looked for in `folder`."""
    entries = _spelt_right(table)
    if sum(key in entries for key in _SOURCES) != 1:
        raise InputError("give exactly one of payoffs, name and file", "game")
    for key in ("payoffs", "column_payoffs", "baseline"):
        if _holds_truth_value(entries.get(key)):
            raise InputError("true and false are not numbers", f"game.{key}")

    game = _source_game(entries, folder)
    baseline = finite_array(entries.get("baseline", 0), "game.baseline")
    if baseline.ndim:
        raise InputError("must be one number", "game.baseline")
    actions = entries.get("actions", game.actions)
    if not _is_list(actions):
        raise InputError('must be a list of names, such as ["hawk", "dove"]', "game.actions")
    shared = not all(map(_is_list, actions))
    game = Game(game.payoffs + baseline, game.actions)
    return game.renamed([actions] * game.players if shared else actions)


def names_any(labels: Sequence[str], names: Sequence[str]) -> bool:
    """Whether some label spells one of `names`, so that the labels must be matched by name."""
    return not set(map(fold, labels)).isdisjoint(map(fold, names))


def label_order(labels: Sequence[str], names: Sequence[str], what: str) -> list[int]:
    """Where each of `names` stands among `labels`, which may differ in order and letter case."""
    spelt = [label if label in names else choose(label, names, what) for label in labels]
    if sorted(spelt) != sorted(names):
        raise InputError(f"the labels {list(labels)} must name each of {list(names)} once")
    return [spelt.index(name) for name in names]


def _overridden(table: dict[str, Any], folder: Path, overrides: Mapping[str, Any]) -> Game:
    if strays := [key for key in overrides if key_path(key)[0] != "game"]:
        raise InputError("is no part of a game; its keys start with 'game.'", strays[0])
    entries = {key: value for key, value in overrides.items() if len(key_path(key)) > 2}
    whole = {key: value for key, value in overrides.items() if key not in entries}
    table = with_overrides({"game": table}, whole)["game"]
    if entries and "payoffs" not in table:
        # Single payoffs can be set only once a named game or a file has become a table.
        game = game_from_table(table | {"baseline": 0}, folder)
        table = _table(game) | {"baseline": table.get("baseline", 0)}
    return game_from_table(with_overrides({"game": table}, entries)["game"], folder)


def _table(game: Game) -> dict[str, Any]:
    """The `[game]` table that describes `game` most briefly."""
    payoffs, actions = game.payoffs.tolist(), list(map(list, game.actions))
    if game.players > 2:
        return {"payoffs": payoffs, "actions": actions}
    if game.is_symmetric:
        return {"payoffs": payoffs[0], "actions": actions[0]}
    return {"payoffs": payoffs[0], "column_payoffs": payoffs[1], "actions": actions}


def _spelt_right(table: object) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError("must be a table with payoffs, name or file", "game")
    try:
        entries = {choose(key, _KEYS, "key"): value for key, value in table.items()}
    except InputError as error:
        raise InputError(error.problem, "game") from None
    if len(entries) < len(table):
        raise InputError(f"a key occurs twice among {', '.join(table)}; keep one", "game")
    return entries


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _holds_truth_value(value: Any) -> bool:
    return any(map(_holds_truth_value, value)) if _is_list(value) else isinstance(value, bool)


def _source_game(entries: dict[str, Any], folder: Path) -> Game:
    if "payoffs" in entries:
        payoffs = finite_array(entries["payoffs"], "game.payoffs")
        if "column_payoffs" in entries:
            return Game.bimatrix(payoffs, entries["column_payoffs"])
        return Game(payoffs) if payoffs.ndim > 2 else Game.symmetric(payoffs)
    if "column_payoffs" in entries:
        raise InputError("goes with payoffs, not with name or file", "game.column_payoffs")
    key = "name" if "name" in entries else "file"
    value = entries[key]
    try:
        if not isinstance(value, str | Path):
            raise InputError("must be text, in quotes")
        return named_game(str(value)) if key == "name" else _read_payoff_file(folder / value)
    except InputError as error:
        raise InputError(error.problem, f"game.{key}") from None


def _read_payoff_file(path: Path) -> Game:
    if path.suffix.lower() == ".nfg":
        return read_nfg(path)
    table = read_numbers(path)
    try:
        return _profile_game(table) if len(table.label_columns) > 1 else _matrix_game(table)
    except InputError as error:
        raise InputError(f"{path}: {error.problem}") from None


def _matrix_game(table: Numbers) -> Game:
    """A square table, whose rows are the own actions of a symmetric game."""
    rows, columns = table.row_labels, table.column_labels
    game = Game.symmetric(table.values, rows or columns)
    if not rows or not columns:
        return game
    numbering = [tuple(str(k + base) for k in range(len(rows))) for base in (0, 1)]
    if rows in numbering and sorted(rows) != sorted(columns):
        return Game.symmetric(table.values, columns)
    if not names_any(rows, columns):
        # Such as "up, down" against "left, right": one table cannot hold both players' payoffs.
        raise InputError(
            f"the rows {list(rows)} and the columns {list(columns)} must name the same actions; "
            "for an asymmetric game, write a row per profile: every action, then every payoff"
        )
    return Game.symmetric(table.values[:, label_order(columns, rows, "column label")], rows)


def _profile_game(table: Numbers) -> Game:
    """A row per action profile: each player's action by name, then each player's payoff."""
    players = len(table.label_columns)
    if table.values.shape[1] != players:
        raise InputError(f"{players} columns of actions need {players} columns of payoffs")
    columns = list(map(_one_spelling, table.label_columns))
    actions = [list(dict.fromkeys(column)) for column in columns]
    shape = [len(names) for names in actions]
    profiles = set(zip(*columns, strict=True))
    if not len(table.values) == len(profiles) == math.prod(shape):
        raise InputError(f"the actions {actions} need exactly one row for each combination")
    payoffs = np.empty((players, *shape))
    indices = [
        list(map(names.index, column)) for names, column in zip(actions, columns, strict=True)
    ]
    np.moveaxis(payoffs, 0, -1)[tuple(indices)] = table.values
    return Game(payoffs, actions)


def _one_spelling(labels: Sequence[str]) -> list[str]:
    first: dict[str, str] = {}
    return [first.setdefault(fold(label), label) for label in labels]
