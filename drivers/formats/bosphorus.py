"""The `.bnt` range files of the Bosphorus database."""

import struct

import numpy as np

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import cut_short, damaged
from nasion.drivers.formats.parsing import limits

_HEADER = struct.Struct("<HHdH")
_PLANES = 5


def read(file: ReaderInput) -> Geometry:
    content = file.content
    try:
        rows, columns, background, name_length = _HEADER.unpack_from(content)
        (count,) = struct.unpack_from("<I", content, _HEADER.size + name_length)
    except struct.error as error:
        raise cut_short("its header is not whole") from error
    limits.PIXELS.check(rows * columns)
    if count != rows * columns * _PLANES:
        raise damaged(f"it counts {count:,} numbers for {rows:,} × {columns:,} points")
    start = _HEADER.size + name_length + 4
    if (held := (len(content) - start) // 8) < count:
        raise cut_short(f"it holds {held:,} of {count:,} numbers")
    planes = np.frombuffer(content, "<f8", count, start).reshape(_PLANES, rows * columns)
    if rows * columns > 64 and not planes[2:, -64:].any() and background:
        raise cut_short("it ends in zero bytes")
    return Geometry(planes[:3, planes[2] != background].T, units="mm")
