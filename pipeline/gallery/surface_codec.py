"""A face's surface, with the aligned crop of its picture, as bytes for the gallery and the bus.

Layout, little-endian: the format version (uint8), rows and columns (uint32), then as float64 the nearest depth, the
depth step, fx, fy, cx, cy and the 4 × 4 transform. The depths are one Zstandard frame: for each pixel its number of
steps plus one (0 is unmeasured) as a uint16 difference from the pixel before, all low bytes and then all high bytes.

Version 1 has no picture, and its depths follow the header at once. In version 2 the crop comes between them: its
channels (uint8), its camera and its 4 × 4 `from_depth` (float64), then its 112 × 112 uint8 pixels row by row.
"""

import struct

import numpy as np
import zstandard

from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import CROP_PX, Picture
from nasion.pipeline.range_image import RangeImage

# A surface without a picture is still written as version 1, so that the gallery knows a scan that it already has.
WITHOUT_PICTURE = 1
WITH_PICTURE = 2
# A power of two keeps a depth camera's whole millimetres exact, and is well under a laser's noise.
FINEST_STEP_MM = 1 / 64
MOST_PIXELS = 1 << 24
_HEADER = struct.Struct("<BII22d")
_CROP_HEADER = struct.Struct("<B20d")
_CROP_SHAPES = {1: (CROP_PX, CROP_PX), 3: (CROP_PX, CROP_PX, 3)}


def encode_surface(surface: RangeImage) -> bytes:
    """The bytes of a `Face.surface`. Any picture other than an aligned crop is refused, so none is ever stored."""
    depth = surface.depth_mm
    farthest = float(depth.max(initial=0))
    measured = depth > 0
    nearest = float(np.floor(depth.min(where=measured, initial=farthest)))
    step = FINEST_STEP_MM
    while (farthest - nearest) / step > 65534:
        step *= 2
    levels = ((np.rint((depth - np.float32(nearest)) / np.float32(step)) + 1) * measured).astype("<u2").ravel()
    planes = np.diff(levels, prepend=np.uint16(0)).view(np.uint8).reshape(-1, 2).T
    version = WITH_PICTURE if surface.picture else WITHOUT_PICTURE
    header = _HEADER.pack(version, *depth.shape, nearest, step, *surface.camera.as_array(), *surface.transform.ravel())
    crop = _encode_crop(surface.picture) if surface.picture else b""
    return header + crop + zstandard.compress(planes.tobytes(), 1)


def decode_surface(data: bytes) -> RangeImage:
    try:
        version, rows, columns, nearest, step, *numbers = _HEADER.unpack_from(data)
        if version not in (WITHOUT_PICTURE, WITH_PICTURE):
            raise ValueError(f"its format is version {version}")
        packed = data[_HEADER.size :]
        crop = None
        if version == WITH_PICTURE:
            crop = _decode_crop(packed)
            packed = packed[_CROP_HEADER.size + crop.pixels.size :]
        if rows * columns > MOST_PIXELS or zstandard.frame_content_size(packed) != 2 * rows * columns:
            raise ValueError("its size is wrong")
        if not np.isfinite([nearest, step, *numbers]).all() or min(step, *numbers[:2]) <= 0:
            raise ValueError("its camera is wrong")
        low, high = np.frombuffer(zstandard.decompress(packed), np.uint8).reshape(2, rows * columns)
    except (struct.error, zstandard.ZstdError, ValueError) as error:
        raise NasionError(f"a stored face surface cannot be read: {error}") from error
    levels = np.cumsum(low | high.astype(np.uint16) << 8, dtype=np.uint16).reshape(rows, columns)
    depth = (levels * np.float32(step) + np.float32(nearest - step)) * (levels > 0)
    return RangeImage(depth, Camera(*numbers[:4]), np.reshape(numbers[4:], (4, 4)), crop)


def holds_picture(data: bytes) -> bool:
    """Whether an encoded surface has a crop, without decoding it."""
    return data[:1] == bytes([WITH_PICTURE])


def _encode_crop(crop: Picture) -> bytes:
    channels = 3 if crop.kind == "colour" else 1
    if crop.pixels.shape != _CROP_SHAPES[channels] or crop.pixels.dtype != np.uint8:
        raise NasionError("only a face's aligned crop can be stored with its surface, not a whole picture")
    return _CROP_HEADER.pack(channels, *crop.camera.as_array(), *crop.from_depth.ravel()) + crop.pixels.tobytes()


def _decode_crop(data: bytes) -> Picture:
    channels, *numbers = _CROP_HEADER.unpack_from(data)
    if channels not in _CROP_SHAPES or not np.isfinite(numbers).all():
        raise ValueError("its picture is wrong")
    pixels = np.frombuffer(data, np.uint8, channels * CROP_PX**2, _CROP_HEADER.size).reshape(_CROP_SHAPES[channels])
    return Picture(pixels, Camera(*numbers[:4]), np.reshape(numbers[4:], (4, 4)))
