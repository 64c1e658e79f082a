"""Series for ParaView: a .pvd file that lists one binary .vtu file for each snapshot."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import meshio
import numpy as np
from numpy.typing import NDArray

from fpgame.common import Floats, Progress, silent
from fpgame.model.learning import strategies
from fpgame.model.marginal import marginal
from fpgame.model.solution import Snapshot, Solution

SERIES_FILES = ("density*.pvd", "density*.vtu", "points.pvd", "points_*.vtu")


def series_names(stem: str, snapshots: int) -> list[str]:
    """The .pvd file of a series, then its .vtu files."""
    return [f"{stem}.pvd", *(f"{stem}_{index:04}.vtu" for index in range(snapshots))]


def write_paraview(solution: Solution, folder: Path, progress: Progress = silent) -> None:
    """Write the series `density`, any further marginals, and `points` if there are points."""
    series = _series(solution)
    for done, (stem, snapshot_at) in enumerate(series.items()):
        listing, *files = series_names(stem, len(solution.times))
        for index, name in enumerate(files):
            snapshot = snapshot_at(index)
            grid = _vertices(snapshot) if snapshot.mesh is None else _cells(snapshot)
            # Compressing would halve the size, and take longer than the solve.
            meshio.vtu.write(folder / name, grid, compression=None, header_type="UInt64")
            progress((done + (index + 1) / len(files)) / len(series))
        _write_listing(folder / listing, solution.times, files)


def _series(solution: Solution) -> dict[str, Callable[[int], Snapshot]]:
    def binned(actions: Sequence[int], index: int) -> Snapshot:
        return marginal(solution.cloud_snapshot(index), actions)

    count = solution.case.action_count
    series: dict[str, Callable[[int], Snapshot]] = {}
    if solution.cloud is not None:
        series["points"] = solution.cloud_snapshot
        series["density"] = partial(binned, range(count if count <= 3 else 2))
        for first in range(2, count, 2) if count > 3 else ():
            pair = (first, first + 1) if first + 1 < count else (first - 1, first)
            series[f"density-{pair[0] + 1}-{pair[1] + 1}"] = partial(binned, pair)
    if solution.grid is not None:
        series["density"] = solution.snapshot
    return series


def _cells(snapshot: Snapshot) -> meshio.Mesh:
    assert snapshot.mesh is not None and snapshot.density is not None
    blocks = [(kind, cells.astype(np.int32)) for kind, cells in snapshot.mesh.cells.items()]
    ends = np.cumsum([len(cells) for _, cells in blocks])[:-1]
    fields: dict[str, NDArray[Any]] = {
        "density": snapshot.density,
        "mass": snapshot.mass,
        "drift": _in_space(snapshot.drift),
        "resolved": np.full(len(snapshot.mass), snapshot.resolved, dtype=np.uint8),
    }
    cell_data = {name: np.split(values, ends) for name, values in fields.items()}
    return meshio.Mesh(_in_space(snapshot.mesh.points), blocks, cell_data=cell_data)


def _vertices(snapshot: Snapshot) -> meshio.Mesh:
    fields = {
        "mass": snapshot.mass,
        "drift": _in_space(snapshot.drift),
        "strategy": strategies(snapshot.stimuli),
    }
    if snapshot.density is not None:
        fields["density"] = snapshot.density
    if snapshot.stimuli.shape[1] > 3:
        fields["stimuli"] = snapshot.stimuli
    vertices = np.arange(len(snapshot.mass), dtype=np.int32)[:, None]
    return meshio.Mesh(_in_space(snapshot.stimuli), [("vertex", vertices)], point_data=fields)


def _in_space(vectors: Floats) -> Floats:
    """The first three components; a missing third is zero."""
    return np.pad(vectors, ((0, 0), (0, 1)))[:, :3]


def _write_listing(path: Path, times: Floats, files: Sequence[str]) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for time, name in zip(times.tolist(), files, strict=True):
        ElementTree.SubElement(collection, "DataSet", timestep=repr(time), part="0", file=name)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
