"""The dashboard's connection to the bus."""

from collections.abc import Sequence

from nasion.daemon.client.async_connection import AsyncClient
from nasion.daemon.client.connection import UnreachableError
from nasion.daemon.protocol.wire import Buffer, ReplyT, Request


class BusClient(AsyncClient):
    """A client that fails at once while the station is stopped, so that browsers' requests do not pile up."""

    async def exchange(
        self, request: Request[ReplyT], buffers: Sequence[Buffer] = (), timeout_s: float | None = None
    ) -> tuple[ReplyT, list[memoryview]]:
        if not self.address.folder.is_running():
            raise UnreachableError("the station is not running")
        try:
            return await super().exchange(request, buffers, timeout_s)
        except UnreachableError:
            # The client's own message gives the state folder's path, which a browser has no use for.
            raise UnreachableError("the station did not answer") from None
