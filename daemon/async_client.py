"""`Client` for asyncio: asking the bus one thing at a time, without holding up the loop."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any, Literal, Self

import zmq
import zmq.asyncio

from nasion.daemon.client import UnreachableError, read_reply
from nasion.daemon.protocol.wire import Failure, Message, encode
from nasion.daemon.transport import Address
from nasion.pipeline.errors import NasionError


class AsyncClient:
    """For one task. It outlives restarts of the bus; a request that one cuts off raises `UnreachableError`."""

    def __init__(
        self, address: Address, role: Literal["operator", "subscriber"] = "operator", timeout_s: float = 10.0
    ) -> None:
        self.address, self.timeout_s = address, timeout_s
        self._socket = address.connect(zmq.asyncio.Context.instance().socket(zmq.DEALER), role)
        self._hangups = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._poller = zmq.asyncio.Poller()
        for socket in self._socket, self._hangups:
            self._poller.register(socket, zmq.POLLIN)
        self._refs = itertools.count(1)

    async def ask(self, request: Message) -> Any:
        """The reply. A refusal is raised as `NasionError`."""
        request.ref = next(self._refs)
        with suppress(TimeoutError):
            async with asyncio.timeout(self.timeout_s):
                await self._socket.poll(None, zmq.POLLOUT)  # type: ignore[call-arg]
                while await self._hangups.poll(0):
                    await self._hangups.recv_multipart()
                await self._socket.send(encode(request))
            async with asyncio.timeout(self.timeout_s + getattr(request, "wait", 0.0)):
                while self._socket in dict(await self._poller.poll()):
                    reply, _ = read_reply(await self._socket.recv())
                    if reply.ref == request.ref:
                        if isinstance(reply, Failure):
                            raise NasionError(reply.error)
                        return reply
        raise UnreachableError(f"the station at {self.address} did not answer")

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
            self._hangups.close(0)
            self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
