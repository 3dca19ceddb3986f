"""Scans out to files, in millimetres."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.files import camera_names
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Floats, Ints

SUFFIXES = {
    "vivid": ".wrl",
    "vrml2": ".wrl",
    "obj": ".obj",
    "ply": ".ply",
    "stl": ".stl",
    "xyz": ".xyz",
    "png": ".png",
    "npy": ".npy",
}
_MM_PER_PNG_UNIT = (0.05, 0.1, 0.25, 1.0)
_VIVID_START = """#VRML V1.0 ascii
# VIVID-S
# Written by nasion in the layout of a Vivid export
Separator {
  Transform { translation 0 0 0 scaleFactor 0.5 0.5 0.5 }
  Group { Group { Separator {
"""


def write_scan(path: Path | str, scan: Scan, format: str | None = None) -> None:
    """Write a scan in a format of `SUFFIXES`, by default the first with the path's suffix.

    A depth image's camera goes beside it, as `<stem>.json`. `file_axes` tells how the points are turned.
    """
    path = Path(path)
    format = format or next((name for name, suffix in SUFFIXES.items() if suffix == path.suffix.lower()), None)
    if format not in SUFFIXES:
        raise ScanError(f"it cannot be written; the formats are {', '.join(SUFFIXES)}", path)
    try:
        if format in ("png", "npy"):
            _write_depth(path, scan, format)
        elif isinstance(scan, RangeImage):
            polygons = scan.quads() if format == "vivid" else scan.triangles()
            path.write_bytes(_ENCODERS[format](scan.points() * file_axes(format), polygons))
        else:
            path.write_bytes(_ENCODERS[format](scan.points, scan.triangles))
    except OSError as error:
        raise ScanError(f"it cannot be written: {error.strerror}", path) from error


def file_axes(format: str) -> Floats:
    """The signs that a depth image's x, y and z get in a format. VRML is written as a Vivid sees: y up, down -z."""
    return np.array([1.0, -1.0, -1.0]) if SUFFIXES[format] == ".wrl" else np.ones(3)


def _lines(pattern: str, rows: Any) -> str:
    return (pattern * len(rows)) % tuple(rows.ravel().tolist())


def _vrml_lists(points: Floats, polygons: Ints) -> tuple[str, str]:
    return _lines("%.2f %.2f %.2f,\n", points), _lines("%d, " * polygons.shape[1] + "-1,\n", polygons)


def _vivid(points: Floats, polygons: Ints) -> bytes:
    coordinates, corners = _vrml_lists(points, polygons)
    shape = f"IndexedFaceSet {{ coordIndex [\n{corners}    ] }}" if corners else "PointSet { }"
    return f"{_VIVID_START}    Coordinate3 {{ point [\n{coordinates}    ] }}\n    {shape}\n  }} }} }}\n}}\n".encode()


def _vrml2(points: Floats, polygons: Ints) -> bytes:
    coordinates, corners = _vrml_lists(points, polygons)
    kind, indices = ("IndexedFaceSet", f"  coordIndex [\n{corners}  ]\n") if corners else ("PointSet", "")
    geometry = f"{kind} {{\n  coord Coordinate {{ point [\n{coordinates}  ] }}\n{indices}}}"
    return f"#VRML V2.0 utf8\n# units: mm\nShape {{ geometry {geometry} }}\n".encode()


def _obj(points: Floats, triangles: Ints) -> bytes:
    header = f"# units: mm\n# Vertices: {len(points)}\n# Faces: {len(triangles)}\n"
    return (header + _lines("v %.3f %.3f %.3f\n", points) + _lines("f %d %d %d\n", triangles + 1)).encode()


def _xyz(points: Floats, triangles: Ints) -> bytes:
    return _lines("%.3f %.3f %.3f\n", points).encode()


def _ply(points: Floats, triangles: Ints) -> bytes:
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment units: mm\nelement vertex {len(points)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(triangles)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    faces = np.empty(len(triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, triangles
    return header.encode() + points.astype("<f4").tobytes() + faces.tobytes()


def _stl(points: Floats, triangles: Ints) -> bytes:
    from nasion.drivers.formats.stl import FACET

    if not len(triangles):
        raise ScanError("STL cannot hold points without triangles; write PLY or XYZ")
    facets = np.zeros(len(triangles), FACET)
    facets["corners"] = points[triangles].reshape(-1, 9)
    return b"units: mm".ljust(80) + len(facets).to_bytes(4, "little") + facets.tobytes()


_ENCODERS: dict[str, Callable[[Floats, Ints], bytes]] = {
    "vivid": _vivid,
    "vrml2": _vrml2,
    "obj": _obj,
    "ply": _ply,
    "stl": _stl,
    "xyz": _xyz,
}


def _write_depth(path: Path, scan: Scan, format: str) -> None:
    if not isinstance(scan, RangeImage):
        raise ScanError("only a depth image can be written so; write a mesh as VRML, PLY, OBJ or STL", path)
    farthest = scan.depth_mm.max(initial=0)
    step = 1.0 if format == "npy" else next((step for step in _MM_PER_PNG_UNIT if farthest / step < 65534), None)
    if step is None:
        raise ScanError("its depths do not fit in 16 bits; write it as NPY", path)
    rows, columns = scan.depth_mm.shape
    camera = {name: float(value) for name, value in asdict(scan.camera).items()}
    # The camera comes first, so that whoever watches the folder never finds an image without it.
    text = json.dumps(camera | {"mm_per_unit": step, "width": columns, "height": rows})
    path.with_name(camera_names(path)[0]).write_text(text + "\n")
    with path.open("wb") as file:
        if format == "npy":
            np.save(file, scan.depth_mm)
        else:
            from PIL import Image

            Image.fromarray(np.rint(scan.depth_mm / step).astype(np.uint16)).save(file, "PNG", compress_level=3)
