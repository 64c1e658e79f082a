"""The finished points of a sweep, one line of JSON each, saved as they arrive."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from fpgame.errors import InputError

STORE_FILE = "sweep-points.jsonl"
FORMAT = "fpgame sweep points"
FORMAT_VERSION = 1
"""Of the points, and of the dataset that is made from them."""


class SweepStore:
    """`saved` holds what earlier runs finished. All points of a store share one `origin`."""

    def __init__(self, folder: Path, origin: dict[str, str], restart: bool) -> None:
        self._file = folder / STORE_FILE
        self._header = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION} | origin)
        self._started = False
        self.saved: dict[str, Any] = {}
        if not self._file.exists():
            return
        with self._file.open("rb") as lines:
            header = _parsed(lines.readline(4096))
            if header.get("format") != FORMAT:
                raise InputError(
                    f"{self._file} is not fpgame's, so it will not be overwritten; "
                    "move it or choose another folder"
                )
            if restart:
                return
            if changed := [name for name, value in origin.items() if header.get(name) != value]:
                raise InputError(
                    f"the {changed[0]} has changed since the points in {folder} were saved; "
                    "choose another folder, or discard them with --restart"
                )
            for line in lines:
                self.saved |= _parsed(line)
        self._started = True

    def add(self, key: str, outcome: dict[str, Any]) -> None:
        """Append one point, so that it outlasts a killed process."""
        if not self._started:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(self._header, encoding="ascii")
            self._started = True
        with self._file.open("a", encoding="ascii") as stream:
            # The line break comes first, so that a line that was cut short spoils no other.
            stream.write("\n" + json.dumps({key: outcome}))


def _parsed(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(line))
    return {}
