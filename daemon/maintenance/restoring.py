"""Putting an unpacked backup in the place of a station's journal and gallery."""

import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nasion.daemon.maintenance.erasing import erase_events
from nasion.daemon.maintenance.file_names import without_file_name
from nasion.daemon.protocol.events import Erased, Result
from nasion.daemon.storage.journal import Journal, Removed
from nasion.daemon.storage.removals import Erasure, Removals, add_removals, read_removals
from nasion.daemon.storage.sittings import SittingStore
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.storage import DamageError, set_aside

Progress = Callable[[], None]


def restore_from(
    state: StateFolder, folder: Path, journal: Journal, gallery: Gallery, by: str, progress: Progress
) -> None:
    """Replace both files. What the station has forgotten or erased since the backup stays so.

    Nothing changes until the gallery is replaced. From then on `finish_restore` can do the rest, also after a kill.
    """
    unpacked = StateFolder(folder)
    removals = _all_removals(state, journal, gallery).merged(read_removals(unpacked.removals))
    with Gallery(folder, create=False) as new_gallery:
        with Journal(unpacked.journal) as new_journal:
            followed = new_journal.bookkeeping.gallery_number
            followed = new_gallery.number if followed is None else followed
            _prepare_gallery(state, new_gallery, gallery, removals, by)
            _remove_again(new_journal, journal, removals, progress)
            old = journal.bookkeeping
            new_journal.state.checks.clear()
            new_journal.append([])
            new_journal.note(
                # Subscribers start again on a new id. No number is given out twice.
                journal_id=uuid.uuid4().hex,
                head=max(journal.head, new_journal.head),
                gallery_number=followed,
                restored_with=new_gallery.number,
                erased_until=max((erasure.at for erasure in removals.erasures), default=0.0),
                forgetting=new_journal.bookkeeping.forgetting + old.forgetting,
                waiting_scans=old.waiting_scans,
                copies=list(dict.fromkeys(new_journal.bookkeeping.copies + old.copies)),
                wipe_due=True,
            )
        add_removals(state.removals, removals)
        for database in journal, gallery:
            try:
                database.check_structure(progress)
            except DamageError:
                database.start_anew()
        with file_errors(state.path):
            unpacked.journal.replace(state.restored_journal)
        try:
            gallery.become(new_gallery, progress)
        finally:
            finish_restore(state, journal, gallery, progress)


def finish_restore(state: StateFolder, journal: Journal, gallery: Gallery, progress: Progress) -> None:
    """Replace the journal if a restore has replaced the gallery. Otherwise drop what that restore had prepared."""
    if not state.restored_journal.exists():
        return
    with Journal(state.restored_journal) as restored:
        goes_with_gallery = gallery.has_change(restored.bookkeeping.restored_with or 0)
        if goes_with_gallery and journal.journal_id != restored.journal_id:
            shutil.rmtree(state.recent, ignore_errors=True)
            journal.become(restored, progress)
    with file_errors(state.restored_journal):
        state.restored_journal.unlink()


def _all_removals(state: StateFolder, journal: Journal, gallery: Gallery) -> Removals:
    """The record of removals, with what the two databases know where they can still be read."""
    try:
        removals = read_removals(state.removals)
    except NasionError:
        set_aside(state.removals)
        removals = Removals()
    with suppress(DamageError):
        removals = removals.merged(Removals(gallery.forgotten()))
    with suppress(DamageError):
        # Journals of format 1 have only their `erased` events to say what was erased.
        events = journal.events("substr(body, 1, 16) = ?", b'{"type":"erased"')
        recorded = {(erasure.lowest, erasure.highest) for erasure in removals.erasures}
        older = [e for e in events if isinstance(e, Erased) and (e.first, e.last) not in recorded]
        erasures = [Erasure(e.first, e.last, 0.0, e.time, e.time, e.by, e.count, e.first, e.last) for e in older]
        removals = removals.merged(Removals(erasures=erasures))
    return removals


def _prepare_gallery(state: StateFolder, new: Gallery, old: Gallery, removals: Removals, by: str) -> None:
    """The station then follows these edits as it does any others, and so forgets the same people again."""
    stations = [state.path]
    replaced_number = 0
    with suppress(DamageError):
        stations += old.stations()
        replaced_number = old.number
    new.set_stations(stations)
    new.adopt_forgotten(removals.forgotten)
    # Sittings' scans outlast a restore, and only the gallery says whose they are.
    participants = {person_id for folder in stations for person_id in SittingStore(StateFolder(folder)).person_ids()}
    with suppress(DamageError):
        for person_id in sorted(participants - new.names().keys() - removals.forgotten.keys()):
            if names := old.all_names_of(person_id):
                new.record_dropped(person_id, names, by)
    new.record_restore(by, replaced_number)
    new.wipe()


def _remove_again(new: Journal, old: Journal, removals: Removals, progress: Progress) -> None:
    for erasure in removals.erasures:
        for _ in erase_events(new, erasure):
            progress()
    removed: list[tuple[bytes, Removed]] = []
    with suppress(DamageError):
        removed = old.removals()
    affected = new.adopt_removals(removed)
    new.remove(
        [event for event, what in affected if what == "result"],
        [without_file_name(event) for event, what in affected if what == "file name" and isinstance(event, Result)],
    )
