"""What a camera file says about the camera of a depth image or of its picture."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.camera_text import CONFLICT, Fields, fields_of
from nasion.drivers.formats.companions import camera_names, own_camera_names
from nasion.drivers.formats.errors import IncompleteScanError, ScanError
from nasion.drivers.formats.files import plain_name, words_of
from nasion.drivers.formats.lens import Lens
from nasion.pipeline.camera import Camera
from nasion.pipeline.support.arrays import Floats, rigid

_REMEDY = "give fx, fy, cx, cy and mm_per_unit, or the camera file of Open3D, ROS, OpenCV or Record3D"
# Sections whose fields count as the file's own, outermost first.
_SECTIONS = ("camera", "depth", "intrinsic", "intrinsics", "distortion")
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
# Two lenses of one scanner are never this far apart in metres, nor this close in millimetres.
_LARGEST_OFFSET_M = 0.5


@dataclass(frozen=True)
class CameraFile:
    """The fields of a camera file, or of one section of it. `title` is what messages call the file."""

    title: str
    fields: Fields

    @classmethod
    def of(cls, title: str, fields: Fields) -> "CameraFile":
        for name in _SECTIONS:
            if isinstance(section := fields.get(name), dict):
                fields = fields | ({"camera_matrix": section} if "data" in section else section)
        return cls(title, fields)

    def has_camera(self) -> bool:
        """Whether the file describes a camera. A file with such a name may hold something else, such as labels."""
        return "fx" in self.fields or self._matrix() is not None

    def section(self, name: str) -> "CameraFile":
        section = self.fields.get(name)
        return CameraFile.of(self.title, section if isinstance(section, dict) else {})

    def number(self, key: str, least: float, most: float) -> float:
        if key not in self.fields:
            raise ScanError(f"{self.title} has no {key}; {_REMEDY}")
        written = self.fields[key]
        if not least <= (value := _as_number(written)) <= most:
            shown = f"{written!a:.40}" if not isinstance(written, list | dict) else "a list"
            raise ScanError(f"{self.title} gives {key} as {shown}, not as a number from {least:g} to {most:g}")
        return value

    def numbers(self, key: str, *counts: int) -> list[float]:
        """A list or a matrix, row by row, which must be of one of these lengths."""
        values = _flattened(self.fields[key])
        if len(values) not in counts or not all(map(math.isfinite, values)):
            raise ScanError(f"{self.title} does not give {key} as {' or '.join(map(str, counts))} plain numbers")
        return values

    def size(self, prefix: str = "") -> tuple[int, int] | None:
        """The rows and columns that the camera was calibrated for, if the file says."""
        if not {f"{prefix}width", f"{prefix}height"} <= self.fields.keys():
            return None
        return int(self.number(f"{prefix}height", 1, 1e6)), int(self.number(f"{prefix}width", 1, 1e6))

    def camera(self) -> Camera:
        if CONFLICT in self.fields:
            raise ScanError(f"{self.title} gives two values for {self.fields[CONFLICT][:40]!a}; keep one")
        values = self
        if key := self._matrix():
            matrix = self.numbers(key, 9)
            # Open3D and Record3D write column by column, and the others row by row. The zeros tell which.
            cx, cy = (matrix[2], matrix[5]) if matrix[6] == matrix[7] == 0 else matrix[6:8]
            values = CameraFile(self.title, {"fx": matrix[0], "fy": matrix[4], "cx": cx, "cy": cy} | self.fields)
        focal = [values.number(key, 10, 1e6) for key in ("fx", "fy")]
        return Camera(*focal, *(values.number(key, -1e5, 1e5) for key in ("cx", "cy")))

    def rectified(self) -> "CameraFile":
        """The camera of ROS's `image_rect` topics, whose distortion has already been taken out."""
        if "projection_matrix" not in self.fields:
            return self
        matrix = np.reshape(self.numbers("projection_matrix", 12), (3, 4))[:, :3]
        return CameraFile(self.title, self.fields | {"camera_matrix": matrix.tolist(), "distortion_coefficients": []})

    def lens(self) -> Lens:
        fields = self.fields
        model = "fisheye" if _as_number(fields.get("fisheye_model")) == 1 else fields.get("distortion_model")
        model = model or fields.get("model")
        model = model if isinstance(model, str) else "plumb_bob"
        if "distortion_coefficients" in fields:
            coefficients = self.numbers("distortion_coefficients", 0, 2, 4, 5, 6, 8, 12, 14)
        elif isinstance(fields.get("distortion"), list):
            coefficients = self.numbers("distortion", 0, 2, 4, 5, 6, 8, 12, 14)
        else:
            names = ("k1", "k2", "k3", "k4") if Lens(model).is_fisheye else _COEFFICIENTS
            coefficients = [self.number(name, -1e6, 1e6) if name in fields else 0.0 for name in names]
        return Lens(model, tuple(coefficients))

    def mm_per_unit(self) -> float | None:
        if "mm_per_unit" in self.fields:
            return self.number("mm_per_unit", 1e-6, 1e4)
        if "depth_scale" in self.fields:
            # Open3D gives units in a metre; RealSense gives metres in a unit.
            scale = self.number("depth_scale", 1e-6, 1e6)
            return 1000 / scale if scale > 1 else 1000 * scale
        if stray := [key for key in self.fields if "unit" in key or "scale" in key]:
            raise ScanError(f"{self.title} has {stray[0][:40]!a}, which nasion does not know; give mm_per_unit")
        return None

    def from_depth(self) -> Floats | None:
        """The rigid 4 × 4 from the depth camera's axes to the picture camera's, in millimetres, if it is given."""
        parts = self if "translation" in self.fields else self.section("from_depth")
        if "translation" in parts.fields:
            rotation = np.eye(3)
            if "rotation" in parts.fields:
                rotation = np.reshape(parts.numbers("rotation", 9), (3, 3))
                # RealSense lists a rotation's nine numbers column by column.
                if isinstance(written := parts.fields["rotation"], list) and len(written) == 9:
                    rotation = rotation.T
            transform = rigid(rotation, np.array(parts.numbers("translation", 3)))
        elif "from_depth" in self.fields:
            transform = np.reshape(self.numbers("from_depth", 16), (4, 4))
        else:
            return None
        if not np.allclose(transform[:3, :3] @ transform[:3, :3].T, np.eye(3), atol=0.01) or transform[3, :3].any():
            raise ScanError(f"{self.title} gives an offset that is not a rotation and a translation, row by row")
        if np.linalg.norm(transform[:3, 3]) < _LARGEST_OFFSET_M and "translation" in parts.fields:
            transform[:3, 3] *= 1000
        return transform

    def _matrix(self) -> str | None:
        if "camera_matrix" in self.fields:
            return "camera_matrix"
        return next((key for key in ("intrinsic", "intrinsics") if isinstance(self.fields.get(key), list)), None)


def depth_camera_file(file: ReaderInput) -> CameraFile:
    """The camera file that the user chose, or else the first companion that holds a camera."""
    found: CameraFile | None
    if file.intrinsics is not None:
        found = CameraFile.of("its camera file", fields_of("its camera file", file.intrinsics()))
    else:
        found, other = _first_camera(file, camera_names(file.name))
        if found is None:
            own_name = own_camera_names(plain_name(file.name).name)[0]
            reason = f"{other.title} has no fx or camera matrix" if other else "a depth image needs its camera"
            raise IncompleteScanError(
                f"{reason}: put {own_name!r} or 'intrinsics.json' beside it, "
                f"or name a file in the source's `intrinsics` setting (or with --intrinsics); {_REMEDY}"
            )
    return found.rectified() if "rect" in words_of(file.name.name) else found


def own_camera_file(file: ReaderInput, image: str) -> CameraFile | None:
    """The camera file that bears the name of a depth image or a picture, if there is one."""
    return _first_camera(file, own_camera_names(image))[0]


def _first_camera(file: ReaderInput, names: list[str]) -> tuple[CameraFile | None, CameraFile | None]:
    """The first of these companions that holds a camera, and the last before it that holds none."""
    other = None
    for name in names:
        if name in file.companions:
            title = f"its camera file {name!r}"
            found = CameraFile.of(title, fields_of(title, file.companions[name]))
            if found.has_camera():
                return found, other
            other = found
    return None, other


def _as_number(written: Any) -> float:
    try:
        return math.nan if isinstance(written, bool) else float(written)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _flattened(written: Any) -> list[float]:
    """The numbers in a list, a list of rows, OpenCV's matrix, or text such as `array('d', [1.0, 2.0])`."""
    if isinstance(written, dict):
        written = written.get("data")
    if isinstance(written, str):
        written = re.findall(r"[^\s,\[\]]+", written.removeprefix("array('d',").removesuffix(")"))
    rows = written[:17] if isinstance(written, list) else [math.nan]
    return [_as_number(value) for row in rows for value in (row[:17] if isinstance(row, list) else [row])]
