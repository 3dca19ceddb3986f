"""Sittings: one participant in front of one scanner, for a list of shots."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from nasion.daemon.protocol.wire import Label, Message, Request, SourceId, doc

ShotName = Annotated[str, Meta(min_length=1, max_length=64, description="The name of a shot in the settings")]
Verdict = Literal["accepted", "other_person", "other_pose", "unfit", "no_face"]
_Operator = Annotated[Label, doc("Who asked, for the gallery's log")]


class Shot(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One scan that every participant is asked for: a `[[shots]]` table of the settings."""

    name: Annotated[str, Meta(min_length=1, max_length=64, description="What the operator sees, such as smile")]
    yaw: Annotated[float, Meta(ge=-90, le=90, description="Degrees turned to the participant's left")] = 0.0
    pitch: Annotated[float, Meta(ge=-90, le=90, description="Degrees with the chin up")] = 0.0
    tolerance: Annotated[float, Meta(gt=0, le=180, description="How many degrees the pose may be off")] = 15.0


class SittingCheck(msgspec.Struct, frozen=True):
    """What a sitting made of one scan. The result's `expected` says who the participant is."""

    verdict: Annotated[Verdict, doc("Only an accepted scan is kept for the study")]
    shot: Annotated[str | None, doc("The shot that it ticked off, or else the one that is due")] = None
    advice: Annotated[list[str], doc("Why it was not accepted, as things to do")] = []
    enrolled: Annotated[bool, doc("The participant was enrolled from this scan")] = False
    confirmed: Annotated[bool, doc("It was accepted, and shows that this is the participant")] = False


class OpenSitting(msgspec.Struct, frozen=True):
    """A sitting that has not ended."""

    source_id: str
    participant: Annotated[str, doc("The participant's name")]
    person_id: Annotated[str | None, doc("Null until a new participant's first good scan")]
    started_at: Annotated[float, doc("Seconds since 1970")]
    next_shot: Annotated[str | None, doc("Null once all are taken, or without a shot list")]


class StudyScan(msgspec.Struct, frozen=True):
    """A scan that a sitting accepted and keeps."""

    seq: Annotated[int, doc("The number of its result")]
    shot: Annotated[str | None, doc("Null if it belongs to no shot of the list")]
    source_id: str
    frame_id: str
    file: Annotated[str, doc("Its result's `source`")]
    captured_at: Annotated[float, doc("Seconds since 1970")]
    confirmed: Annotated[bool, doc("False if the pose showed too little to recognise the participant")]
    made_at: Annotated[float, doc("When it was made by the station's clock, in seconds since 1970")]


class Participant(msgspec.Struct, frozen=True):
    """One row of the table of participants by shots."""

    person_id: str
    name: str
    scans: Annotated[list[StudyScan], doc("The newest scan of each shot, and all that belong to none")]
    missing: Annotated[list[str], doc("The shots that have no scan yet")]


class Study(Message):
    """The shot list, the open sittings, and every participant's scans."""

    shots: list[Shot]
    sittings: list[OpenSitting]
    participants: Annotated[list[Participant], doc("By name")]


class StartSitting(Request[Study]):
    """Check every later scan of a source against one participant, ending any sitting there. Reply: Study."""

    source_id: SourceId
    name: Annotated[Label, doc("Somebody who is enrolled, or a new participant")]
    by: _Operator = ""


class EndSitting(Request[Study]):
    """End the sitting at a source. Reply: Study."""

    source_id: SourceId


class Retake(Request[Study]):
    """Make one shot the next that is due at a source, whether or not it has been taken. Reply: Study."""

    source_id: SourceId
    shot: ShotName


class GetStudy(Request[Study]):
    """Ask for the open sittings and every participant's shots. Reply: Study."""


SittingRequest = StartSitting | EndSitting | Retake | GetStudy
