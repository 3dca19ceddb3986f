"""The sending side of a source, which keeps its promises through restarts of the bus."""

import os
import re
import socket as sockets
import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from typing import Self

import msgspec
import zmq
from msgspec.structs import replace

from nasion.daemon.client.address import Address
from nasion.daemon.protocol.content import pack
from nasion.daemon.protocol.frames import (
    FRAME_DECODER,
    WINDOW_BYTES,
    WINDOW_FRAMES,
    Ack,
    Frame,
    SourceReport,
    SourceReportReply,
    ToSource,
    strip_pictures,
)
from nasion.daemon.protocol.wire import (
    LARGEST_MESSAGE_BYTES,
    SOURCE_ID_PATTERN,
    Failure,
    MalformedError,
    Message,
    as_text,
    decode,
    encode,
)
from nasion.drivers.capture import Capture, Condition, Outcome, Policy
from nasion.pipeline.errors import NasionError

REPORT_EVERY_S = 0.5
_answers = msgspec.json.Decoder[Message](ToSource)


class Sender:
    """Sends one source's frames to the bus, from a thread of its own.

    Under the policy `every` it holds each frame, and sends it again, until the frame's result is on the bus's disk.
    Under `latest` it never waits: a frame that has not left is replaced by the next, and the bus counts the gap.
    """

    def __init__(
        self, address: Address, source_id: str, policy: Policy = "every", mirrored: bool = False, pictures: bool = True
    ) -> None:
        if not re.match(SOURCE_ID_PATTERN, source_id):
            raise NasionError(f"{source_id!r} cannot name a source: use up to 64 letters, digits, '.', '-' and '_'")
        self.source_id = source_id
        self.policy = policy
        self.mirrored = mirrored
        self.pictures = pictures
        # Set these to what `nasion status` should show, and to whether the source sends rejected scans again.
        self.condition = Condition()
        self.can_retry = False
        # The bus's last answer to a report, and its reason if it refuses this source.
        self.standing: SourceReportReply | None = None
        self.refusal: str | None = None
        self._socket = address.dealer("source", queued=4 if policy == "latest" else WINDOW_FRAMES)
        self._session = uuid.uuid4().hex
        self._number = 0
        self._changed = threading.Condition()
        self._held: dict[str, bytes] = {}
        self._unsent: deque[str] = deque()
        self._outcomes: deque[tuple[str, Outcome]] = deque(maxlen=4096)
        self._closing = False
        # A byte through this pair of sockets wakes the thread.
        self._wake_writer, self._wake_reader = sockets.socketpair()
        self._wake_writer.setblocking(False)
        self._thread = threading.Thread(target=self._run, name=f"send-{source_id}", daemon=True)
        self._thread.start()

    @property
    def is_settled(self) -> bool:
        """Whether every frame has been acknowledged, and `outcomes` has nothing more to give."""
        return not (self._held or self._outcomes)

    def wait_for_room(self, timeout_s: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(self._has_room, timeout_s)

    def send(self, capture: Capture, timeout_s: float | None = None) -> bool:
        """Take a capture to send. False if there was no room for it in time."""
        if not self.wait_for_room(timeout_s):
            return False
        data = self._encode(capture)
        with self._changed:
            if self.policy == "latest":
                self._held.clear()
                self._unsent.clear()
            if capture.frame_id not in self._held:
                self._held[capture.frame_id] = data
                self._unsent.append(capture.frame_id)
        self._wake()
        return True

    def outcomes(self) -> list[tuple[str, Outcome]]:
        """The frames that were settled since the last call."""
        return [self._outcomes.popleft() for _ in range(len(self._outcomes))]

    def flush(self, timeout_s: float | None = None) -> bool:
        """Wait until every frame is acknowledged or, under `latest`, sent. Gives False if the time ran out."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._held, timeout_s)

    def close(self) -> None:
        """Stop at once. Call `flush` first to lose nothing."""
        if not self._closing:
            self._closing = True
            self._wake()
            self._thread.join()
            self._wake_writer.close()
            self._wake_reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _has_room(self) -> bool:
        if self.policy == "latest":
            return True
        return len(self._held) < WINDOW_FRAMES and sum(map(len, self._held.values())) < WINDOW_BYTES

    def _encode(self, capture: Capture) -> bytes:
        layout, buffers = pack(capture.content)
        self._number += 1 + capture.dropped
        frame = Frame(
            self.source_id,
            capture.frame_id,
            float(capture.captured_at),
            layout,
            name=as_text(capture.name),
            policy=self.policy,
            origin=capture.origin,
            tracked=capture.tracked or self.policy == "latest",
            provisional=capture.provisional,
            session=self._session,
            number=self._number,
            made_at=capture.made_at,
            replaces=capture.replaces,
            former_id=capture.former_id,
            mirrored=self.mirrored,
        )
        if not self.pictures or (self.standing and not self.standing.pictures):
            buffers = strip_pictures(frame, buffers)
        data = encode(frame, buffers)
        # The bus would drop such a frame, and it would be sent again for ever.
        if len(data) > LARGEST_MESSAGE_BYTES:
            raise NasionError(f"a frame may hold {LARGEST_MESSAGE_BYTES >> 20} MB, and this one is larger")
        try:
            decode(FRAME_DECODER, data)
        except MalformedError as error:
            raise NasionError(f"this frame cannot be sent: {error}") from error
        return data

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            self._wake_writer.send(b"!")

    def _run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._wake_reader.fileno(), zmq.POLLIN)
        report_at = 0.0
        while not self._closing:
            if time.monotonic() >= report_at and self._try_to_send(self._report()):
                report_at = time.monotonic() + REPORT_EVERY_S
            self._send_unsent()
            until_report_s = report_at - time.monotonic()
            poller.register(self._socket, zmq.POLLIN | (zmq.POLLOUT if self._unsent or until_report_s <= 0 else 0))
            ready = dict(poller.poll(int(until_report_s * 1000) + 1 if until_report_s > 0 else None))
            if self._wake_reader.fileno() in ready:
                self._wake_reader.recv(4096)
            if ready.get(self._socket, 0) & zmq.POLLIN:
                self._take_answer(self._socket.recv())
        self._try_to_send(self._report())
        self._socket.close(linger=200)

    def _try_to_send(self, data: bytes) -> bool:
        try:
            self._socket.send(data, zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return False
        return True

    def _report(self) -> bytes:
        with self._changed:
            unsettled = [frame_id for frame_id in self._held if frame_id not in self._unsent]
        condition = replace(self.condition, problem=self.condition.problem and as_text(self.condition.problem))
        report = SourceReport(
            self.source_id, self.policy, unsettled, condition, os.getpid(), self._closing, time.time(), self.can_retry
        )
        return encode(report)

    def _send_unsent(self) -> None:
        with self._changed:
            while self._unsent and self._try_to_send(self._held[self._unsent[0]]):
                frame_id = self._unsent.popleft()
                if self.policy == "latest":
                    del self._held[frame_id]
                    self._changed.notify_all()

    def _take_answer(self, data: bytes) -> None:
        try:
            answer, _ = decode(_answers, data)
        except MalformedError as error:
            answer = Failure(str(error))
        with self._changed:
            match answer:
                case Ack() if answer.frame_id in self._held:
                    del self._held[answer.frame_id]
                    with suppress(ValueError):
                        self._unsent.remove(answer.frame_id)
                    self._outcomes.append((answer.frame_id, answer.outcome))
                    self._changed.notify_all()
                case SourceReportReply():
                    self.standing = answer
                    self.refusal = None
                    again = {*answer.missing, *self._unsent}
                    self._unsent = deque(frame_id for frame_id in self._held if frame_id in again)
                case Failure():
                    self.refusal = answer.error
