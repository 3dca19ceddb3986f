"""Sending requests to the bus from asyncio."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import zmq
import zmq.asyncio

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import ClientRole, Connection, UnreachableError, accepted, read_reply
from nasion.daemon.protocol.wire import Buffer, MalformedError, Message, ReplyT, Request, encode


class AsyncClient(Connection):
    """Asks a station things, from any number of tasks at once.

    It reconnects when the bus restarts. A request that a restart cuts off raises `UnreachableError`.
    """

    def __init__(self, address: Address, role: ClientRole = "operator", timeout_s: float = 10.0) -> None:
        socket = address.connect(zmq.asyncio.Context.instance().socket(zmq.DEALER), role)
        super().__init__(address, socket, zmq.asyncio.Poller(), timeout_s)
        self._awaited: dict[int, asyncio.Future[tuple[Message, list[memoryview]]]] = {}
        self._receiver: asyncio.Task[None] | None = None
        # The bus drops replies beyond what it queues for one connection, which is 16 for a subscriber.
        self._slots = asyncio.Semaphore(8 if role == "subscriber" else 128)

    async def exchange(
        self, request: Request[ReplyT], buffers: Sequence[Buffer] = (), timeout_s: float | None = None
    ) -> tuple[ReplyT, list[memoryview]]:
        """The reply and its buffers. A refusal is raised as `RefusedError`."""
        timeout_s = self.timeout_s if timeout_s is None else timeout_s
        ref = next(self._refs)
        self._receiver = self._receiver or asyncio.create_task(self._receive())
        try:
            async with asyncio.timeout(timeout_s) as timeout, self._slots:
                request.ref = ref
                data = encode(request, buffers)
                loop = asyncio.get_running_loop()
                self._awaited[ref] = loop.create_future()
                await self._socket.send(data)
                timeout.reschedule(loop.time() + timeout_s + getattr(request, "wait", 0.0))
                reply, reply_buffers = await self._awaited[ref]
        except TimeoutError:
            raise UnreachableError(f"the station at {self.address} did not answer") from None
        finally:
            self._awaited.pop(ref, None)
        return accepted(request, reply), reply_buffers

    async def ask(self, request: Request[ReplyT], timeout_s: float | None = None) -> ReplyT:
        return (await self.exchange(request, timeout_s=timeout_s))[0]

    def close(self) -> None:
        if self._receiver:
            self._receiver.cancel()
        super().close()

    async def _receive(self) -> None:
        """Hand each reply to the task that awaits it, and fail them all when the bus disconnects."""
        while True:
            if self._socket in dict(await self._poller.poll()):
                with suppress(MalformedError):
                    reply, buffers = read_reply(await self._socket.recv())
                    if (future := self._awaited.get(reply.ref)) and not future.done():
                        future.set_result((reply, buffers))
            else:
                await self._disconnections.recv_multipart()
                for future in self._awaited.values():
                    if not future.done():
                        future.set_exception(TimeoutError())
