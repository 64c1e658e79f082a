"""The points of a sweep: every combination of the varied values, each as a whole case."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fpgame.errors import InputError
from fpgame.io.case_file import load_case
from fpgame.model.case import Case
from fpgame.model.overrides import key_path

MAX_POINTS = 250_000
PROBED_POINTS = 1000
"""A sweep is refused if this many of its points, spread over all of it, are invalid."""


class Plan:
    """Points are numbered as in a C array whose axes are the keys of `vary`."""

    def __init__(
        self,
        source: Case | str | os.PathLike[str],
        vary: Mapping[str, Iterable[Any]],
        overrides: Mapping[str, Any],
    ) -> None:
        self.values = {key: _value_list(key, values) for key, values in vary.items()}
        self.shape = tuple(map(len, self.values.values()))
        self.size = math.prod(self.shape)
        if not vary:
            raise InputError("nothing is varied; give a key, as in learning.memory_decay=0.1,1")
        if len({tuple(key_path(key)) for key in vary}) < len(vary):
            raise InputError(f"a key is varied twice among {', '.join(vary)}; keep one")
        check_size(self.size)
        self._source, self._overrides = source, overrides
        self._file_keys = [] if isinstance(source, Case) else list(filter(_names_a_file, vary))
        self._loaded = lru_cache(maxsize=32)(self._load)
        self.base = self._loaded(())
        self.actions = self._action_names()

    def case(self, point: int) -> Case:
        """The case at one point. `InputError` if its values make no valid problem."""
        places = dict(zip(self.values, np.unravel_index(point, self.shape), strict=True))
        loaded = self._loaded(tuple((key, places.pop(key)) for key in self._file_keys))
        return loaded.replace({key: self.values[key][place] for key, place in places.items()})

    def coordinates(self) -> dict[str, list[Any]]:
        """The values of each key: as they are if all are numbers, and as text if not."""
        return {
            key: values if all(map(_is_number, values)) else list(map(_text, values))
            for key, values in self.values.items()
        }

    def _load(self, files: tuple[tuple[str, int], ...]) -> Case:
        source = self._source
        build = source.replace if isinstance(source, Case) else partial(load_case, Path(source))
        changes = {**self._overrides} | {key: self.values[key][place] for key, place in files}
        try:
            return build(changes)
        except InputError:
            # The case may lack a key that only the sweep gives, such as the step for diffusion.
            return build({key: values[0] for key, values in self.values.items()} | changes)

    def _action_names(self) -> tuple[str, ...]:
        """The names at the first valid point; numbers if the points may name theirs otherwise."""
        problems = []
        for point in np.random.default_rng(0).permutation(self.size)[:PROBED_POINTS]:
            try:
                case = self.case(point)
            except InputError as problem:
                problems.append(problem)
                continue
            paths = map(key_path, self.values)
            if any(p[0] == "game" and p[1:2] not in (["payoffs"], ["baseline"]) for p in paths):
                case = case.replace({"game.actions": None})
            return case.actions
        raise problems[0]


def check_size(points: int) -> None:
    """Refuse a sweep past the limit."""
    if points > MAX_POINTS:
        raise InputError(f"a sweep takes up to {MAX_POINTS:,} points; use fewer values or split it")


def _value_list(key: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError("needs a list of values", key)
    listed = [
        value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for value in islice(values, MAX_POINTS + 1)
    ]
    if not listed:
        raise InputError("has no values; give at least one", key)
    if len({v if isinstance(v, int | float) else _text(v) for v in listed}) < len(listed):
        raise InputError("has the same value twice; give each once", key)
    return listed


def _is_number(value: Any) -> bool:
    """Whether a double holds it exactly, as it does not hold a long seed."""
    return type(value) is float or (type(value) is int and abs(value) < 2**53)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _names_a_file(key: str) -> bool:
    """Such values are read once, here, so that workers need no disk."""
    return key_path(key)[-1] in ("file", "mesh", "name")
