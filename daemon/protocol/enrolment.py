"""Enrolling at a camera: the bus guides a person through a few poses, and keeps the best frame of each."""

from typing import Annotated, Literal

import msgspec

from nasion.daemon.protocol.wire import Edit, FailedGate, Label, Message, Request, SourceId, doc

EnrolmentState = Literal["capturing", "refused", "enrolled", "failed", "cancelled"]
Gates = Annotated[list[Label], msgspec.Meta(max_length=32), doc("The names of gates that the scan may fail")]


class EnrollReply(Message, tag="enrolled"):
    """Somebody was enrolled."""

    person_id: Annotated[str, doc("The person's id")]
    person: Annotated[str, doc("The person's name")] = ""
    sample_id: Annotated[int, doc("The sample's number")] = 0
    samples: Annotated[int, doc("How many samples the person has now")] = 0
    added: Annotated[bool, doc("False if the person already had this very scan")] = True
    new_person: Annotated[bool, doc("Whether the person was not enrolled before")] = False


class PoseProgress(msgspec.Struct, frozen=True):
    """One of the poses that the person is asked for."""

    name: Annotated[str, doc("Such as front or left")]
    done: Annotated[bool, doc("Whether a good frame of it has been kept")]


class EnrolmentProgress(Message):
    """How far an enrolment at a camera has come."""

    enrolment_id: Annotated[str, doc("The id by which to follow it")]
    source_id: SourceId
    state: Annotated[
        EnrolmentState,
        doc("One that is refused keeps its frames, and goes on if its gates are overridden. The last three are final"),
    ]
    instruction: Annotated[str, doc("What to tell the person now, or why the enrolment was refused or failed")]
    poses: Annotated[list[PoseProgress], doc("In the order in which they are asked for")]
    ends_at: Annotated[float, doc("When capturing ends with the poses that it has, in seconds since 1970")]
    gates: Annotated[list[FailedGate], doc("If it is refused, every gate that the frames failed")] = msgspec.field(
        default_factory=list
    )
    enrolled: Annotated[EnrollReply | None, doc("Set once the person is enrolled")] = None


class StartEnrolment(Edit[EnrolmentProgress]):
    """Begin to enrol whoever stands alone before a stream's camera. Reply: EnrolmentProgress."""

    source_id: SourceId
    name: Annotated[Label, doc("The name of a new or an enrolled person")] = ""
    person_id: Annotated[Label | None, doc("In place of a name: add samples to this enrolled person")] = None
    seconds: Annotated[float, msgspec.Meta(gt=0, le=600), doc("How long to wait for the poses")] = 60.0
    force: Annotated[bool, doc("Override every gate")] = False


class FollowEnrolment(Request[EnrolmentProgress]):
    """Ask how an enrolment goes. One that nobody asks about for ten seconds is cancelled. Reply: EnrolmentProgress."""

    enrolment_id: Annotated[Label, doc("The id that the first reply gave")]
    cancel: Annotated[bool, doc("End it, and enrol nobody")] = False
    override: Gates = msgspec.field(default_factory=list)
