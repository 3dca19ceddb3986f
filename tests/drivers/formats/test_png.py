import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from nasion.drivers import ScanError
from nasion.drivers.formats import png


def png_of(packed, columns, rows):
    header = struct.pack(">II5B", columns, rows, 16, 0, 0, 0, 0)
    chunks = b"IHDR" + header, b"tEXta\0b", b"IDAT" + packed[:9], b"IDAT" + packed[9:], b"IEND"
    framed = ((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(("columns", "rows"), [(1, 1), (1, 40), (301, 200)])
@pytest.mark.parametrize("levels", [3, 256])
def test_every_filter_gives_pillows_pixels(columns, rows, levels):
    rng = np.random.default_rng(0)
    lines = rng.integers(levels, size=(rows, 1 + 2 * columns), dtype=np.uint8)
    lines[:, 0] = rng.integers(5, size=rows)
    content = png_of(zlib.compress(lines), columns, rows)
    assert png.is_plain_depth(content)
    np.testing.assert_array_equal(png.pixels(content), np.asarray(Image.open(BytesIO(content))))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (png_of(zlib.compress(bytes(19)), 2, 4), "do not match its header"),
        (png_of(zlib.compress(bytes(10**6)), 2, 4), "do not match its header"),
        (png_of(zlib.compress(bytes(20))[:-4], 2, 4), "do not match its header"),
        (png_of(zlib.compress(bytes(20)), 0, 2**32 - 1), "do not match its header"),
        (png_of(zlib.compress(b"\5" * 20), 2, 4), "filter"),
        (png_of(zlib.compress(bytes(20)), 2, 4).replace(b"IDATx", b"IDATy"), "checksum"),
        (png_of(b"not packed at all", 2, 4), "cannot be read"),
    ],
    ids=range(7),
)
def test_damage_is_refused(read, content, cause):
    with pytest.raises(ScanError, match=cause):
        read("a.png", content)
