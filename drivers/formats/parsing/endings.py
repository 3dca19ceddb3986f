"""Telling a last line that was cut from one that merely lacks its line break."""

import re

import numpy as np

from nasion.drivers.formats.errors import ScanError, cut_short
from nasion.pipeline.support.arrays import Floats, Ints

_NUMBER = re.compile(rb"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
_LINES_TO_COMPARE = 20


def half_line() -> ScanError:
    return cut_short("it ends in half a line")


def last_lines(text: bytes) -> list[bytes]:
    """The last few lines if the very last has no line break; otherwise none."""
    return [] if text.endswith((b"\n", b"\r")) else text[-4096:].splitlines()[1:][-_LINES_TO_COMPARE - 1 :]


def check_last_number(text: bytes) -> None:
    """Refuses a last line that holds less than every line before it: fewer numbers, or fewer decimals in the last."""
    lines = [_NUMBER.findall(line) for line in last_lines(text)]
    if len(lines) <= _LINES_TO_COMPARE or not all(lines) or len({len(line) for line in lines[:-1]}) > 1:
        return
    *usual, last = (len(line[-1].partition(b".")[2]) for line in lines)
    # A writer that drops trailing zeros now and then writes a short number.
    padded = len(set(usual)) == 1 and any(b"." in number and number.endswith(b"0") for line in lines for number in line)
    if len(lines[-1]) < len(lines[0]) or last < min(usual) - (0 if padded else 2):
        raise half_line()


def check_last_polygon(text: bytes, points: Floats, triangles: Ints) -> None:
    """Refuses a last polygon whose last index lost a digit. It is still in range, but lies far from the others."""
    lines = last_lines(text)
    if not lines or len(triangles) <= _LINES_TO_COMPARE or not text[-1:].isdigit():
        return
    *others, last = lines[-1].split()
    corners = points[triangles[-500:]]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    if others and len(last) < len(others[-1]) and longest[-1] > 3 * longest[:-2].max():
        raise half_line()
