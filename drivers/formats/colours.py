"""The colours and textures of meshes and clouds, from what their files give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.errors import ScanError, library_errors
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.references import names_to_try
from nasion.pipeline.scan import Texture
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.images import opened_image


def as_colours(values: NDArray[Any]) -> Ints:
    """Red, green and blue (n, 3) as uint8, from values that run to 1, to 255 or to 65535."""
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    largest = np.nanmax(values, initial=0)
    factor = 255 if largest <= 1.001 else 1 if largest < 256 else 1 / 257
    return np.nan_to_num(values * np.float32(factor) + np.float32(0.5)).clip(0, 255).astype(np.uint8)


def named_file(file: ReaderInput, address: str, folder: str = "") -> tuple[str, bytes]:
    """The name and content of a material or texture file that a scan names. Nothing outside its folder is opened."""
    for name in names_to_try(address, folder):
        if name in file.companions:
            return name, file.companions[name]
    raise ScanError(f"{address[-80:]!r} is not in or below the scan's folder; copy it there")


def texture_image(file: ReaderInput, source: str | bytes, folder: str = "") -> bytes | None:
    """A texture's image file, from its address or its content. None, with a warning, if it cannot be used.

    Only its header and its end are looked at, since decoding can wait until a face is found.
    """
    with file.optional("its texture"):
        content = source if isinstance(source, bytes) else named_file(file, source, folder)[1]
        with library_errors("a picture"), opened_image(content) as image:
            limits.PICTURE_PIXELS.check(image.width * image.height)
            end_mark = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}.get(image.format or "", b"")
            # A JPEG's thumbnail has an end mark too, so the one that counts follows the last run of pixels.
            if content.rfind(end_mark) <= (content.rfind(b"\xff\xda") if image.format == "JPEG" else 0):
                raise ScanError("it is cut short; export or copy it again")
        return content
    return None


def texture_of(
    images: Sequence[bytes | None], coordinates: Floats, corners: Ints, image_numbers: Ints | int = 0
) -> Texture | None:
    """A mesh's texture, or None if no triangle has one.

    A triangle goes without if its image is None or unknown, or if one of its `corners` is out of range.
    """
    usable = list(dict.fromkeys(filter(None, images)))
    if not (usable and len(coordinates) and len(corners)):
        return None
    renumbered = np.array([*(usable.index(image) if image else -1 for image in images), -1], np.int32)
    numbers = np.broadcast_to(renumbered[np.clip(image_numbers, -1, len(images))], len(corners)).copy()
    if corners.min() < 0 or corners.max() >= len(coordinates):
        known = (corners.min(axis=1) >= 0) & (corners.max(axis=1) < len(coordinates))
        numbers[~known] = -1
        corners = corners * known[:, None]
    if numbers.max() < 0:
        return None
    return Texture(
        tuple(usable), coordinates.astype(np.float32, copy=False), corners.astype(np.int32, copy=False), numbers
    )
