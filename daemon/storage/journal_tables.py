"""The journal's tables, the rows that an event gives, and the migrations between format versions.

`events` holds each event as JSON. `marks` says what an event is about, so that history and forgetting find it by an
index. `ledger` holds a digest of every frame that has a result. `notes` holds the bookkeeping and the station's state.
"""

import hashlib
import sqlite3
from enum import IntEnum
from typing import Any

import msgspec

from nasion.daemon.protocol.events import Erased, Event, Left, Result, check_outcome
from nasion.daemon.storage.bookkeeping import Forgetting
from nasion.daemon.storage.station_state import OpenTrack, StoredCheck, StreamState

_decoder = msgspec.json.Decoder(Event)
encode = msgspec.json.Encoder().encode


class Kind(IntEnum):
    """What history and retention take an event for. The numbers are stored."""

    FRAME = 0
    BEST_FRAME = 1
    SCAN = 2
    REPLACED_SCAN = 3
    VISIT = 4


# These are the conditions of partial indexes, which a query has to repeat word for word.
IN_OVERVIEW = f"kind >= {Kind.SCAN:d}"
IS_VISIT = f"kind = {Kind.VISIT:d}"


def frame_digest(source_id: str, frame_id: str) -> bytes:
    """The key under which the ledger records that a frame has a result."""
    return hashlib.blake2b(f"{source_id}/{frame_id}".encode(), digest_size=16).digest()


def decode(body: bytes | None) -> Event | None:
    """The event in a row's body, or None if the row is damaged."""
    try:
        return _decoder.decode(body or b"")
    except (msgspec.DecodeError, UnicodeError):
        return None


def kind_of(event: Event) -> Kind:
    """Whether an event is an ordinary frame of a stream, a visit, or anything else."""
    if isinstance(event, Result):
        return Kind.FRAME if event.stream and not event.expected else Kind.SCAN
    return Kind.VISIT if isinstance(event, Left) and event.visit else Kind.SCAN


def insert_marks(db: sqlite3.Connection, event: Event, kind: int) -> None:
    """Add the rows by which history and forgetting find an event."""
    shared = event.seq, getattr(event, "source_id", ""), int(kind), getattr(event, "captured_at", None)
    db.executemany(
        "INSERT OR REPLACE INTO marks (seq, source_id, kind, captured_at, decision, person_id) VALUES (?,?,?,?,?,?)",
        [(*shared, *mark) for mark in _marks(event)],
    )


def _marks(event: Event) -> set[tuple[str, str]]:
    """Pairs of an outcome and a person's id. History shows only events with an outcome."""
    if isinstance(event, Erased):
        return set()
    if isinstance(event, Left) and event.visit:
        identity = event.visit.face.identity if event.visit.face else None
        undecided = identity is not None and identity.decision == "undecided"
        return {("match", event.person_id) if event.person_id else ("undecided" if undecided else "unknown", "")}
    if not isinstance(event, Result):
        return {("", event.person_id)} if event.person_id else set()
    identities = [face.identity for face in event.faces if face.identity]
    marks: set[tuple[str, str]] = {(identity.decision, identity.person_id or "") for identity in identities}
    marks = marks or {("no_face" if event.error is None else "rejected", "")}
    check = event.expected
    outcome = f"check_{word}" if (word := check_outcome(event)) else ""
    if check or outcome:
        marks.add((outcome, check.person_id if check else ""))
    if check and check.seen_person_id:
        marks.add((outcome, check.seen_person_id))
    if event.sitting and event.sitting.verdict in ("unfit", "other_pose"):
        marks.add(("undecided", ""))
    return marks


def _run(db: sqlite3.Connection, script: str) -> None:
    """Unlike `executescript`, this stays in the caller's transaction."""
    for statement in script.split(";"):
        db.execute(statement)


def _to_version_1(db: sqlite3.Connection) -> None:
    _run(
        db,
        """CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
        CREATE TABLE ledger (digest BLOB PRIMARY KEY, outcome TEXT NOT NULL) WITHOUT ROWID;
        CREATE TABLE events (
            seq INTEGER PRIMARY KEY, time REAL NOT NULL, has_source INTEGER NOT NULL, body BLOB NOT NULL);
        CREATE INDEX events_with_source ON events (seq) WHERE has_source;
        CREATE INDEX events_by_time ON events (time);
        CREATE TABLE marks (
            seq INTEGER NOT NULL REFERENCES events ON DELETE CASCADE, decision TEXT NOT NULL, person_id TEXT NOT NULL,
            source_id TEXT NOT NULL, PRIMARY KEY (seq, decision, person_id)) WITHOUT ROWID;
        CREATE INDEX by_person ON marks (person_id, seq, source_id) WHERE person_id != '';
        CREATE INDEX by_source ON marks (source_id, seq);
        CREATE INDEX by_decision ON marks (decision, seq);
        CREATE INDEX by_source_and_decision ON marks (source_id, decision, seq)""",
    )


def _to_version_2(db: sqlite3.Connection) -> None:
    """Tell scans from stream frames, link the ledger to the events, and give the notes their types.

    Frames are by far the most events. They are in none of the new indexes, and are not rewritten here.
    """
    _run(
        db,
        f"""ALTER TABLE marks ADD kind INTEGER NOT NULL DEFAULT {Kind.FRAME:d};
        ALTER TABLE marks ADD captured_at REAL;
        ALTER TABLE ledger ADD seq INTEGER;
        ALTER TABLE ledger ADD removed TEXT;
        CREATE INDEX ledger_removed ON ledger (removed) WHERE removed IS NOT NULL""",
    )
    _mark_scans_of_version_1(db)
    _run(
        db,
        f"""CREATE INDEX overview ON marks (seq, kind) WHERE {IN_OVERVIEW};
        CREATE INDEX overview_by_person ON marks (person_id, seq) WHERE {IN_OVERVIEW} AND person_id != '';
        CREATE INDEX overview_by_source ON marks (source_id, seq, kind) WHERE {IN_OVERVIEW};
        CREATE INDEX overview_by_decision ON marks (decision, seq, kind) WHERE {IN_OVERVIEW};
        CREATE INDEX overview_by_source_and_decision ON marks (source_id, decision, seq, kind) WHERE {IN_OVERVIEW};
        CREATE INDEX overview_by_capture ON marks (captured_at) WHERE {IN_OVERVIEW};
        CREATE INDEX visits ON marks (seq, source_id) WHERE {IS_VISIT}""",
    )
    _convert_notes_of_version_1(db)


def _mark_scans_of_version_1(db: sqlite3.Connection) -> None:
    """Version 1 does not say which results are a stream's, so each source is judged by its newest result."""
    seqs = {seq for (seq,) in db.execute("SELECT seq FROM marks WHERE decision = ''")}
    seqs |= {seq for (seq,) in db.execute("SELECT seq FROM events WHERE has_source")}
    newest = "SELECT source_id, max(seq) FROM marks WHERE decision != '' GROUP BY source_id"
    for source_id, last in db.execute(newest).fetchall():
        result = _event(db, last)
        if isinstance(result, Result) and not _is_streamed(db, result):
            seqs |= {seq for (seq,) in db.execute("SELECT seq FROM marks WHERE source_id = ?", (source_id,))}
    for seq in sorted(seqs):
        result = _event(db, seq)
        if isinstance(result, Result):
            result.stream = _is_streamed(db, result)
            insert_marks(db, result, kind_of(result))
            digest = frame_digest(result.source_id, result.frame_id)
            db.execute("UPDATE ledger SET seq = ? WHERE digest = ?", (seq, digest))


def _event(db: sqlite3.Connection, seq: int) -> Event | None:
    row = db.execute("SELECT CAST(body AS BLOB) FROM events WHERE seq = ?", (seq,)).fetchone()
    return decode(row[0]) if row else None


def _is_streamed(db: sqlite3.Connection, result: Result) -> bool:
    digest = frame_digest(result.source_id, result.frame_id)
    in_ledger = db.execute("SELECT 1 FROM ledger WHERE digest = ?", (digest,)).fetchone()
    return not in_ledger or any(face.track is not None for face in result.faces)


def _convert_notes_of_version_1(db: sqlite3.Connection) -> None:
    old: dict[str, Any] = {key: msgspec.json.decode(value) for key, value in db.execute("SELECT * FROM notes")}
    retries: dict[str, int] = {}
    streams: dict[str, StreamState] = {}
    for key in [key for key in old if "/" in key]:
        topic, _, source_id = key.partition("/")
        note = old.pop(key)
        if topic == "retries":
            retries[source_id] = note
            continue
        stream = streams.setdefault(source_id, StreamState())
        if topic == "stream":
            stream.session, stream.number = note
        else:
            stream.tracks_so_far = note["so_far"]
            stream.origin = note["origin"]
            stream.open_tracks = [OpenTrack(number, note["at"], note["at"]) for number in note["open"]]
    expectations = old.pop("expectations", {}).items()
    new = {
        "checks": {source: StoredCheck("", e["person_id"], "", e["from"], e["to"]) for source, e in expectations},
        "retries": retries,
        "streams": streams,
        "forgetting": [Forgetting(person_id) for person_id in old.pop("scrubbing", {})],
        "event_count": db.execute("SELECT count(*) FROM events").fetchone()[0],
        # Version 1 left bytes of deleted events in large journals.
        "wipe_due": bool(old),
    }
    newest = db.execute("SELECT time FROM events ORDER BY seq DESC LIMIT 1").fetchone()
    new["trusted_time"] = newest[0] if newest else None
    db.execute("DELETE FROM notes")
    db.executemany("INSERT INTO notes VALUES (?, ?)", [(key, encode(value)) for key, value in (old | new).items()])


MIGRATIONS = _to_version_1, _to_version_2
