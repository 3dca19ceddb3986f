"""Between the bus and a worker. A worker finds and describes faces; it is never told who anybody is."""

from typing import Annotated, Literal

import msgspec

from nasion.daemon.protocol.content import DepthLayout
from nasion.daemon.protocol.events import Methods
from nasion.daemon.protocol.wire import Count, Failure, Label, Message
from nasion.pipeline.report import FaceReport

Fate = Literal["crashed", "hung", "killed"]


class Death(msgspec.Struct, frozen=True):
    worker_id: Label
    fate: Fate


class Ready(Message):
    """The worker's credit, repeated each second while it is idle. It reports how the worker before it ended."""

    worker_id: Label
    host: Label
    pid: Count
    setup_id: Label = ""
    problem: Label | None = None
    predecessor: Death | None = None


class Setup(Message):
    """What to work with. The buffer holds the site's calibrations."""

    setup_id: str
    methods: Methods
    model_id: str
    timeout_s: float


class Job(Message):
    """A second part follows: the frame's message as the bus got it. With `preview`, a `Preview` is wanted too."""

    ticket: int
    preview: bool


class Probe(Message):
    """Needs no answer. Sending it tells the bus whether the worker's connection still stands."""


class Analysis(Message):
    """The buffers are each face's float32 template, then each face's surface."""

    ticket: Count
    work_ms: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0.0
    error: Label | None = None
    incomplete: bool = False
    faces: list[FaceReport] = msgspec.field(default_factory=list)
    surfaces: list[DepthLayout] = msgspec.field(default_factory=list)


class Preview(Message):
    """The scan as a range image, if it has one. It is drawn after the analysis has left, so as not to delay it."""

    ticket: Count
    layout: DepthLayout | None = None


FromWorker = Ready | Analysis | Preview
ToWorker = Setup | Job | Probe | Failure
