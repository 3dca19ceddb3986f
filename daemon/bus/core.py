"""The parts of a running bus, and the steps that concern several of them."""

from collections.abc import Callable

from nasion.daemon.bus.checks import Checks
from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.commit import Committer
from nasion.daemon.bus.enrolling import FaceEnroller
from nasion.daemon.bus.gateway import Gateway
from nasion.daemon.bus.guided_enrolment import GuidedEnrolments
from nasion.daemon.bus.queues import SourceQueues, Task
from nasion.daemon.bus.recent_scans import RecentScans
from nasion.daemon.bus.recognition import Recognition
from nasion.daemon.bus.recording_tap import RecordingTap
from nasion.daemon.bus.sittings import Sittings
from nasion.daemon.bus.subscriptions import Subscriptions
from nasion.daemon.bus.tracking import SILENCE_S
from nasion.daemon.bus.workers import WorkerPool
from nasion.daemon.protocol.jobs import StreamHints
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.verification.picture import network

# The bus runs the picture model only to enrol, and the model takes more memory than all the rest of it.
_PICTURE_MODEL_IDLE_S = 60.0


class Core:
    """Holds the bus's parts. `progress` tells the watchdog that long work is still going on."""

    def __init__(
        self, settings: Settings, journal: Journal, gallery: Gallery, gateway: Gateway, progress: Callable[[], None]
    ) -> None:
        self.settings = settings
        self.state = settings.folder
        self.journal = journal
        self.gallery = gallery
        self.gateway = gateway
        self.progress = progress
        self.clock = Clock()
        self.started_at = self.clock.wall()
        # Housekeeping sets this while the disk is too full to take scans.
        self.disk_problem: str | None = None
        keep_s = settings.journal.keep_pictures_minutes * 60
        self.queues = SourceQueues(journal, self.clock, settings.pictures)
        self.pool = WorkerPool(self.queues, self.clock, previews=keep_s > 0, hints=self._hints)
        self.recognition = Recognition(settings, gallery, journal)
        self.checks = Checks(journal, self.queues, self.clock)
        self.sittings = Sittings(settings, gallery)
        self.enroller = FaceEnroller(gallery, journal, self.recognition)
        self.enrolments = GuidedEnrolments(self.enroller, self.recognition.is_same_face, self.clock)
        self.recent = RecentScans(self.state.recent, keep_s, journal, self.recognition.best_seqs)
        self.subscriptions = Subscriptions(journal, gateway, self.recognition.names)
        self.recording_tap = RecordingTap(self.recognition.names, self.clock)
        self.committer = Committer(journal, self.subscriptions, self.recent, self.recording_tap, self.clock)
        self.committer.add_events(self.recognition.end_stored_tracks())
        self._setup_id = ""
        self._set_up_workers()

    @property
    def write_error(self) -> str | None:
        """Why the journal cannot be written, if it cannot."""
        return self.committer.write_error

    @property
    def halted(self) -> str | None:
        """Why no frame is being given to a worker, if none is."""
        return self.write_error or self.disk_problem

    def commit(self) -> None:
        self.committer.commit()

    def known_source(self, source_id: str) -> str:
        """The id, if the settings name that source or it has connected."""
        known = sorted({*self.settings.sources, *self.queues.by_source, *self.journal.state.checks})
        if source_id not in known:
            raise NasionError(f"there is no source {source_id}; the station has: {', '.join(known) or 'none'}")
        return source_id

    def tick(self) -> None:
        """Do what the passing of time calls for. It is called a few times a second."""
        self.pool.drop_lost_workers(self.gateway.may_use)
        self.gateway.drop_revoked_listeners()
        self.subscriptions.answer_waiting()
        self.recording_tap.answer_waiting()
        self.recent.expire()
        self.checks.expire()
        self.enrolments.tick()
        network.release_if_idle(_PICTURE_MODEL_IDLE_S)
        for source_id in self.recognition.trackers:
            if self._has_stopped_streaming(source_id):
                self.committer.add_events(self.recognition.end_tracks(source_id))
        self.commit()
        self.committer.checkpoint_if_due()

    def end_all_tracks(self) -> None:
        for source_id in self.recognition.trackers:
            self.committer.add_events(self.recognition.end_tracks(source_id))
        self.commit()

    def refresh_gallery(self) -> bool:
        """Take in edits to the gallery, and say whether there were any."""
        if not self.recognition.refresh():
            return False
        self.subscriptions.drop_cache()
        self._set_up_workers()
        return True

    def after_erasure(self) -> None:
        """Drop every finished scan and event that is held in memory."""
        self.recent.clear_memory()
        self.recognition.drop_best_frames()
        self.recording_tap.clear()
        self.subscriptions.drop_cache()
        self.sittings.reload()

    def after_forgetting(self) -> None:
        self.after_erasure()
        self.enrolments.drop_frames()

    def before_restore(self) -> None:
        self.end_all_tracks()

    def after_restore(self) -> None:
        self.after_forgetting()
        self.recognition.reload()
        # The visits that were going on when the backup was made are over.
        self.committer.add_events(self.recognition.end_stored_tracks())
        self._set_up_workers()

    def _set_up_workers(self) -> None:
        setup, calibrations = self.recognition.setup()
        if setup.setup_id != self._setup_id:
            self._setup_id = setup.setup_id
            self.pool.set_up(setup, calibrations)

    def _hints(self, task: Task) -> StreamHints:
        """A check or an enrolment needs every face in the frame, each with its picture, so it allows no short cut."""
        source_id = task.frame.source_id
        if self.checks.pending(source_id) or self.enrolments.is_capturing(source_id):
            return StreamHints()
        return self.recognition.hints(task)

    def _has_stopped_streaming(self, source_id: str) -> bool:
        """Only a camera's silence ends its tracks. A replay may be slow without its faces having left."""
        queue = self.queues.by_source.get(source_id)
        if queue is None or queue.tasks:
            return queue is None
        is_silent = bool(queue.timings) and self.clock.steady() - queue.timings[-1][0] > SILENCE_S
        return not queue.connected or (queue.policy == "latest" and is_silent)
