"""ROS's `Image` and `CompressedImage` messages as arrays."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nasion.drivers.formats.errors import ScanError, library_errors
from nasion.drivers.formats.pictures import decoded_pixels

# Each encoding's type and number of channels, and for colour where red, green and blue lie.
_ENCODINGS: dict[str, tuple[str, int, slice | None]] = {
    "16uc1": ("u2", 1, None),
    "mono16": ("u2", 1, None),
    "32fc1": ("f4", 1, None),
    "8uc1": ("u1", 1, None),
    "mono8": ("u1", 1, None),
    "rgb8": ("u1", 3, np.s_[:]),
    "rgba8": ("u1", 4, np.s_[:3]),
    "bgr8": ("u1", 3, np.s_[::-1]),
    "8uc3": ("u1", 3, np.s_[::-1]),
    "bgra8": ("u1", 4, np.s_[2::-1]),
    "8uc4": ("u1", 4, np.s_[2::-1]),
}
# Where Y, U and V lie in the four bytes of two pixels.
_YUV_ORDERS = {"yuv422": (1, 0, 2), "uyvy": (1, 0, 2), "yuv422_yuy2": (0, 1, 3), "yuyv": (0, 1, 3)}
# What the transport `compressedDepth` puts before its PNG: a format number, and two constants for inverse depth.
_DEPTH_HEADER = struct.Struct("<iff")


def pixels_of(message: Any) -> NDArray[Any]:
    """(rows, columns, 3) uint8 RGB, or (rows, columns) of uint8, uint16 or float32. Float depth is in metres."""
    with library_errors("a ROS image"):
        return _raw_pixels(message) if hasattr(message, "encoding") else _compressed_pixels(message)


def _raw_pixels(message: Any) -> NDArray[Any]:
    encoding = message.encoding.lower()
    if encoding not in _ENCODINGS and encoding not in _YUV_ORDERS:
        raise ScanError(f"its encoding is {message.encoding[:40]!a}, which nasion does not read")
    kind, channels, colours = _ENCODINGS.get(encoding, ("u1", 2, None))
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    # A row may be padded at its end.
    rows = message.data.reshape(message.height, message.step)[:, : message.width * channels * dtype.itemsize]
    pixels = np.ascontiguousarray(rows).view(dtype).reshape(message.height, message.width, channels)
    if encoding in _YUV_ORDERS:
        y, u, v = _YUV_ORDERS[encoding]
        planes = [rows[:, y::2], rows[:, u::4].repeat(2, axis=1), rows[:, v::4].repeat(2, axis=1)]
        return np.array(Image.merge("YCbCr", [*map(Image.fromarray, planes)]).convert("RGB"))
    return np.array(pixels[..., 0] if colours is None else pixels[..., colours], kind, order="C")


def _compressed_pixels(message: Any) -> NDArray[Any]:
    described = message.format.lower()
    content = message.data.tobytes()
    if "rvl" in described:
        raise ScanError("its depth is compressed as RVL, which nasion does not read; record it as PNG or raw")
    has_header = "compresseddepth" in described and not content.startswith(b"\x89PNG")
    pixels = decoded_pixels(content[_DEPTH_HEADER.size :] if has_header else content, as_grey=False)
    if has_header and described.startswith("32fc1"):
        _, scale, offset = _DEPTH_HEADER.unpack_from(content)
        return np.divide(scale, pixels - offset, out=np.zeros(pixels.shape, np.float32), where=pixels > 0)
    return pixels
