"""Between a source and the bus."""

from typing import Annotated

import msgspec

from nasion.daemon.protocol.content import Layout
from nasion.daemon.protocol.wire import Count, Failure, Label, Message, SourceId, Time
from nasion.drivers.capture import Condition, Origin, Outcome, Policy

# How much a source of policy `every` may have sent and not yet had acknowledged. One larger frame goes alone.
WINDOW_FRAMES = 16
WINDOW_BYTES = 64 << 20

FrameId = Annotated[str, msgspec.Meta(min_length=1, max_length=128)]


class Frame(Message):
    """One scan. `number` counts every frame of the sender's `session`, sent or not, so that gaps can be counted."""

    source_id: SourceId
    frame_id: FrameId
    captured_at: Time
    layout: Layout
    name: Label = ""
    policy: Policy = "every"
    origin: Origin = "live"
    tracked: bool = False
    provisional: bool = False
    session: Label = ""
    number: Count = 0


class SourceReport(Message, tag="report"):
    """Sent twice a second: the source is there, and still waits for these frames. `leaving` is its last word."""

    source_id: SourceId
    policy: Policy = "every"
    unsettled: Annotated[list[FrameId], msgspec.Meta(max_length=WINDOW_FRAMES)] = msgspec.field(default_factory=list)
    condition: Condition = Condition()
    pid: Count = 0
    leaving: bool = False


class SourceReportReply(Message, tag="standing"):
    """The answer to a report. The `missing` frames are to be sent again."""

    missing: list[str]
    journal_id: str
    retries: int


class Ack(Message):
    """The frame's result is on disk, or it was provisional and is `incomplete`."""

    frame_id: str
    outcome: Outcome


FromSource = Frame | SourceReport
ToSource = SourceReportReply | Ack | Failure
