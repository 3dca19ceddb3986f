"""What the journal holds and subscribers read. Names are joined on reading, so they are always today's."""

from typing import Literal

import msgspec

from nasion.daemon.protocol.wire import snake_case
from nasion.drivers.capture import Origin
from nasion.pipeline.report import FaceReport


class Methods(msgspec.Struct, frozen=True):
    detection: str = "default"
    verification: str = "default"


class Check(msgspec.Struct):
    """The answer to an expectation. It is `passed` only if the scan shows one face, and that face matches."""

    person_id: str
    passed: bool
    person: str | None = None


class _Event(msgspec.Struct, kw_only=True, tag_field="type", tag=snake_case):
    """`seq` rises by one with each event of a journal; an erasure or a power cut leaves a gap.

    Times are seconds since 1970.
    """

    seq: int = 0
    time: float = 0.0


class Result(_Event):
    """What became of a frame: its faces, best first and perhaps none, or the `error` that rejected it.

    `source` is the file's path in its folder, and `source_id` the scanner. `person_id` is the best face's match.
    `skipped` counts the source's frames since its previous result that got none. `work_ms` is the time spent on
    reading the scan and on finding, describing and naming its faces.
    """

    source: str
    error: str | None
    faces: list[FaceReport]
    source_id: str
    frame_id: str
    origin: Origin
    methods: Methods
    captured_at: float
    received_at: float
    work_ms: float
    person_id: str | None = None
    skipped: int = 0
    expected: Check | None = None


class _TrackEvent(_Event):
    """`track` is the number that the face has in this source's results."""

    source_id: str
    track: int
    origin: Origin
    captured_at: float
    person_id: str | None = None
    person: str | None = None


class Entered(_TrackEvent):
    """A face appeared on a stream."""


class Identified(_TrackEvent):
    """The evidence on a track came to name somebody."""


class Left(_TrackEvent):
    """The face is gone. `captured_at` is when it was last seen."""


class PersonChanged(_Event):
    """The gallery was edited. On `forgotten`, a subscriber should erase what it holds of the person."""

    change: Literal["enrolled", "renamed", "sample_removed", "forgotten"]
    person_id: str
    by: str
    person: str | None = None


class Erased(_Event):
    """An operator erased `count` events, all numbered from `first` to `last`."""

    first: int
    last: int
    count: int
    by: str


Event = Result | Entered | Identified | Left | PersonChanged | Erased
