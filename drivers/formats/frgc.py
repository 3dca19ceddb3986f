"""The `.abs` range files of FRGC and other Notre Dame collections."""

import re

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import cut_short, damaged
from nasion.drivers.formats.parsing import endings, limits, numbers

_HEADER = re.compile(rb"\s*(\d{1,9}) rows\s+(\d{1,9}) columns\s+pixels[^\r\n]*")


def read(file: ReaderInput) -> Geometry:
    text = file.text()
    if not (header := _HEADER.match(text)):
        raise cut_short("its header is not whole") if len(text) < 48 else damaged("it does not give rows and columns")
    pixels = int(header[1]) * int(header[2])
    limits.PIXELS.check(pixels)
    values = numbers.floats(text, header.end())
    if len(values) != 4 * pixels:
        raise (cut_short if len(values) < 4 * pixels else damaged)(
            f"it holds {len(values):,} of {4 * pixels:,} numbers"
        )
    planes = values.reshape(4, pixels)
    measured = planes[0] != 0
    if measured[-1:].any():
        endings.check_last_number(b"\n".join(re.split(rb"\s", text[-1024:])))
    return Geometry(planes[1:, measured].T, units="mm")
