"""Minolta's own formats, whose layouts are not public."""

from typing import NoReturn

from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.scan_file import ScanFile


def read(file: ScanFile) -> NoReturn:
    raise ScanError(
        "it is in one of Minolta's own formats, whose layout is not public; "
        "open it in the scanner's software and export it as VRML, OBJ or STL"
    )
