"""Following a station's frames and results, through its restarts."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import structlog

from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.requests import NoteCopy, Read, Tap, Tapped
from nasion.daemon.protocol.wire import Buffer, as_text

log = structlog.get_logger()
WAIT_S = 0.2


class Recorder:
    """Begins at the station's next result. `missed` counts the results whose frames it did not get."""

    def __init__(self, client: Client, sources: Collection[str] = ()) -> None:
        self._client, self._sources = client, sources
        self.missed = 0
        self._notes: list[str] = []
        self._away = False
        # The bus holds frames only once it has been asked for them, so the asking comes first.
        client.ask(Tap(client.read(None, limit=0).head, wait=0))
        page = client.read(None, limit=0)
        self._after, self._journal_id = page.head, page.journal_id

    def note_file(self, path: Path) -> None:
        """Have the station remember a file or folder, so that `people forget` can name it."""
        self._notes.append(as_text(str(path.absolute())))
        with suppress(UnreachableError):
            self._send_notes()

    def next(self, wait_s: float = WAIT_S) -> tuple[Buffer, Result] | None:
        """The next frame's message and its result. None if none came in time, or it was another source's."""
        try:
            if self._away:
                self._find_place()
            self._send_notes()
            reply, buffers = self._client.exchange(Tap(self._after, wait=wait_s))
            if not isinstance(reply, Tapped):
                self._find_place()
                return None
            self._count_missed(reply.result.seq)
            self._after = reply.result.seq
            return (buffers[0], reply.result) if self._is_wanted(reply.result) else None
        except UnreachableError:
            if not self._away:
                log.warning("the station is away; recording goes on when it is back")
            self._away = True
            return None

    def rest(self) -> Iterator[tuple[Buffer, Result]]:
        """The frames that have their results by now, so that stopping leaves none of them out."""
        with suppress(UnreachableError):
            head, before = self._find_place(), -1
            while before < self._after < head:
                before = self._after
                if pair := self.next(wait_s=0):
                    yield pair
            self._count_missed(head + 1)

    def _send_notes(self) -> None:
        while self._notes:
            self._client.ask(NoteCopy("recording", self._notes[0]))
            del self._notes[0]

    def _is_wanted(self, result: Result) -> bool:
        return not self._sources or result.source_id in self._sources

    def _find_place(self) -> int:
        """The station's newest number. One that was restored, or began again, counts afresh."""
        page = self._client.ask(Read(limit=0), WAIT_S if self._away else None)
        if page.journal_id != self._journal_id:
            self._after, self._journal_id = page.head, page.journal_id
        self._away = False
        return int(page.head)

    def _count_missed(self, seq: int) -> None:
        """The journal tells what lay before this number: the bus's own count does not outlive a restart."""
        after, missed = self._after, 0
        while after < seq - 1:
            page = self._client.read(after, limit=min(seq - 1 - after, 1000))
            missed += sum(isinstance(e, Result) and e.seq < seq and self._is_wanted(e) for e in page.events)
            after = page.cursor if page.events else seq
        if missed:
            log.warning("frames are missing from the recording", count=missed, before_seq=seq)
        self.missed += missed
