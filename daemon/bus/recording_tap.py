"""Holding frames with their results for recorders."""

import time
from collections import deque
from collections.abc import Mapping

from nasion.daemon.bus.gateway import Envelope
from nasion.daemon.bus.subscriptions import MOST_WAITING
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.naming import named_result
from nasion.daemon.protocol.requests import Tapped
from nasion.daemon.protocol.wire import Done

TAP_BYTES = 128 << 20
TAP_LEASE_S = 10.0


class RecordingTap:
    """Holds frames with their results while a recorder is asking. One that falls behind misses some, and is told."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._held: deque[tuple[Result, memoryview]] = deque()
        self._waiting: list[tuple[float, Envelope]] = []
        self._places: dict[bytes, tuple[float, int]] = {}
        self._bytes = 0

    def ask(self, envelope: Envelope) -> None:
        deadline = time.monotonic() + envelope.message.wait
        self._places[envelope.peer.route] = deadline + TAP_LEASE_S, envelope.message.after
        self._waiting = [*self._waiting[-MOST_WAITING:], (deadline, envelope)]
        self.answer_waiting()

    def add(self, result: Result, frame: memoryview) -> None:
        if self._places:
            self._held.append((result, frame))
            self._bytes += len(frame)
            while self._bytes > TAP_BYTES and len(self._held) > 1:
                self._pop()

    def answer_waiting(self) -> None:
        if not self._places:
            return
        now, waiting, self._waiting = time.monotonic(), self._waiting, []
        for deadline, envelope in waiting:
            after = envelope.message.after
            if held := next((held for held in self._held if held[0].seq > after), None):
                envelope.reply(Tapped(named_result(held[0], self._names)), [held[1]])
            elif deadline <= now:
                envelope.reply(Done())
            else:
                self._waiting.append((deadline, envelope))
        self._places = {route: place for route, place in self._places.items() if place[0] > now}
        behind = min((after for _, after in self._places.values()), default=None)
        while self._held and (behind is None or self._held[0][0].seq <= behind):
            self._pop()

    def clear(self) -> None:
        while self._held:
            self._pop()

    def _pop(self) -> None:
        _, frame = self._held.popleft()
        self._bytes -= len(frame)
