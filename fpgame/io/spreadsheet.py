"""Tables of numbers as people and spreadsheets save them."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from fpgame.common import Floats
from fpgame.errors import InputError
from fpgame.io.text import read_text

_SEPARATORS = "\t;,| "  # in order of preference: a comma beside a semicolon is a decimal mark
_LAYOUT_ROWS = 200
_NUMBER = re.compile(
    r"[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|\d+/0*[1-9]\d*|nan|inf|infinity)",
    re.ASCII | re.IGNORECASE,
)
_NUMBER_CELL = re.compile(r'\d[". ]*($|[\t;,|])')
_DECORATED_NUMBER = re.compile(r"\W*\d[\d\W]*")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_TOTALS = {"total", "totals", "sum", "grand total"}

_Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Numbers:
    """`values[row, column]`, the header above them, and the columns of text to their left."""

    values: Floats
    column_labels: tuple[str, ...] | None
    label_columns: tuple[tuple[str, ...], ...]

    @property
    def row_labels(self) -> tuple[str, ...] | None:
        return self.label_columns[-1] if self.label_columns else None


def read_numbers(path: str | Path, *, short_rows: bool = False) -> Numbers:
    """Read a table of finite numbers, which may have titles, labels and blank rows.

    With `short_rows`, rows may end early, and are filled up with NaN.
    """
    text = unicodedata.normalize("NFC", read_text(path))
    try:
        return _parse(text, short_rows)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str, short_rows: bool) -> Numbers:
    separator = _separator(text)
    rows = _rows(text, separator)
    head = list(islice(rows, _LAYOUT_ROWS))
    header, body = _split_header(head)
    margin = min(_indent(cells) for _, cells in body)
    first = _first_number_column(header, body, margin)
    width = max(len(cells) for _, cells in body) if short_rows else len(body[0][1])

    lines, lengths, labels, cells = array("q"), array("q"), [], []
    shortest = first + 1 if short_rows else max(width, first + 1)
    for line, row in chain(body, rows):
        if not shortest <= len(row) <= width or any(row[:margin]):
            raise InputError(
                f"line {line} has {len(row)} cells ({separator.join(row)[:60]!r}), but line "
                f"{body[0][0]} has {width}; make the rows equally long and remove any notes"
            )
        lines.append(line)
        lengths.append(len(row))
        labels += row[margin:first]
        cells += row[first:]
        cells += "0" * (width - len(row))

    values = _values(cells, lines, separator)
    values[np.arange(first, width) >= np.array(lengths)[:, None]] = np.nan
    column_labels = _column_labels(header, first, width)
    for label in chain(labels, column_labels or ()):
        if label.casefold() in _TOTALS:
            raise InputError(f"{label!r} looks like a sum of the other cells; remove or rename it")
    count = first - margin
    return Numbers(values, column_labels, tuple(tuple(labels[k::count]) for k in range(count)))


def _separator(text: str) -> str:
    """Sniff the last row of numbers, because titles and headers mislead."""
    lines = [line.strip(" ") for line in text[-100_000:].split("\n") if not line.startswith("# ")]
    sample = max(reversed(lines), key=lambda line: bool(_NUMBER_CELL.search(line)), default="")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(re.sub(r'"[^"]*"', "0", sample), _SEPARATORS).delimiter
    except csv.Error:
        raise InputError(
            "found no table of numbers; it needs two or more columns, "
            "separated by commas, semicolons or tabs"
        ) from None


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """The rows that are neither blank nor comments, without their empty last cells."""
    lines = (match[0] for match in re.finditer(r".*\n?", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells and cells[0][:2] not in ("#", "# "):
            yield reader.line_num, cells


def _indent(cells: list[str]) -> int:
    return next(k for k, cell in enumerate(cells) if cell)


def _is_text(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell)


def _split_header(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """Drop the titles, and part the header from the rows of numbers."""
    above = list(takewhile(lambda row: all(map(_is_text, row[1])), rows))
    body = rows[len(above) :]
    if not body:
        raise InputError("found no plain numbers; remove units, brackets and other marks")
    for line, cells in above:
        if not any(map(str.isalpha, "".join(cells))) and _DECORATED_NUMBER.fullmatch(cells[0]):
            raise InputError(f"line {line}: {cells[0]!r} is not a plain number")
    headers = [row for row in above if sum(map(bool, row[1])) > 1]
    # An empty corner marks a header even if the labels are numbers.
    if not headers and len(body) > 1 and _indent(body[0][1]) > max(_indent(c) for _, c in body[1:]):
        return body[0], body[1:]
    if not headers and _starts_with_column_numbers([cells for _, cells in body]):
        raise InputError(
            f"line {body[0][0]} could be a header or data; name the columns, or add decimals to it"
        )
    return (headers[-1] if headers else None), body


def _starts_with_column_numbers(rows: list[list[str]]) -> bool:
    """Whether 0, 1, ... or 1, 2, ... stands above a long table that has no other such row."""
    first, *rest = rows
    counts_up = any(first == [str(k + base) for k in range(len(first))] for base in (0, 1))
    return counts_up and len(rest) > len(first) + 10 and not any("".join(r).isdigit() for r in rest)


def _first_number_column(header: _Row | None, body: list[_Row], margin: int) -> int:
    """The rows' labels reach to the last column of text, or to the header's empty corner."""
    first = max(margin, _indent(header[1])) if header else margin
    for column in range(first, min(len(cells) for _, cells in body) - 1):
        # One name among numbers is more likely a slip than a label.
        if all(_is_text(cells[column]) for _, cells in body):
            first = column + 1
    return first


def _column_labels(header: _Row | None, first: int, width: int) -> tuple[str, ...] | None:
    if header is None:
        return None
    line, cells = header
    # R leaves out the corner above the row labels.
    labels = cells if len(cells) == width - first and cells[0] else cells[first:]
    if len(labels) != width - first or not all(labels) or len(set(labels)) < len(labels):
        raise InputError(
            f"line {line} has the labels {cells} for {width - first} columns of numbers; give "
            "each column a label of its own, and use semicolons between numbers with decimal commas"
        )
    return tuple(labels)


def _values(cells: list[str], lines: Sequence[int], separator: str) -> Floats:
    def refuse(cell: str, problem: str) -> InputError:
        line = lines[cells.index(cell) * len(lines) // len(cells)]
        return InputError(f"line {line}: {repr(cell) if cell else 'an empty cell'} {problem}")

    with_comma = [cell for cell in cells if "," in cell]
    with_point = [cell for cell in cells if "." in cell]
    if with_comma and separator == ",":
        raise refuse(with_comma[0], "could be one number or two; write one, with a decimal point")
    if with_comma and with_point:
        raise refuse(with_comma[0], f"and {with_point[0]!r} differ in their decimal mark; use one")
    # Semicolons go with decimal commas, and other separators with decimal points.
    doubtful = with_point if separator == ";" else with_comma
    if doubtful and all(map(_THOUSANDS.fullmatch, doubtful)):
        raise refuse(
            doubtful[0], "could have a decimal or a thousands mark; add a last 0 or drop the mark"
        )
    values = np.fromiter(map(_number, cells), np.float64, len(cells))
    if not np.isfinite(values).all():
        cell = cells[np.isfinite(values).argmin()]
        raise refuse(cell, "is not a plain, finite number; labels go above or left of the numbers")
    return values.reshape(len(lines), -1)


def _number(cell: str) -> float:
    """The cell's value, or NaN."""
    try:
        return np.nan if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        numerator, _, denominator = cell.replace(",", ".").replace("−", "-").partition("/")
        return np.nan if _is_text(cell) else float(numerator) / float(denominator or 1)
