"""The Point Cloud Library's PCD: text, binary and compressed."""

import re
import struct
from itertools import accumulate
from typing import Any

import lzf
import numpy as np
from numpy.typing import NDArray

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import ScanError, cut_short, damaged, library_errors
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.pipeline.support.arrays import Ints

_END_OF_HEADER = re.compile(rb"^DATA[ \t]+(ascii|binary|binary_compressed)[ \t]*\r?\n", re.MULTILINE | re.IGNORECASE)
_PAGE = 4096


def read(file: ReaderInput) -> Geometry:
    content = file.content
    if not (end := _END_OF_HEADER.search(content, 0, limits.HEADER_BYTES.most)):
        raise cut_short("its header has no end") if len(content) < 1024 else damaged("it has no PCD header")
    count, names, types, repeats = _header(content[: end.start()])
    encoding = end[1].lower()
    colour_fields = [names.index(name) for name in ("rgb", "rgba") if name in names and file.pictures]
    wanted = [names.index(axis) for axis in "xyz"] + [i for i in colour_fields if types[i].itemsize == 4][:1]
    points: NDArray[Any] | None = None
    offsets = [0, *accumulate(kind.itemsize * repeat for kind, repeat in zip(types, repeats, strict=True))]
    if encoding == b"ascii":
        text = file.text()
        values = numbers.floats(text, end.end() - 3 * (content[0] == 0xEF))
        stated = count * sum(repeats)
        if len(values) != stated:
            raise (cut_short if len(values) < stated else damaged)(f"it holds {len(values):,} of {stated:,} numbers")
        endings.check_last_number(text)
        columns = [values[sum(repeats[:i]) :: sum(repeats)] for i in wanted]
    elif encoding == b"binary":
        if (held := (len(content) - end.end()) // offsets[-1]) < count:
            raise cut_short(f"it holds {held:,} of {count:,} points")
        # Early versions of the library began the points on the second page; later ones pad the end instead.
        paged = len(content) == _PAGE + count * offsets[-1] and any(content[end.end() - _PAGE :])
        start = _PAGE if paged and end.end() < _PAGE and not any(content[end.end() : _PAGE]) else end.end()
        x = wanted[0]
        if wanted[:3] == [x, x + 1, x + 2] and types[x] == types[x + 1] == types[x + 2]:
            points = np.ndarray((count, 3), types[x], content, start + offsets[x], (offsets[-1], types[x].itemsize))
        columns = [np.ndarray(count, types[i], content, start + offsets[i], offsets[-1:]) for i in wanted]
    else:
        planes = _unpacked(content, end.end(), count * offsets[-1])
        columns = [np.frombuffer(planes, types[i], count, count * offsets[i]) for i in wanted]
    if points is None:
        points = np.stack(columns[:3], axis=1, dtype=np.float64)
    return Geometry(points, likely_units="m", colours=_colours(columns[3]) if columns[3:] else None)


def _colours(packed: NDArray[Any]) -> Ints:
    """Each point's four bytes are blue, green, red and alpha. Text gives them as a whole number or as a float."""
    if packed.itemsize == 8:
        is_whole = bool(((packed == np.rint(packed)) & (packed >= 0) & (packed < 2**32)).all())
        packed = packed.astype("<u4" if is_whole else "<f4")
    return np.ascontiguousarray(packed).view(np.uint8).reshape(-1, 4)[:, 2::-1].copy()


def _header(header: bytes) -> tuple[int, list[str], list[np.dtype], list[int]]:
    lines = {words[0]: words[1:] for line in header.decode("latin-1").lower().splitlines() if (words := line.split())}
    with library_errors("PCD"):
        names = lines.get("fields") or lines["columns"]
        kinds = lines.get("type", ["f"] * len(names))
        sizes = lines.get("size", ["4"] * len(names))
        types = [np.dtype(f"<{'fiu'['fiu'.index(kind)]}{int(size)}") for kind, size in zip(kinds, sizes, strict=True)]
        repeats = [int(repeat) for repeat in lines.get("count", ["1"] * len(names))]
        count = int(lines["points"][0]) if "points" in lines else int(lines["width"][0]) * int(lines["height"][0])
    limits.POINTS.check(count)
    if not len(names) == len(types) == len(repeats) or count <= 0 or not 0 < min(repeats) <= max(repeats) < 2**20:
        raise damaged("its header counts no points, or its lines disagree")
    if not {"x", "y", "z"} <= set(names) or any(repeats[names.index(axis)] != 1 for axis in "xyz"):
        raise ScanError("its points have no x, y and z; export the coordinates too")
    return count, names, types, repeats


def _unpacked(content: bytes, start: int, size: int) -> bytes:
    limits.UNPACKED_BYTES.check(size)
    packed_size, stated = struct.unpack_from("<II", content[start : start + 8].ljust(8, b"\xff"))
    packed = content[start + 8 : start + 8 + packed_size]
    if len(packed) < packed_size:
        raise cut_short("its compressed points are not whole")
    with library_errors("compressed PCD"):
        planes = lzf.decompress(packed, size) if stated == size else None
    if planes is None or len(planes) != size:
        raise damaged("its compressed points do not match its header")
    return planes
