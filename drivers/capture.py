"""The scans that a driver gives to a station, and the state that it reports."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from nasion.pipeline.camera import Camera
from nasion.pipeline.picture import Picture
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Ints

# Under `every`, each frame gets a result and the source waits for room. Under `latest`, late frames are skipped.
Policy = Literal["every", "latest"]
# A `live` scan was made just now. `backlog` is any older scan, and a `replay` comes from a recording.
Origin = Literal["live", "backlog", "replay"]
# The station's answer to a capture. Only a provisional capture can be `incomplete`, and it then has no result.
Outcome = Literal["done", "rejected", "incomplete"]


@dataclass(frozen=True)
class RawDepth:
    """A depth image as a camera delivers it: (rows, columns) uint16, which is half the bytes of a `RangeImage`."""

    depth: Ints
    mm_per_unit: float
    camera: Camera
    picture: Picture | None = None


@dataclass(frozen=True)
class ScanFile:
    """A scan file for a worker to read. `sidecars` are its companion files, by their paths from its folder.

    `units` is `auto`, a unit's name, or millimetres per unit as text.
    """

    data: bytes
    sidecars: dict[str, bytes] = field(default_factory=dict)
    units: str = "auto"
    view: str = "auto"


@dataclass(frozen=True)
class Unreadable:
    """A scan that the driver could not read. It becomes a rejection with this cause."""

    cause: str


Content = Scan | RawDepth | ScanFile | Unreadable


@dataclass(frozen=True)
class Capture:
    """One scan from a driver, with what the station needs to know about it.

    name: Becomes the result's `source`. A file's name must end in its suffix.
    frame_id: Unique within the source. The station never gives one id a second result.
    captured_at: The scan's own time in seconds since 1970. For a file, this is its date.
    tracked: The frame is one of consecutive views of a scene, so its faces are tracked.
    provisional: The file may still be growing, so it is not rejected for being cut short.
    dropped: How many frames the device lost just before this one.
    made_at: When the scan was made by this host's clock, where `captured_at` comes from another clock.
        A scan answers a check only if it is live and was made after the check began.
    replaces: The id of an earlier frame of the same scan, such as a part of the file, that already has a result.
    former_id: The id that version 0.1 gave this scan. If that id has a result, the scan gets no other.
    """

    content: Content
    name: str = ""
    frame_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    captured_at: float = field(default_factory=time.time)
    origin: Origin = "live"
    tracked: bool = False
    provisional: bool = False
    dropped: int = 0
    made_at: float | None = None
    replaces: str | None = None
    former_id: str | None = None


class Condition(msgspec.Struct, frozen=True):
    """A source's state, as `nasion status` and the dashboard show it."""

    problem: Annotated[str | None, Meta(description="Why the source cannot deliver scans")] = None
    waiting: Annotated[int, Meta(description="Scans that the source has found and not yet sent")] = 0
    stalled: Annotated[int, Meta(description="Waiting files that are incomplete and have stopped growing")] = 0
    arriving: Annotated[int, Meta(description="New files that are being written or are incomplete")] = 0
    arriving_since: Annotated[
        float | None, Meta(description="When the newest arriving file appeared, in seconds since 1970")
    ] = None
    lag_s: Annotated[float, Meta(description="Seconds since the source found the oldest scan that still waits")] = 0.0
    lost: Annotated[
        int, Meta(description="Exports that were overwritten before they could be copied, since the source started")
    ] = 0
