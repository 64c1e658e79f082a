"""Changing single keys of a case's nested table, as `--set` and `Case.replace` do."""

import re
from collections.abc import Mapping
from typing import Any

from fpgame.errors import InputError
from fpgame.model.initial import shape_of

RIVALS = {"game": ("payoffs", "name", "file"), "solver": ("domain", "mesh")}
"""Keys that answer the same question, so that setting one removes the others."""


def key_path(key: str) -> list[str]:
    """Split `game.payoffs[0][1]`, or `game.payoffs.0.1`, into its four parts."""
    if path := re.findall(r"[^.\[\],\s]+", key.lower().replace("-", "_")):
        return path
    raise InputError(f"{key!r} is no key; write section.key, as in time.end")


def with_overrides(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `table` with each dotted key set to its value, or removed if that is None."""
    changed = dict(table)
    paths = {key: key_path(key) for key in changes}
    for key, path in paths.items():
        if changes[key] is not None and len(path) == 2:
            changed = _without_outdated(changed, path[0], path[1], changes[key])
    for key, path in paths.items():
        changed = _assigned(changed, path, changes[key], key)
    return changed


def _without_outdated(table: dict[str, Any], section: str, key: str, value: Any) -> dict[str, Any]:
    entries = table.get(section)
    if not isinstance(entries, Mapping):
        return table
    outdated = set(RIVALS[section]) if key in RIVALS.get(section, ()) else set()
    if (section, key) in [("game", "name"), ("game", "file")]:
        outdated.add("actions")
    if (section, key) == ("solver", "mesh"):
        outdated.add("grading")
    if (section, key) == ("initial", "shape"):
        outdated = entries.keys() - shape_of(value).model_fields.keys()
    return table | {section: {k: v for k, v in entries.items() if k not in outdated}}


def _assigned(node: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    head, rest = path[0], path[1:]
    if isinstance(node, Mapping):
        entries = {**node, head: _assigned(node.get(head, {}), rest, value, key)}
        return {name: entry for name, entry in entries.items() if entry is not None}
    # A list of one number serves every action, so its entry is not the first action's alone.
    if not isinstance(node, list) or (len(node) == 1 and isinstance(node[0], int | float)):
        raise InputError("goes into a single value; set that, or first write out its list", key)
    if not head.isdecimal() or int(head) >= len(node):
        raise InputError(f"needs an index from 0 to {len(node) - 1} in place of {head!r}", key)
    return [
        _assigned(old, rest, value, key) if k == int(head) else old for k, old in enumerate(node)
    ]
