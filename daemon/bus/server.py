"""The bus's loop."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import structlog

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.gateway import Envelope, Gateway
from nasion.daemon.bus.health import health_of
from nasion.daemon.bus.operator_requests import OperatorRequests
from nasion.daemon.maintenance import erasure
from nasion.daemon.protocol.frames import Frame, SourceReport
from nasion.daemon.protocol.jobs import Analysis, Preview, Ready
from nasion.daemon.protocol.requests import History, Read, Status, Tap
from nasion.daemon.protocol.wire import Failure, MalformedError
from nasion.daemon.runtime.process import Notifier, Stop
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery

log = structlog.get_logger()
HOUSEKEEPING_S = 0.25
HEARTBEAT_S = 1.0
_WIPE_AGAIN_S = 30.0


def serve(settings: Settings) -> None:
    """Run until told to stop. The caller holds the state folder's lock."""
    stop, notifier, state = Stop(), Notifier(), settings.folder
    state.use_gallery(settings.gallery)
    while not stop:
        with (
            Journal(state.journal) as journal,
            Gallery(state.gallery) as gallery,
            closing(Gateway(state, settings.listen, stop.fileno())) as gateway,
        ):
            opened = _inode(gallery.file)
            server = Server(Core(settings, journal, gallery, gateway, notifier.progress))
            notifier.ready()
            log.info("listening", state=str(state.path), head=journal.head, **settings.listen)
            while not stop:
                server.listen()
                # An open file outlives its name, and would go on naming people whom no command can reach.
                if _inode(gallery.file) != opened:
                    log.warning("the gallery was deleted or replaced, so the bus starts again")
                    break
                server.work()
                notifier.progress()
            if stop:
                notifier.stopping()
            server.finish()


def _inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except OSError:
        return None


class Server:
    def __init__(self, core: Core) -> None:
        self._core, self._operator_requests = core, OperatorRequests(core)
        self._housekeeping_at = self._beat_at = self._wipe_at = 0.0
        self._trouble = ""
        self._handlers: dict[type, Callable[[Envelope], object]] = {
            Frame: core.queues.take_frame,
            SourceReport: core.queues.take_report,
            Ready: core.pool.take_ready,
            Analysis: core.pool.take_analysis,
            Preview: core.pool.take_preview,
            Read: core.subscriptions.read,
            History: core.subscriptions.history,
            Status: lambda envelope: envelope.reply(health_of(core, self._trouble)),
            Tap: core.recording_tap.ask,
        }
        self._guarded(self._housekeeping)

    def listen(self) -> None:
        for envelope in self._core.gateway.receive(max(self._housekeeping_at - time.monotonic(), 0) + 0.001):
            self._handle(envelope)

    def work(self) -> None:
        if time.monotonic() >= self._housekeeping_at:
            self._guarded(self._housekeeping)
        self._guarded(self._core.advance)
        self._operator_requests.answer_image_requests()

    def finish(self) -> None:
        """Frames still under way stay with their sources, which send them to the next bus."""
        self._core.end_tracks(everywhere=True)
        self._core.recognition.notes["unsynced_in"] = None
        self._guarded(self._core.commit)

    def _handle(self, envelope: Envelope) -> None:
        try:
            self._handlers.get(type(envelope.message), self._operator_requests.serve)(envelope)
        except NasionError as error:
            if isinstance(error, MalformedError):
                self._core.gateway.count_dropped(str(error))
            envelope.reply(Failure(str(error)))
        except Exception as error:
            log.exception("a request failed", request=type(envelope.message).__name__)
            envelope.reply(Failure(f"the station could not do this ({type(error).__name__}); its log says more"))

    def _housekeeping(self) -> None:
        now = time.monotonic()
        self._housekeeping_at = now + HOUSEKEEPING_S
        if now >= self._beat_at:
            self._beat_at = now + HEARTBEAT_S
            self._core.subscriptions.beat()
        self._core.housekeeping()
        if now >= self._wipe_at:
            self._wipe_at = now + _WIPE_AGAIN_S
            erasure.wipe_if_due(self._core.journal)
        self._trouble = ""

    def _guarded(self, work: Callable[[], None]) -> None:
        """A disk that fails for a while is reported, and the bus stays up to report it."""
        try:
            work()
        except NasionError as error:
            if str(error) != self._trouble:
                log.error("the bus is in trouble", cause=str(error))
            self._trouble = str(error)
