"""Answering those who follow the station: subscribers from the journal, and recorders from the frames held for them."""

import itertools
import time
from collections import deque
from collections.abc import Mapping, Sequence

import msgspec

from nasion.daemon.bus.gateway import Gateway, Letter
from nasion.daemon.journal import Journal
from nasion.daemon.naming import named, named_result
from nasion.daemon.protocol.events import Event, Result
from nasion.daemon.protocol.requests import Heartbeat, Page, Tapped
from nasion.daemon.protocol.wire import Done
from nasion.pipeline.errors import NasionError

MOST_WAITING = 4096
TAP_BYTES = 128 << 20
TAP_LEASE_S = 10.0
_CACHED_EVENTS = 256
_encode = msgspec.json.Encoder().encode


class Readers:
    """A subscriber's place is its own affair, so one that is slow or stuck costs the bus nothing."""

    def __init__(self, journal: Journal, gateway: Gateway, names: Mapping[str, str]) -> None:
        self._journal, self._gateway, self._names = journal, gateway, names
        self.waiting: list[tuple[float, Letter]] = []
        self._newest: deque[Event] = deque(maxlen=_CACHED_EVENTS)

    def read(self, letter: Letter) -> None:
        request = letter.message
        if request.after is None:
            request.after = self._journal.head
        if request.after < self._journal.head or not (request.wait and request.limit):
            self._answer(letter)
        elif len(self.waiting) < MOST_WAITING:
            self.waiting.append((time.monotonic() + request.wait, letter))
        else:
            raise NasionError(f"{MOST_WAITING} reads are already waiting")

    def history(self, letter: Letter) -> None:
        events = [named(event, self._names) for event in self._journal.history(letter.message)]
        letter.reply(self._page(events, events[-1].seq if events and len(events) == letter.message.limit else 0))

    def announce(self, events: Sequence[Event]) -> None:
        """Pass on events that are on disk."""
        fresh = [named(event, self._names) for event in events]
        self._newest.extend(fresh)
        self.answer_waiting()
        for event in fresh:
            source = f"{event.source_id}/" if hasattr(event, "source_id") else ""
            self._gateway.publish(f"{event.__struct_config__.tag}/{source}", _encode(event))

    def answer_waiting(self) -> None:
        now, head, waiting, self.waiting = time.monotonic(), self._journal.head, self.waiting, []
        for deadline, letter in waiting:
            if letter.message.after >= head and deadline > now:
                self.waiting.append((deadline, letter))
            elif self._gateway.may_use(letter.peer):
                self._answer(letter)

    def beat(self) -> None:
        self._gateway.publish("heartbeat/", _encode(Heartbeat(self._journal.journal_id, self._journal.head)))

    def drop_cache(self) -> None:
        """Names have changed, or events have been deleted."""
        self._newest.clear()

    def _answer(self, letter: Letter) -> None:
        after, limit, newest, head = letter.message.after, letter.message.limit, self._newest, self._journal.head
        if newest and newest[0].seq - 1 <= after < head == newest[0].seq + len(newest) - 1:
            start = after + 1 - newest[0].seq
            events = list(itertools.islice(newest, start, start + limit))
        else:
            events = [named(event, self._names) for event in self._journal.read(after, limit)]
        cursor = max(after, head) if len(events) < limit else events[-1].seq if events else after
        letter.reply(self._page(events, cursor))

    def _page(self, events: list[Event], cursor: int) -> Page:
        return Page(events, cursor, self._journal.journal_id, self._journal.oldest, self._journal.head)


class Taps:
    """Holds frames with their results while a recorder is asking. One that falls behind misses some, and is told."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._held: deque[tuple[Result, memoryview]] = deque()
        self._let_go: deque[int] = deque(maxlen=100_000)
        self._waiting: list[tuple[float, Letter]] = []
        self._places: dict[bytes, tuple[float, int]] = {}
        self._bytes = 0

    def ask(self, letter: Letter) -> None:
        deadline = time.monotonic() + letter.message.wait
        self._places[letter.peer.route] = deadline + TAP_LEASE_S, letter.message.after
        self._waiting = [*self._waiting[-MOST_WAITING:], (deadline, letter)]
        self.answer_waiting()

    def add(self, result: Result, frame: memoryview) -> None:
        if self._places:
            self._held.append((result, frame))
            self._bytes += len(frame)
            while self._bytes > TAP_BYTES and len(self._held) > 1:
                self._let_go.append(self._pop())

    def answer_waiting(self) -> None:
        if not self._places:
            return
        now, waiting, self._waiting = time.monotonic(), self._waiting, []
        for deadline, letter in waiting:
            after = letter.message.after
            if held := next((held for held in self._held if held[0].seq > after), None):
                missed = sum(1 for _ in itertools.takewhile(after.__lt__, reversed(self._let_go)))
                letter.reply(Tapped(named_result(held[0], self._names), missed), [held[1]])
            elif deadline <= now:
                letter.reply(Done())
            else:
                self._waiting.append((deadline, letter))
        self._places = {route: place for route, place in self._places.items() if place[0] > now}
        behind = min((after for _, after in self._places.values()), default=None)
        while self._held and (behind is None or self._held[0][0].seq <= behind):
            self._pop()
        if behind is None:
            self._let_go.clear()

    def clear(self) -> None:
        while self._held:
            self._let_go.append(self._pop())

    def _pop(self) -> int:
        result, frame = self._held.popleft()
        self._bytes -= len(frame)
        return result.seq
