"""What subscribers and operators ask of the bus. Each request gets one reply: the one named, or a `Failure`."""

from typing import Annotated, Literal

import msgspec

from nasion.daemon.protocol.content import DepthLayout, Layout
from nasion.daemon.protocol.enrolment import EnrollReply, EnrolmentProgress, FollowEnrolment, Gates, StartEnrolment
from nasion.daemon.protocol.events import Event, PersonChanged, Result
from nasion.daemon.protocol.health import Health
from nasion.daemon.protocol.maintenance import MaintenanceReply, MaintenanceRequest
from nasion.daemon.protocol.sittings import SittingRequest, Study
from nasion.daemon.protocol.wire import (
    Count,
    Done,
    Edit,
    Failure,
    Label,
    Message,
    Number,
    PersonId,
    Request,
    SourceId,
    Time,
    doc,
)

Limit = Annotated[int, msgspec.Meta(ge=0, le=1000), doc("The most entries that the reply may hold")]
Wait = Annotated[float, msgspec.Meta(ge=0, le=60), doc("Seconds to wait if there is nothing new")]
Decision = Literal["match", "unknown", "undecided", "no_face", "rejected", "check_passed", "check_failed"]
HistoryView = Literal["results", "overview", "visits"]
_JournalId = Annotated[str, doc("Numbers from a journal with another id mean nothing here")]
_Head = Annotated[int, doc("The newest event's number")]
_SampleId = Annotated[Count, doc("The sample's number, as `nasion people list NAME` shows it")]
_ResultNumber = Annotated[Number, doc("The number of a recent result, of a visit, or of a tried scan")]


# Reading the journal


class Page(Message):
    """Some of the journal's events."""

    events: Annotated[list[Event], doc("Oldest first for `read`, and newest first for `history`")]
    cursor: Annotated[int, doc("The next request's `after`, or for history its `before`, which is 0 at the end")]
    journal_id: _JournalId
    oldest: Annotated[int, doc("Events below this number have expired")]
    head: _Head
    total: Annotated[int | None, doc("With `count`, how many events pass the history's filters on all pages")] = None


class Read(Request[Page]):
    """Ask for the events that follow a number. Reply: Page."""

    after: Annotated[Count | None, doc("The last number already dealt with. Null is the newest")] = None
    limit: Limit = 100
    wait: Wait = 0.0


class History(Request[Page]):
    """Search the journal's results and visits, newest first. Reply: Page."""

    before: Annotated[Count | None, doc("Only events numbered below this")] = None
    limit: Limit = 100
    person_id: Annotated[Label | None, doc("Only those that matched this person")] = None
    source_id: Annotated[Label | None, doc("Only those of this scanner")] = None
    decision: Annotated[Decision | None, doc("Only those with this outcome")] = None
    since: Annotated[Time | None, doc("Only those from this time on, in seconds since 1970")] = None
    until: Annotated[Time | None, doc("Only those up to this time, in seconds since 1970")] = None
    show: Annotated[
        HistoryView,
        doc("Every result; or an overview, with visits in place of a stream's unchecked frames; or visits alone"),
    ] = "results"
    hide_replaced: Annotated[bool, doc("Leave out results that a later one replaces")] = False
    by_capture_time: Annotated[bool, doc("`since` and `until` bound `captured_at` in place of `time`")] = False
    count: Annotated[bool, doc("Also give the reply's `total`")] = False


class SourceIds(Message):
    """The names of sources."""

    source_ids: Annotated[list[str], doc("In alphabetical order")]


class ListSources(Request[SourceIds]):
    """Ask for every source in the settings or the journal, also those that are gone. Reply: SourceIds."""


class Heartbeat(Message):
    """Published each second beside the events, so that a listener can tell when it has missed some."""

    journal_id: _JournalId
    head: _Head


# Health


class Status(Request[Health]):
    """Ask for the state of the station's parts. Reply: Health."""


class SinkReport(Request[Done]):
    """Sent by a sink about once a second, on the station's own host. Reply: Done."""

    name: Annotated[SourceId, doc("The sink's name in the settings")]
    kind: Annotated[Label, doc("Such as webhook or mqtt")]
    after: Annotated[Count, doc("The number of the last event that it has dealt with")]
    problem: Annotated[Label | None, doc("Why it cannot deliver at present")] = None
    sent: Annotated[Count, doc("Events delivered since its process started")] = 0
    refused: Annotated[Count, doc("Events that the receiver refused for good")] = 0
    last_refusal: Annotated[Label | None, doc("Which event was refused last, and why")] = None


# Scans


class RangeImageReply(Message, tag="scene"):
    """A depth image, whose pixels are in the buffers."""

    layout: DepthLayout


class GetRangeImage(Request[RangeImageReply], tag="look"):
    """Ask for a recent result's depth image, in the axes of its landmarks. Reply: RangeImageReply."""

    seq: _ResultNumber
    keep: Annotated[bool, doc("Keep a stream's frame as long as a file's. Most are dropped within a second")] = False
    picture: Annotated[bool, doc("Also send its picture. Most of a stream's frames keep none")] = False


class Tried(Message):
    """The result of a scan that was only tried."""

    result: Annotated[Result, doc("Its `seq` is negative, and serves to look at the scan or enrol from it")]


class Try(Request[Tried]):
    """Examine the scan in the buffers, without writing it to the journal or publishing it. Reply: Tried."""

    name: Annotated[Label, doc("The file's name, whose suffix tells its format")]
    layout: Annotated[Layout, doc("What the buffers are")]


class Tapped(Message):
    """A frame with its result. The buffer is the frame's message."""

    result: Result


class Tap(Request[Tapped | Done]):
    """Ask for the next frame that has a result, for a recording. Reply: Tapped, or Done if none came in time.

    The bus holds frames from the first such request until 30 seconds after the last, or 10 if the asker has gone.
    """

    after: Annotated[Count, doc("The number of the last result already dealt with")] = 0
    wait: Wait = 1.0


class Retry(Request[Done]):
    """Have sources send their rejected scans again. Reply: Done."""

    source_id: Annotated[SourceId | None, doc("Only this source. Null is all of them")] = None


# Checks


class Expect(Edit[Done]):
    """Check a source's next live scan against one person, or cancel that. Reply: Done.

    It is refused while the source has another check, unless that is for the same person and nobody waits for it.
    """

    source_id: SourceId
    person_id: Annotated[Label | None, doc("Who is expected. Null cancels the source's check")]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=86400), doc("How long to wait for the scan")] = 60.0
    check_id: Annotated[Label, doc("An id of your choice for the result to repeat. To cancel: only this check")] = ""
    lease_s: Annotated[
        Annotated[float, msgspec.Meta(ge=1, le=600)] | None,
        doc("End the check if no `renew_check` comes for this long, so that it cannot outlive its caller"),
    ] = None


class CheckStatus(Message):
    """Whether a check still waits."""

    pending: Annotated[bool, doc("If false, the journal holds its result, or it ended without one")]


class RenewCheck(Request[CheckStatus]):
    """Say that somebody still waits for a check, and ask whether it has ended. Reply: CheckStatus."""

    source_id: SourceId
    check_id: Annotated[Label, doc("The id that `expect` gave")]


# People


class Enroll(Edit[EnrollReply]):
    """Enrol a face from a recent result. Reply: EnrollReply, or a Failure that lists the failed gates."""

    name: Annotated[Label, doc("The name of a new or an enrolled person")] = ""
    seq: _ResultNumber = 0
    face: Annotated[Count | None, doc("Which of several faces, counting from 0")] = None
    force: Annotated[bool, doc("Take the best face, and override every gate")] = False
    person_id: Annotated[Label | None, doc("In place of a name: add a sample to this enrolled person")] = None
    override: Gates = msgspec.field(default_factory=list)


class SampleEntry(msgspec.Struct):
    """One enrolled scan."""

    sample_id: _SampleId
    enrolled_at: Annotated[str, doc("An ISO 8601 time")]
    quality: Annotated[float, doc("From 0 to 1")]
    origin: Annotated[str, doc("Its file's name, or the camera that took it")] = ""
    unlike: Annotated[bool, doc("It is unlike the person's other samples")] = False
    damaged: Annotated[bool, doc("Its stored data is damaged, so it is never matched")] = False


class PersonEntry(msgspec.Struct):
    """One enrolled person."""

    person_id: PersonId
    name: Annotated[str, doc("The person's name")]
    sample_count: Annotated[int, doc("How many scans they are enrolled with")]
    samples: Annotated[list[SampleEntry], doc("Only when one person was asked for")] = []
    sample_id: Annotated[int | None, doc("A sample that shows them well")] = None


class People(Message):
    """Enrolled people."""

    people: Annotated[list[PersonEntry], doc("By name")]
    changes: Annotated[list[PersonChanged], doc("The newest edits to them, newest first and without a `seq`")] = (
        msgspec.field(default_factory=list)
    )


class ListPeople(Request[People]):
    """Ask who is enrolled. Reply: People."""

    person_id: Annotated[Label | None, doc("Only this person, with their samples")] = None


class GetSample(Request[RangeImageReply]):
    """Ask for what the gallery keeps of a sample: its surface in face axes, and its picture. Reply: RangeImageReply."""

    sample_id: _SampleId


class LogEntry(msgspec.Struct):
    """One edit to the gallery."""

    number: Annotated[int, doc("The edit's number, which only rises")]
    time: Annotated[float, doc("Seconds since 1970")]
    change: Annotated[str, doc("enrolled, renamed, sample_removed or forgotten")]
    person_id: PersonId
    person: Annotated[str | None, doc("The person's present name")]
    by: Annotated[str, doc("Who asked for it")]
    sample_id: Annotated[int | None, doc("The sample that was added or removed")] = None
    new_person: Annotated[bool, doc("The enrolment made a new person")] = False
    overridden: Annotated[list[str], doc("The gates that the enrolled scan failed")] = []
    old_name: Annotated[str | None, doc("The name before a rename")] = None


class GalleryLog(Message):
    """Some of the gallery's edits."""

    entries: Annotated[list[LogEntry], doc("Newest first")]
    cursor: Annotated[int, doc("The next request's `before`, which is 0 at the end")]


class ReadGalleryLog(Request[GalleryLog]):
    """Ask for the gallery's edits, newest first. Reply: GalleryLog."""

    before: Annotated[Count | None, doc("Only edits numbered below this")] = None
    limit: Limit = 100
    person_id: Annotated[Label | None, doc("Only edits to this person")] = None


class Rename(Edit[Done]):
    """Give a person another name. Reply: Done."""

    person_id: PersonId
    name: Annotated[Label, doc("The new name")]


class RemoveSample(Edit[Done]):
    """Remove one of a person's samples. Reply: Done."""

    sample_id: _SampleId


SubscriberRequest = Read | History | ListSources | Status | SinkReport
PeopleRequest = Enroll | ListPeople | GetSample | ReadGalleryLog | Rename | RemoveSample
OperatorRequest = (
    SubscriberRequest
    | GetRangeImage
    | Try
    | Tap
    | Retry
    | Expect
    | RenewCheck
    | PeopleRequest
    | StartEnrolment
    | FollowEnrolment
    | SittingRequest
    | MaintenanceRequest
)
Reply = (
    Page
    | SourceIds
    | Health
    | RangeImageReply
    | Tried
    | Tapped
    | CheckStatus
    | EnrollReply
    | EnrolmentProgress
    | People
    | GalleryLog
    | Study
    | MaintenanceReply
    | Done
    | Failure
)
