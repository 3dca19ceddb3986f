"""A reader's place in a journal, and how it notices events that can no longer be read."""

from typing import Literal

import msgspec

from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.requests import Page


class Gap(msgspec.Struct, frozen=True, tag_field="type", tag="gap"):
    """Tells a subscriber that some events can no longer be read.

    `expired`: those from `first` to `last` passed the journal's retention before they were read.
    `replaced`: the station has another journal, as after a restore. Numbers start again, and so does the reading.
    """

    reason: Literal["expired", "replaced"]
    first: int | None = None
    last: int | None = None


class Cursor(msgspec.Struct, frozen=True):
    """A reader's place: it has seen every event numbered up to `after`. None means that it starts with the next."""

    after: int | None = None
    journal_id: str | None = None

    def steps(self, page: Page) -> tuple[list[tuple[Event | Gap, "Cursor"]], "Cursor"]:
        """Work out how the cursor moves through a page that was read from it.

        Gives each event or gap with the cursor just after it, and the cursor for reading the next page.
        """
        journal_id = page.journal_id
        after = page.cursor if self.after is None else self.after
        if self.journal_id not in (None, journal_id) or after > page.head:
            start = Cursor(max(page.oldest - 1, 0), journal_id)
            return [(Gap("replaced"), start)], start
        steps: list[tuple[Event | Gap, Cursor]] = []
        if after + 1 < page.oldest:
            steps.append((Gap("expired", after + 1, page.oldest - 1), Cursor(page.oldest - 1, journal_id)))
        steps += [(event, Cursor(event.seq, journal_id)) for event in page.events]
        return steps, Cursor(max(page.cursor, page.oldest - 1), journal_id)
