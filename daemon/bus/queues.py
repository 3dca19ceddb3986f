"""Each source's frames, from their arrival until their results are on disk."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from nasion.daemon.bus.gateway import Envelope, Peer
from nasion.daemon.protocol.content import UnreadableLayout, check
from nasion.daemon.protocol.frames import WINDOW_BYTES, WINDOW_FRAMES, Ack, Frame, SourceReport, SourceReportReply
from nasion.daemon.protocol.jobs import Analysis
from nasion.daemon.storage.journal import Journal, frame_digest
from nasion.drivers.capture import Condition, Origin, Policy
from nasion.pipeline.errors import NasionError

SILENT_AFTER_S = 3.0
MOST_SOURCES = 1024
STALE_AFTER_S = 60.0
# A stream does not wait longer than this for a frame whose successors are done.
STREAM_PATIENCE_S = 0.5
# Beside the newest frame a stream keeps the one before, if this fresh, so that a brief hold-up skips nothing.
JITTER_S = 0.05
# Backlogs yield to live scans, but get a turn this often.
BACKLOG_TURN_S = 2.0


@dataclass(eq=False)
class Task:
    """A frame in the bus. `asker` is set for a scan that is only being tried. `blame` grows as workers die of it."""

    frame: Frame
    data: memoryview
    buffers: list[memoryview]
    peer: Peer
    requester: Envelope | None = None
    received_at: float = field(default_factory=time.time)
    arrived: float = field(default_factory=time.monotonic)
    not_before: float = 0.0
    started: bool = False
    blame: int = 0
    analysis: Analysis | None = None
    found: list[memoryview] = field(default_factory=list)
    concluded: bool = False
    preview_due: bool = False
    preview: tuple[Any, memoryview] | None = None
    crossed_forgetting: bool = False
    seq: int = 0

    @property
    def origin(self) -> Origin:
        """A live scan that had to wait shows nobody who is still there. A camera's own clock is not relied on."""
        since = min(self.frame.captured_at, self.received_at) if self.frame.policy == "every" else self.received_at
        return "backlog" if self.frame.origin == "live" and time.time() - since > STALE_AFTER_S else self.frame.origin

    def reject(self, cause: str) -> None:
        self.analysis, self.found, self.preview_due = Analysis(0, error=cause), [], False


@dataclass
class SourceQueue:
    """`tasks` are by frame id, in order of arrival. `timings` are the time and latency of recent results."""

    source_id: str
    policy: Policy = "every"
    tasks: dict[str, Task] = field(default_factory=dict)
    condition: Condition = field(default_factory=Condition)
    pid: int = 0
    heard: float = -SILENT_AFTER_S
    left: bool = False
    remote: bool = False
    served: float = 0.0
    results: int = 0
    rejected: int = 0
    skipped: int = 0
    last_result_at: float | None = None
    timings: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=2048))

    @property
    def connected(self) -> bool:
        return not self.left and time.monotonic() - self.heard < SILENT_AFTER_S

    def add(self, task: Task) -> None:
        if task.frame.policy == "latest":
            waiting = [t for t in self.tasks.values() if not t.started and t.frame.policy == "latest"]
            for older in waiting:
                if older is not waiting[-1] or task.arrived - older.arrived > JITTER_S:
                    self.remove(older)
        if isinstance(task.frame.layout, UnreadableLayout):
            task.reject(task.frame.layout.cause)
        self.tasks[task.frame.frame_id] = task

    def is_full(self) -> bool:
        """Twice the window, since a source that restarts finds its earlier frames still here."""
        held_bytes = sum(len(task.data) for task in self.tasks.values())
        return len(self.tasks) >= 2 * WINDOW_FRAMES or held_bytes >= 2 * WINDOW_BYTES

    def next_task(self, now: float) -> Task | None:
        waiting = [t for t in self.tasks.values() if not t.started and not t.analysis and t.not_before <= now]
        return min(waiting, key=lambda task: task.origin != "live", default=None)

    def take_analysed(self, now: float) -> list[Task]:
        """Those whose results can be written. A stream's go in the order of its frames."""
        done, ahead = [], list[Task]()
        for task in [task for task in self.tasks.values() if not task.concluded]:
            in_order = task.frame.tracked or task.frame.policy == "latest"
            if task.analysis is None:
                ahead += [task] if in_order else []
                continue
            if ahead and all(t.frame.policy == "latest" and now - t.arrived > STREAM_PATIENCE_S for t in ahead):
                while ahead:
                    self.remove(ahead.pop())
            if not (in_order and ahead):
                task.concluded = True
                done.append(task)
        return done

    def remove(self, task: Task) -> None:
        if self.tasks.get(task.frame.frame_id) is task:
            del self.tasks[task.frame.frame_id]


class SourceQueues:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.by_source: dict[str, SourceQueue] = {}
        self.trials = SourceQueue("upload")

    def all(self) -> list[SourceQueue]:
        return [self.trials, *self.by_source.values()]

    def take_frame(self, envelope: Envelope) -> None:
        frame: Frame = envelope.message
        check(frame.layout, frame.sizes)
        queue = self._queue_for(envelope)
        if self._is_accounted_for(queue, frame.frame_id, envelope.peer) or (
            frame.policy == "every" and queue.is_full()
        ):
            return
        queue.add(Task(frame, envelope.data, envelope.buffers, envelope.peer))

    def take_report(self, envelope: Envelope) -> None:
        report: SourceReport = envelope.message
        queue, notes = self._queue_for(envelope), self._journal.notes
        queue.condition, queue.pid, queue.left = report.condition, report.pid, report.leaving
        missing = [
            frame_id for frame_id in report.unsettled if not self._is_accounted_for(queue, frame_id, envelope.peer)
        ]
        retries = notes.get("retries/", 0) + notes.get(f"retries/{queue.source_id}", 0)
        envelope.reply(SourceReportReply(missing, self._journal.journal_id, retries))

    def next_task(self) -> tuple[SourceQueue, Task] | None:
        """From the source that has waited longest for a turn."""
        now = time.monotonic()
        offers = [(queue, task) for queue in self.all() if queue.tasks and (task := queue.next_task(now))]

        def rank(offer: tuple[SourceQueue, Task]) -> float:
            return offer[0].served + (0 if offer[1].origin == "live" else BACKLOG_TURN_S)

        return min(offers, key=rank, default=None)

    def _is_accounted_for(self, queue: SourceQueue, frame_id: str, peer: Peer) -> bool:
        if task := queue.tasks.get(frame_id):
            task.peer = peer
            return True
        outcome = queue.policy == "every" and self._journal.outcome_of(frame_digest(queue.source_id, frame_id))
        if outcome:
            peer.send(Ack(frame_id, outcome))
        return bool(outcome)

    def _queue_for(self, envelope: Envelope) -> SourceQueue:
        source_id, grant = envelope.message.source_id, envelope.peer.grant
        if grant and source_id not in grant.sources:
            raise NasionError(f"the key {grant.name} may send only as {', '.join(grant.sources)}")
        if source_id not in self.by_source:
            if len(self.by_source) >= MOST_SOURCES:
                self.by_source = {key: queue for key, queue in self.by_source.items() if queue.connected or queue.tasks}
            if len(self.by_source) >= MOST_SOURCES:
                raise NasionError(f"a station takes at most {MOST_SOURCES} sources")
            self.by_source[source_id] = SourceQueue(source_id)
        queue = self.by_source[source_id]
        queue.policy, queue.heard, queue.left = envelope.message.policy, time.monotonic(), False
        queue.remote = grant is not None
        return queue
