"""The PNG that depth cameras write, 16-bit grey and not interlaced. This reader is faster than Pillow."""

import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from numba import uint8, uint16
from numpy.typing import NDArray

from nasion.drivers.formats.errors import damaged, library_errors
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

_START = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"
_PLAIN_16_BIT_GREY = b"\x10\0\0\0\0"
_NONE, _LEFT, _ABOVE, _AVERAGE, _PAETH = range(5)


def is_plain_depth(content: bytes) -> bool:
    """Whether a file is the one kind of PNG that this module reads."""
    return content.startswith(_START) and content[24:29] == _PLAIN_16_BIT_GREY


def pixels(content: bytes) -> NDArray[Any]:
    """The (rows, columns) uint16 pixels of a file that `is_plain_depth`."""
    columns, rows = struct.unpack_from(">II", content, len(_START))
    limits.PIXELS.check(columns * rows)
    size = rows * (1 + 2 * columns)
    with library_errors("a picture"):
        stream = isal_zlib.decompressobj()
        filtered = stream.decompress(_packed_rows(memoryview(content)), size + 1) if columns else b""
    if len(filtered) != size or not size or not stream.eof:
        raise damaged("its pixels do not match its header")
    lines = np.frombuffer(filtered, np.uint8).reshape(rows, -1)
    if lines[:, 0].max() > _PAETH:
        raise damaged("a row has a filter that PNG does not define")
    # The first row is filtered against a row of zeros.
    found = np.zeros((1 + rows, columns), np.uint16)
    _unfilter(lines, found)
    return found[1:]


def _packed_rows(content: memoryview) -> bytearray:
    packed = bytearray()
    start = 8
    kind = b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", content, start)
        end = start + 8 + length
        is_needed = kind in (b"IHDR", b"IDAT")
        if is_needed and content[end : end + 4] != isal_zlib.crc32(content[start + 4 : end]).to_bytes(4):
            raise damaged("a checksum is wrong")
        if kind == b"IDAT":
            packed += content[start + 8 : end]
        start = end + 4
    return packed


@helper
def _paeth(left: int, above: int, corner: int) -> int:
    """The neighbour nearest to left + above - corner, in a form that compiles without branches."""
    low = min(left, above)
    high = max(left, above)
    turn = 3 * corner - left - above
    nearer = low if high <= turn else corner
    return high if turn <= low else nearer


@kernel(reads(uint8, 2), writes(uint16, 2))
def _unfilter(lines: NDArray[Any], found: NDArray[Any]) -> None:
    """Undoes PNG's filters, which store each byte as its difference from a prediction by the neighbouring pixels."""
    for row in range(len(lines)):
        kind = lines[row, 0]
        high = low = corner_high = corner_low = 0
        for column in range(found.shape[1]):
            above: Any = np.int64(found[row, column])
            above_high, above_low = above >> 8, above & 255
            if kind == _PAETH:
                high, low = _paeth(high, above_high, corner_high), _paeth(low, above_low, corner_low)
            elif kind == _AVERAGE:
                high, low = (high + above_high) >> 1, (low + above_low) >> 1
            elif kind == _ABOVE:
                high, low = above_high, above_low
            elif kind == _NONE:
                high = low = 0
            high, low = (high + lines[row, 2 * column + 1]) & 255, (low + lines[row, 2 * column + 2]) & 255
            found[row + 1, column] = high << 8 | low
            corner_high, corner_low = above_high, above_low
