"""OpenEXR depth images, as Record3D and renderers write them."""

from contextlib import redirect_stdout
from io import BytesIO
from typing import Any

import numpy as np
import OpenEXR
from numpy.typing import NDArray

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.depth import depth_image, not_depth
from nasion.drivers.formats.errors import ScanError, cut_short, damaged
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.range_image import RangeImage

_START = b"v/1\x01"


def read(file: ReaderInput) -> RangeImage:
    if not _START.startswith(file.content[:4]):
        raise damaged("it does not begin as an EXR file does")
    try:
        for part in OpenEXR.File(BytesIO(file.content), header_only=True).parts:
            first, last = part.header["dataWindow"]
            pixels = (int(last[0]) - int(first[0]) + 1) * (int(last[1]) - int(first[1]) + 1)
            limits.PIXELS.check(pixels)
            limits.UNPACKED_BYTES.check(4 * pixels * len(part.header["channels"]))
        # The library prints its complaints, which would end up among a command's results.
        with redirect_stdout(None):
            channels = OpenEXR.File(BytesIO(file.content), separate_channels=True).channels()
    except (ScanError, MemoryError):
        raise
    except Exception as error:
        # EXR has no end mark, so a file that was cut looks like any other that fails.
        raise cut_short("its pixels are not all there") from error
    return depth_image(file, _depth_channel({name: channel.pixels for name, channel in channels.items()}))


def _depth_channel(channels: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """The only channel, or the one named for depth, or red if green and blue repeat it or are empty."""
    named = [name for name in channels if name.lower() == "z" or "depth" in name.lower()]
    if named or len(channels) == 1:
        return channels[(named or list(channels))[0]]
    red = channels.get("R", channels.get("Y"))
    others = [channels[name] for name in ("G", "B") if name in channels]
    if red is None or not all(np.array_equal(other, red, equal_nan=True) or not other.any() for other in others):
        raise not_depth("a colour picture")
    return red
