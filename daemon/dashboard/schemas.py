"""What the HTTP API takes and gives, beside the station's own messages."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from nasion.daemon.dashboard.routing import Input
from nasion.daemon.dashboard.security.tokens import Access
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.requests import Decision, History
from nasion.daemon.protocol.wire import Count, Label, Number, SourceId
from nasion.pipeline.errors import NasionError

Moment = Annotated[str, Meta(description="Seconds since 1970, or a time with its zone such as 2031-05-04T09:00:00Z")]
EventType = Literal["result", "entered", "identified", "left", "person_changed", "erased"]


class Filters(Input, frozen=True):
    person_id: Label | None = None
    source_id: Label | None = None
    decision: Decision | None = None
    since: Moment | None = None
    until: Moment | None = None

    def history(self, before: int | None, limit: int) -> History:
        since, until = _seconds("since", self.since), _seconds("until", self.until)
        return History(before, limit, self.person_id, self.source_id, self.decision, since, until)


class Paging(Filters, frozen=True):
    before: Count | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Listening(Input, frozen=True):
    after: Annotated[str, Meta(description="An event's id or number. Last-Event-ID counts first.")] | None = None
    source_id: Label | None = None
    type: list[EventType] = field(default_factory=list)


class OneResult(Input, frozen=True):
    seq: Number


class Looking(OneResult, frozen=True):
    keep: Annotated[bool, Meta(description="Hold a stream's frame as long as a file's, to enrol from it.")] = False


class OnePerson(Input, frozen=True):
    person_id: Label


class OneSample(Input, frozen=True):
    sample_id: Count


class OneSource(Input, frozen=True):
    source_id: SourceId


class Upload(Input, frozen=True):
    name: Annotated[str, Meta(max_length=255, description="The file's name, whose suffix tells its format.")]
    sidecar: list[Annotated[str, Meta(pattern=r"^.{1,255}:[0-9]{1,10}$", description="NAME:BYTES")]] = field(
        default_factory=list
    )


class Enrolment(Input, frozen=True):
    """`face` picks one of several, from 0. `force` takes the face past every gate."""

    name: Label
    seq: Number
    face: Count | None = None
    force: bool = False


class Naming(Input, frozen=True):
    name: Label


class Expectation(Input, frozen=True):
    """A null `person_id` ends the expectation."""

    person_id: Label | None
    seconds: Annotated[float, Meta(gt=0, le=86400)] = 60.0


class Results(Struct):
    """Newest first. `before` asks for the next page, and is null at the end.

    `event_id`, given to /api/events as `after`, goes on from the moment of this answer.
    """

    results: list[Result]
    before: int | None
    event_id: str


class Session(Struct):
    """The token in use, and the settings that a page has to know."""

    name: str
    access: Access
    verdict_s: float
    keep_pictures_minutes: float
    keep_days: float
    largest_upload_bytes: int


def _seconds(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if text.replace(".", "", 1).isdecimal():
            return min(float(text), 1e11)
        # An unescaped plus sign in a query arrives as a space.
        moment = datetime.fromisoformat(text[:11] + text[11:].replace(" ", "+"))
        if moment.tzinfo:
            return min(max(moment.timestamp(), 0.0), 1e11)
    except ValueError:
        pass
    raise NasionError(f"`{name}` is seconds since 1970, or a time with its zone such as 2031-05-04T09:00:00Z")
