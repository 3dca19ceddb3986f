"""What subscribers and operators ask of the bus. Each request gets one reply: the one named, or a `Failure`."""

from typing import Annotated, Literal

import msgspec

from nasion.daemon.protocol.content import DepthLayout, Layout
from nasion.daemon.protocol.events import Event, PersonChanged, Result
from nasion.daemon.protocol.health import Health
from nasion.daemon.protocol.wire import Count, Done, Failure, Label, Message, Number, SourceId, Time

Limit = Annotated[int, msgspec.Meta(ge=0, le=1000)]
Wait = Annotated[float, msgspec.Meta(ge=0, le=60)]
Decision = Literal["match", "unknown", "undecided", "no_face", "rejected"]


class Read(Message):
    """Events numbered above `after`, oldest first, waiting up to `wait` seconds for one. Null is now. Reply: Page."""

    after: Count | None = None
    limit: Limit = 100
    wait: Wait = 0.0


class History(Message):
    """Results numbered below `before`, newest first. `since` and `until` bound their `time`. Reply: Page."""

    before: Count | None = None
    limit: Limit = 100
    person_id: Label | None = None
    source_id: Label | None = None
    decision: Decision | None = None
    since: Time | None = None
    until: Time | None = None


class Page(Message):
    """`cursor` is the next request's `after`, or for history its `before` (0 at the end).

    Events below `oldest` have expired. Numbers from another `journal_id` mean nothing here.
    """

    events: list[Event]
    cursor: int
    journal_id: str
    oldest: int
    head: int


class Status(Message):
    """Reply: Health."""


class Heartbeat(Message):
    """Published each second beside the events, so that a listener can tell when it has missed some."""

    journal_id: str
    head: int


class GetRangeImage(Message, tag="look"):
    """A recent result's range image, in the axes of its landmarks. Reply: RangeImageReply.

    Most frames of a stream are let go within a second. `keep` holds this one for as long as a file's would be.
    """

    seq: Number
    keep: bool = False


class RangeImageReply(Message, tag="scene"):
    layout: DepthLayout


class Try(Message):
    """Examine a scan without journalling or publishing it. Reply: Tried."""

    name: Label
    layout: Layout


class Tried(Message):
    """The result's `seq` is negative, and serves to look at the scan or enrol from it."""

    result: Result


class Tap(Message):
    """The oldest held frame whose result is numbered above `after`. Reply: Tapped, or Done if none came in time.

    The bus holds frames from the first such request until ten seconds after the last.
    """

    after: Count = 0
    wait: Wait = 1.0


class Tapped(Message):
    """The buffer is the frame's message. `missed` frames were let go before it, since the asker fell behind."""

    result: Result
    missed: int


class Edit(Message, kw_only=True):
    """`by` is recorded as who asked. Over TCP the name of the key is added."""

    by: Label = ""


class Enroll(Edit):
    """Enrol from a recent result; `face` picks one of several. Reply: EnrollReply."""

    name: Label
    seq: Number
    face: Count | None = None
    force: bool = False


class EnrollReply(Message, tag="enrolled"):
    person_id: str


class ListPeople(Message):
    """Reply: People. With `person_id`, only that person, with their samples."""

    person_id: Label | None = None


class SampleEntry(msgspec.Struct):
    sample_id: int
    enrolled_at: str
    quality: float


class PersonEntry(msgspec.Struct):
    person_id: str
    name: str
    sample_count: int
    samples: list[SampleEntry] = []


class People(Message):
    """`changes` are the gallery's newest edits, or that person's, newest first and without a `seq`."""

    people: list[PersonEntry]
    changes: list[PersonChanged] = msgspec.field(default_factory=list)


class Rename(Edit):
    """Reply: Done."""

    person_id: Label
    name: Label


class RemoveSample(Edit):
    """Reply: Done."""

    sample_id: Count


class Forget(Edit):
    """Reply: Copies, once the state folder holds nothing of the person."""

    person_id: Label


class FollowGallery(Message):
    """The gallery was edited by another process. Reply: Copies, once the journal agrees with it."""

    forgotten_name: Label | None = None


class NoteCopy(Message):
    """Remember where a recording or backup was written, so that forgetting can name it. Reply: Done."""

    kind: Literal["recording", "backup"]
    path: Label


class Copies(Message):
    """The recordings and backups that were made of this station, which it cannot reach."""

    copies: list[str]


class Expect(Edit):
    """Check the source's next live scan against one person. Null ends the expectation. Reply: Done."""

    source_id: SourceId
    person_id: Label | None
    seconds: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 60.0


class Retry(Message):
    """Have sources send their rejected scans again. Reply: Done."""

    source_id: SourceId | None = None


class Erase(Edit):
    """Erase the events within all the bounds given, of which there must be one. Reply: Counted."""

    first: Count | None = None
    last: Count | None = None
    since: Time | None = None
    until: Time | None = None


class Counted(Message):
    count: int


class Restore(Edit):
    """Take over the backup that was unpacked into this folder of the state folder. Local only. Reply: Done."""

    folder: Annotated[str, msgspec.Meta(pattern=r"^restoring-\w+$")]


SubscriberRequest = Read | History | Status
OperatorRequest = (
    SubscriberRequest
    | GetRangeImage
    | Try
    | Tap
    | Enroll
    | ListPeople
    | Rename
    | RemoveSample
    | Forget
    | FollowGallery
    | NoteCopy
    | Expect
    | Retry
    | Erase
    | Restore
)
Reply = Page | Health | RangeImageReply | Tried | Tapped | EnrollReply | People | Copies | Counted | Done | Failure
