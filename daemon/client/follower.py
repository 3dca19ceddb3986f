"""Following the journal, page by page. Every reader of a station's events goes through this."""

from collections.abc import Iterator
from typing import Self

from nasion.daemon.client.connection import Client
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.requests import Page, Read

PAGE_EVENTS = 500


class JournalFollower:
    """Keeps a reader's place in the journal, so that it gets each event once and in order.

    `cursor` is the place just after the last event given out, and `head` the newest number that the station had.
    With a `Client`, call `read`. With an `AsyncClient`, call `take(await client.ask(follower.request()))`.
    """

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.head: int | None = None
        self._was_answered = False

    @classmethod
    def from_now(cls, client: Client) -> Self:
        """A follower whose first event is the station's next."""
        page = client.read(None, limit=0)
        return cls(Cursor(page.head, page.journal_id))

    @property
    def caught_up(self) -> bool:
        """Whether every event that the station had at its last answer has been given out."""
        return self.head is not None and (self.cursor.after or 0) >= self.head

    def read(self, client: Client, wait_s: float = 0.0, limit: int = PAGE_EVENTS) -> Iterator[Event | Gap]:
        """The next page's events, perhaps none. After an `UnreachableError` it is safe to call again."""
        return self.take(client.ask(self.request(wait_s, limit)))

    def request(self, wait_s: float = 0.0, limit: int = PAGE_EVENTS) -> Read:
        """The request for the next page."""
        # At the start and after a lost connection the journal may be another one, which should be known at once.
        request = Read(self.cursor.after, limit, wait_s if self._was_answered else 0.0)
        self._was_answered = False
        return request

    def take(self, page: Page) -> Iterator[Event | Gap]:
        """The events of the page that answered `request`. The cursor moves as they are given out."""
        self._was_answered = True
        self.head = page.head
        return self._advance(*self.cursor.steps(page))

    def _advance(self, steps: list[tuple[Event | Gap, Cursor]], end: Cursor) -> Iterator[Event | Gap]:
        for event, self.cursor in steps:
            yield event
        self.cursor = end
