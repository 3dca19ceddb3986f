"""Holding frames with their results for `nasion record`."""

import time
from collections import deque
from collections.abc import Mapping

from nasion.daemon.bus.gateway import Envelope, Peer
from nasion.daemon.bus.subscriptions import MOST_WAITING
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.naming import named_result
from nasion.daemon.protocol.requests import Tap, Tapped
from nasion.daemon.protocol.wire import Buffer, Done

TAP_BYTES = 128 << 20
TAP_LEASE_S = 10.0


class RecordingTap:
    """Holds frames for as long as a recorder keeps asking for them. A recorder that falls far behind misses some."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._held: deque[tuple[Result, Buffer]] = deque()
        self._bytes = 0
        # The requests that wait for a frame, each with its deadline.
        self._waiting: list[tuple[float, Envelope[Tap]]] = []
        # For each recorder, when its lease ends and the number of the last result that it has.
        self._recorders: dict[Peer, tuple[float, int]] = {}

    def ask(self, envelope: Envelope[Tap]) -> None:
        deadline = time.monotonic() + envelope.message.wait
        self._recorders[envelope.peer] = deadline + TAP_LEASE_S, envelope.message.after
        self._waiting = [*self._waiting[-MOST_WAITING:], (deadline, envelope)]
        self.answer_waiting()

    def add(self, result: Result, frame: Buffer) -> None:
        if self._recorders:
            self._held.append((result, frame))
            self._bytes += len(frame)
            while self._bytes > TAP_BYTES and len(self._held) > 1:
                self._drop_oldest()

    def answer_waiting(self) -> None:
        if not self._recorders:
            return
        now = time.monotonic()
        waiting, self._waiting = self._waiting, []
        for deadline, envelope in waiting:
            if held := next((held for held in self._held if held[0].seq > envelope.message.after), None):
                result, frame = held
                envelope.reply(Tapped(named_result(result, self._names)), [frame])
            elif deadline <= now:
                envelope.reply(Done())
            else:
                self._waiting.append((deadline, envelope))
        self._recorders = {peer: (end, after) for peer, (end, after) in self._recorders.items() if end > now}
        all_have = min((after for _, after in self._recorders.values()), default=None)
        while self._held and (all_have is None or self._held[0][0].seq <= all_have):
            self._drop_oldest()

    def clear(self) -> None:
        self._held.clear()
        self._bytes = 0

    def _drop_oldest(self) -> None:
        _, frame = self._held.popleft()
        self._bytes -= len(frame)
