"""The messages between a source and the bus."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from nasion.daemon.protocol.content import Layout, unpack, without_pictures
from nasion.daemon.protocol.wire import Buffer, Count, Failure, Label, Message, SourceId, Time, doc
from nasion.drivers.capture import Condition, Origin, Outcome, Policy, ScanFile, Unreadable
from nasion.drivers.formats.errors import ScanError
from nasion.pipeline.conventions import VIEWS
from nasion.pipeline.scan import Mesh, Scan, mirror

# A source of policy `every` may have this much sent and not yet acknowledged. A single larger frame goes alone.
WINDOW_FRAMES = 16
WINDOW_BYTES = 64 << 20

FrameId = Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
_Policy = Annotated[Policy, doc("Whether every frame gets a result, or only the latest")]


class Frame(Message):
    """One scan, whose arrays or files are in the buffers."""

    source_id: SourceId
    frame_id: Annotated[FrameId, doc("New for this source. No id gets a second result")]
    captured_at: Annotated[Time, doc("The scan's own time, in seconds since 1970")]
    layout: Annotated[Layout, doc("What the buffers are")]
    name: Annotated[Label, doc("The result's `source`. A file's name ends in its suffix")] = ""
    policy: _Policy = "every"
    origin: Annotated[Origin, doc("Only a live scan shows somebody who is there now")] = "live"
    tracked: Annotated[bool, doc("Track its faces from frame to frame. The policy `latest` implies this")] = False
    provisional: Annotated[bool, doc("The file may still be growing, so being cut short does not reject it")] = False
    session: Annotated[Label, doc("An id that is new each time the sender starts")] = ""
    number: Annotated[Count, doc("Counts the session's frames, sent or not, so that gaps can be counted")] = 0
    made_at: Annotated[Time | None, doc("When it was made by the sender's clock, if not at `captured_at`")] = None
    replaces: Annotated[FrameId | None, doc("An earlier frame of the same scan, whose result this replaces")] = None
    former_id: Annotated[FrameId | None, doc("Another id of this scan. If that has a result, it gets no other")] = None
    mirrored: Annotated[bool, doc("The scan is a mirror image, which the station turns back")] = False
    pictures: Annotated[bool, doc("False if any picture inside the scan's file is to be left unread")] = True


class SourceReport(Message, tag="report"):
    """Sent twice a second, to say that the source is there and which frames it still holds."""

    source_id: SourceId
    policy: _Policy = "every"
    unsettled: Annotated[
        list[FrameId], msgspec.Meta(max_length=WINDOW_FRAMES), doc("Frames that were sent and not yet acknowledged")
    ] = msgspec.field(default_factory=list)
    condition: Condition = Condition()
    pid: Annotated[Count, doc("The sender's process")] = 0
    leaving: Annotated[bool, doc("This is the source's last report")] = False
    sent_at: Annotated[Time | None, doc("The sender's clock, so that the bus can allow for one that is off")] = None
    can_retry: Annotated[bool, doc("The source keeps its rejected scans, and sends them again when asked")] = False


class SourceReportReply(Message, tag="standing"):
    """The answer to a source's report."""

    missing: Annotated[list[str], doc("The frames to send again")]
    journal_id: Annotated[str, doc("It changes when the journal is replaced")]
    retries: Annotated[int, doc("How often the source has been asked to send its rejected scans again")]
    pictures: Annotated[bool, doc("False if the station uses no pictures, so that none should be sent")] = True


class Ack(Message):
    """The station is done with a frame, so its source may drop it."""

    frame_id: Annotated[str, doc("The frame's id")]
    outcome: Annotated[Outcome, doc("Its result is on disk, unless it was provisional and is incomplete")]


FromSource = Frame | SourceReport
ToSource = SourceReportReply | Ack | Failure


FRAME_DECODER = msgspec.json.Decoder(Frame)


def scan_of(frame: Frame, buffers: Sequence[Buffer]) -> Scan:
    """The scan in a frame as a worker sees it: a file is read, and a mirror image is turned back."""
    content = unpack(frame.layout, buffers)
    if isinstance(content, Unreadable):
        raise ScanError(content.cause)
    if isinstance(content, ScanFile):
        # The readers take long to import, and most senders and listeners never need them.
        from nasion.drivers.formats import read

        file = frame.name, content.data, content.sidecars, content.units, content.view
        return read.read_bytes(*file, pictures=frame.pictures, mirrored=frame.mirrored)
    if isinstance(content, Mesh) and content.view not in VIEWS:
        raise ScanError(f"view must be one of {', '.join(VIEWS)}, not {content.view!r}")
    return mirror(content) if frame.mirrored else content


def strip_pictures(frame: Frame, buffers: Sequence[Buffer]) -> Sequence[Buffer]:
    """Change a frame to one without pictures, and give the buffers that are left."""
    frame.pictures = False
    frame.layout, buffers = without_pictures(frame.layout, buffers)
    return buffers
