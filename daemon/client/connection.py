"""Sending requests to the bus, one at a time."""

import itertools
import time
from collections.abc import Sequence
from typing import Any, Literal, Self, cast

import msgspec
import zmq

from nasion.daemon.client.address import Address
from nasion.daemon.protocol import requests
from nasion.daemon.protocol.content import pack, unpack_depth
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.health import Health
from nasion.daemon.protocol.wire import Buffer, Failure, Message, ReplyT, Request, as_text, decode, encode
from nasion.drivers.capture import Content
from nasion.pipeline.errors import NasionError
from nasion.pipeline.range_image import RangeImage

ClientRole = Literal["operator", "subscriber"]
_replies = msgspec.json.Decoder[Message](requests.Reply)


class UnreachableError(NasionError):
    """The station did not answer. It may still have carried the request out."""


class RefusedError(NasionError):
    """The station refused a request. For an enrolment, `gates` are all the gates that the scan failed."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.error)
        self.gates = failure.gates


def read_reply(data: Buffer) -> tuple[Message, list[memoryview]]:
    """Decode a reply from the bus into its header and buffers."""
    return decode(_replies, data)


def accepted(request: Request[ReplyT], reply: Message) -> ReplyT:
    """The reply to a request, unless it is a refusal, which is raised."""
    if isinstance(reply, Failure):
        raise RefusedError(reply)
    return cast(ReplyT, reply)


class Connection:
    """A socket to the bus, plain or asyncio, with a poller that also wakes when the bus disconnects."""

    def __init__(self, address: Address, socket: Any, poller: Any, timeout_s: float) -> None:
        self.address = address
        self.timeout_s = timeout_s
        self._socket = socket
        self._poller = poller
        self._disconnections = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        for polled in socket, self._disconnections:
            poller.register(polled, zmq.POLLIN)
        self._refs = itertools.count(1)

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
            self._disconnections.close(0)
            self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client(Connection):
    """Asks a station things, from one thread.

    It reconnects when the bus restarts. A request that a restart cuts off raises `UnreachableError`.
    """

    def __init__(self, address: Address, role: ClientRole = "operator", timeout_s: float = 10.0) -> None:
        super().__init__(address, address.dealer(role), zmq.Poller(), timeout_s)

    def exchange(
        self, request: Request[ReplyT], buffers: Sequence[Buffer] = (), timeout_s: float | None = None
    ) -> tuple[ReplyT, list[memoryview]]:
        """The reply and its buffers. A refusal is raised as `RefusedError`."""
        timeout_s = self.timeout_s if timeout_s is None else timeout_s
        request.ref = next(self._refs)
        self._send(encode(request, buffers), timeout_s)
        deadline = time.monotonic() + timeout_s + getattr(request, "wait", 0.0)
        while self._socket in dict(self._poller.poll(int(max(deadline - time.monotonic(), 0) * 1000))):
            reply, reply_buffers = read_reply(self._socket.recv())
            if reply.ref == request.ref:
                return accepted(request, reply), reply_buffers
        raise UnreachableError(f"the station at {self.address} did not answer")

    def ask(self, request: Request[ReplyT], timeout_s: float | None = None) -> ReplyT:
        """The reply. A refusal is raised as `RefusedError`."""
        return self.exchange(request, timeout_s=timeout_s)[0]

    def is_connected(self, timeout_s: float) -> bool:
        return bool(self._socket.poll(int(timeout_s * 1000), zmq.POLLOUT))

    def read(self, after: int | None, limit: int = 100, wait: float = 0.0) -> requests.Page:
        return self.ask(requests.Read(after, limit, wait))

    def status(self) -> Health:
        return self.ask(requests.Status())

    def scene(self, seq: int, keep: bool = False, picture: bool = False) -> RangeImage:
        """A recent result's depth image, in the axes of its landmarks."""
        reply, buffers = self.exchange(requests.GetRangeImage(seq, keep, picture))
        return unpack_depth(reply.layout, buffers)

    def try_scan(self, name: str, content: Content, timeout_s: float = 90.0) -> Result:
        """The result of a scan, which is neither written to the journal nor published."""
        layout, buffers = pack(content)
        return self.exchange(requests.Try(as_text(name), layout), buffers, timeout_s)[0].result

    def _send(self, data: bytes, timeout_s: float) -> None:
        if not self.is_connected(timeout_s):
            if self.address.key_file:
                hint = "is it running, and does it know this key?"
            else:
                hint = "it is still starting" if self.address.folder.is_running() else "is it running?"
            raise UnreachableError(f"no station answers at {self.address}: {hint}")
        while self._disconnections.poll(0):
            self._disconnections.recv_multipart()
        try:
            self._socket.send(data, zmq.DONTWAIT, copy=False)
        except zmq.Again:
            raise UnreachableError(f"the station at {self.address} went away") from None
