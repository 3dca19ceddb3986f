"""A frame's way through the bus: queued, worked on, named, committed, and only then acknowledged and published."""

import math
import shutil
import time
from dataclasses import dataclass, field

import structlog

from nasion.daemon.bus.gateway import Gateway
from nasion.daemon.bus.queues import SourceQueue, SourceQueues, Task
from nasion.daemon.bus.recent_scans import RecentScans
from nasion.daemon.bus.recognition import Recognition
from nasion.daemon.bus.recording_tap import RecordingTap
from nasion.daemon.bus.subscriptions import Subscriptions
from nasion.daemon.bus.tracking import SILENCE_S
from nasion.daemon.bus.workers import WorkerPool
from nasion.daemon.maintenance import erasure
from nasion.daemon.protocol.events import Event, Result
from nasion.daemon.protocol.frames import Ack
from nasion.daemon.protocol.naming import named_result
from nasion.daemon.protocol.requests import Tried
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.journal import Journal, frame_digest
from nasion.drivers.capture import Outcome
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.support.storage import StorageError

log = structlog.get_logger()
_EXPIRED_AT_A_TIME = 400
_FILE_TIME_DOUBT_S = 3.0
_SCRUB_AT_ONCE_S, _SCRUB_SLICE_S = 3.0, 0.02
_CHECKPOINT_AFTER_S = 1.0


@dataclass
class Batch:
    """What one commit will hold. It waits here for as long as the disk refuses it."""

    events: list[Event] = field(default_factory=list)
    results: list[tuple[SourceQueue, Task, Result, bool]] = field(default_factory=list)


class Core:
    """`halted` says why no frame is being taken on, if none is."""

    def __init__(
        self, settings: Settings, journal: Journal, gallery: Gallery, gateway: Gateway, progress: erasure.Progress
    ) -> None:
        self.settings, self.journal, self.gallery, self.gateway = settings, journal, gallery, gateway
        self.state, self.progress = settings.folder, progress
        self.started_at, self._followed_at, self.free_bytes = time.time(), 0.0, 0
        self._short_of_space: str | None = None
        self.write_error: str | None = None
        self.disk_problem: str | None = None
        keep_s = settings.journal.keep_pictures_minutes * 60
        self.queues = SourceQueues(journal)
        self.pool = WorkerPool(self.queues, previews=keep_s > 0)
        self.recognition = Recognition(settings, gallery, journal)
        self.recent = RecentScans(self.state.recent, keep_s)
        self.subscriptions = Subscriptions(journal, gateway, self.recognition.names)
        self.recording_tap = RecordingTap(self.recognition.names)
        self._batch = Batch(self.recognition.end_tracks_of_last_run())
        self._checkpoint_at, self._setup_id, self._behind_gallery = math.inf, "", True
        # A tried scan's number is negative, and differs from those of earlier runs whose pictures may remain.
        self._trial_seq = -int(self.started_at * 1000)
        if "gallery_number" not in journal.notes:
            journal.append([], notes={"gallery_number": gallery.number})
        self.set_up_workers()

    @property
    def halted(self) -> str | None:
        return self.write_error or self._short_of_space

    def advance(self) -> None:
        """Workers get their next frames first, so that they are busy while the bus writes."""
        if not self.halted:
            self.pool.dispatch()
        if any(task.analysis and not task.concluded for queue in self.queues.all() for task in queue.tasks.values()):
            if self._gallery_was_just_written():
                self.follow_gallery()
            for queue in self.queues.all():
                for task in queue.take_analysed(time.monotonic()):
                    self._conclude(queue, task)
        if not self.write_error:
            self.commit()
        self.recent.write_finished()

    def commit(self) -> None:
        batch, notes = self._batch, self.recognition.notes
        if not (batch.events or notes):
            return
        settled = [(task, _outcome(task)) for _, task, _, _ in batch.results if task.frame.policy == "every"]
        ledger = [(frame_digest(task.frame.source_id, task.frame.frame_id), outcome) for task, outcome in settled]
        # A camera's ordinary frames are not worth a wait for the disk each. The next checkpoint syncs them.
        ordinary = sum(task.frame.policy == "latest" and not notable for _, task, _, notable in batch.results)
        try:
            self.journal.append(batch.events, ledger, notes, synced=not 0 < ordinary == len(batch.events))
        except StorageError as error:
            if not self.write_error:
                log.error("intake has stopped", cause=str(error))
            self.write_error = str(error)
            return
        self._batch, self.write_error, self.recognition.notes = Batch(), None, {}
        self.subscriptions.announce(batch.events)
        for task, outcome in settled:
            task.peer.send(Ack(task.frame.frame_id, outcome))
        for queue, task, result, notable in batch.results:
            self._account(queue, task, result, notable)
        self.recording_tap.answer_waiting()
        self._checkpoint_at = min(self._checkpoint_at, time.monotonic() + _CHECKPOINT_AFTER_S)
        # Just after a result is the longest time until the next.
        self._checkpoint_if_due(early_s=_CHECKPOINT_AFTER_S / 4)

    def _checkpoint_if_due(self, early_s: float = 0.0) -> None:
        if time.monotonic() >= self._checkpoint_at - early_s:
            self._checkpoint_at = math.inf
            self.journal.checkpoint()

    def follow_gallery(self) -> None:
        asked_at = time.time()
        edited, self._followed_at = self.recognition.refresh(), asked_at
        if edited:
            self._behind_gallery = True
            self.subscriptions.drop_cache()
            self.set_up_workers()
        if not self._behind_gallery or self.write_error:
            return
        # What is still unwritten may name somebody who has just been forgotten, so it goes in before the scrub.
        self.commit()
        if self.write_error:
            return
        changes, events = erasure.catch_up(self.state, self.journal, self.gallery, self.progress)
        if any(change.kind == "forgotten" for change in changes):
            self.drop_scans()
            for task in (task for queue in self.queues.all() for task in queue.tasks.values()):
                task.crossed_forgetting = True
            erasure.scrub_candidates(self.journal, _SCRUB_AT_ONCE_S)
            erasure.wipe_if_due(self.journal)
        self._behind_gallery = False
        self.subscriptions.announce(events)

    def refresh_gallery(self) -> bool:
        """Take in edits to the gallery, and say whether there were any."""
        if not self.recognition.refresh():
            return False
        self.subscriptions.drop_cache()
        self.set_up_workers()
        return True

    def after_forgetting(self) -> None:
        self.drop_scans()

    def after_erasure(self) -> None:
        self.drop_scans()

    def before_restore(self) -> None:
        self.end_tracks(everywhere=True)
        self.commit()

    def after_restore(self) -> None:
        self.drop_scans()
        self.recognition.reload()
        self.set_up_workers()

    def drop_scans(self) -> None:
        """Let go of every finished scan and event in memory."""
        self.recent.clear_memory()
        self.recording_tap.clear()
        self.subscriptions.drop_cache()

    def set_up_workers(self) -> None:
        setup, calibrations = self.recognition.setup()
        if setup.setup_id != self._setup_id:
            self._setup_id = setup.setup_id
            self.pool.set_up(setup, calibrations)

    def end_tracks(self, everywhere: bool = False) -> None:
        for source_id, tracker in self.recognition.trackers.items():
            queue = self.queues.by_source.get(source_id)
            silent = queue is None or (not queue.tasks and (not queue.connected or _has_stopped_streaming(queue)))
            if tracker.tracks and (everywhere or silent):
                self._batch.events += self.recognition.end_tracks(source_id)

    def housekeeping(self) -> None:
        """What time alone brings about. Called a few times a second."""
        self._check_space()
        self.pool.drop_lost_workers([peer for peer in self.pool.workers if not self.gateway.may_use(peer)])
        self.subscriptions.answer_waiting()
        self.recording_tap.answer_waiting()
        self.recent.expire()
        self.end_tracks()
        self.commit()
        limits = self.settings.journal
        if self.journal.expire(time.time() - limits.keep_days * 86400, limits.keep_events, _EXPIRED_AT_A_TIME):
            self.subscriptions.drop_cache()
        self.follow_gallery()
        erasure.scrub_candidates(self.journal, _SCRUB_SLICE_S)
        self._checkpoint_if_due()

    def _gallery_was_just_written(self) -> bool:
        """A tenth of the cost of asking the gallery. Housekeeping does ask, and has seen any older edit."""
        try:
            return self.gallery.file.stat().st_mtime > self._followed_at - _FILE_TIME_DOUBT_S
        except OSError:
            return True

    def _check_space(self) -> None:
        self.free_bytes, was = shutil.disk_usage(self.state.path).free, self._short_of_space
        self._short_of_space = None
        if self.free_bytes < (least_mb := self.settings.journal.keep_free_mb) << 20:
            self._short_of_space = f"the disk is full: less than {least_mb} MB is free in {self.state.path}"
        if was != self._short_of_space:
            log.warning("intake has resumed" if was else "intake has stopped", cause=self._short_of_space)

    def _conclude(self, queue: SourceQueue, task: Task) -> None:
        assert task.analysis is not None
        if task.analysis.incomplete and task.frame.provisional:
            queue.remove(task)
            task.peer.send(Ack(task.frame.frame_id, "incomplete"))
            return
        try:
            result, events = self.recognition.conclude(task)
        except Exception as error:
            log.exception("a worker's answer could not be used", source_id=queue.source_id)
            task.reject(f"the worker's answer could not be used ({type(error).__name__})")
            result, events = self.recognition.conclude(task)
        if task.requester:
            queue.remove(task)
            self._trial_seq -= 1
            task.seq = result.seq = self._trial_seq
            result.time = time.time()
            self.recent.add(task, notable=True)
            task.requester.reply(Tried(named_result(result, self.recognition.names)))
        else:
            self._batch.events += [result, *events]
            self._batch.results.append((queue, task, result, bool(events or result.expected)))

    def _account(self, queue: SourceQueue, task: Task, result: Result, notable: bool) -> None:
        queue.remove(task)
        now, task.seq = time.monotonic(), result.seq
        queue.timings.append((now, now - task.arrived))
        queue.results, queue.skipped, queue.last_result_at = (
            queue.results + 1,
            queue.skipped + result.skipped,
            result.time,
        )
        self.recent.add(task, notable)
        self.recording_tap.add(result, task.data)
        if result.error is not None:
            queue.rejected += 1
            log.warning("rejected a scan", source_id=queue.source_id, seq=result.seq)
        elif not task.frame.tracked and task.frame.policy == "every":
            decisions = [face.identity.decision for face in result.faces if face.identity]
            log.info("result", source_id=queue.source_id, seq=result.seq, faces=decisions)


def _outcome(task: Task) -> Outcome:
    """A source keeps a copy of what was rejected, which must not outlive a forgetting."""
    rejected = task.analysis and task.analysis.error is not None
    return "rejected" if rejected and not task.crossed_forgetting else "done"


def _has_stopped_streaming(queue: SourceQueue) -> bool:
    """Only a camera's silence means anything. A replay may be slow without its faces having left."""
    return queue.policy == "latest" and bool(queue.timings) and time.monotonic() - queue.timings[-1][0] > SILENCE_S
