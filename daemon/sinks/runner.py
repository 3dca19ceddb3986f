"""The process of one sink: it reads the journal in order, and delivers each wanted event at least once."""

import select
import threading
import time
from contextlib import ExitStack, closing, suppress

import msgspec
import structlog

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.protocol.events import Entered, Event, Identified, Left, PersonChanged, Result
from nasion.daemon.protocol.requests import History, SinkReport
from nasion.daemon.runtime.process import Notifier, Stop
from nasion.daemon.settings.model import Settings
from nasion.daemon.settings.sinks import EventClass, SinkEntry, load_sink
from nasion.daemon.sinks.sink import LIVE_WITHIN_S, RefusedEventError, Sink, SinkContext
from nasion.daemon.storage.json_files import read_stored, write_stored
from nasion.daemon.storage.state_folder import exclusive, private_folder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.storage import DamageError

log = structlog.get_logger()

FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 15.0
# Events are read again after this long, so that none is sent with the name of somebody who has been forgotten since.
_PAGE_LIFE_S = 1.0


class _Bookmark(msgspec.Struct):
    """How far a sink has got. Events that were written before `not_before` are passed over."""

    cursor: Cursor
    not_before: float
    last_event_at: float = 0.0
    version: int = 1


def run_sink(name: str, settings: Settings) -> None:
    """Run the sink `[sinks.NAME]` until SIGTERM or SIGINT."""
    stop = Stop()
    notifier = Notifier()
    address = Address(settings.state)
    context = SinkContext(name, private_folder(settings.state / "sinks" / name), tuple(settings.sources))
    with ExitStack() as stack:
        stack.enter_context(exclusive(context.folder / "lock", f"the sink {name} is already running", 3.0))
        client = stack.enter_context(Client(address, "subscriber", timeout_s=2.0))
        runner = stack.enter_context(closing(SinkRunner(settings.sinks[name], context, client)))
        # A thread reports, since the receiver may keep this one waiting for many seconds.
        threading.Thread(target=_keep_reporting, args=(runner, address, stop), daemon=True).start()
        notifier.ready()
        while not stop:
            resume_at = time.monotonic() + runner.step()
            notifier.progress()
            while not stop and (left_s := resume_at - time.monotonic()) > 0:
                select.select([stop], [], [], min(left_s, notifier.every_s))
                notifier.progress()
        notifier.stopping()


def event_class(event: Event) -> EventClass:
    """Which value of a sink's `events` setting sends this event."""
    match event:
        case Result():
            return "frames" if event.stream else "scans"
        case Entered() | Identified() | Left():
            return "visits"
        case PersonChanged(change="forgotten"):
            return "forgotten"
    return "edits"


class SinkRunner:
    """Moves a sink's bookmark through the journal. `report` is what the station's status shows of it."""

    def __init__(self, entry: SinkEntry, context: SinkContext, client: Client) -> None:
        self._entry = entry
        self._context = context
        self._client = client
        self._sink: Sink | None = None
        self._pause_s = 0.0
        self._file = context.folder / "bookmark.json"
        self.report = SinkReport(context.name, entry.kind, after=0)
        self._bookmark = self._read_bookmark()
        self._move_to(self._bookmark.cursor)
        self._save()
        self._follower = JournalFollower(self._bookmark.cursor)

    def step(self) -> float:
        """Deliver what has happened, waiting up to a second for it. Gives the seconds to pause before the next step."""
        try:
            self._sink = self._sink or load_sink(self._entry.kind)(self._entry.settings, self._context)
            try:
                self._deliver_page(self._sink)
            except UnreachableError:
                self._sink.keep_alive(station_answers=False)
        except Exception as error:
            # Another error's own words might hold a secret.
            is_expected = isinstance(error, NasionError | OSError)
            self._show_problem(str(error) if is_expected else f"the sink failed ({type(error).__name__})")
            self._close_sink()
            self._pause_s = min(max(2 * self._pause_s, FIRST_PAUSE_S), LONGEST_PAUSE_S)
        else:
            self._show_problem(None)
            self._pause_s = 0.0
        return self._pause_s

    def close(self) -> None:
        self._close_sink()
        self._save()

    def _read_bookmark(self) -> _Bookmark:
        """A new sink starts with what happens from now on, even if the bus is not there yet.

        The first bookmark is kept, so that a sink whose place is damaged repeats its events and loses none.
        """
        first = self._file.with_name("first-bookmark.json")
        for file in self._file, first:
            try:
                if file.exists():
                    return read_stored(file, _Bookmark, "a sink's bookmark")
            except DamageError as error:
                log.warning("a sink has lost its place", sink=self._context.name, cause=str(error))
        bookmark = _Bookmark(Cursor(), not_before=time.time())
        write_stored(first, bookmark)
        return bookmark

    def _deliver_page(self, sink: Sink) -> None:
        bookmark = self._bookmark
        if bookmark.cursor.after is None:
            earlier = self._client.ask(History(limit=1, until=bookmark.not_before))
            self._move_to(Cursor(earlier.events[0].seq if earlier.events else earlier.oldest - 1, earlier.journal_id))
        self._follower.cursor = bookmark.cursor
        events = self._follower.read(self._client, wait_s=1.0)
        read_at = time.monotonic()
        sink.keep_alive(station_answers=True)
        for event in events:
            cursor = self._follower.cursor
            was_sent = False
            if isinstance(event, Gap):
                self._note_gap(event)
            elif event.time >= bookmark.not_before:
                was_sent = self._deliver(sink, event, f"{cursor.journal_id}-{event.seq}")
                # From here on numbers alone count, since the clock may be set back.
                bookmark.not_before = 0.0
                bookmark.last_event_at = event.time
            self._move_to(cursor)
            if was_sent or time.monotonic() - self._saved_at > 1:
                self._save()
            if time.monotonic() - read_at > _PAGE_LIFE_S:
                return
        self._move_to(self._follower.cursor)

    def _deliver(self, sink: Sink, event: Event, event_id: str) -> bool:
        """Send an event if the settings want it, and say whether they do."""
        settings, source_id = self._entry.settings, getattr(event, "source_id", None)
        if event_class(event) not in settings.events:
            return False
        if source_id and settings.sources and source_id not in settings.sources:
            return False
        send = sink.send_past if self._is_past(event) else sink.send
        try:
            send(event, event_id)
            self.report.sent += 1
        except RefusedEventError as error:
            self._note_loss(1, f"event {event.seq} was refused: {error}")
        return True

    def _is_past(self, event: Event) -> bool:
        if getattr(event, "origin", None) != "live" or abs(time.time() - event.time) >= LIVE_WITHIN_S:
            return True
        if not isinstance(event, Entered | Identified):
            return False
        visits = self._client.ask(History(source_id=event.source_id, since=event.time, show="visits")).events
        return any(isinstance(visit, Left) and visit.track == event.track for visit in visits)

    def _note_gap(self, gap: Gap) -> None:
        if gap.first is not None and gap.last is not None:
            self._note_loss(gap.last - gap.first + 1, f"events {gap.first} to {gap.last} expired before they were sent")
        else:
            # A restored journal starts with events that were sent when they were new.
            self._bookmark.not_before = max(self._bookmark.not_before, self._bookmark.last_event_at + 1e-6)

    def _note_loss(self, count: int, cause: str) -> None:
        log.warning("an event is not delivered", sink=self._context.name, cause=cause)
        self.report.refused += count
        self.report.last_refusal = cause[:1000]

    def _show_problem(self, problem: str | None) -> None:
        problem = problem and problem[:1000]
        if problem != self.report.problem:
            if problem:
                log.warning("a sink cannot deliver", sink=self._context.name, cause=problem)
            else:
                log.info("the sink delivers again", sink=self._context.name)
        self.report.problem = problem

    def _move_to(self, cursor: Cursor) -> None:
        self._bookmark.cursor = cursor
        self.report.after = cursor.after or 0

    def _save(self) -> None:
        write_stored(self._file, self._bookmark)
        self._saved_at = time.monotonic()

    def _close_sink(self) -> None:
        sink, self._sink = self._sink, None
        if sink:
            with suppress(Exception):
                sink.close()


def _keep_reporting(runner: SinkRunner, address: Address, stop: Stop) -> None:
    with Client(address, "subscriber", timeout_s=1.0) as client:
        while not stop:
            with suppress(NasionError):
                client.ask(runner.report)
            select.select([stop], [], [], 1.0)
