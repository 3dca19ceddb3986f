"""Following a station's frames and results, through its restarts."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import structlog

from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.cursor import Cursor
from nasion.daemon.client.follower import PAGE_EVENTS, JournalFollower
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.maintenance import NoteCopy
from nasion.daemon.protocol.requests import Read, Tap, Tapped
from nasion.daemon.protocol.wire import Buffer, as_text

log = structlog.get_logger()
WAIT_S = 0.2


class Recorder:
    """Fetches each frame with its result, from the station's next result on.

    `missed` counts the results whose frames it did not get.
    """

    def __init__(self, client: Client, sources: Collection[str] = ()) -> None:
        self._client = client
        self._sources = sources
        self.missed = 0
        self._unsent_notes: list[str] = []
        self._away = False
        # The bus starts to hold frames at the first request. Ask before following the journal, so that none is missed.
        client.ask(Tap(client.read(None, limit=0).head, wait=0))
        self._follower = JournalFollower.from_now(client)

    def note_file(self, path: Path) -> None:
        """Tell the station where a recording is written, so that `people forget` can list it."""
        self._unsent_notes.append(as_text(str(path.absolute())))
        with suppress(UnreachableError):
            self._send_notes()

    def next(self, wait_s: float = WAIT_S) -> tuple[Buffer, Result] | None:
        """The next frame's message and its result. None if none came in time, or it was another source's."""
        try:
            if self._away:
                self._check_journal()
            self._send_notes()
            reply, buffers = self._client.exchange(Tap(self._after, wait=wait_s))
            if not isinstance(reply, Tapped):
                self._check_journal()
                return None
            self._count_missed(reply.result.seq - 1)
            self._move_to(reply.result.seq)
            return (buffers[0], reply.result) if self._is_wanted(reply.result) else None
        except UnreachableError:
            if not self._away:
                log.warning("the station is away; recording goes on when it is back")
            self._away = True
            return None

    def rest(self) -> Iterator[tuple[Buffer, Result]]:
        """Fetch the remaining frames that already have results, so that stopping leaves none of them out."""
        with suppress(UnreachableError):
            head = self._check_journal()
            before = -1
            while before < self._after < head:
                before = self._after
                if pair := self.next(wait_s=0):
                    yield pair
            self._count_missed(head)

    @property
    def _after(self) -> int:
        return self._follower.cursor.after or 0

    def _move_to(self, seq: int) -> None:
        self._follower.cursor = Cursor(seq, self._follower.cursor.journal_id)

    def _send_notes(self) -> None:
        while self._unsent_notes:
            self._client.ask(NoteCopy("recording", self._unsent_notes[0]))
            del self._unsent_notes[0]

    def _is_wanted(self, result: Result) -> bool:
        return not self._sources or result.source_id in self._sources

    def _check_journal(self) -> int:
        """Give the station's newest number. If it has another journal, as after a restore, go on from there."""
        page = self._client.ask(Read(limit=0), WAIT_S if self._away else None)
        if page.journal_id != self._follower.cursor.journal_id:
            self._follower = JournalFollower(Cursor(page.head, page.journal_id))
        self._away = False
        return page.head

    def _count_missed(self, last: int) -> None:
        """Count the results up to this number that were not fetched. Only the journal knows them after a restart."""
        missed = 0
        while (before := self._after) < last:
            events = self._follower.read(self._client, limit=min(last - before, PAGE_EVENTS))
            missed += sum(isinstance(e, Result) and e.seq <= last and self._is_wanted(e) for e in events)
            if self._after <= before:
                break
        if missed:
            log.warning("frames are missing from the recording", count=missed, up_to_seq=last)
        self.missed += missed
