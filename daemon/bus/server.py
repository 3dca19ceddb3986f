"""The bus's loop."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import structlog

from nasion.daemon import erasure
from nasion.daemon.bus.core import Core
from nasion.daemon.bus.desk import Desk
from nasion.daemon.bus.gateway import Gateway, Letter
from nasion.daemon.bus.health import health_of
from nasion.daemon.config import Settings
from nasion.daemon.journal import Journal
from nasion.daemon.protocol.frames import Frame, Report
from nasion.daemon.protocol.jobs import Analysis, Preview, Ready
from nasion.daemon.protocol.requests import History, Read, Status, Tap
from nasion.daemon.protocol.wire import Failure, MalformedError
from nasion.daemon.service import Notifier, Stop
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery import Gallery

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
        self._core, self._desk = core, Desk(core)
        self._housekeeping_at = self._beat_at = self._wipe_at = 0.0
        self._trouble = ""
        self._handlers: dict[type, Callable[[Letter], object]] = {
            Frame: core.lanes.take_frame,
            Report: core.lanes.take_report,
            Ready: core.crew.take_ready,
            Analysis: core.crew.take_analysis,
            Preview: core.crew.take_preview,
            Read: core.readers.read,
            History: core.readers.history,
            Status: lambda letter: letter.reply(health_of(core, self._trouble)),
            Tap: core.taps.ask,
        }
        self._guarded(self._keep_house)

    def listen(self) -> None:
        for letter in self._core.gateway.receive(max(self._housekeeping_at - time.monotonic(), 0) + 0.001):
            self._handle(letter)

    def work(self) -> None:
        if time.monotonic() >= self._housekeeping_at:
            self._guarded(self._keep_house)
        self._guarded(self._core.advance)
        self._desk.answer_looks()

    def finish(self) -> None:
        """Frames still under way stay with their sources, which send them to the next bus."""
        self._core.end_tracks(everywhere=True)
        self._core.recognition.notes["unsynced_in"] = None
        self._guarded(self._core.commit)

    def _handle(self, letter: Letter) -> None:
        try:
            self._handlers.get(type(letter.message), self._desk.serve)(letter)
        except NasionError as error:
            if isinstance(error, MalformedError):
                self._core.gateway.count_dropped(str(error))
            letter.reply(Failure(str(error)))
        except Exception as error:
            log.exception("a request failed", request=type(letter.message).__name__)
            letter.reply(Failure(f"the station could not do this ({type(error).__name__}); its log says more"))

    def _keep_house(self) -> None:
        now = time.monotonic()
        self._housekeeping_at = now + HOUSEKEEPING_S
        if now >= self._beat_at:
            self._beat_at = now + HEARTBEAT_S
            self._core.readers.beat()
        self._core.keep_house()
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
