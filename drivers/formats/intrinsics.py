"""The camera file of a depth image."""

import json
import math
from dataclasses import dataclass
from typing import Any

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.errors import IncompleteScanError, ScanError
from nasion.drivers.formats.files import camera_names
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.camera import Camera

_REMEDY = "give fx, fy, cx, cy and mm_per_unit, or Open3D's camera JSON"
_SYNONYMS = {"ppx": "cx", "ppy": "cy"}
_CAMERA_KEYS = {"fx", "intrinsic_matrix", "intrinsic"}


@dataclass(frozen=True)
class Intrinsics:
    """`size` is the (rows, columns) that the camera was calibrated for."""

    camera: Camera
    mm_per_unit: float | None
    size: tuple[float, float] | None


def intrinsics_of(file: ReaderInput) -> Intrinsics:
    if file.intrinsics is not None:
        return _intrinsics("its camera file", _fields("its camera file", file.intrinsics))
    names = camera_names(file.name)
    found = None
    for name in names:
        if (content := file.beside(name)) is not None:
            found = (title := f"its camera file {name!r}"), _fields(title, content)
            # A JSON file of the image's name may hold something else, such as labels.
            if _CAMERA_KEYS & found[1].keys():
                break
    if found is None:
        raise IncompleteScanError(
            f"a depth image needs its camera: put {names[0]!r} or 'intrinsics.json' beside it, "
            f"or name a file with --intrinsics; {_REMEDY}"
        )
    return _intrinsics(*found)


def _fields(title: str, content: bytes) -> dict[str, Any]:
    limits.CAMERA_BYTES.check(len(content))

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for written, value in pairs:
            key = written.strip().lower().replace(" ", "_").replace("-", "_")
            key = "mm_per_unit" if key == "mmperunit" else _SYNONYMS.get(key, key)
            if fields.setdefault(key, value) is not value and fields[key] != value:
                raise ScanError(f"{title} gives two values for {key[:40]!a}; keep one")
        return fields

    try:
        fields = json.loads(content, object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        kind = ScanError if b"}" in content[-16:] else IncompleteScanError
        raise kind(f"{title} is not whole, valid JSON ({error}); {_REMEDY}") from error
    return fields if isinstance(fields, dict) else {}


def _intrinsics(title: str, fields: dict[str, Any]) -> Intrinsics:
    if isinstance(inner := fields.get("intrinsic"), dict):
        fields = fields | inner
    if isinstance(matrix := fields.get("intrinsic_matrix"), list) and len(matrix) == 9:
        # Open3D writes column by column. The zeros tell a matrix written row by row.
        cx, cy = (matrix[2], matrix[5]) if matrix[6] == matrix[7] == 0 else matrix[6:8]
        fields = {"fx": matrix[0], "fy": matrix[4], "cx": cx, "cy": cy} | fields

    def number(key: str, least: float, most: float) -> float:
        if key not in fields:
            raise ScanError(f"{title} has no {key}; {_REMEDY}")
        try:
            value = math.nan if isinstance(fields[key], bool) else float(fields[key])
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not least <= value <= most:
            raise ScanError(f"{title} gives {key} as {fields[key]!a:.40}, not as a number from {least:g} to {most:g}")
        return value

    camera = Camera(number("fx", 10, 1e6), number("fy", 10, 1e6), number("cx", -1e5, 1e5), number("cy", -1e5, 1e5))
    size = (number("height", 1, 1e6), number("width", 1, 1e6)) if {"width", "height"} <= fields.keys() else None
    if "mm_per_unit" in fields:
        return Intrinsics(camera, number("mm_per_unit", 1e-6, 1e4), size)
    if "depth_scale" in fields:
        # Open3D gives units in a metre; RealSense gives metres in a unit.
        scale = number("depth_scale", 1e-6, 1e6)
        return Intrinsics(camera, 1000 / scale if scale > 1 else 1000 * scale, size)
    if stray := [key for key in fields if "unit" in key or "scale" in key]:
        raise ScanError(f"{title} has {stray[0][:40]!a}, which nasion does not know; give mm_per_unit")
    return Intrinsics(camera, None, size)
