"""`Client` for asyncio: asking the bus one thing at a time, without holding up the loop."""

import asyncio
from contextlib import suppress
from typing import Any, Literal

import zmq
import zmq.asyncio

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Connection, UnreachableError, read_reply
from nasion.daemon.protocol.wire import Failure, Message, encode
from nasion.pipeline.errors import NasionError


class AsyncClient(Connection):
    """For one task. It outlives restarts of the bus; a request that one cuts off raises `UnreachableError`."""

    def __init__(
        self, address: Address, role: Literal["operator", "subscriber"] = "operator", timeout_s: float = 10.0
    ) -> None:
        socket = address.connect(zmq.asyncio.Context.instance().socket(zmq.DEALER), role)
        super().__init__(address, socket, zmq.asyncio.Poller(), timeout_s)

    async def ask(self, request: Message) -> Any:
        """The reply. A refusal is raised as `NasionError`."""
        request.ref = next(self._refs)
        with suppress(TimeoutError):
            async with asyncio.timeout(self.timeout_s):
                await self._socket.poll(None, zmq.POLLOUT)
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
