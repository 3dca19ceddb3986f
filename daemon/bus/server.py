"""The bus's loop: it receives messages, hands each to its handler, and moves the frames along."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

import structlog

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.enrolling import failed_gates
from nasion.daemon.bus.gateway import Envelope, Gateway
from nasion.daemon.bus.health import HealthMonitor
from nasion.daemon.bus.housekeeping import Housekeeping
from nasion.daemon.bus.operator_requests import OperatorRequests
from nasion.daemon.bus.results import ResultMaker
from nasion.daemon.maintenance.stopped import open_station
from nasion.daemon.protocol.frames import Frame, SourceReport
from nasion.daemon.protocol.jobs import Analysis, Preview, Ready
from nasion.daemon.protocol.maintenance import MaintenanceRequest
from nasion.daemon.protocol.requests import (
    GetRangeImage,
    History,
    ListSources,
    Read,
    SinkReport,
    SourceIds,
    Status,
    Tap,
    Try,
)
from nasion.daemon.protocol.wire import Failure, MalformedError, Message
from nasion.daemon.runtime.process import Notifier, Stop
from nasion.daemon.settings.model import Settings
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import EnrolmentRefusedError
from nasion.pipeline.support.allocator import keep_freed_memory

log = structlog.get_logger()
TICK_S = 0.25
HEARTBEAT_S = 1.0


def serve(settings: Settings, workers_wanted: int = 0) -> None:
    """Run a bus until told to stop. The caller holds the state folder's lock, and starts `workers_wanted` workers."""
    keep_freed_memory()
    stop = Stop()
    notifier = Notifier()
    state = settings.folder
    state.use_gallery(settings.gallery)
    while not stop:
        with (
            open_station(state, notifier.progress) as (journal, gallery),
            closing(Gateway(state, settings.listen, stop.fileno())) as gateway,
        ):
            opened = _inode(gallery.file)
            server = Server(Core(settings, journal, gallery, gateway, notifier.progress), workers_wanted)
            notifier.ready()
            log.info("listening", state=str(state.path), head=journal.head, **settings.listen)
            while not stop:
                server.listen()
                # A deleted file stays open, and would go on naming people whom no command can reach.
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
    """One run of the bus. Call `listen` and `work` in turn, and `finish` at the end."""

    def __init__(self, core: Core, workers_wanted: int) -> None:
        self._core = core
        self._housekeeping = Housekeeping(core)
        self._results = ResultMaker(core, self._housekeeping)
        self._operator = OperatorRequests(core, self._housekeeping)
        self._monitor = HealthMonitor(core, self._housekeeping, workers_wanted)
        self._tick_at = core.clock.steady()
        self._heartbeat_at = 0.0
        self._trouble_at = 0.0
        self._handlers: dict[type, Callable[[Envelope[Any]], object]] = {
            Frame: self._take_frame,
            SourceReport: core.queues.take_report,
            Ready: core.pool.take_ready,
            Analysis: core.pool.take_analysis,
            Preview: core.pool.take_preview,
            Read: core.subscriptions.read,
            History: core.subscriptions.history,
            ListSources: self._list_sources,
            Status: lambda envelope: envelope.reply(self._monitor.health()),
            SinkReport: self._monitor.take_sink_report,
            Tap: core.recording_tap.ask,
            Try: self._operator.try_scan,
            GetRangeImage: self._operator.ask_for_image,
            **dict.fromkeys(get_args(MaintenanceRequest), self._housekeeping.serve),
        }
        self._guarded(self._housekeeping.run)
        self.work()

    def listen(self) -> None:
        """Handle the messages that come before the next tick is due."""
        timeout_s = 0.0 if self._housekeeping.busy else max(self._tick_at - self._core.clock.steady(), 0) + 0.001
        for envelope in self._core.gateway.receive(timeout_s):
            self._handle(envelope)

    def work(self) -> None:
        if self._core.clock.steady() >= self._tick_at:
            self._guarded(self._tick)
        self._guarded(self._advance)
        self._operator.answer_image_requests()
        self._guarded(self._housekeeping.run)

    def finish(self) -> None:
        """Frames that are still under way stay with their sources, which send them to the next bus."""
        self._guarded(self._core.end_all_tracks)
        self._core.recent.write_finished()
        self._guarded(self._housekeeping.close)
        self._guarded(self._core.journal.close_cleanly)

    def _advance(self) -> None:
        """Workers get their next frames first, so that they are busy while the bus writes."""
        core = self._core
        if not core.halted:
            core.pool.dispatch()
        self._results.conclude_analysed()
        if not core.write_error:
            core.commit()
        if not core.halted:
            # Concluding may have sent a frame back to be described again.
            core.pool.dispatch()
        core.recent.write_finished()

    def _tick(self) -> None:
        core = self._core
        now = core.clock.steady()
        if now - self._tick_at > 1.0:
            core.checks.excuse_silence()
        self._tick_at = now + TICK_S
        if now >= self._heartbeat_at:
            self._heartbeat_at = now + HEARTBEAT_S
            core.subscriptions.beat()
        if now - self._trouble_at > 1.0:
            self._monitor.trouble = ""
        core.tick()

    def _handle(self, envelope: Envelope[Message]) -> None:
        request = envelope.message
        if envelope.peer.grant and hasattr(request, "by"):
            request.by = f"{request.by} (key {envelope.peer.grant.name})".strip()
        try:
            self._handlers.get(type(request), self._operator.serve)(envelope)
        except EnrolmentRefusedError as refusal:
            envelope.reply(Failure(str(refusal), failed_gates(refusal)))
        except NasionError as error:
            if isinstance(error, MalformedError):
                self._core.gateway.count_dropped(str(error))
            envelope.reply(Failure(str(error)))
        except Exception as error:
            log.exception("a request failed", request=type(request).__name__)
            envelope.reply(Failure(f"the station could not do this ({type(error).__name__}); its log says more"))

    def _take_frame(self, envelope: Envelope[Frame]) -> None:
        if task := self._core.queues.take_frame(envelope):
            self._core.gateway.publish_frame(task.frame.source_id, task.data)

    def _list_sources(self, envelope: Envelope[ListSources]) -> None:
        core = self._core
        envelope.reply(SourceIds(sorted({*core.settings.sources, *core.queues.by_source, *core.journal.source_ids()})))

    def _guarded(self, work: Callable[[], object]) -> None:
        """Report an error, such as that of a failing disk, and stay up to go on reporting it."""
        try:
            work()
        except NasionError as error:
            if str(error) != self._monitor.trouble:
                log.error("the bus is in trouble", cause=str(error))
            self._monitor.trouble = str(error)
            self._trouble_at = self._core.clock.steady()
