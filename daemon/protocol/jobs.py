"""The messages between the bus and a worker. A worker finds and describes faces, and is never told who anybody is."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np

from nasion.daemon.protocol.content import DepthLayout, raw
from nasion.daemon.protocol.events import Methods
from nasion.daemon.protocol.wire import Buffer, Count, Failure, Label, MalformedError, Message, doc
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.face import Pose
from nasion.pipeline.methods import ShortCut
from nasion.pipeline.report import FaceReport
from nasion.pipeline.support.arrays import Point

ExitCause = Literal["crashed", "hung", "killed"]
_Ticket = Annotated[Count, doc("The job's number, which its answers repeat")]


class WorkerExit(msgspec.Struct, frozen=True):
    """How a worker ended, as its supervisor saw it."""

    worker_id: Annotated[Label, doc("The worker that ended")]
    cause: Annotated[ExitCause, doc("Hung means that a scan outlasted its timeout")]


class Ready(Message):
    """A worker asks for a job. It repeats this each second while it is idle, so that a new bus finds it."""

    worker_id: Annotated[Label, doc("New for each worker process")]
    host: Annotated[Label, doc("The name of its host")]
    pid: Annotated[Count, doc("Its process there")]
    setup_id: Annotated[Label, doc("The setup that it has loaded")] = ""
    problem: Annotated[Label | None, doc("Why it cannot work with that setup")] = None
    predecessor: Annotated[WorkerExit | None, doc("How the worker that it replaces ended")] = None


class Setup(Message):
    """What a worker is to work with. The buffer holds the site's calibrations."""

    setup_id: Annotated[str, doc("It changes whenever anything else here does")]
    methods: Methods
    model_id: Annotated[str, doc("The verifier's model, which the worker's has to agree with")]
    timeout_s: Annotated[float, doc("The longest that the worker may spend on one scan")]
    pictures: Annotated[bool, doc("False if it may never look at a picture")] = True


class TrackedFace(msgspec.Struct, frozen=True):
    """Where a stream's last frame showed a face."""

    nose_tip: Annotated[Point, doc("In the scan's axes, in millimetres")]
    pose: Pose
    short_cut: Annotated[ShortCut | None, doc("What is enough to go on following it. Null asks for everything")]


class StreamHints(msgspec.Struct, frozen=True):
    """What a live stream's earlier frames showed, which saves work on the next."""

    faces: Annotated[tuple[TrackedFace, ...], doc("The faces that are being tracked")] = ()
    search_everywhere: Annotated[bool, doc("False if looking around those faces is enough this time")] = True

    @property
    def near(self) -> tuple[TrackedFace, ...]:
        """The faces to search around, or none if the whole frame is to be searched."""
        return () if self.search_everywhere else self.faces


class Job(Message):
    """Examine one frame, whose message follows as a second part."""

    ticket: _Ticket
    preview: Annotated[bool, doc("Send a `Preview` after the analysis")]
    hints: StreamHints = StreamHints()


class Probe(Message):
    """Needs no answer. Sending it tells the bus whether the worker is still connected."""


class Analysis(Message):
    """What a worker found in a frame. Face N has the buffers `template/N`, in float32, and `surface/N`."""

    ticket: _Ticket
    work_ms: Annotated[float, msgspec.Meta(ge=0, le=1e9), doc("How long it took")] = 0.0
    error: Annotated[Label | None, doc("Why the scan is rejected")] = None
    incomplete: Annotated[bool, doc("The error is that the file is cut short or lacks a companion")] = False
    faces: Annotated[list[FaceReport], doc("Best first")] = msgspec.field(default_factory=list)
    warnings: Annotated[list[Label], doc("Doubts about the scan")] = msgspec.field(default_factory=list)
    buffer_names: Annotated[list[Label], doc("The name of each buffer")] = msgspec.field(default_factory=list)
    short_cuts: Annotated[dict[Count, ShortCut], doc("Those of the job's that were taken, by the face's number")] = (
        msgspec.field(default_factory=dict)
    )

    def pack_faces(self, faces: Sequence[DescribedFace], method: str) -> list[Buffer]:
        """Put the faces in this message, and give the buffers to send with it."""
        buffers: dict[str, Buffer] = {}
        for number, face in enumerate(faces):
            buffers[f"template/{number}"] = raw(face.templates[method], "f4")
            buffers[f"surface/{number}"] = face.encoded_surface
        self.faces = [face.report for face in faces]
        self.buffer_names = list(buffers)
        return list(buffers.values())

    def unpack_faces(self, buffers: Sequence[Buffer], method: str) -> list[DescribedFace]:
        try:
            named = dict(zip(self.buffer_names, buffers, strict=True))
            return [
                DescribedFace(
                    report,
                    {method: np.frombuffer(named[f"template/{number}"], "<f4").copy()},
                    bytes(named[f"surface/{number}"]),
                )
                for number, report in enumerate(self.faces)
            ]
        except (KeyError, ValueError) as error:
            raise MalformedError("the buffers do not fit the faces") from error


class Preview(Message):
    """The scan as a depth image. It is drawn after the analysis has been sent, so that it does not delay the result."""

    ticket: _Ticket
    layout: Annotated[DepthLayout | None, doc("Null if the scan could not be drawn")] = None


FromWorker = Ready | Analysis | Preview
ToWorker = Setup | Job | Probe | Failure
