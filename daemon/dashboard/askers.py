"""Requests to the bus from the web server's tasks, each in a thread with a connection of its own."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.protocol.wire import Message

Answer = TypeVar("Answer")


class Askers:
    def __init__(self, address: Address, threads: int) -> None:
        self._address = address
        self._pool = ThreadPoolExecutor(threads, "ask")
        self._own = threading.local()

    async def run(self, work: Callable[[Client], Answer]) -> Answer:
        return await asyncio.get_running_loop().run_in_executor(self._pool, self._run, work)

    async def ask(self, request: Message, timeout_s: float = 10.0) -> Any:
        """The wait for a thread counts too, so that requests do not pile up behind a bus that hangs."""
        try:
            return await asyncio.wait_for(self.run(lambda client: client.ask(request, timeout_s)), timeout_s)
        except TimeoutError:
            raise UnreachableError("the station did not answer") from None

    def _run(self, work: Callable[[Client], Answer]) -> Answer:
        if not self._address.folder.is_running():
            raise UnreachableError("the station is not running")
        if not hasattr(self._own, "client"):
            self._own.client = Client(self._address)
        return work(self._own.client)
