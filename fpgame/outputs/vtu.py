"""VTK's compressed .vtu files. meshio's writer has one level of compression, a slow one."""

import zlib
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpgame.geometry.mesh import Mesh

_CELL_TYPES = {"vertex": 1, "triangle": 5, "quad": 9, "tetra": 10, "hexahedron": 12}
_NUMBER_TYPES = {"f": "Float", "i": "Int", "u": "UInt"}


def write_vtu(path: Path, mesh: Mesh, fields: Mapping[str, NDArray[Any]]) -> None:
    """`fields` belong to the cells, or to the points if the cells are vertices.

    Their names are written as they are, so none may be a user's.
    """
    blocks = list(mesh.cells.values())
    counts = [len(block) for block in blocks]
    sections: dict[str, Mapping[str, NDArray[Any]]] = {
        "Points": {"points": in_space(mesh.points)},
        "Cells": {
            "connectivity": np.concatenate(blocks, axis=None, dtype=np.int32),
            "offsets": np.repeat([b.shape[1] for b in blocks], counts).cumsum(dtype=np.int32),
            "types": np.repeat([_CELL_TYPES[kind] for kind in mesh.cells], counts).astype(np.uint8),
        },
        "PointData" if "vertex" in mesh.cells else "CellData": fields,
    }
    lines = [
        '<?xml version="1.0"?>',
        '<VTKFile type="UnstructuredGrid" version="1.0" byte_order="LittleEndian" '
        'header_type="UInt64" compressor="vtkZLibDataCompressor">',
        "<UnstructuredGrid>",
        f'<Piece NumberOfPoints="{len(mesh.points)}" NumberOfCells="{mesh.cell_count}">',
    ]
    for section, arrays in sections.items():
        lines.append(f"<{section}>")
        for name, values in arrays.items():
            kind = f"{_NUMBER_TYPES[values.dtype.kind]}{8 * values.itemsize}"
            components = f' NumberOfComponents="{values.shape[1]}"' if values.ndim > 1 else ""
            tag = f'<DataArray type="{kind}" Name="{name}"{components} format="binary">'
            lines.append(f"{tag}{_encoded(values)}</DataArray>")
        lines.append(f"</{section}>")
    lines += ["</Piece>", "</UnstructuredGrid>", "</VTKFile>"]
    path.write_text("\n".join(lines), encoding="ascii")


def in_space(vectors: NDArray[Any]) -> NDArray[Any]:
    """The first three components; a missing third is zero."""
    spatial = np.zeros((len(vectors), 3), vectors.dtype)
    spatial[:, : vectors.shape[1]] = vectors[:, :3]
    return spatial


def _encoded(values: NDArray[Any]) -> str:
    """One block, after a header of its sizes. Raw bytes would fail where VTK meets Expat 2.6."""
    raw = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    # Most floats would take long to shrink by little. A sample shows which are worth the time.
    sample = raw[len(raw) // 2 :][:1024]
    shrinks = len(zlib.compress(sample, 1)) < 0.5 * len(sample)
    packed = zlib.compress(raw, 1 if shrinks else 0)
    header = np.array([1, len(raw), len(raw), len(packed)], "<u8").tobytes()
    return (b64encode(header) + b64encode(packed)).decode()
