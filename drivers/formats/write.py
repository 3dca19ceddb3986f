"""Writing scans to files, in millimetres."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from nasion.drivers.formats import encoders
from nasion.drivers.formats.companions import picture_name
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.files import DEPTH_SUFFIXES
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.files import file_errors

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


def write_scan(path: Path | str, scan: Scan, format: str | None = None) -> None:
    """Write a scan, with its picture or colours. `format` is one of `SUFFIXES`, by default going by the suffix.

    A depth image's camera and picture, and an OBJ's material and texture, go beside it. STL and XYZ hold shape alone.
    `file_axes` tells how a depth image's points are turned.
    """
    path = Path(path)
    format = format or next((name for name, suffix in SUFFIXES.items() if suffix == path.suffix.lower()), None)
    if format not in SUFFIXES:
        raise ScanError(f"it cannot be written; the formats are {', '.join(SUFFIXES)}", path)
    try:
        with file_errors("it cannot be written"):
            if format in ("png", "npy"):
                files = _depth_files(path, scan, format)
            else:
                files = encoders.mesh_files(path.name, scan, format, file_axes(format))
            # The scan comes last, so that whoever watches the folder never finds it without its companions.
            for name in sorted(files, key=lambda name: name == path.name):
                path.with_name(name).write_bytes(files[name])
    except NasionError as error:
        raise ScanError(str(error), path) from error


def file_axes(format: str) -> Floats:
    """The signs that a depth image's x, y and z get in a format. VRML is written as a Vivid sees: y up, down -z."""
    return np.array([1.0, -1.0, -1.0]) if SUFFIXES[format] == ".wrl" else np.ones(3)


def _depth_files(path: Path, scan: Scan, format: str) -> dict[str, bytes]:
    """A depth image and its companions, by name. Removes the picture of a scan that is being replaced."""
    if not isinstance(scan, RangeImage):
        raise ScanError("only a depth image can be written so; write a mesh as VRML, PLY, OBJ or STL")
    farthest = scan.depth_mm.max(initial=0)
    step = 1.0 if format == "npy" else next((step for step in _MM_PER_PNG_UNIT if farthest / step < 65534), None)
    if step is None:
        raise ScanError("its depths do not fit in 16 bits; write it as NPY")
    if format == "npy":
        files = {path.name: encoders.npy_bytes(scan.depth_mm)}
    else:
        files = {path.name: encoders.png_bytes(np.rint(scan.depth_mm / step).astype(np.uint16))}
    by_full_name = _stem_is_taken(path)
    camera_name = f"{path.name if by_full_name else path.stem}.json"
    files[camera_name] = _camera_json(scan.camera, scan.depth_mm.shape, mm_per_unit=step)
    for kind, word in ("colour", "color"), ("infrared", "ir"):
        picture = path.with_name(f"{path.name}_{word}.png" if by_full_name else picture_name(path, word))
        is_written = scan.picture is not None and scan.picture.kind == kind
        if is_written or path.exists():
            picture.unlink(missing_ok=True)
            picture.with_suffix(".json").unlink(missing_ok=True)
        if scan.picture and is_written:
            files[picture.name] = encoders.png_bytes(scan.picture.pixels)
            if not _is_registered(scan.picture, scan):
                from_depth = scan.picture.from_depth.tolist()
                own_camera = _camera_json(scan.picture.camera, scan.picture.pixels.shape, from_depth=from_depth)
                files[picture.with_suffix(".json").name] = own_camera
    return files


def _stem_is_taken(path: Path) -> bool:
    """Whether companions must bear the scan's full name, as `k.npy.json` does when `k.json` belongs to `k.png`."""

    def has_own_camera(scan: Path) -> bool:
        return scan.with_name(f"{scan.name}.json").exists()

    others = {path.with_suffix(suffix) for usual in DEPTH_SUFFIXES for suffix in (usual, usual.upper(), f"{usual}.gz")}
    return has_own_camera(path) or any(
        other.exists() and not has_own_camera(other) and not (path.exists() and other.samefile(path))
        for other in others
    )


def _is_registered(picture: Picture, image: RangeImage) -> bool:
    registered = Picture.registered(picture.pixels, image.depth_mm.shape, image.camera)
    across, down = np.divide(picture.pixels.shape[:2], image.depth_mm.shape)
    same_camera = np.allclose(picture.camera.as_array(), registered.camera.as_array())
    return bool(across == down and same_camera and np.allclose(picture.from_depth, np.eye(4)))


def _camera_json(camera: Camera, shape: tuple[int, ...], **more: Any) -> bytes:
    fields = {name: float(value) for name, value in asdict(camera).items()}
    return (json.dumps(fields | more | {"width": shape[1], "height": shape[0]}) + "\n").encode()
