"""Reports as one self-contained HTML file."""

import base64
import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from fpgame.io.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    """The title of a section of a report."""

    text: str


Block: TypeAlias = "str | Heading | Table | Figure"


def write_report(path: str | os.PathLike[str], title: str, blocks: Iterable[Block]) -> None:
    """Write paragraphs, headings, tables and figures in order. All text is escaped."""
    import jinja2

    loader = jinja2.PackageLoader("fpgame.io", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = environment.get_template("report.html").render(
        title=title, blocks=map(_tagged, blocks), version=version("fpgame")
    )
    Path(path).write_text(page, encoding="utf-8")


def _tagged(block: Block) -> tuple[str, object]:
    if isinstance(block, str):
        return "paragraph", block
    if isinstance(block, Heading):
        return "heading", block.text
    if isinstance(block, Table):
        return "table", block
    image = io.BytesIO()
    block.savefig(image, format="png")
    titles = [block.get_suptitle(), *(axes.get_title() for axes in block.axes)]
    description = "; ".join(filter(None, titles)) or "figure"
    return "figure", {"png": base64.b64encode(image.getvalue()).decode(), "alt": description}
