"""A station's events as a loop, plain or async, that misses none while either side restarts."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.requests import Page, Read
from nasion.daemon.storage.json_files import read_stored, write_stored
from nasion.pipeline.errors import NasionError

PAGE_EVENTS = 500
WAIT_S = 10.0


class Bookmark(msgspec.Struct, frozen=True):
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
    """The events numbered above `since`, in order, for `for` or `async for`. None is from now on, and 0 is all.

    The station is the one in the folder `state`, or the one that `key_file` leads to. The place reached is kept in
    the file `bookmark`, which once it exists counts instead of `since`. Without `follow` the loop ends at the newest
    event, and a station that does not answer raises `UnreachableError` instead of being waited for.
    """
    if since is not None and not 0 <= since <= 2**53:
        raise NasionError(f"since is the number of an event, from 0 up, not {since}")
    address = Address(None if state is None else Path(state), None if key_file is None else Path(key_file))
    return Subscription(address, since, None if bookmark is None else Path(bookmark), follow)


class Subscription:
    """A second loop over it goes on where the first one stopped."""

    def __init__(self, address: Address, since: int | None, bookmark: Path | None, follow: bool) -> None:
        self._address, self._bookmark, self._follow = address, bookmark, follow
        self._end: int | None = None
        if bookmark and bookmark.exists():
            self._position = read_stored(bookmark, Bookmark, "a subscriber's bookmark").position
        else:
            self._position = Cursor(since) if since is not None else self._present()
        self._keep_place()

    def __iter__(self) -> Iterator[Event | Gap]:
        with Client(self._address, "subscriber") as client:
            self._end = None
            while self._goes_on():
                try:
                    page = client.ask(self._request())
                except UnreachableError:
                    self._end = None
                    if self._follow:
                        continue
                    raise
                yield from self._deliver(page)

    async def __aiter__(self) -> AsyncIterator[Event | Gap]:
        from nasion.daemon.client.async_connection import AsyncClient

        with AsyncClient(self._address, "subscriber") as client:
            self._end = None
            while self._goes_on():
                try:
                    page = await client.ask(self._request())
                except UnreachableError:
                    self._end = None
                    if self._follow:
                        continue
                    raise
                for event in self._deliver(page):
                    yield event

    def _present(self) -> Cursor:
        """Asked at once, so that what happens between the call and the first turn of the loop is not missed."""
        if self._address.key_file or self._address.folder.is_running():
            with suppress(UnreachableError), Client(self._address, "subscriber", timeout_s=3.0) as client:
                page = client.read(None, limit=0)
                return Cursor(page.head, page.journal_id)
        return Cursor()

    def _goes_on(self) -> bool:
        return self._follow or self._end is None or (self._position.after or 0) < self._end

    def _request(self) -> Read:
        """The first one on a connection does not wait, since the journal may be another."""
        return Read(self._position.after, PAGE_EVENTS, WAIT_S if self._follow and self._end is not None else 0.0)

    def _deliver(self, page: Page) -> Iterator[Event | Gap]:
        if self._end is None:
            self._end = page.head
        steps, following = self._position.steps(page)
        for event, self._position in steps:
            yield event
            # Only now is the event dealt with: a program that dies over it gets it again.
            self._keep_place()
        if following != self._position:
            self._position = following
            self._keep_place()

    def _keep_place(self) -> None:
        if self._bookmark and self._position.after is not None:
            write_stored(self._bookmark, Bookmark(self._position))
