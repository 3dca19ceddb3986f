"""Taking forgotten people out of a station's journal and files. Each step is safe to repeat."""

import shutil
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from nasion.daemon.maintenance.file_names import shows_only_enrolled, without_file_name
from nasion.daemon.protocol.events import Event, Left, PersonChanged, Result
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.sittings import SittingStore
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers.watch.spool import discard_copies
from nasion.pipeline.gallery.spelling import ForgottenNames
from nasion.pipeline.report import FaceReport
from nasion.pipeline.support.files import file_errors

_DELETED_PER_STEP = 500
_SEARCHED_PER_STEP = 2000
# The name is null for a damaged row.
_FILE_NAMES = """SELECT seq, CASE WHEN json_valid(CAST(body AS TEXT))
    THEN CAST(json_extract(CAST(body AS TEXT), '$.source') AS BLOB) END
    FROM events INDEXED BY events_with_source WHERE has_source AND seq BETWEEN ? AND ?"""


def delete_scans(state: StateFolder, person_ids: Collection[str], names: ForgottenNames) -> int:
    """Delete the files that may show them. Gives the number of waiting scans that have to stay in the spool.

    Nobody knows whom a stranger's picture or a rejected file shows, so those all go.
    """
    with file_errors(state.path):
        if state.recent.exists():
            shutil.rmtree(state.recent)
        SittingStore(state).forget(person_ids, names)
        return sum(discard_copies(folder, names.are_in) for folder in state.spool.glob("*/"))


def delete_own_events(journal: Journal, person_id: str) -> Iterator[bool]:
    """Delete the events that are about a person. Other people's matches in the same results stay."""
    marked = """seq IN (SELECT seq FROM marks INDEXED BY by_person
        WHERE person_id = ? AND person_id != '' AND seq > ? ORDER BY seq LIMIT ?) ORDER BY seq"""
    after = 0
    while events := journal.events(marked, person_id, after, _DELETED_PER_STEP):
        after = events[-1].seq
        deleted: list[Event] = []
        reduced: list[Event] = []
        for event in _with_replaced_results(journal, events):
            if isinstance(event, Result) and (rest := _other_peoples_part(event, person_id)):
                reduced.append(rest)
            elif not (isinstance(event, PersonChanged) and event.change == "forgotten"):
                deleted.append(event)
        journal.remove(deleted, reduced, about=person_id)
        yield True


def scrub_other_events(journal: Journal, person_ids: Collection[str], names: ForgottenNames | None) -> Iterator[bool]:
    """Take the people out of other events' candidates and file names. No index knows where those are."""
    last: int | None = journal.head
    while last := journal.rows("SELECT max(seq) FROM events WHERE seq <= ?", last)[0][0]:
        first = last - _SEARCHED_PER_STEP + 1
        seqs: set[int] = set()
        for person_id in person_ids:
            query = "SELECT seq FROM events WHERE seq BETWEEN ? AND ? AND instr(CAST(body AS BLOB), ?)"
            seqs.update(seq for (seq,) in journal.rows(query, first, last, person_id.encode()))
        if names:
            for seq, name in journal.rows(_FILE_NAMES, first, last):
                if name is None or names.are_in(name.decode(errors="replace")):
                    seqs.add(seq)
        events = [event for seq in sorted(seqs) if (event := journal.event(seq))]
        damaged = [event for event in events if event.seq in journal.damaged]
        scrubbed = [new for event in events if (new := _scrubbed(event, person_ids, names)) != event]
        if damaged or scrubbed:
            journal.remove(damaged, scrubbed)
        last = first - 1
        yield True


def _with_replaced_results(journal: Journal, events: list[Event]) -> list[Event]:
    """A result that was made from a part of one of these files is about the same person."""
    found = {event.seq: event for event in events}
    for event in events:
        earlier: Event | None = event
        while isinstance(earlier, Result) and earlier.replaces is not None and earlier.replaces not in found:
            if earlier := journal.event(earlier.replaces):
                found[earlier.seq] = earlier
    return list(found.values())


def _other_peoples_part(result: Result, person_id: str) -> Result | None:
    """The faces that matched somebody else, without the file's name, since a file is often named after its subject."""
    others = [face for face in result.faces if face.identity and face.identity.person_id not in (None, person_id)]
    if not others:
        return None
    best = others[0].identity
    faces = [_without(face, [person_id]) for face in others]
    check = result.expected if result.expected and result.expected.person_id != person_id else None
    return replace(
        without_file_name(result),
        faces=faces,
        person_id=best and best.person_id,
        expected=check and replace(check, seen_person_id=None),
        sitting=result.sitting if check else None,
    )


def _scrubbed(event: Event, person_ids: Collection[str], names: ForgottenNames | None) -> Event:
    if isinstance(event, Left) and event.visit and event.visit.face:
        return replace(event, visit=replace(event.visit, face=_without(event.visit.face, person_ids)))
    if not isinstance(event, Result):
        return event
    # An undecided scan that was most like the person may well be theirs, and be named after them.
    identities = [face.identity for face in event.faces if face.identity and face.identity.candidates]
    likely_theirs = any(i.decision == "undecided" and i.candidates[0].person_id in person_ids for i in identities)
    result = replace(event, faces=[_without(face, person_ids) for face in event.faces])
    named_after_them = names is not None and names.are_in(result.source, shows_only_enrolled(result))
    return without_file_name(result) if likely_theirs or named_after_them else result


def _without(face: FaceReport, person_ids: Collection[str]) -> FaceReport:
    for person_id in person_ids:
        face = replace(face, identity=face.identity and face.identity.without(person_id))
    return face
