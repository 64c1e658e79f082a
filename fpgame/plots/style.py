"""What all figures share. Nothing here touches pyplot or Matplotlib's global settings."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from io import BytesIO
from itertools import cycle
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, NullFormatter
from numpy.typing import ArrayLike
from PIL import Image

from fpgame.common import Floats

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's colour-blind safe palette, with grey for its yellow."""

MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

EQUATION_COLORS = dict(zip(("first-order", "diffusion", "kinetic"), COLORS, strict=False))
"""Wherever equations stand side by side, each has its own."""

_SIMPLEX_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


class _Figure(Figure):
    """Shows in notebooks, and borrows from other fonts the letters that the default one lacks."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            fonts = {_font_with(letter) for letter in text.get_text()}
            borrowed = sorted(font for font in fonts if font)
            if borrowed:
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *borrowed])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Notebooks know how to show a figure only once pyplot has made one."""
        image = BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()


class _Powers(LogFormatter):
    """Labels such as 2×10⁻³ in plain text. To typeset them would double the time of drawing."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if not super().__call__(x, pos):
            return ""
        digits, exponent = f"{x:e}".split("e")
        power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
        return power if float(digits) == 1 else f"{float(digits):g}×{power}"


@cache
def _font_with(letter: str) -> str | None:
    """The name of a font that has `letter`: empty for the default font, None if there is none."""
    default = get_font(findfont(FontProperties()))
    if letter.isascii() or default.get_char_index(ord(letter)):
        return ""
    for font in fontManager.ttflist:
        # Last Resort has every letter, but draws each as a box.
        if "Last Resort" not in font.name and get_font(font.fname).get_char_index(ord(letter)):
            return font.name
    return None


def color(index: int) -> str:
    """The colour of the series `index`; the palette repeats."""
    return COLORS[index % len(COLORS)]


def series_styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each label. An equation has its own, which no other label gets."""
    equations = list(EQUATION_COLORS)
    others = cycle([6, 3, 5, 4, 7])  # The rest of the palette, the strongest first.
    places = {name: equations.index(name) if name in equations else next(others) for name in labels}
    return {name: {"color": COLORS[at], "marker": MARKERS[at]} for name, at in places.items()}


def blank_figure(
    width: float, height: float, layout: Literal["constrained"] | None = "constrained"
) -> Figure:
    """A figure of the given size in inches, without axes."""
    figure = _Figure(figsize=(width, height), dpi=130, layout=layout)
    FigureCanvasAgg(figure)
    return figure


def new_figure(
    rows: int = 1, columns: int = 1, *, panel: tuple[float, float] = (4.4, 3.4)
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes in reading order; `panel` is the size of each in inches."""
    figure = blank_figure(panel[0] * columns, panel[1] * rows)
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.set_prop_cycle(color=COLORS)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def pixels(figure: Figure) -> Image.Image:
    """One of our figures, laid out and drawn in one pass. `savefig` takes two."""
    figure.canvas.draw()
    rgba = np.asarray(figure.canvas.buffer_rgba())  # type: ignore[attr-defined]
    return Image.fromarray(rgba).convert("RGB")


def png_of(figure: Figure) -> bytes:
    """Packing only runs of equal bytes is quickest."""
    image = BytesIO()
    pixels(figure).save(image, "png", compress_type=zlib.Z_RLE, dpi=(figure.dpi, figure.dpi))
    return image.getvalue()


def plain(text: str) -> str:
    """Make a user's name safe as a label: not read as mathematics, nor dropped from a legend.

    A letter that no installed font has is shown by its code point.
    """
    letters = (
        f"<U+{ord(letter):04X}>" if _font_with(letter) is None else letter for letter in text
    )
    escaped = "".join(letters).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def simplex_xy(strategies: ArrayLike) -> Floats:
    """Where mixtures `[..., 3]` lie in the triangle of `draw_simplex`, as `[..., 2]`."""
    return np.asarray(np.asarray(strategies) @ _SIMPLEX_CORNERS, dtype=np.float64)


def draw_simplex(axes: Axes, actions: Sequence[str]) -> None:
    """Turn `axes` into the triangle of mixtures of three actions, with named corners."""
    axes.fill(*_SIMPLEX_CORNERS.T, fill=False, edgecolor="0.3", linewidth=1)
    for name, corner, shift in zip(actions, _SIMPLEX_CORNERS, (-10, -10, 9), strict=True):
        axes.annotate(
            plain(name), corner, (0, shift), textcoords="offset points", ha="center", va="center"
        )
    axes.set(xlim=(-0.1, 1.1), ylim=(-0.1, 0.97), aspect="equal")
    axes.set_axis_off()


def log_y(axes: Axes) -> None:
    """Make the vertical axis logarithmic."""
    axes.set_yscale("log")
    axes.yaxis.set(major_formatter=_Powers(), minor_formatter=_Powers())
    fonts = [*FontProperties().get_family(), "DejaVu Sans"]  # A user's font may lack superscripts.
    axes.tick_params("y", which="both", labelfontfamily=fonts)


def plot_errors(
    axes: Axes,
    sizes: ArrayLike,
    errors: Mapping[str, ArrayLike],
    *,
    slopes: Sequence[float] = (),
    intervals: Mapping[str, ArrayLike] | None = None,
    xlabel: str,
    ylabel: str = "error",
) -> None:
    """Draw each labelled series of `errors` against `sizes` on log-log axes.

    `intervals` holds half-widths of error bars under the same labels. Each of `slopes` adds a
    reference line, error ∝ size^slope. Errors that are zero, None or NaN are left out.
    """
    x = np.asarray(sizes, dtype=float)
    drawn = []
    for label, style in series_styles(errors).items():
        y = np.asarray(errors[label], dtype=float)
        y = np.where(y > 0, y, np.nan)
        bars = (intervals or {}).get(label)
        axes.errorbar(x, y, bars, label=plain(label), markersize=5, capsize=2, **style)
        if np.isfinite(y).any():
            drawn.append(y)
    axes.set(xscale="log", xlabel=xlabel, ylabel=ylabel)
    axes.set_xticks(x, [f"{size:.3g}" if size < 1 else f"{size:g}" for size in x])
    axes.xaxis.set_minor_formatter(NullFormatter())
    if drawn:
        log_y(axes)
        for slope, dashes in zip(slopes, cycle(["--", ":", "-."])):
            # Each line runs just below the series that it resembles most.
            heights = min((np.log(y / x**slope) for y in drawn), key=np.nanstd)
            line = 0.6 * np.exp(np.nanmin(heights)) * x**slope
            axes.plot(x, line, dashes, color="0.45", linewidth=1, label=f"slope {slope:g}")
    axes.legend(frameon=False, fontsize="small")
