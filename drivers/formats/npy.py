"""NumPy arrays: a depth image (rows, columns), or points (n, 3) or (rows, columns, 3). Never pickles."""

import math
from io import BytesIO

import numpy as np
from numpy.lib import format as npy

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.depth import depth_image, not_depth
from nasion.drivers.formats.errors import cut_short, damaged, library_errors
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.range_image import RangeImage


def read(file: ReaderInput) -> Geometry | RangeImage:
    if len(file.content) < 128 and b"\n" not in file.content[10:]:
        raise cut_short("its header is not whole")
    stream = BytesIO(file.content)
    with library_errors("a NumPy array"):
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(stream)
    if min(shape, default=0) <= 0:
        raise damaged("its array has no size")
    holds_points = len(shape) in (2, 3) and shape[-1] == 3 and dtype.kind == "f"
    sides = tuple(side for side in shape if side > 1)
    if dtype.kind not in "iuf" or dtype.itemsize < 2 or not (holds_points or len(sides) == 2):
        raise not_depth(f"an array of {dtype.name} with shape {shape}")
    count = math.prod(shape)
    limits.POINTS.check(count // 3) if holds_points else limits.PIXELS.check(count)
    if (held := (len(file.content) - stream.tell()) // dtype.itemsize) < count:
        raise cut_short(f"it holds {held:,} of {count:,} numbers")
    array = np.frombuffer(file.content, dtype, count, stream.tell()).reshape(shape, order="F" if by_columns else "C")
    return Geometry(array.reshape(-1, 3)) if holds_points else depth_image(file, array.reshape(sides))
