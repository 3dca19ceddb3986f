"""Opening image files that came from outside."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow's other decoders are seldom used, and some of them start outside programs.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "TIFF", "WEBP", "GIF", "SGI", "TGA")


@contextmanager
def opened_image(content: bytes) -> Iterator["Image"]:
    """An image file in one of the usual formats, with its header read and its pixels not yet decoded."""
    from PIL import Image, UnidentifiedImageError

    with warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(BytesIO(content), formats=_FORMATS)
        except UnidentifiedImageError as error:
            raise ValueError("it is not JPEG, PNG, TIFF, BMP, PPM, WebP, GIF, SGI or TGA") from error
        with image:
            yield image
