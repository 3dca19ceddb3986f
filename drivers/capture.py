"""What a driver hands over, and what it is told in return."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from nasion.pipeline.camera import Camera
from nasion.pipeline.picture import Picture
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Ints

# `every` frame gets a result, and the source waits for room. Or only the `latest` does, and the rest are counted.
Policy = Literal["every", "latest"]
Origin = Literal["live", "backlog", "replay"]
# `incomplete` answers only a provisional capture, and leaves no result.
Outcome = Literal["done", "rejected", "incomplete"]


@dataclass(frozen=True)
class RawDepth:
    """A camera's own (rows, columns) uint16 depth image: half the bytes of a `RangeImage`."""

    depth: Ints
    mm_per_unit: float
    camera: Camera
    picture: Picture | None = None


@dataclass(frozen=True)
class ScanFile:
    """A file that a worker will read, with the files that it needs beside it by name."""

    data: bytes
    sidecars: dict[str, bytes] = field(default_factory=dict)
    units: str = "auto"
    view: str = "auto"


@dataclass(frozen=True)
class Unreadable:
    """A scan that could not be had. It becomes a rejection with this cause."""

    cause: str


Content = Scan | RawDepth | ScanFile | Unreadable


@dataclass(frozen=True)
class Capture:
    """`name` is the result's `source`; a file's ends in its suffix. A source's `frame_id` never gets a second result.

    `tracked` frames are consecutive views of one scene. A `provisional` file may still be growing, so being cut short
    does not reject it. `dropped` counts frames lost in the device just before this one.
    """

    content: Content
    name: str = ""
    frame_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    captured_at: float = field(default_factory=time.time)
    origin: Origin = "live"
    tracked: bool = False
    provisional: bool = False
    dropped: int = 0


class Condition(msgspec.Struct, frozen=True):
    """`problem` is why the source cannot deliver. Of the scans that it holds, some are `stalled` half written."""

    problem: str | None = None
    waiting: int = 0
    stalled: int = 0
