"""Minolta's own formats, whose layouts are not public."""

from typing import NoReturn

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.errors import ScanError


def read(file: ReaderInput) -> NoReturn:
    raise ScanError(
        "it is in one of Minolta's own formats, whose layout is not public; "
        "open it in the scanner's software and export it as VRML, OBJ or STL"
    )
