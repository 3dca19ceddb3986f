"""Each source's frames, from their arrival until their results are on disk."""

import enum
import math
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.freezing import FreezeDetector
from nasion.daemon.bus.gateway import Envelope, Peer
from nasion.daemon.protocol.content import PackedImage, UnreadableLayout, check
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.frames import (
    WINDOW_BYTES,
    WINDOW_FRAMES,
    Ack,
    Frame,
    SourceReport,
    SourceReportReply,
    strip_pictures,
)
from nasion.daemon.protocol.jobs import Analysis
from nasion.daemon.protocol.requests import Try
from nasion.daemon.protocol.wire import Buffer, encode
from nasion.daemon.storage.journal import Journal, frame_digest
from nasion.drivers.capture import Condition, Origin, Policy
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Fault

SILENT_AFTER_S = 3.0
MOST_SOURCES = 1024
# A scan that is this old no longer shows who is there, so it counts as backlog.
STALE_AFTER_S = 60.0
# A stream waits this long at most for a frame whose successors are done.
STREAM_PATIENCE_S = 0.5
# Beside its newest frame a stream keeps the one before, if that is this fresh, so that a brief delay skips nothing.
JITTER_S = 0.05
# Backlog gives way to live scans, but gets a turn this often.
BACKLOG_TURN_S = 2.0


class TaskState(enum.Enum):
    """How far a frame has come."""

    WAITING = "it waits for a worker"
    WORKING = "a worker has it"
    ANALYSED = "it has its faces or its rejection, and waits to be named"
    CONCLUDED = "it has its result, which waits to be committed"


@dataclass(eq=False)
class Task:
    """One frame in the bus."""

    frame: Frame
    # The frame's whole message, and its buffers.
    data: Buffer
    buffers: Sequence[Buffer]
    # Who gets the acknowledgement.
    peer: Peer
    # When it arrived by the steady clock and by the wall clock, and when it was made by the wall clock.
    arrived: float
    received_at: float
    made_at: float
    # The request, if the scan is only being tried.
    requester: Envelope[Try] | None = None
    # For a stream: nothing shows that this frame is new, and the stream has repeated one frame for a while.
    may_be_repeat: bool = False
    is_frozen: bool = False
    state: TaskState = TaskState.WAITING
    # By the steady clock, when it may next go to a worker.
    not_before: float = -math.inf
    # Grows each time that a worker dies while it has this frame.
    blame: int = 0
    analysis: Analysis = field(default_factory=lambda: Analysis(0))
    faces: list[DescribedFace] = field(default_factory=list)
    # A scan that is no depth image is drawn as one by its worker, after its result has gone out.
    preview_due: bool = False
    preview: PackedImage | None = None

    @property
    def is_stream(self) -> bool:
        return self.frame.tracked

    def origin_at(self, wall_time: float) -> Origin:
        """The frame's origin, unless it has become too old to be live. A camera's own clock is not relied on."""
        since = self.made_at if self.frame.policy == "every" else self.received_at
        return "backlog" if self.frame.origin == "live" and wall_time - since > STALE_AFTER_S else self.frame.origin

    def finish(self, analysis: Analysis, faces: list[DescribedFace]) -> None:
        self.state = TaskState.ANALYSED
        self.analysis = analysis
        self.faces = faces

    def reject(self, cause: str) -> None:
        self.finish(Analysis(0, error=cause), [])
        self.preview_due = False


@dataclass
class SourceQueue:
    """One source's frames, with what it last said of itself and its counts since the bus started."""

    source_id: str
    clock: Clock
    policy: Policy = "every"
    # By frame id, in order of arrival.
    tasks: dict[str, Task] = field(default_factory=dict)
    condition: Condition = field(default_factory=Condition)
    pid: int = 0
    can_retry: bool = False
    is_remote: bool = False
    is_stream: bool = False
    # Whether its last report said that it was leaving.
    left: bool = False
    # By the steady clock, when it last sent anything and when a worker last took one of its frames.
    heard: float = -math.inf
    served: float = -math.inf
    # For its last few reports, the bus's clock at their arrival minus the sender's at their sending.
    clock_offsets: deque[float] = field(default_factory=lambda: deque(maxlen=8))
    freezing: FreezeDetector = field(default_factory=FreezeDetector)
    results: int = 0
    rejected: int = 0
    skipped: int = 0
    last_result_at: float | None = None
    # The steady time and the latency of each recent result.
    timings: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=2048))
    # For its last few faces, the number of their result and their fault, if they have one.
    recent_faults: deque[tuple[int, Fault | None]] = field(default_factory=lambda: deque(maxlen=12))

    @property
    def connected(self) -> bool:
        return not self.left and self.clock.steady() - self.heard < SILENT_AFTER_S

    @property
    def clock_offset_s(self) -> float:
        """What to add to the sender's times. The smallest offset holds the least delay of the network."""
        return min(self.clock_offsets, default=0.0)

    def add(self, task: Task) -> None:
        if task.frame.policy == "latest":
            waiting = [t for t in self.tasks.values() if t.state is TaskState.WAITING and t.frame.policy == "latest"]
            for older in waiting:
                if older is not waiting[-1] or task.arrived - older.arrived > JITTER_S:
                    self.remove(older)
        if isinstance(task.frame.layout, UnreadableLayout):
            task.reject(task.frame.layout.cause)
        self.tasks[task.frame.frame_id] = task

    def is_full(self) -> bool:
        """The limit is twice a source's window, since a source that restarts finds its earlier frames still here."""
        held_bytes = sum(len(task.data) for task in self.tasks.values())
        return len(self.tasks) >= 2 * WINDOW_FRAMES or held_bytes >= 2 * WINDOW_BYTES

    def next_waiting(self) -> Task | None:
        """The frame that a worker should get next: the oldest live one, or else the oldest."""
        now = self.clock.steady()
        wall_time = self.clock.wall()
        waiting = [t for t in self.tasks.values() if t.state is TaskState.WAITING and t.not_before <= now]
        return min(waiting, key=lambda task: task.origin_at(wall_time) != "live", default=None)

    def next_analysed(self) -> Task | None:
        """The next frame that can be given its result. A stream's go in order, and drop one that holds them up."""
        now = self.clock.steady()
        unfinished: list[Task] = []
        for task in list(self.tasks.values()):
            if task.state in (TaskState.WAITING, TaskState.WORKING) and task.is_stream:
                unfinished.append(task)
            if task.state is not TaskState.ANALYSED:
                continue
            if all(t.frame.policy == "latest" and now - t.arrived > STREAM_PATIENCE_S for t in unfinished):
                while unfinished:
                    self.remove(unfinished.pop())
            if not (task.is_stream and unfinished):
                return task
        return None

    def count(self, task: Task, result: Result) -> None:
        """Add a committed result to the source's figures."""
        now = self.clock.steady()
        self.timings.append((now, now - task.arrived))
        self.results += 1
        self.rejected += result.error is not None
        self.skipped += result.skipped
        self.last_result_at = result.time
        self.recent_faults.extend((result.seq, face.quality.fault) for face in result.faces)

    def remove(self, task: Task) -> None:
        if self.tasks.get(task.frame.frame_id) is task:
            del self.tasks[task.frame.frame_id]


class SourceQueues:
    """Takes in what sources send, and decides whose frame goes to the next free worker."""

    def __init__(self, journal: Journal, clock: Clock, pictures: bool = True) -> None:
        self._journal = journal
        self._clock = clock
        self._pictures = pictures
        self.by_source: dict[str, SourceQueue] = {}
        self.trials = SourceQueue("upload", clock)

    def all(self) -> list[SourceQueue]:
        return [self.trials, *self.by_source.values()]

    def take_frame(self, envelope: Envelope[Frame]) -> Task | None:
        """Queue a frame. None if it is a duplicate, or if its source has sent more than it may."""
        frame = envelope.message
        check(frame.layout, frame.sizes)
        # Without tracks a camera would have no visits, and so nothing to show where its frames are hidden.
        frame.tracked |= frame.policy == "latest"
        queue = self._queue_for(frame, envelope.peer)
        if self._is_known(queue, envelope.peer, frame.frame_id, frame.former_id):
            return None
        if frame.policy == "every" and queue.is_full():
            return None
        task = self._task(frame, envelope.data, envelope.buffers, envelope.peer, queue.clock_offset_s)
        queue.is_stream = task.is_stream
        if task.is_stream and frame.origin != "replay" and task.buffers:
            task.may_be_repeat = queue.freezing.see(task.buffers[0], frame.session, task.arrived)
            task.is_frozen = queue.freezing.is_frozen
        queue.add(task)
        return task

    def take_trial(self, envelope: Envelope[Try]) -> None:
        """Queue a scan that is only being tried. It counts as backlog, since nobody waits at a scanner for it."""
        request = envelope.message
        check(request.layout, request.sizes)
        if self.trials.is_full():
            raise NasionError("too many scans are being tried; try again in a moment")
        frame = Frame("upload", uuid.uuid4().hex, self._clock.wall(), request.layout, request.name, origin="backlog")
        task = self._task(frame, encode(frame, envelope.buffers), envelope.buffers, envelope.peer)
        task.requester = envelope
        self.trials.add(task)

    def take_report(self, envelope: Envelope[SourceReport]) -> None:
        report = envelope.message
        queue = self._queue_for(report, envelope.peer)
        queue.condition = report.condition
        queue.pid = report.pid
        queue.can_retry = report.can_retry
        queue.left = report.leaving
        if queue.is_remote and report.sent_at is not None:
            queue.clock_offsets.append(self._clock.wall() - report.sent_at)
        missing = [frame_id for frame_id in report.unsettled if not self._is_known(queue, envelope.peer, frame_id)]
        asked = self._journal.state.retries
        retries = asked.get("", 0) + asked.get(queue.source_id, 0)
        envelope.reply(SourceReportReply(missing, self._journal.journal_id, retries, self._pictures))

    def next_task(self) -> tuple[SourceQueue, Task] | None:
        """The next frame of the source that has waited longest for a turn."""
        now = self._clock.steady()
        wall_time = self._clock.wall()
        offers = [(queue, task) for queue in self.all() if queue.tasks and (task := queue.next_waiting())]

        def waited_s(offer: tuple[SourceQueue, Task]) -> float:
            queue, task = offer
            return min(now - queue.served, 1e6) - (0 if task.origin_at(wall_time) == "live" else BACKLOG_TURN_S)

        return max(offers, key=waited_s, default=None)

    def _task(self, frame: Frame, data: Buffer, buffers: Sequence[Buffer], peer: Peer, offset_s: float = 0.0) -> Task:
        if not self._pictures and frame.pictures:
            buffers = strip_pictures(frame, buffers)
            data = encode(frame, buffers)
        now = self._clock.wall()
        made_at = (frame.captured_at if frame.made_at is None else frame.made_at) + offset_s
        return Task(frame, data, buffers, peer, self._clock.steady(), now, min(made_at, now))

    def _is_known(self, queue: SourceQueue, peer: Peer, frame_id: str, former_id: str | None = None) -> bool:
        """Whether the frame is in the bus or has a result. If it has, it is acknowledged again."""
        if task := queue.tasks.get(frame_id):
            task.peer = peer
            return True
        if queue.policy == "every":
            for known_id in filter(None, [frame_id, former_id]):
                if outcome := self._journal.outcome_of(frame_digest(queue.source_id, known_id)):
                    peer.send(Ack(frame_id, outcome))
                    return True
        return False

    def _queue_for(self, message: Frame | SourceReport, peer: Peer) -> SourceQueue:
        source_id = message.source_id
        if peer.grant and source_id not in peer.grant.sources:
            raise NasionError(f"the key {peer.grant.name} may send only as {', '.join(peer.grant.sources)}")
        if source_id not in self.by_source:
            if len(self.by_source) >= MOST_SOURCES:
                self.by_source = {key: queue for key, queue in self.by_source.items() if queue.connected or queue.tasks}
            if len(self.by_source) >= MOST_SOURCES:
                raise NasionError(f"a station takes at most {MOST_SOURCES} sources")
            self.by_source[source_id] = SourceQueue(source_id, self._clock)
        queue = self.by_source[source_id]
        queue.policy = message.policy
        queue.is_stream |= message.policy == "latest"
        queue.heard = self._clock.steady()
        queue.left = False
        queue.is_remote = peer.grant is not None
        return queue
