"""What the API's endpoints share."""

import asyncio

from nasion.daemon.client.address import Address
from nasion.daemon.dashboard.bus_client import BusClient
from nasion.daemon.dashboard.event_stream import EventStream
from nasion.daemon.dashboard.pictures import Pictures
from nasion.daemon.dashboard.security.tokens import Token, Tokens
from nasion.daemon.protocol.wire import Edit, ReplyT
from nasion.daemon.settings.model import Settings

EDIT_TIMEOUT_S = 90.0
UPLOADS_AT_ONCE = 2


def operator_of(token: Token) -> str:
    """The name under which a token's edits are logged."""
    return f"{token.name} (dashboard)"


class Backend:
    """The settings, the tokens, the connection to the bus, and the pictures and events that come over it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.tokens = Tokens(settings.folder)
        self.bus = BusClient(Address(settings.state))
        self.pictures = Pictures(self.bus)
        self.events = EventStream(self.bus, self.pictures.clear)
        self.upload_slots = asyncio.Semaphore(UPLOADS_AT_ONCE)

    async def edit(self, request: Edit[ReplyT], token: Token) -> ReplyT:
        """Have the bus change something, under the token's name."""
        request.by = operator_of(token)
        try:
            return await self.bus.ask(request, EDIT_TIMEOUT_S)
        finally:
            self.pictures.clear()
