"""Holding frames with their results for `nasion record`."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import structlog

from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.gateway import Envelope, Peer
from nasion.daemon.bus.queues import Task
from nasion.daemon.bus.subscriptions import MOST_WAITING
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.naming import named_result
from nasion.daemon.protocol.requests import Tap, Tapped
from nasion.daemon.protocol.wire import Buffer, Done

log = structlog.get_logger()
# This much is held of files, and as much again of cameras' frames.
TAP_BYTES = 128 << 20
# Frames are held this long for a recorder that has disconnected, in case it connects again.
TAP_LEASE_S = 10.0
# A recorder that is connected and fetches nothing for this long is given up.
PATIENCE_S = 30.0
_PROBE_EVERY_S = 1.0


class _Recorder(NamedTuple):
    # The number of the last result that it has, and by the steady clock when its last request ran out.
    after: int
    silent_since: float


class _HeldFrames:
    """Frames' messages with their results, oldest first."""

    def __init__(self) -> None:
        self.frames: deque[tuple[Result, Buffer]] = deque()
        self.bytes = 0

    def add(self, result: Result, frame: Buffer) -> None:
        self.frames.append((result, frame))
        self.bytes += len(frame)

    def first_after(self, seq: int) -> tuple[Result, Buffer] | None:
        return next((held for held in self.frames if held[0].seq > seq), None)

    def drop_oldest(self) -> None:
        _, frame = self.frames.popleft()
        self.bytes -= len(frame)


class RecordingTap:
    """Holds frames until every recorder has fetched them.

    When a recorder is far behind, files (the policy `every`) wait for it, since their sources keep them. A camera
    cannot wait, so its oldest frames are dropped.
    """

    def __init__(self, names: Mapping[str, str], clock: Clock) -> None:
        self._names = names
        self._clock = clock
        # The requests that wait for a frame, each with its deadline.
        self._waiting: list[tuple[float, Envelope[Tap]]] = []
        self._recorders: dict[Peer, _Recorder] = {}
        # By the steady clock, when there last was room or a frame was let go, and when recorders are next probed.
        self._moved_at = clock.steady()
        self._probe_at = clock.steady()
        self.clear()

    def holds_back(self, task: Task) -> bool:
        """Whether a frame has to wait for its result until a recorder has caught up."""
        return self._is_full and task.frame.policy == "every" and task.requester is None

    def ask(self, envelope: Envelope[Tap]) -> None:
        deadline = self._clock.steady() + envelope.message.wait
        self._recorders[envelope.peer] = _Recorder(envelope.message.after, deadline)
        self._waiting = [*self._waiting[-MOST_WAITING:], (deadline, envelope)]
        self.answer_waiting()

    def add(self, result: Result, task: Task) -> None:
        if not self._recorders:
            return
        if not self._is_full:
            self._moved_at = self._clock.steady()
        (self._files if task.frame.policy == "every" else self._streams).add(result, task.data)
        while self._streams.bytes > TAP_BYTES and len(self._streams.frames) > 1:
            self._streams.drop_oldest()

    def answer_waiting(self) -> None:
        if not self._recorders:
            return
        now = self._clock.steady()
        waiting, self._waiting = self._waiting, []
        for deadline, envelope in waiting:
            if held := self._first_after(envelope.message.after):
                result, frame = held
                envelope.reply(Tapped(named_result(result, self._names)), [frame])
            elif deadline <= now:
                envelope.reply(Done())
            else:
                self._waiting.append((deadline, envelope))
        self._release_fetched(now)
        if now >= self._probe_at:
            self._probe_at = now + _PROBE_EVERY_S
            self._drop_lost_recorders(now)
            self._release_fetched(now)

    def clear(self) -> None:
        self._files = _HeldFrames()
        self._streams = _HeldFrames()

    @property
    def _is_full(self) -> bool:
        return self._files.bytes > TAP_BYTES

    def _first_after(self, seq: int) -> tuple[Result, Buffer] | None:
        firsts = filter(None, [self._files.first_after(seq), self._streams.first_after(seq)])
        return min(firsts, key=lambda held: held[0].seq, default=None)

    def _release_fetched(self, now: float) -> None:
        all_have = min((recorder.after for recorder in self._recorders.values()), default=None)
        for held in self._files, self._streams:
            while held.frames and (all_have is None or held.frames[0][0].seq <= all_have):
                held.drop_oldest()
                self._moved_at = now

    def _drop_lost_recorders(self, now: float) -> None:
        is_stalled = self._is_full and now - self._moved_at > PATIENCE_S
        for peer, (after, silent_since) in list(self._recorders.items()):
            # Asking is not enough to go on: over a very slow link, a recorder asks for the same frame for ever.
            if now - silent_since > PATIENCE_S or (is_stalled and after < self._files.frames[0][0].seq):
                log.warning("gave up a recorder that fetches no frames", after_seq=after)
                del self._recorders[peer]
            # Only sending shows whether a peer is still connected. A client drops a reply that it does not await.
            elif (self._is_full or now - silent_since > TAP_LEASE_S) and not peer.send(Done()):
                del self._recorders[peer]
