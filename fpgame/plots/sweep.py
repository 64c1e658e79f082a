"""Line plots and heat maps of a sweep."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fpgame.common import Floats
from fpgame.plots.style import COLORS, MARKERS, color, new_figure, plain

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

MOST_ROWS = 6
MOST_LINES = 4
"""A second key with more values than this gets heat maps, not a line for each value."""


def plot_sweep(dataset: "Dataset", action: str | None = None) -> Figure:
    """The final mean, the final variance and the time to reach the threshold.

    With one varied key every action has a line. With more, one `action` is shown, by default the
    one played most, over the two keys with the most values; the other keys make the rows.
    """
    sizes = {str(key): size for key, size in dataset["failure"].sizes.items()}
    keys = sorted(sizes, key=lambda key: -sizes[key])
    keys = [key for key in keys if sizes[key] > 1] or keys[:1]
    dataset = dataset.isel({key: 0 for key in sizes if key not in keys})
    played = dataset["mean_strategy"].fillna(0).sum(keys).values
    ranked = np.argsort(-played, kind="stable")
    if action is None and len(keys) == 1:
        dataset, subject = dataset.isel(action=np.sort(ranked[: len(COLORS)])), ""
    else:
        action = action or str(dataset["action"].values[ranked[0]])
        dataset, subject = dataset.sel(action=action), f" of action {plain(action)}"
    titles = {
        "mean_strategy": f"final mean{subject}",
        "strategy_variance": f"final variance{subject}",
        "threshold_time": f"time for the mean to reach {dataset.attrs['threshold']:g}",
    }
    shape = [sizes[key] for key in keys[2:]]
    rows = list(islice(np.ndindex(*shape), MOST_ROWS))
    figure, panels = new_figure(len(rows), len(titles), panel=(4, 3.3))
    for row, places in enumerate(rows):
        part = dataset.isel(dict(zip(keys[2:], places, strict=True)))
        for axes, (name, title) in zip(panels[3 * row :], titles.items(), strict=False):
            _draw(axes, part[name].transpose(keys[0], ...), title, name != "mean_strategy")
        if panels[3 * row].get_legend_handles_labels()[0]:
            heading = str(part["mean_strategy"].transpose(keys[0], ...).dims[-1])
            panels[3 * row].legend(title=heading, fontsize="small", title_fontsize="small")
        fixed = ", ".join(f"{key} = {_label(part[key].item())}" for key in keys[2:])
        panels[3 * row + 1].set_title(fixed, fontsize="medium")
    if len(rows) < (total := np.prod(shape)):
        figure.suptitle(f"The first {len(rows)} of {total} combinations of {', '.join(keys[2:])}")
    return figure


def _draw(axes: Axes, array: "DataArray", title: str, may_be_log: bool) -> None:
    values, across = array.values, array.dims[0]
    x = _place_along(axes, "x", array[across].values)
    axes.set_xlabel(plain(str(across)))
    known = values[np.isfinite(values)]
    log = may_be_log and known.size > 0 and known.min() > 0 and known.max() > 100 * known.min()
    if array.ndim == 2 and array.dims[1] != "action" and array.shape[1] > MOST_LINES:
        y = _place_along(axes, "y", array[array.dims[1]].values)
        axes.set(ylabel=plain(str(array.dims[1])), facecolor="0.85")
        if known.size:
            edges = _edges(x, axes.get_xscale()), _edges(y, axes.get_yscale())
            ordered = values[np.argsort(x)][:, np.argsort(y)].T
            image = axes.pcolormesh(
                *edges, ordered, cmap="viridis", norm=LogNorm() if log else None
            )
            axes.figure.colorbar(image, label=title + "\n(grey: none)" * (known.size < values.size))
    else:
        names = array[array.dims[1]].values if array.ndim == 2 else [""]
        order, joined = np.argsort(x), array[across].dtype.kind in "if"
        for index, name in enumerate(names):
            axes.plot(
                x[order],
                values.reshape(len(x), -1)[order, index],
                "-" if joined else " ",
                color=color(index),
                marker=MARKERS[index],
                markersize=4,
                label=_label(name),
            )
        axes.update_datalim([(x.min(), 0), (x.max(), 0)], updatey=False)
        axes.set(ylabel=title, yscale="log" if log else "linear")
    if not known.size:
        axes.text(0.5, 0.5, f"{title}:\nno point has one", transform=axes.transAxes, ha="center")


def _place_along(axes: Axes, side: str, values: NDArray[Any]) -> Floats:
    """Set up one axis for a key's values, and return their positions."""
    axis = axes.xaxis if side == "x" else axes.yaxis
    if values.dtype.kind not in "if" or not np.isfinite(values).all():
        positions = np.arange(len(values), dtype=float)
        labels = [_label(value) for value in values]
        axis.set_ticks(positions, labels, rotation=30 if side == "x" else 0, ha="right")
        return positions
    if values.min() > 0 and values.max() > 3 * np.median(values):
        axes.set(**{f"{side}scale": "log"})
    return values.astype(float)


def _edges(centres: Floats, scale: str) -> Floats:
    places = np.sort(np.log(centres) if scale == "log" else centres)
    padded = np.pad(places, 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if scale == "log" else edges


def _label(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else plain(str(value))
