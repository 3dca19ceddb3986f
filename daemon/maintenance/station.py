"""Forget, erase and restore, written once for a running station and a stopped one.

Every request is first recorded, and then carried out in small steps from that record. So the bus can answer others
between steps, and whoever opens the station next finishes the work of a process that was killed.
"""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Protocol, cast

from nasion.daemon.maintenance import forgetting
from nasion.daemon.maintenance.erasing import erase_events, record_erasure
from nasion.daemon.maintenance.restoring import Progress, restore_from
from nasion.daemon.maintenance.scratch import clear_scratch
from nasion.daemon.protocol.events import Erased, Event, PersonChanged, PersonEdit
from nasion.daemon.protocol.maintenance import Copies, Counted, Erase, Forget, MaintenanceRequest, NoteCopy, Restore
from nasion.daemon.protocol.wire import Done, Message, as_text
from nasion.daemon.storage.bookkeeping import Forgetting, WaitingScans
from nasion.daemon.storage.copies import note_copy, noted_copies
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.removals import Removals, add_removals, read_removals
from nasion.daemon.storage.sittings import SittingStore
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.gallery.database import PERSON_EDITS
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.spelling import ForgottenNames
from nasion.pipeline.support.files import file_errors

_THREAD_WAIT_S = 0.002


class Memory(Protocol):
    """What a running station holds besides its files, and has to keep in step with them."""

    def announce(self, events: Sequence[Event]) -> None: ...

    def after_forgetting(self) -> None: ...

    def after_erasure(self) -> None: ...

    def before_restore(self) -> None: ...

    def after_restore(self) -> None: ...


class Maintenance:
    """Works on a station whose lock the caller holds. A stopped station has no `memory`."""

    def __init__(
        self,
        state: StateFolder,
        journal: Journal,
        gallery: Gallery,
        memory: Memory | None = None,
        progress: Progress = lambda: None,
    ) -> None:
        self._state = state
        self._journal = journal
        self._gallery = gallery
        self._memory = memory
        self._progress = progress
        self._left_in_spool = 0

    def begin(self, request: MaintenanceRequest) -> Callable[[], Message]:
        """Record a request. Gives a function that makes its reply, to be called once `steps` has run to its end."""
        match request:
            case NoteCopy():
                note_copy(self._state, request.kind, Path(request.path))
                return Done
            case Erase():
                count = record_erasure(self._state, self._journal, request)
                if self._memory:
                    self._memory.after_erasure()
                return lambda: Counted(count)
            case Restore():
                self._restore(request)
                return Done
            case Forget():
                self._gallery.forget(request.person_id, request.by, wipe=False)
        return self._copies

    def follow_gallery(self) -> bool:
        """Journal the gallery's new edits. True if somebody was forgotten, which leaves work for `steps`."""
        journal = self._journal
        if journal.bookkeeping.gallery_number is None:
            journal.note(gallery_number=self._gallery.number)
        changes = self._gallery.changes(journal.bookkeeping.gallery_number or 0)
        if not changes:
            return False
        forgotten = {c.person_id: c.by for c in changes if c.kind == "forgotten" and c.person_id}
        bookkeeping = self._record_forgetting(forgotten) if forgotten else {}
        # The `forgotten` event comes once the work is done.
        events: list[Event] = [
            PersonChanged(cast(PersonEdit, change.kind), change.person_id or "", change.by)
            for change in changes
            if change.kind in PERSON_EDITS and change.kind != "forgotten"
        ]
        self._append(events, gallery_number=changes[-1].number, **bookkeeping)
        return bool(forgotten)

    def steps(self) -> Generator[bool, None, None]:
        """All the work that is recorded and not done. A step gives False if it had to wait for another process.

        It is safe to drop this generator at any step, and to start a new one.
        """
        self.follow_gallery()
        clear_scratch(self._state)
        yield from self._forget()
        yield from self._erase()
        if self._journal.bookkeeping.wipe_due:
            yield from self._journal.wipe()
        if self._gallery.unfinished_forgettings():
            # A station that is gone would otherwise be waited for.
            stations = [StateFolder(folder) for folder in self._gallery.stations()]
            self._gallery.set_stations([state.path for state in stations if state.has_run_with(self._gallery.folder)])
            self._gallery.confirm_forgettings(self._state.path, self._journal.bookkeeping.gallery_number or 0)
        if self._gallery.wipe_due:
            yield from self._wipe_gallery()

    def _record_forgetting(self, forgotten: dict[str, str]) -> dict[str, Any]:
        """Gives the bookkeeping that says what is left to do."""
        if forgotten.keys() - read_removals(self._state.removals).forgotten.keys():
            # These cannot be searched, so they go whole. They stay if a restore only forgets the same people again.
            with file_errors(self._state.path):
                for file in self._state.damaged_files():
                    file.unlink()
        add_removals(self._state.removals, Removals(forgotten))
        for person_id in forgotten:
            self._journal.state.forget(person_id)
        known = self._gallery.unfinished_forgettings()
        books = self._journal.bookkeeping
        begun = [Forgetting(person_id, by, known.get(person_id)) for person_id, by in forgotten.items()]
        spellings = books.waiting_scans.spellings if books.waiting_scans else []
        spellings = spellings + [one.spellings for one in begun if one.spellings]
        return {"forgetting": books.forgetting + begun, "waiting_scans": WaitingScans(time.time(), spellings)}

    def _forget(self) -> Iterator[bool]:
        journal = self._journal
        if not (due := journal.bookkeeping.forgetting):
            return
        person_ids = {one.person_id for one in due}
        spellings = [one.spellings for one in due if one.spellings]
        names = ForgottenNames(spellings, lambda: self._gallery.names().values())
        self._left_in_spool = forgetting.delete_scans(self._state, person_ids, names)
        if self._memory:
            self._memory.after_forgetting()
        for person_id in person_ids:
            yield from forgetting.delete_own_events(journal, person_id)
        yield from forgetting.scrub_other_events(journal, person_ids, names if spellings else None)
        if self._memory:
            self._memory.after_erasure()
        asked_by = {one.person_id: one.by for one in due if one.by is not None}
        self._append(
            [PersonChanged("forgotten", person_id, by) for person_id, by in asked_by.items()],
            forgetting=[one for one in journal.bookkeeping.forgetting if one not in due],
            wipe_due=True,
        )

    def _erase(self) -> Iterator[bool]:
        for erasure in read_removals(self._state.removals).erasures:
            if erasure.at > self._journal.bookkeeping.erased_until:
                if self._memory:
                    self._memory.after_erasure()
                yield from erase_events(self._journal, erasure, self._state)
                if self._memory:
                    self._memory.after_erasure()
                record = Erased(erasure.lowest, erasure.highest, erasure.count, erasure.by)
                self._append([record], erased_until=erasure.at)

    def _wipe_gallery(self) -> Iterator[bool]:
        """This needs the gallery's write lock from start to end, so it runs in a thread while the station goes on."""

        def wipe() -> None:
            with Gallery(self._gallery.folder, create=False) as gallery:
                gallery.wipe()

        with ThreadPoolExecutor(1) as thread:
            wiping = thread.submit(wipe)
            while not wait([wiping], _THREAD_WAIT_S).done:
                yield True
            wiping.result()

    def _restore(self, request: Restore) -> None:
        if self._memory:
            self._memory.before_restore()
        folder = self._state.path / request.folder
        try:
            restore_from(self._state, folder, self._journal, self._gallery, request.by, self._progress)
        finally:
            if self._memory:
                self._memory.after_restore()

    def _copies(self) -> Copies:
        copies = [*self._journal.bookkeeping.copies, *noted_copies(self._state)]
        copies += [f"unfinished backup {as_text(str(folder))}" for folder in clear_scratch(self._state)]
        sittings = SittingStore(self._state)
        for person_id in sorted(sittings.person_ids() - self._gallery.names().keys()):
            if not self._gallery.all_names_of(person_id):
                copies.append(f"scans of an unknown participant {as_text(str(sittings.folder / person_id))}")
        return Copies(list(dict.fromkeys(copies)), self._left_in_spool)

    def _append(self, events: list[Event], **bookkeeping: Any) -> None:
        self._journal.append(events, **bookkeeping)
        if self._memory:
            self._memory.announce(events)
