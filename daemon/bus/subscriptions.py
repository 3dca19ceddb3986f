"""Answering subscribers from the journal, and publishing new events."""

import itertools
import time
from collections import deque
from collections.abc import Mapping, Sequence

import msgspec

from nasion.daemon.bus.gateway import Envelope, Gateway
from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.naming import named
from nasion.daemon.protocol.requests import Heartbeat, History, Page, Read
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.errors import NasionError

MOST_WAITING = 4096
_CACHED_EVENTS = 256
_encode = msgspec.json.Encoder().encode


class Subscriptions:
    """Answers `read` and `history`. Each subscriber keeps its own place, so a slow one costs the bus nothing."""

    def __init__(self, journal: Journal, gateway: Gateway, names: Mapping[str, str]) -> None:
        self._journal = journal
        self._gateway = gateway
        self._names = names
        # The reads that wait for an event, each with its deadline.
        self.waiting: list[tuple[float, Envelope[Read]]] = []
        self._newest: deque[Event] = deque(maxlen=_CACHED_EVENTS)

    def read(self, envelope: Envelope[Read]) -> None:
        request = envelope.message
        if request.after is None:
            request.after = self._journal.head
        if request.after < self._journal.head or not (request.wait and request.limit):
            self._answer(envelope)
        elif len(self.waiting) < MOST_WAITING:
            self.waiting.append((time.monotonic() + request.wait, envelope))
        else:
            raise NasionError(f"{MOST_WAITING} reads are already waiting")

    def history(self, envelope: Envelope[History]) -> None:
        request = envelope.message
        events = [named(event, self._names) for event in self._journal.history(request)]
        page = self._page(events, events[-1].seq if events and len(events) == request.limit else 0)
        if request.count:
            page.total = self._journal.count(request)
        envelope.reply(page)

    def announce(self, events: Sequence[Event]) -> None:
        """Pass on events that are on disk."""
        fresh = [named(event, self._names) for event in events]
        self._newest.extend(fresh)
        self.answer_waiting()
        for event in fresh:
            source = f"{event.source_id}/" if hasattr(event, "source_id") else ""
            self._gateway.publish(f"{event.__struct_config__.tag}/{source}", _encode(event))

    def answer_waiting(self) -> None:
        now = time.monotonic()
        waiting, self.waiting = self.waiting, []
        for deadline, envelope in waiting:
            if (envelope.message.after or 0) >= self._journal.head and deadline > now:
                self.waiting.append((deadline, envelope))
            elif self._gateway.may_use(envelope.peer):
                self._answer(envelope)

    def beat(self) -> None:
        self._gateway.publish("heartbeat/", _encode(Heartbeat(self._journal.journal_id, self._journal.head)))

    def drop_cache(self) -> None:
        """Drop the cached events. Call this when names have changed or events have been deleted."""
        self._newest.clear()

    def _answer(self, envelope: Envelope[Read]) -> None:
        after = envelope.message.after or 0
        limit = envelope.message.limit
        newest = self._newest
        head = self._journal.head
        if newest and newest[0].seq - 1 <= after < head == newest[0].seq + len(newest) - 1:
            start = after + 1 - newest[0].seq
            events = list(itertools.islice(newest, start, start + limit))
        else:
            events = [named(event, self._names) for event in self._journal.read(after, limit)]
        cursor = max(after, head) if len(events) < limit else events[-1].seq if events else after
        envelope.reply(self._page(events, cursor))

    def _page(self, events: list[Event], cursor: int) -> Page:
        return Page(events, cursor, self._journal.journal_id, self._journal.oldest, self._journal.head)
