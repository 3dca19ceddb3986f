"""Taking things out of a state folder for good, and keeping its journal in step with the gallery."""

import math
import shutil
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.protocol.events import Erased, Event, PersonChanged, Result
from nasion.daemon.protocol.requests import Copies, Erase, FollowGallery, NoteCopy
from nasion.daemon.protocol.wire import Message
from nasion.daemon.storage.file_names import speller, without_file_name
from nasion.daemon.storage.journal import LAST, Journal
from nasion.daemon.storage.state_folder import InUseError, StateFolder
from nasion.drivers.watch.spool import discard_waiting
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.database import PERSON_EDITS, Change
from nasion.pipeline.gallery.gallery import Gallery

Progress = Callable[[], None]
# Erasing millions of events takes minutes.
PATIENCE_S = 600.0
_BATCH = 2000
_SCRUBBED_AT_A_TIME = 1000


def follow_gallery(state: StateFolder, forgotten_name: str | None = None) -> list[str]:
    """Have a station, running or stopped, act on edits to its gallery. Gives the copies that it cannot reach."""
    if not state.journal.exists():
        return []

    def directly(journal: Journal) -> Copies:
        with Gallery(state.gallery) as gallery:
            catch_up(state, journal, gallery)
        scrub_candidates(journal)
        blank_file_names(journal, forgotten_name)
        if forgotten_name:
            for folder in state.spool.glob("*"):
                discard_waiting(folder, speller(forgotten_name))
        return Copies(copies(journal))

    return list(at_station(state, FollowGallery(forgotten_name), directly).copies)


def at_station(state: StateFolder, request: Message, directly: Callable[[Journal], Any]) -> Any:
    """Have a running station carry out a request, or do the same to the journal of a stopped one."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            with state.locked(), Journal(state.journal) as journal:
                reply = directly(journal)
                wipe_if_due(journal)
                return reply
        except InUseError:
            # The lock may be another command's, or that of a station that is starting or stopping.
            with Client(Address(state.path), timeout_s=PATIENCE_S) as client:
                if client.is_connected(timeout_s=1.0) or time.monotonic() > deadline:
                    return client.ask(request)


def catch_up(
    state: StateFolder, journal: Journal, gallery: Gallery, progress: Progress = lambda: None
) -> tuple[list[Change], list[Event]]:
    """Journal the edits that are new, and scrub whoever was forgotten. Safe to break off and run again."""
    changes = gallery.changes(journal.notes.get("gallery_number", 0))
    if not changes:
        return [], []
    forgotten = [change.person_id for change in changes if change.kind == "forgotten" and change.person_id]
    for person_id in forgotten:
        while events := journal.about(person_id, _BATCH):
            remains = [rest for event in events if (rest := _without(event, person_id))]
            journal.replace([event.seq for event in events], remains)
            progress()
    notes: dict[str, object] = {"gallery_number": changes[-1].number}
    if forgotten:
        _remove_scans(state)
        expectations = journal.notes.get("expectations", {}).items()
        notes["expectations"] = {source: e for source, e in expectations if e["person_id"] not in forgotten}
        notes["wipe_due"] = True
        notes["scrubbing"] = {**journal.notes.get("scrubbing", {}), **dict.fromkeys(forgotten, journal.head)}
    news: list[Event] = [PersonChanged(c.kind, c.person_id or "", c.by) for c in changes if c.kind in PERSON_EDITS]  # type: ignore[arg-type]
    journal.append(news, notes=notes)
    return changes, news


def scrub_candidates(journal: Journal, within_s: float = math.inf, progress: Progress = lambda: None) -> None:
    """Take forgotten people out of other results' candidates, newest first, and note how far it got.

    Reading already leaves them out. No index knows where they are, so in a large journal this takes many turns.
    """
    deadline = time.monotonic() + within_s
    while (due := dict(journal.notes.get("scrubbing", {}))) and time.monotonic() < deadline:
        person_id, last = due.popitem()
        first = last - _SCRUBBED_AT_A_TIME + 1
        found = [event for event in journal.mentioning(person_id, first, last) if isinstance(event, Result)]
        notes = (
            {"scrubbing": due | {person_id: first - 1}}
            if first > journal.oldest
            else {"scrubbing": due, "wipe_due": True}
        )
        journal.rewrite([_without_candidate(result, person_id) for result in found], notes)
        progress()


def blank_file_names(journal: Journal, name: str | None, progress: Progress = lambda: None) -> None:
    if not name:
        return
    spells, after = speller(name), 0
    while rows := journal.sources(after, 10 * _BATCH):
        named = [journal.read(seq - 1, 1)[0] for seq, source in rows if spells(source)]
        if named:
            journal.rewrite([without_file_name(e) for e in named if isinstance(e, Result)], {"wipe_due": True})
        after = rows[-1][0]
        progress()


def erase(state: StateFolder, journal: Journal, bounds: Erase, progress: Progress = lambda: None) -> Erased | None:
    """Delete events and their pictures, and journal that it was done."""
    if (bounds.first, bounds.last, bounds.since, bounds.until) == (None,) * 4:
        raise NasionError("say what to erase: a result's number, a range of them, or a range of time")
    record = Erased(first=LAST, last=0, count=0, by=bounds.by)
    last = LAST if bounds.last is None else bounds.last
    while seqs := journal.within(bounds.first or 0, last, bounds.since, bounds.until, _BATCH):
        for seq in seqs:
            (state.recent / str(seq)).unlink(missing_ok=True)
        journal.replace(seqs)
        record.first, record.last = min(record.first, *seqs), max(record.last, *seqs)
        record.count += len(seqs)
        progress()
    if not record.count:
        return None
    journal.append([record], notes={"wipe_due": True})
    return record


def wipe_if_due(journal: Journal) -> None:
    if journal.notes.get("wipe_due") and journal.wipe_deleted():
        journal.append([], notes={"wipe_due": False})


def note_copy(journal: Journal, copy: NoteCopy) -> None:
    if (entry := f"{copy.kind} {copy.path}") not in copies(journal):
        journal.append([], notes={"copies": [*copies(journal), entry]})


def copies(journal: Journal) -> list[str]:
    return list(journal.notes.get("copies", []))


def _without(event: Event, person_id: str) -> Result | None:
    """What may stay of an event about a person: the other faces in it. A file is often named after its subject."""
    if not isinstance(event, Result):
        return None
    others = [
        replace(face, identity=face.identity.without(person_id))
        for face in event.faces
        if face.identity and face.identity.decision == "match" and face.identity.person_id != person_id
    ]
    if not others:
        return None
    best = others[0].identity
    return replace(event, source="", faces=others, person_id=best.person_id if best else None, expected=None)


def _without_candidate(result: Result, person_id: str) -> Result:
    """An undecided scan that was most like the person may well be theirs, and be named after them."""
    identities = [face.identity for face in result.faces if face.identity and face.identity.candidates]
    likely = any(i.decision == "undecided" and i.candidates[0].person_id == person_id for i in identities)
    faces = [replace(face, identity=face.identity and face.identity.without(person_id)) for face in result.faces]
    return replace(result, faces=faces, source="" if likely else result.source)


def _remove_scans(state: StateFolder) -> None:
    """Nobody knows whom a stranger's picture or a rejected file shows, so they all go."""
    for folder in [state.recent, *state.spool.glob("*/rejected")]:
        shutil.rmtree(folder, ignore_errors=True)
