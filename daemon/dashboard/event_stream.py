"""The journal as server-sent events. However many listen, the bus is read once and each event encoded once."""

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import msgspec

from nasion.daemon.client.address import Address
from nasion.daemon.client.async_connection import AsyncClient
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.dashboard.askers import Askers
from nasion.daemon.protocol.events import Erased, Event, PersonChanged
from nasion.daemon.protocol.requests import Page, Read
from nasion.pipeline.errors import NasionError

PAGE_EVENTS = 200
HELD_EVENTS = 1000
BEAT_S = 5.0
# A busy stream's events go out together, this much apart for each listener, so that a crowd costs little more than one.
PAUSE_PER_LISTENER_S = 0.002
LONGEST_PAUSE_S = 0.1
MOST_PICTURES_PER_S, PICTURES_PER_S_FOR_ALL = 5, 60


class Pulse(msgspec.Struct, frozen=True, tag_field="type", tag="pulse"):
    """Comes first, then every five seconds and whenever it changes. `time` is the station's clock.

    `pictures_per_s` is how many of a stream's pictures a listener should ask for: fewer, the more are listening.
    """

    reachable: bool
    pictures_per_s: int
    time: float


class EventFilter(NamedTuple):
    """Which events a listener wants. Gaps and pulses always come, and so do events that belong to no source."""

    source_id: str | None
    types: frozenset[str]

    def covers(self, line: "EncodedEvent") -> bool:
        if line.type == "gap":
            return True
        return (not self.types or line.type in self.types) and (
            None in (self.source_id, line.source_id) or line.source_id == self.source_id
        )


class EncodedEvent(NamedTuple):
    seq: int
    type: str
    source_id: str | None
    data: bytes

    @classmethod
    def of(cls, event: Event | Gap, position: Cursor) -> "EncodedEvent":
        kind = str(event.__struct_config__.tag)
        return cls(position.after or 0, kind, getattr(event, "source_id", None), _message(event, position))


def position_of(event_id: str) -> Cursor:
    """From an event's id, or from its number alone."""
    if not (found := re.fullmatch(r"([0-9]{1,15})(?:@([\w-]{1,64}))?", event_id, re.ASCII)):
        raise NasionError("an event's id is its number, such as 42, and may go on with @ and the journal's id")
    return Cursor(int(found[1]), found[2])


def _message(event: Event | Gap | Pulse, position: Cursor) -> bytes:
    journal = f"@{position.journal_id}" if position.journal_id else ""
    event_id = "" if position.after is None else f"id: {position.after}{journal}\n"
    return b"%sdata: %s\n\n" % (event_id.encode(), msgspec.json.encode(event))


class EventStream:
    """`on_erasure` is called when what was read earlier may no longer be shown."""

    def __init__(self, address: Address, askers: Askers, on_erasure: Callable[[], None]) -> None:
        self._address, self._askers, self._on_erasure = address, askers, on_erasure
        self.listeners = 0
        self.reachable: bool | None = None
        self._position = Cursor()
        self._held: deque[EncodedEvent] = deque()
        self._held_after = 0
        self._news = asyncio.Event()
        self._closed = False

    async def follow(self, on_progress: Callable[[], None]) -> None:
        with AsyncClient(self._address, timeout_s=3.0) as client:
            while True:
                on_progress()
                try:
                    page = await client.ask(Read(self._position.after, PAGE_EVENTS, BEAT_S if self.reachable else 0.0))
                except NasionError:
                    self._tell(reachable=False)
                    await asyncio.sleep(LONGEST_PAUSE_S)
                    continue
                self._hold(page)
                self._tell(reachable=True)
                if len(page.events) < PAGE_EVENTS:
                    pause_s = self.listeners * PAUSE_PER_LISTENER_S or LONGEST_PAUSE_S
                    await asyncio.sleep(min(pause_s, LONGEST_PAUSE_S))

    def close(self) -> None:
        self._closed = True
        self._news.set()

    async def stream(self, position: Cursor, wish: EventFilter, is_welcome: Callable[[], bool]) -> AsyncIterator[bytes]:
        """A listener holds only its position, so a slow one costs no memory: it falls back on the journal."""
        self.listeners += 1
        try:
            told, told_at, opening = None, 0.0, b"retry: 1000\n"
            while not self._closed and is_welcome():
                news, chunk, behind = self._news, b"", False
                if self.reachable:
                    lines, position, behind = await self._after(position)
                    chunk = b"".join(line.data for line in lines if wish.covers(line))
                standing = (
                    bool(self.reachable),
                    min(max(PICTURES_PER_S_FOR_ALL // self.listeners, 1), MOST_PICTURES_PER_S),
                )
                if self.reachable is not None and (told != standing or time.monotonic() - told_at > BEAT_S - 1):
                    told, told_at = standing, time.monotonic()
                    # Ahead of events it must not carry their id, or a cut between the two would lose them.
                    chunk = opening + _message(Pulse(*told, time.time()), Cursor() if chunk else position) + chunk
                    opening = b""
                if chunk:
                    yield chunk
                if not behind:
                    await news.wait()
        finally:
            self.listeners -= 1

    async def _after(self, position: Cursor) -> tuple[list[EncodedEvent], Cursor, bool]:
        """What follows a position, the position after that, and whether there is more to be had at once."""
        newest = self._position
        if position.journal_id == newest.journal_id and self._held_after <= (position.after or 0) <= (
            newest.after or 0
        ):
            lines = []
            for line in reversed(self._held):
                if line.seq <= (position.after or 0):
                    break
                lines.append(line)
            return lines[::-1], newest, False
        try:
            page = await self._askers.ask(Read(position.after, PAGE_EVENTS))
        except NasionError:
            return [], position, False
        # A listener that reads ahead of the feed must not hear of an erasure while its pictures are still served.
        if any(isinstance(event, PersonChanged | Erased) and event.seq > (newest.after or 0) for event in page.events):
            self._on_erasure()
        steps, position = position.steps(page)
        return [EncodedEvent.of(*step) for step in steps], position, (position.after or 0) < page.head

    def _hold(self, page: Page) -> None:
        steps, following = self._position.steps(page)
        if self._position.journal_id != page.journal_id:
            # What came before is for each listener to read, if it wants to.
            self._held.clear()
            self._held_after, self._position = page.head, Cursor(page.head, page.journal_id)
            self._on_erasure()
            return
        for event, position in steps:
            # Held lines spell names, so after an edit or an erasure a late listener has to ask the journal.
            if isinstance(event, PersonChanged | Erased | Gap):
                self._held.clear()
                self._held_after = (position.after or 0) - (not isinstance(event, Gap))
                self._on_erasure()
            if not isinstance(event, Gap):
                self._held.append(EncodedEvent.of(event, position))
        while len(self._held) > HELD_EVENTS:
            self._held_after = self._held.popleft().seq
        self._position = following

    def _tell(self, reachable: bool) -> None:
        self.reachable = reachable
        news, self._news = self._news, asyncio.Event()
        news.set()
