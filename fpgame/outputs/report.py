"""Reports as one self-contained HTML file."""

import base64
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from fpgame.outputs.table import Table

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    """The title of a section of a report."""

    text: str


@dataclass(frozen=True)
class Shown:
    """A number in a table with its format, so that a whole column can have the same."""

    value: float
    spec: str = ".2e"
    half_width: float | None = None

    def __str__(self) -> str:
        if self.half_width is None:
            return format(self.value, self.spec)
        width_spec = ".0e" if self.spec.endswith("e") else self.spec
        return f"{self.value:{self.spec}} ± {self.half_width:{width_spec}}"


def shown(value: float | None, spec: str = ".2e", half_width: float | None = None) -> Shown | None:
    """The cell for a value that may be missing, as None or NaN."""
    if value is None or math.isnan(value):
        return None
    return Shown(value, spec, half_width)


Block: TypeAlias = "str | Heading | Table | Figure"


def write_report(
    path: str | os.PathLike[str],
    title: str,
    blocks: Iterable[Block],
    images: "Mapping[Figure, bytes] | None" = None,
) -> None:
    """Write paragraphs, headings, tables and figures in order. All text is escaped.

    `images` holds the `png_of` any figure that is rendered already.
    """
    tagged = (_tagged(block, images or {}) for block in blocks)
    page = _template().render(title=title, blocks=tagged, version=version("fpgame"))
    Path(path).write_text(page, encoding="utf-8")


def html_fragment(blocks: Iterable[Block]) -> str:
    """The same without a page around it, for a notebook."""
    template = _template()
    context = template.new_context({"blocks": (_tagged(block, {}) for block in blocks)})
    return "".join(template.blocks["body"](context))


def _template() -> "Template":
    import jinja2

    loader = jinja2.PackageLoader("fpgame.outputs", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template("report.html")


def _tagged(block: Block, images: "Mapping[Figure, bytes]") -> tuple[str, object]:
    """The kind of the block, and what the template needs of it."""
    if isinstance(block, str):
        return "paragraph", block
    if isinstance(block, Heading):
        return "heading", block.text
    if isinstance(block, Table):
        return "table", block
    from fpgame.plots.style import png_of

    image = images.get(block) or png_of(block)
    titles = [block.get_suptitle(), *(axes.get_title() for axes in block.axes)]
    description = "; ".join(title for title in titles if title) or "figure"
    return "figure", {"png": base64.b64encode(image).decode(), "alt": description}
