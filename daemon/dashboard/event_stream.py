"""The journal as server-sent events. However many listen, the bus is read once and each event encoded once."""

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from itertools import takewhile
from typing import Annotated, NamedTuple

import msgspec

from nasion.daemon.client.async_connection import AsyncClient
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.protocol.events import Erased, Event, PersonChanged
from nasion.daemon.protocol.requests import Page
from nasion.daemon.protocol.wire import doc
from nasion.pipeline.errors import NasionError

PAGE_EVENTS = 200
BUFFERED_EVENTS = 1000
PULSE_INTERVAL_S = 5.0
READ_TIMEOUT_S = 3.0
# A first start compiles the detector. A bus that is silent for longer than this counts as lost.
LONGEST_START_S = 120.0
# Between reads of the journal there is a pause that grows with the number of listeners. A busy stream's events then
# go out in batches, and a crowd costs little more than one listener.
PAUSE_PER_LISTENER_S = 0.002
LONGEST_PAUSE_S = 0.1
MOST_PICTURES_PER_S = 5
PICTURES_PER_S_FOR_ALL = 60


class Pulse(msgspec.Struct, frozen=True, tag_field="type", tag="pulse"):
    """A sign of life. It opens the stream, and comes again every five seconds and whenever it changes."""

    reachable: Annotated[bool, doc("Whether the bus answers")]
    pictures_per_s: Annotated[int, doc("How many of a stream's pictures to ask for. It falls as more listen")]
    time: Annotated[float, doc("The station's clock, in seconds since 1970")]
    starting: Annotated[bool, doc("The bus does not answer yet, since the station has only just been started")] = False


class EncodedEvent(NamedTuple):
    """An event as a server-sent message, with what filters need to know of it."""

    seq: int
    type: str
    source_id: str | None
    message: bytes

    @classmethod
    def of(cls, event: Event | Gap, cursor: Cursor) -> "EncodedEvent":
        """Encode an event for listeners. `cursor` is the place just after the event."""
        kind = str(event.__struct_config__.tag)
        return cls(cursor.after or 0, kind, getattr(event, "source_id", None), _message(event, cursor))


class EventFilter(NamedTuple):
    """Which events a listener wants. Gaps always pass, and the source is not asked of events that have none."""

    source_id: str | None
    types: frozenset[str]

    def passes(self, event: EncodedEvent) -> bool:
        has_type = not self.types or event.type in self.types
        has_source = self.source_id is None or event.source_id in (None, self.source_id)
        return event.type == "gap" or (has_type and has_source)


def cursor_of(event_id: str) -> Cursor:
    """The place after an event, from its id or from its number alone."""
    if not (found := re.fullmatch(r"([0-9]{1,15})(?:@([\w-]{1,64}))?", event_id, re.ASCII)):
        raise NasionError("an event's id is its number, such as 42, and may go on with @ and the journal's id")
    return Cursor(int(found[1]), found[2])


def _message(event: Event | Gap | Pulse, cursor: Cursor) -> bytes:
    journal = f"@{cursor.journal_id}" if cursor.journal_id else ""
    event_id = "" if cursor.after is None else f"id: {cursor.after}{journal}\n"
    return b"%sdata: %s\n\n" % (event_id.encode(), msgspec.json.encode(event))


class EventStream:
    """Follows the journal into a buffer of the newest events, from which every listener is served.

    `on_erasure` is called when names or pictures that were read earlier may no longer be shown.
    """

    def __init__(self, bus: AsyncClient, on_erasure: Callable[[], None]) -> None:
        self.listeners = 0
        self._bus = bus
        self._on_erasure = on_erasure
        self._follower = JournalFollower(Cursor())
        # None until the first attempt to read.
        self._reachable: bool | None = None
        # The buffer holds every event from just after `_buffered_after` up to the follower's cursor.
        self._buffer: deque[EncodedEvent] = deque()
        self._buffered_after = 0
        self._news = asyncio.Event()
        self._closed = False
        self._created_at = time.monotonic()

    async def follow(self, on_progress: Callable[[], None]) -> None:
        """Keep the buffer filled, until cancelled."""
        while True:
            on_progress()
            try:
                page = await self._bus.ask(self._follower.request(PULSE_INTERVAL_S, PAGE_EVENTS), READ_TIMEOUT_S)
            except NasionError:
                self._wake_listeners(reachable=False)
                await asyncio.sleep(5 * LONGEST_PAUSE_S)
                continue
            self._add_to_buffer(page)
            self._wake_listeners(reachable=True)
            if self._follower.caught_up:
                await asyncio.sleep(min(self.listeners * PAUSE_PER_LISTENER_S or LONGEST_PAUSE_S, LONGEST_PAUSE_S))

    def close(self) -> None:
        """End every listener's stream."""
        self._closed = True
        self._news.set()

    async def listen(self, cursor: Cursor, wanted: EventFilter, is_allowed: Callable[[], bool]) -> AsyncIterator[bytes]:
        """One listener's messages. It holds only its cursor, so a slow one costs no memory: it reads the journal."""
        self.listeners += 1
        follower = JournalFollower(cursor)
        preamble = b"retry: 1000\n"
        last_pulse = None
        pulse_due = 0.0
        try:
            while not self._closed and is_allowed():
                news = self._news
                events, is_behind = await self._next_events(follower) if self._reachable else ([], False)
                chunk = b"".join(event.message for event in events if wanted.passes(event))
                pulse = bool(self._reachable), self._pictures_per_s()
                if self._reachable is not None and (pulse != last_pulse or time.monotonic() > pulse_due):
                    last_pulse = pulse
                    pulse_due = time.monotonic() + PULSE_INTERVAL_S - 1
                    # A pulse ahead of events carries no id, since a connection cut between the two would lose them.
                    event = Pulse(*pulse, time.time(), self._is_starting())
                    chunk = preamble + _message(event, Cursor() if chunk else follower.cursor) + chunk
                    preamble = b""
                if chunk:
                    yield chunk
                if not is_behind:
                    await news.wait()
        finally:
            self.listeners -= 1

    def _is_starting(self) -> bool:
        has_answered = self._follower.head is not None
        is_early = time.monotonic() - self._created_at < LONGEST_START_S
        return not has_answered and is_early and self._bus.address.folder.is_running()

    def _pictures_per_s(self) -> int:
        return min(max(PICTURES_PER_S_FOR_ALL // self.listeners, 1), MOST_PICTURES_PER_S)

    async def _next_events(self, follower: JournalFollower) -> tuple[list[EncodedEvent], bool]:
        """Move a listener on, from the buffer if it can. Gives the events, and whether more can be had at once."""
        newest = self._follower.cursor
        after = follower.cursor.after or 0
        if follower.cursor.journal_id == newest.journal_id and self._buffered_after <= after <= (newest.after or 0):
            follower.cursor = newest
            return [*takewhile(lambda event: event.seq > after, reversed(self._buffer))][::-1], False
        try:
            page = await self._bus.ask(follower.request(limit=PAGE_EVENTS))
        except NasionError:
            return [], False
        # A listener that is ahead of the buffer must not hear of an erasure while its pictures are still served.
        if any(isinstance(event, PersonChanged | Erased) and event.seq > (newest.after or 0) for event in page.events):
            self._on_erasure()
        events = [EncodedEvent.of(event, follower.cursor) for event in follower.take(page)]
        return events, not follower.caught_up

    def _add_to_buffer(self, page: Page) -> None:
        follower = self._follower
        is_new_journal = follower.cursor.journal_id != page.journal_id
        events = follower.take(page)
        if is_new_journal:
            # A listener that wants the older events reads them for itself.
            follower.cursor = Cursor(page.head, page.journal_id)
            self._restart_buffer(page.head)
            return
        for event in events:
            if isinstance(event, Gap):
                self._restart_buffer(follower.cursor.after or 0)
                continue
            # Buffered events hold names, which an edit or an erasure puts out of date.
            if isinstance(event, PersonChanged | Erased):
                self._restart_buffer(event.seq - 1)
            self._buffer.append(EncodedEvent.of(event, follower.cursor))
        while len(self._buffer) > BUFFERED_EVENTS:
            self._buffered_after = self._buffer.popleft().seq

    def _restart_buffer(self, after: int) -> None:
        self._buffer.clear()
        self._buffered_after = after
        self._on_erasure()

    def _wake_listeners(self, reachable: bool) -> None:
        self._reachable = reachable
        self._news.set()
        self._news = asyncio.Event()
