"""Writing results to the journal. Only after that are their frames acknowledged and their events published."""

import math
from dataclasses import dataclass

import structlog

from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.queues import SourceQueue, Task
from nasion.daemon.bus.recent_scans import RecentScans
from nasion.daemon.bus.recording_tap import RecordingTap
from nasion.daemon.bus.subscriptions import Subscriptions
from nasion.daemon.protocol.events import Event, Left, Result
from nasion.daemon.protocol.frames import Ack
from nasion.daemon.storage.journal import Journal, frame_digest
from nasion.drivers.capture import Outcome
from nasion.pipeline.support.storage import StorageError

log = structlog.get_logger()
_CHECKPOINT_AFTER_S = 1.0


@dataclass(frozen=True)
class ConcludedFrame:
    """A frame with its result, and the track events that follow from it."""

    queue: SourceQueue
    task: Task
    result: Result
    events: list[Event]
    # False if it may show somebody who has been forgotten since it was made, so that no copy of it may stay.
    may_be_kept: bool

    @property
    def is_notable(self) -> bool:
        return bool(self.events or self.result.expected)

    @property
    def outcome(self) -> Outcome:
        """What its source is told. A source keeps a copy of a scan that is rejected."""
        return "rejected" if self.result.error is not None and self.may_be_kept else "done"


class Committer:
    """Collects what one transaction will hold. It waits here for as long as the disk refuses it."""

    def __init__(
        self, journal: Journal, subscriptions: Subscriptions, recent: RecentScans, tap: RecordingTap, clock: Clock
    ) -> None:
        self._journal = journal
        self._subscriptions = subscriptions
        self._recent = recent
        self._tap = tap
        self._clock = clock
        self._events: list[Event] = []
        self._frames: list[ConcludedFrame] = []
        self._checkpoint_at = math.inf
        # Why the last commit failed, until one succeeds.
        self.write_error: str | None = None

    @property
    def next_seq(self) -> int:
        """The number that the next event to be added will get."""
        return self._journal.head + len(self._events) + 1

    def add_frame(self, frame: ConcludedFrame) -> None:
        self._frames.append(frame)
        self._events += [frame.result, *frame.events]

    def add_events(self, events: list[Event]) -> None:
        self._events += events

    def commit(self) -> None:
        events = self._events
        frames = self._frames
        if not (events or self._journal.state_changed):
            return
        owed_ack = [frame for frame in frames if frame.task.frame.policy == "every"]
        ledger = [(frame_digest(f.result.source_id, f.result.frame_id), f.outcome) for f in owed_ack]
        # A camera's ordinary frames are not each worth a wait for the disk. The next checkpoint syncs them.
        ordinary = sum(frame.task.frame.policy == "latest" and not frame.is_notable for frame in frames)
        try:
            self._journal.append(events, ledger, synced=not 0 < ordinary == len(events))
        except StorageError as error:
            if not self.write_error:
                log.error("intake has stopped", cause=str(error))
            self.write_error = str(error)
            return
        self._events = []
        self._frames = []
        self.write_error = None
        self._subscriptions.announce(events)
        for frame in owed_ack:
            frame.task.peer.send(Ack(frame.result.frame_id, frame.outcome))
        for frame in frames:
            self._account(frame)
        for event in events:
            if isinstance(event, Left):
                self._recent.end_visit(event)
        self._tap.answer_waiting()
        self._checkpoint_at = min(self._checkpoint_at, self._clock.steady() + _CHECKPOINT_AFTER_S)
        # Checkpoint a little early now, since the next frame is least likely to be due just after a result.
        self.checkpoint_if_due(early_s=_CHECKPOINT_AFTER_S / 4)

    def checkpoint_if_due(self, early_s: float = 0.0) -> None:
        if self._clock.steady() >= self._checkpoint_at - early_s:
            self._checkpoint_at = math.inf
            self._journal.checkpoint()

    def _account(self, frame: ConcludedFrame) -> None:
        queue = frame.queue
        task = frame.task
        result = frame.result
        queue.remove(task)
        queue.count(task, result)
        if frame.may_be_kept:
            self._recent.add(task, result, frame.is_notable)
            self._tap.add(result, task)
        if result.error is not None:
            log.warning("rejected a scan", source_id=queue.source_id, seq=result.seq)
        elif not task.is_stream:
            decisions = [face.identity.decision for face in result.faces if face.identity]
            log.info("result", source_id=queue.source_id, seq=result.seq, faces=decisions)
