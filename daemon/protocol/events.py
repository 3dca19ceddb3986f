"""What the journal holds and subscribers read. Names are added on reading, so they are always the present ones."""

from typing import Annotated, Literal

import msgspec

from nasion.daemon.protocol.sittings import SittingCheck
from nasion.daemon.protocol.wire import doc, snake_case
from nasion.drivers.capture import Origin
from nasion.pipeline.report import FaceReport

PersonEdit = Literal["enrolled", "renamed", "sample_removed", "forgotten"]
_SourceId = Annotated[str, doc("The scanner's name in the station")]
_Name = Annotated[str | None, doc("That person's present name")]
_Origin = Annotated[Origin, doc("Only a live scan shows somebody who is there now")]
_Operator = Annotated[str, doc("Who asked for it")]


class Methods(msgspec.Struct, frozen=True):
    """The methods that a station works with."""

    detection: Annotated[str, doc("The method that finds faces")] = "default"
    verification: Annotated[str, doc("The method that compares faces")] = "default"


class Check(msgspec.Struct):
    """The outcome of checking a scan against one expected person."""

    person_id: Annotated[str, doc("Who was expected")]
    passed: Annotated[bool, doc("True only if the scan shows one face, and that face matches")]
    person: _Name = None
    check_id: Annotated[str, doc("The id that the `expect` request gave")] = ""
    seen_person_id: Annotated[str | None, doc("Another enrolled person whom a failed scan shows")] = None
    seen_person: _Name = None


class _Event(msgspec.Struct, kw_only=True, tag_field="type", tag=snake_case):
    seq: Annotated[int, doc("The event's number. It rises by one, with gaps after an erasure or a power cut")] = 0
    time: Annotated[float, doc("When it was written to the journal, in seconds since 1970")] = 0.0


class Result(_Event):
    """What was found in one frame, or why the frame was rejected."""

    source: Annotated[str, doc("The file's path in its folder, or the name that the sender gave the scan")]
    error: Annotated[str | None, doc("Why the scan was rejected")]
    faces: Annotated[list[FaceReport], doc("Best first, and perhaps none")]
    source_id: _SourceId
    frame_id: Annotated[str, doc("The id that the source gave the frame")]
    origin: _Origin
    methods: Methods
    captured_at: Annotated[float, doc("The scan's own time, such as its file's date, in seconds since 1970")]
    received_at: Annotated[float, doc("When it reached the bus, in seconds since 1970")]
    work_ms: Annotated[float, doc("Time spent on reading the scan and on finding, describing and naming its faces")]
    person_id: Annotated[str | None, doc("The best face's match")] = None
    skipped: Annotated[int, doc("Frames of this stream since its last result that got none")] = 0
    expected: Annotated[Check | None, doc("Set if the scan was checked against one person")] = None
    warnings: Annotated[list[str], doc("Doubts about a scan that was read, as sentences")] = []
    replaces: Annotated[int | None, doc("The number of an earlier result of the same scan")] = None
    stream: Annotated[bool, doc("True for a frame of a stream, whose faces are tracked")] = False
    made_at: Annotated[float | None, doc("When the scan was made by the station's clock, in seconds since 1970")] = None
    sitting: Annotated[SittingCheck | None, doc("Set if the scan belongs to a sitting")] = None


class Visit(msgspec.Struct, frozen=True):
    """One person's stay in front of a stream's camera, whether they are enrolled or a stranger."""

    entered_at: Annotated[float, doc("When the face was first seen, in seconds since 1970")]
    seconds: Annotated[float, doc("How long from then until it was last seen")]
    frames: Annotated[int, doc("How many results showed it")]
    best_seq: Annotated[int | None, doc("The number of the result that shows it best")] = None
    face: Annotated[FaceReport | None, doc("The face in that result, without other people as candidates")] = None


class _TrackEvent(_Event):
    source_id: _SourceId
    track: Annotated[int, doc("The number that the face has in this source's results")]
    origin: _Origin
    captured_at: Annotated[float, doc("When the face was last seen, in seconds since 1970")]
    person_id: Annotated[str | None, doc("Whom the track has matched, if anybody")] = None
    person: _Name = None


class Entered(_TrackEvent):
    """A face appeared on a stream."""


class Identified(_TrackEvent):
    """A track matched an enrolled person for the first time."""


class Left(_TrackEvent):
    """A face is gone from a stream. This is the record of its visit."""

    visit: Annotated[Visit | None, doc("Null only in events that a release without visits wrote")] = None


class PersonChanged(_Event):
    """The gallery was edited. On `forgotten`, a subscriber should erase what it holds of the person."""

    change: Annotated[PersonEdit, doc("What was done")]
    person_id: Annotated[str, doc("To whom it was done")]
    by: _Operator
    person: _Name = None


class Erased(_Event):
    """An operator erased events."""

    first: Annotated[int, doc("The lowest number erased")]
    last: Annotated[int, doc("The highest number erased")]
    count: Annotated[int, doc("How many events were erased")]
    by: _Operator


Event = Result | Entered | Identified | Left | PersonChanged | Erased


def check_outcome(result: Result) -> Literal["passed", "failed"] | None:
    """How a result answers its check or its sitting, if it does.

    A sitting's scan fails only by showing somebody else, and not by being too poor or too far turned to tell.
    """
    check = result.expected
    has_failed = result.sitting.verdict == "other_person" if result.sitting else check and not check.passed
    if has_failed:
        return "failed"
    return "passed" if check and check.passed else None
