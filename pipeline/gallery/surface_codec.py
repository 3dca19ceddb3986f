"""A face's surface as bytes, for the gallery and the bus.

Layout, little-endian: the format version (uint8), rows and columns (uint32), then as float64 the nearest depth, the
depth step, fx, fy, cx, cy and the 4 × 4 transform. The rest is one Zstandard frame: for each pixel its number of
steps plus one (0 is unmeasured) as a uint16 difference from the pixel before, all low bytes and then all high bytes.
"""

import struct

import numpy as np
import zstandard

from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.range_image import RangeImage

VERSION = 1
# A power of two keeps a depth camera's whole millimetres exact, and is well under a laser's noise.
FINEST_STEP_MM = 1 / 64
MOST_PIXELS = 1 << 24
_HEADER = struct.Struct("<BII22d")


def encode_surface(surface: RangeImage) -> bytes:
    depth, camera = surface.depth_mm, surface.camera
    farthest = float(depth.max(initial=0))
    measured = depth > 0
    nearest = float(np.floor(depth.min(where=measured, initial=farthest)))
    step = FINEST_STEP_MM
    while (farthest - nearest) / step > 65534:
        step *= 2
    levels = ((np.rint((depth - np.float32(nearest)) / np.float32(step)) + 1) * measured).astype("<u2").ravel()
    planes = np.diff(levels, prepend=np.uint16(0)).view(np.uint8).reshape(-1, 2).T
    numbers = nearest, step, camera.fx, camera.fy, camera.cx, camera.cy, *surface.transform.ravel()
    return _HEADER.pack(VERSION, *depth.shape, *numbers) + zstandard.compress(planes.tobytes(), 1)


def decode_surface(data: bytes) -> RangeImage:
    try:
        version, rows, columns, nearest, step, *numbers = _HEADER.unpack_from(data)
        if version != VERSION:
            raise ValueError(f"its format is version {version}")
        packed = data[_HEADER.size :]
        if rows * columns > MOST_PIXELS or zstandard.frame_content_size(packed) != 2 * rows * columns:
            raise ValueError("its size is wrong")
        if not np.isfinite([nearest, step, *numbers]).all() or min(step, *numbers[:2]) <= 0:
            raise ValueError("its camera is wrong")
        low, high = np.frombuffer(zstandard.decompress(packed), np.uint8).reshape(2, rows * columns)
    except (struct.error, zstandard.ZstdError, ValueError) as error:
        raise NasionError(f"a stored face surface cannot be read: {error}") from error
    levels = np.cumsum(low | high.astype(np.uint16) << 8, dtype=np.uint16).reshape(rows, columns)
    depth = (levels * np.float32(step) + np.float32(nearest - step)) * (levels > 0)
    return RangeImage(depth, Camera(*numbers[:4]), np.reshape(numbers[4:], (4, 4)))
