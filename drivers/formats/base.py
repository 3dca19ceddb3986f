"""What every format's `read` takes, and what it gives back."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np

from nasion.drivers.formats.errors import ScanError, cut_short
from nasion.pipeline.support.arrays import Floats, Ints


@dataclass(frozen=True)
class ReaderInput:
    """`content` is unpacked. `beside` gives a sidecar by name; `intrinsics` is a camera file that overrides them."""

    name: PurePath
    content: bytes
    beside: Callable[[str], bytes | None]
    units: str | None = None
    intrinsics: bytes | None = None

    def text(self) -> bytes:
        """The content of a text format, without the marks that editors put at either end."""
        if self.content.endswith(bytes(16)):
            raise cut_short("it ends in zero bytes")
        if b"\0" in self.content[:64]:
            raise ScanError("it is not plain text; if an editor saved it as Unicode or UTF-16, save it as UTF-8")
        return self.content.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a")


@dataclass(frozen=True)
class Geometry:
    """`points` (n, 3) as written, perhaps not finite, and `triangles` (m, 3) whose indices are in range.

    `units` are those that the format or file fixes; `likely_units` only settle a doubt.
    """

    points: Floats
    triangles: Ints = field(default_factory=lambda: np.empty((0, 3), np.int32))
    units: str | None = None
    likely_units: str | None = None
