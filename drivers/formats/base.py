"""What every format's `read` takes, and what it gives back."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Protocol

import numpy as np

from nasion.drivers.formats.errors import ScanError, cut_short
from nasion.pipeline.errors import NasionError
from nasion.pipeline.scan import Texture
from nasion.pipeline.support.arrays import Floats, Ints


class Companions(Protocol):
    """The contents of a scan's other files by name, from a dictionary or from the disk."""

    def __contains__(self, name: str, /) -> bool: ...

    def __getitem__(self, name: str, /) -> bytes: ...


@dataclass(frozen=True)
class ReaderInput:
    """A scan file, its companions, and what the user said about them.

    `content` is unpacked. `intrinsics` gives the camera file that the user chose.
    Without `pictures`, no picture or colour is read. A reader adds its doubts to `warnings`.
    """

    name: PurePath
    content: bytes
    companions: Companions
    units: str | None = None
    intrinsics: Callable[[], bytes] | None = None
    pictures: bool = True
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """Turns a fault in a picture or texture into a warning, since the scan's shape is still of use."""
        try:
            yield
        except NasionError as error:
            self.warnings.append(f"{what} is not used: {error}")

    def text(self) -> bytes:
        """The content of a text format, without the marks that editors put at either end."""
        if self.content.endswith(bytes(16)):
            raise cut_short("it ends in zero bytes")
        if b"\0" in self.content[:64]:
            raise ScanError("it is not plain text; if an editor saved it as Unicode or UTF-16, save it as UTF-8")
        return self.content.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a")


@dataclass(frozen=True)
class Geometry:
    """A mesh or cloud as its file gives it, before it is scaled to millimetres.

    `points` (n, 3) need not be finite, but the indices in `triangles` (m, 3) are in range.
    `units` are those that the format or file fixes; `likely_units` only settle a doubt.
    `colours` and `texture` are as in `Mesh`.
    """

    points: Floats
    triangles: Ints = field(default_factory=lambda: np.empty((0, 3), np.int32))
    units: str | None = None
    likely_units: str | None = None
    colours: Ints | None = None
    texture: Texture | None = None
