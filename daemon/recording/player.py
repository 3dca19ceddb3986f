"""Sending a playlist's frames to a station on time, and collecting their results in the order that they were sent."""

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
from nasion.daemon.client.cursor import Gap
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.events import Result
from nasion.daemon.recording.playlist import PlaylistItem
from nasion.drivers.capture import Unreadable
from nasion.pipeline.errors import NasionError

MOST_UNDER_WAY = 24
OUTAGE_S = 60.0
_WAIT_S = 0.2


@dataclass(frozen=True)
class Pace:
    """How fast to play. `speed` is a multiple of the original, and no wait lasts longer than `longest_pause_s`."""

    speed: float = math.inf
    longest_pause_s: float = 10.0

    def pause_s(self, earlier_s: float, later_s: float) -> float:
        """How long to wait between two positions. A loop's step back takes no time."""
        return min(max(later_s - earlier_s, 0) / self.speed, self.longest_pause_s)


class Player:
    """Plays a playlist's items to a station. Iterate over it for each item with its new result.

    A `shared` station has sources of its own, so the items' sources get the prefix `replay.` there.
    """

    def __init__(self, address: Address, items: Iterable[PlaylistItem], pace: Pace, shared: bool) -> None:
        self._address = address
        self._items = items
        self._pace = pace
        self._shared = shared
        self._prefix = f"replay-{uuid.uuid4().hex}-" if shared else "replay-"
        self._client = Client(address, "subscriber")
        self._senders: dict[str, Sender] = {}
        self._sent: queue.Queue[tuple[PlaylistItem, Sender] | BaseException | None] = queue.Queue(MOST_UNDER_WAY)
        self._results: dict[str, Result] = {}
        self._settled: set[str] = set()
        self._closing = threading.Event()
        self._feeder = threading.Thread(target=self._feed, name="replay", daemon=True)

    def __enter__(self) -> Self:
        try:
            self._follower = JournalFollower.from_now(self._client)
        except BaseException:
            self._client.close()
            raise
        self._feeder.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._feeder.join()
        for sender in self._senders.values():
            sender.close()
        self._client.close()

    def __iter__(self) -> Iterator[tuple[PlaylistItem, Result]]:
        while (sent := self._sent.get()) is not None:
            if isinstance(sent, BaseException):
                raise sent
            if result := self._result_of(sent[0].capture.frame_id, sent[1]):
                yield sent[0], result

    def _result_of(self, frame_id: str, sender: Sender) -> Result | None:
        """Wait for a frame's result. None if it was erased before it could be read."""
        heard_at = time.monotonic()
        while frame_id not in self._results:
            self._settled.update(settled for settled, _ in sender.outcomes() if self._is_not_before(settled, frame_id))
            if sender.refusal:
                raise NasionError(f"the station refuses the replay: {sender.refusal}")
            try:
                events = self._follower.read(self._client, wait_s=0 if frame_id in self._settled else 1)
            except UnreachableError:
                if time.monotonic() - heard_at > OUTAGE_S:
                    raise
                continue
            heard_at = time.monotonic()
            for event in events:
                if isinstance(event, Gap) and event.reason == "replaced":
                    raise NasionError("the station's journal was replaced during the replay")
                if isinstance(event, Result) and event.frame_id.startswith(self._prefix):
                    self._results[event.frame_id] = event
            if frame_id in self._settled and self._follower.caught_up:
                break
        self._settled.discard(frame_id)
        return self._results.pop(frame_id, None)

    def _is_not_before(self, frame_id: str, awaited: str) -> bool:
        return int(frame_id.removeprefix(self._prefix)) >= int(awaited.removeprefix(self._prefix))

    def _feed(self) -> None:
        try:
            due = time.monotonic()
            position_s = None
            for number, item in enumerate(self._items, 1):
                pause_s = 0 if position_s is None else self._pace.pause_s(position_s, item.position_s)
                # At most a second of a delay is made up for, so that frames do not come in a rush after it.
                due = max(due + pause_s, time.monotonic() - 1)
                position_s = item.position_s
                if self._closing.wait(due - time.monotonic()):
                    return
                self._send(replace(item, capture=replace(item.capture, frame_id=f"{self._prefix}{number}")))
            self._pass_on(None)
        except BaseException as error:
            self._pass_on(error)

    def _send(self, item: PlaylistItem) -> None:
        source_id = f"replay.{item.source_id}"[:64] if self._shared else item.source_id
        if source_id not in self._senders:
            self._senders[source_id] = Sender(self._address, source_id)
        sender = self._senders[source_id]
        sender.mirrored = item.mirrored
        sender.pictures = item.pictures
        capture = item.capture
        while not self._closing.is_set():
            try:
                if sender.send(capture, _WAIT_S):
                    self._pass_on((replace(item, capture=capture), sender))
                    return
            except NasionError as error:
                if isinstance(capture.content, Unreadable):
                    raise
                capture = replace(capture, content=Unreadable(str(error)))

    def _pass_on(self, item: tuple[PlaylistItem, Sender] | BaseException | None) -> None:
        while not self._closing.is_set():
            with suppress(queue.Full):
                return self._sent.put(item, timeout=_WAIT_S)
        return None
