"""STL, binary and text."""

import re

import numpy as np

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import cut_short, damaged
from nasion.drivers.formats.obj import vertex_lines
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.units import units_in_comment
from nasion.pipeline.support.arrays import Floats

_HEADER_BYTES = 84
FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("colour", "<u2")])


def read(file: ReaderInput) -> Geometry:
    content = file.content
    # Many binary files begin with "solid" too, but their count of facets holds a byte that text does not.
    is_text = re.match(rb"(?i)(\xef\xbb\xbf)?\s*solid", content) and not re.search(
        rb"[\0-\x08]", content[:_HEADER_BYTES]
    )
    points = _text_corners(file.text()) if is_text else _binary_corners(content)
    triangles = np.arange(len(points), dtype=np.int32).reshape(-1, 3)
    return Geometry(points, triangles, likely_units=units_in_comment(content[:80]))


def _text_corners(text: bytes) -> Floats:
    if not re.search(rb"end\s?solid", text[-1024:].lower().rpartition(b"endfacet")[2]):
        raise cut_short("it does not end in endsolid")
    points, _ = vertex_lines(text, b"vertex")
    if len(points) % 3:
        raise damaged("a facet does not have three corners")
    return points


def _binary_corners(content: bytes) -> Floats:
    if len(content) < _HEADER_BYTES:
        raise cut_short("its header is not whole")
    stated = int.from_bytes(content[80:84], "little")
    held = (len(content) - _HEADER_BYTES) // FACET.itemsize
    limits.POINTS.check(3 * stated)
    if held < stated:
        raise cut_short(f"it holds {held:,} of {stated:,} triangles")
    if content[_HEADER_BYTES + (stated + 1) * FACET.itemsize - 1 :].strip(b"\0"):
        raise damaged(f"its header counts {stated:,} triangles, and it holds {held:,}")
    facets = np.frombuffer(content, FACET, stated, _HEADER_BYTES)
    if not any(facets[-10:].tobytes()):
        raise cut_short("it ends in zero bytes")
    return facets["corners"].astype(np.float64).reshape(-1, 3)
