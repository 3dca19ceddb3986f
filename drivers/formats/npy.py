"""NumPy arrays: a depth image (rows, columns), or points as (n, 3), (rows, columns, 3) or records. Never pickles."""

import math
from io import BytesIO
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.depth import depth_image, not_depth
from nasion.drivers.formats.errors import ScanError, cut_short, damaged, library_errors
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats


def read(file: ReaderInput) -> Geometry | RangeImage:
    """Read a NumPy array: as points or as a depth image, whichever its shape and type show."""
    if len(file.content) < 10 + int.from_bytes(file.content[8:10], "little") and b"\n" not in file.content[10:]:
        raise cut_short("its header is not whole")
    stream = BytesIO(file.content)
    with library_errors("a NumPy array"):
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(stream)
    if min(shape, default=0) <= 0:
        raise damaged("its array has no size")
    if dtype.names and not dtype.hasobject:
        return Geometry(_vertices(_array(file.content, stream.tell(), shape, dtype, by_columns)))
    holds_points = len(shape) in (2, 3) and shape[-1] == 3 and dtype.kind == "f"
    sides = tuple(side for side in shape if side > 1)
    if dtype.kind not in "iuf" or dtype.itemsize < 2 or not (holds_points or len(sides) == 2):
        raise not_depth(f"an array of {dtype.name} with shape {shape}")
    count = math.prod(shape)
    limits.POINTS.check(count // 3) if holds_points else limits.PIXELS.check(count)
    array = _array(file.content, stream.tell(), shape, dtype, by_columns)
    return Geometry(array.reshape(-1, 3)) if holds_points else depth_image(file, array.reshape(sides))


def _array(content: bytes, start: int, shape: tuple[int, ...], dtype: np.dtype, by_columns: bool) -> NDArray[Any]:
    count = math.prod(shape)
    if (held := (len(content) - start) // max(dtype.itemsize, 1)) < count:
        raise cut_short(f"it holds {held:,} of {count:,} values")
    with library_errors("a NumPy array"):
        return np.frombuffer(content, dtype, count, start).reshape(shape, order="F" if by_columns else "C")


def _vertices(records: NDArray[Any]) -> Floats:
    """The points in records with the fields x, y and z, or with three unnamed fields, as pyrealsense2 gives them."""
    names = {name.lower(): name for name in records.dtype.names or ()}
    axes = [names.get(axis, "") for axis in (("f0", "f1", "f2") if "f0" in names else "xyz")]
    if not all(axis and records.dtype[axis].kind in "iuf" for axis in axes):
        raise ScanError("its records have no fields x, y and z that hold numbers; save the points as an (n, 3) array")
    limits.POINTS.check(records.size)
    return np.stack([records[axis].ravel() for axis in axes], axis=1, dtype=np.float64)
