"""Sending cues to a station on time, and collecting their results in the order that they were sent."""

import math
import queue
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.events import Result
from nasion.daemon.recording.playlist import Cue
from nasion.drivers.capture import Unreadable
from nasion.pipeline.errors import NasionError

MOST_UNDER_WAY = 24
OUTAGE_S = 60.0
_WAIT_S = 0.2


@dataclass(frozen=True)
class Pace:
    """`speed` is a multiple of the original. No wait between two frames lasts longer than `longest_pause_s`."""

    speed: float = math.inf
    longest_pause_s: float = 10.0

    def pause_s(self, earlier_s: float, later_s: float) -> float:
        """Between two positions. A loop's step back takes no time."""
        return min(max(later_s - earlier_s, 0) / self.speed, self.longest_pause_s)


class Player:
    """Iterate for each cue with its new result. A `shared` station has other sources, so ours get other names."""

    def __init__(self, address: Address, cues: Iterable[Cue], pace: Pace, shared: bool) -> None:
        self._address, self._cues, self._pace, self._shared = address, cues, pace, shared
        self._prefix = f"replay-{uuid.uuid4().hex}-" if shared else "replay-"
        self._client = Client(address, "subscriber")
        self._senders: dict[str, Sender] = {}
        self._sent: queue.Queue[tuple[Cue, Sender] | BaseException | None] = queue.Queue(MOST_UNDER_WAY)
        self._results: dict[str, Result] = {}
        self._settled: set[str] = set()
        self._closing = threading.Event()
        self._feeder = threading.Thread(target=self._feed, name="replay", daemon=True)

    def __enter__(self) -> Self:
        try:
            page = self._client.read(None, limit=0)
        except BaseException:
            self._client.close()
            raise
        self._after, self._journal_id = page.head, page.journal_id
        self._feeder.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._feeder.join()
        for sender in self._senders.values():
            sender.close()
        self._client.close()

    def __iter__(self) -> Iterator[tuple[Cue, Result]]:
        while (sent := self._sent.get()) is not None:
            if isinstance(sent, BaseException):
                raise sent
            if result := self._result_of(sent[0].capture.frame_id, sent[1]):
                yield sent[0], result

    def _result_of(self, frame_id: str, sender: Sender) -> Result | None:
        """None if it was erased before it could be read."""
        heard_at = time.monotonic()
        while frame_id not in self._results:
            self._settled.update(settled for settled, _ in sender.outcomes() if self._is_ahead(settled, frame_id))
            if sender.refusal:
                raise NasionError(f"the station refuses the replay: {sender.refusal}")
            try:
                page = self._client.read(self._after, 1000, wait=0 if frame_id in self._settled else 1)
            except UnreachableError:
                if time.monotonic() - heard_at > OUTAGE_S:
                    raise
                continue
            if page.journal_id != self._journal_id:
                raise NasionError("the station's journal was replaced during the replay")
            self._after, heard_at = page.cursor, time.monotonic()
            results = (event for event in page.events if isinstance(event, Result))
            self._results.update((r.frame_id, r) for r in results if r.frame_id.startswith(self._prefix))
            if frame_id in self._settled and page.cursor >= page.head:
                break
        self._settled.discard(frame_id)
        return self._results.pop(frame_id, None)

    def _is_ahead(self, frame_id: str, awaited: str) -> bool:
        return int(frame_id.removeprefix(self._prefix)) >= int(awaited.removeprefix(self._prefix))

    def _feed(self) -> None:
        try:
            due, position_s = time.monotonic(), None
            for number, cue in enumerate(self._cues, 1):
                pause_s = 0 if position_s is None else self._pace.pause_s(position_s, cue.position_s)
                # After a stall the pace is taken up again, rather than made up for in a rush.
                due = max(due + pause_s, time.monotonic() - 1)
                position_s = cue.position_s
                if self._closing.wait(due - time.monotonic()):
                    return
                self._send(replace(cue, capture=replace(cue.capture, frame_id=f"{self._prefix}{number}")))
            self._tell(None)
        except BaseException as error:
            self._tell(error)

    def _send(self, cue: Cue) -> None:
        source_id = f"replay.{cue.source_id}"[:64] if self._shared else cue.source_id
        if source_id not in self._senders:
            self._senders[source_id] = Sender(self._address, source_id)
        sender, capture = self._senders[source_id], cue.capture
        while not self._closing.is_set():
            try:
                if sender.send(capture, _WAIT_S):
                    self._tell((replace(cue, capture=capture), sender))
                    return
            except NasionError as error:
                if isinstance(capture.content, Unreadable):
                    raise
                capture = replace(capture, content=Unreadable(str(error)))

    def _tell(self, news: tuple[Cue, Sender] | BaseException | None) -> None:
        while not self._closing.is_set():
            with suppress(queue.Full):
                return self._sent.put(news, timeout=_WAIT_S)
        return None
