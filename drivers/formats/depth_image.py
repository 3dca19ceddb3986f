"""Depth images as PNG, TIFF and PGM. All but the usual PNG go through Pillow."""

import re
import warnings
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasion.drivers.formats import png
from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.depth import depth_image, not_depth
from nasion.drivers.formats.errors import ScanError, cut_short, library_errors
from nasion.drivers.formats.files import holds_depth
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.range_image import RangeImage

_PGM_HEADER = re.compile(rb"P[25](?:(?:\s|#[^\r\n]*+)++(\d{1,9})){3}\s")
_STARTS = (b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"P2", b"P5")


def read(file: ReaderInput) -> RangeImage:
    content = file.content
    if content.startswith(b"\xff\xd8\xff"):
        raise not_depth("a JPEG photograph")
    if content.startswith(b"\x89PNG") and content.rfind(b"IEND\xaeB`\x82") < 0:
        raise cut_short("it has no end mark")
    if png.is_plain_depth(content):
        return depth_image(file, png.pixels(content))
    if not (header := _PGM_HEADER.match(content)) and content.startswith((b"P2", b"P5")):
        raise cut_short("its header is not whole")
    if header and 255 < int(header[1]) < 65535:
        # Pillow would stretch the depths so that the stated maximum became 65535.
        content = content[: header.start(1)] + b"65535" + content[header.end(1) :]
    with library_errors("a picture"), warnings.catch_warnings(action="ignore"):
        pixels = _pixels(content)
    return depth_image(file, pixels)


def _pixels(content: bytes) -> NDArray[Any]:
    from PIL import Image

    try:
        with Image.open(BytesIO(content), formats=_formats(content)) as picture:
            if not holds_depth(picture.mode):
                raise not_depth("an 8-bit picture" if picture.mode in ("1", "L", "LA") else "a colour picture")
            limits.PIXELS.check(picture.width * picture.height)
            return np.asarray(picture)
    except Image.DecompressionBombError:
        limits.PIXELS.check(limits.PIXELS.most + 1)
        raise
    except (OSError, ValueError) as error:
        # A TIFF or PGM has no end mark, so one that was cut looks like any other that fails.
        if not content.startswith(b"\x89PNG") and any(start.startswith(content[: len(start)]) for start in _STARTS):
            raise cut_short("its pixels are not all there") from error
        if isinstance(error, Image.UnidentifiedImageError):
            raise ScanError("it is not a PNG, TIFF or PGM picture; export depth as one of those") from error
        raise


def _formats(content: bytes) -> list[str]:
    """The decoders to try. Naming one that Pillow has not loaded would make it load all of them, which is slow."""
    if content.startswith((b"II", b"MM")):
        from PIL import TiffImagePlugin

        return [TiffImagePlugin.TiffImageFile.format]
    return ["PNG", "PPM"]
