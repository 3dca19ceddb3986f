"""A station's events as a loop, plain or async, that misses none while either side restarts."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import msgspec

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.requests import Page
from nasion.daemon.storage.json_files import read_stored, write_stored
from nasion.pipeline.errors import NasionError

WAIT_S = 10.0


class Bookmark(msgspec.Struct, frozen=True):
    """A subscriber's place in the journal, as its file holds it."""

    position: Cursor
    version: int = 1


def subscribe(
    since: int | None = None,
    *,
    state: str | os.PathLike[str] | None = None,
    key_file: str | os.PathLike[str] | None = None,
    bookmark: str | os.PathLike[str] | None = None,
    follow: bool = True,
) -> "Subscription":
    """Follow a station's events in order, with `for` or `async for`.

    They start after the number `since`: 0 gives all that are kept, and None only new ones.

    The station is the one in the folder `state`, or the one that `key_file` leads to. The place reached is kept in
    the file `bookmark`, which once it exists counts instead of `since`. Without `follow` the loop ends at the newest
    event, and a station that does not answer raises `UnreachableError` instead of being waited for.
    """
    if since is not None and not 0 <= since <= 2**53:
        raise NasionError(f"since is the number of an event, from 0 up, not {since}")
    address = Address(None if state is None else Path(state), None if key_file is None else Path(key_file))
    return Subscription(address, since, None if bookmark is None else Path(bookmark), follow)


class Subscription:
    """A station's events, to loop over. A second loop goes on where the first one stopped."""

    def __init__(self, address: Address, since: int | None, bookmark: Path | None, follow: bool) -> None:
        self._address = address
        self._bookmark = bookmark
        self._follow = follow
        self._last_wanted: int | None = None
        self._saved: Cursor | None = None
        if bookmark and bookmark.exists():
            cursor = read_stored(bookmark, Bookmark, "a subscriber's bookmark").position
        else:
            cursor = Cursor(since) if since is not None else self._present()
        self._follower = JournalFollower(cursor)
        self._save_place()

    def __iter__(self) -> Iterator[Event | Gap]:
        self._last_wanted = None
        with Client(self._address, "subscriber") as client:
            while self._goes_on():
                with self._waiting_for_station():
                    yield from self._deliver(client.ask(self._follower.request(WAIT_S if self._follow else 0.0)))

    async def __aiter__(self) -> AsyncIterator[Event | Gap]:
        from nasion.daemon.client.async_connection import AsyncClient

        self._last_wanted = None
        with AsyncClient(self._address, "subscriber") as client:
            while self._goes_on():
                with self._waiting_for_station():
                    page = await client.ask(self._follower.request(WAIT_S if self._follow else 0.0))
                    for event in self._deliver(page):
                        yield event

    def _present(self) -> Cursor:
        """The station is asked at once, so that no event between the call and the start of the loop is missed."""
        if self._address.key_file or self._address.folder.is_running():
            with suppress(UnreachableError), Client(self._address, "subscriber", timeout_s=3.0) as client:
                return JournalFollower.from_now(client).cursor
        return Cursor()

    def _waiting_for_station(self) -> AbstractContextManager[None]:
        return suppress(UnreachableError) if self._follow else nullcontext()

    def _goes_on(self) -> bool:
        return self._follow or self._last_wanted is None or (self._follower.cursor.after or 0) < self._last_wanted

    def _deliver(self, page: Page) -> Iterator[Event | Gap]:
        if self._last_wanted is None:
            self._last_wanted = page.head
        for event in self._follower.take(page):
            yield event
            # The place is saved only now, so that a program that dies while it handles an event gets it again.
            self._save_place()
        self._save_place()

    def _save_place(self) -> None:
        cursor = self._follower.cursor
        if self._bookmark and cursor.after is not None and cursor != self._saved:
            write_stored(self._bookmark, Bookmark(cursor))
            self._saved = cursor
