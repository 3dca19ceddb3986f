"""The numbered record of a station's events, and the ledger of frames that already have a result.

The journal holds people's ids and never their names. The ledger holds only digests, and outlives retention and erasure
so that an old file never looks new.
"""

import hashlib
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import msgspec

from nasion.daemon.protocol.events import Erased, Event, Result
from nasion.daemon.protocol.requests import History
from nasion.drivers.capture import Outcome
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.ownership import make_private_file
from nasion.pipeline.support.storage import explained

FORMAT_VERSION = 1
LAST = 2**62
# After a power cut this many numbers are passed over, since subscribers may have seen events that were lost in it.
_LOST_AT_MOST = 10_000
# Rewriting the file takes about a second for each hundred megabytes, during which the station stands still.
LARGEST_REWRITE_BYTES = 256 << 20

# A mark says what an event is about. History looks for those with a decision, and forgetting for those with a person.
_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE ledger (digest BLOB PRIMARY KEY, outcome TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE events (seq INTEGER PRIMARY KEY, time REAL NOT NULL, has_source INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX events_with_source ON events (seq) WHERE has_source;
CREATE INDEX events_by_time ON events (time);
CREATE TABLE marks (
    seq INTEGER NOT NULL REFERENCES events ON DELETE CASCADE, decision TEXT NOT NULL, person_id TEXT NOT NULL,
    source_id TEXT NOT NULL, PRIMARY KEY (seq, decision, person_id)) WITHOUT ROWID;
CREATE INDEX by_person ON marks (person_id, seq, source_id) WHERE person_id != '';
CREATE INDEX by_source ON marks (source_id, seq);
CREATE INDEX by_decision ON marks (decision, seq);
CREATE INDEX by_source_and_decision ON marks (source_id, decision, seq);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_events = msgspec.json.Decoder(Event)
_encode = msgspec.json.Encoder().encode


@cache
def boot_id() -> str:
    """Differs each time the host starts."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        # A sandbox may hide it. The time of the start serves as well, unless the clock is set.
        return str(round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), -1))


def frame_digest(source_id: str, frame_id: str) -> bytes:
    return hashlib.blake2b(f"{source_id}/{frame_id}".encode(), digest_size=16).digest()


class Journal:
    """One process writes, under the state folder's lock. `notes` are small values that commit with the events."""

    def __init__(self, file: Path) -> None:
        self.file, self._syncing = file, True
        with self._explained():
            make_private_file(file)
            self._db = sqlite3.connect(file, isolation_level=None, timeout=2)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                self._db.close()
                raise NasionError(f"{file} has format version {version}, from a newer nasion: upgrade to open it")
            self._db.executescript(
                """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
                PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000;
                PRAGMA journal_size_limit = 33554432"""
            )
            if version == 0:
                self._db.executescript(_SCHEMA)
            self._load_notes()
        if "journal_id" not in self.notes:
            self.append([], notes={"journal_id": uuid.uuid4().hex})
        if self.notes.get("unsynced_in") not in (None, boot_id()):
            self.append([], notes={"head": self.head + _LOST_AT_MOST, "unsynced_in": None})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @property
    def journal_id(self) -> str:
        return str(self.notes["journal_id"])

    @property
    def head(self) -> int:
        """The newest number given out. SQLite's own row numbers would be used again after a delete."""
        return int(self.notes.get("head", 0))

    @property
    def oldest(self) -> int:
        """Events below this number have expired."""
        return int(self.notes.get("oldest", 1))

    def append(
        self,
        events: Sequence[Event],
        ledger: Iterable[tuple[bytes, Outcome]] = (),
        notes: Mapping[str, Any] = {},
        synced: bool = True,
    ) -> None:
        """Number the events and commit it all, or nothing.

        What is not `synced` survives the death of any process, but a power cut only after the next `checkpoint`.
        """
        if not synced and self.notes.get("unsynced_in") != boot_id():
            self.append([], notes={"unsynced_in": boot_id()})
        now = time.time()
        with self._writing({"head": self.head + len(events), **notes}, synced) as db:
            for seq, event in enumerate(events, self.head + 1):
                event.seq, event.time = seq, now
                self._insert(event)
            db.executemany("INSERT OR IGNORE INTO ledger VALUES (?, ?)", ledger)

    def outcome_of(self, digest: bytes) -> Outcome | None:
        rows = self._rows("SELECT outcome FROM ledger WHERE digest = ?", digest)
        return rows[0][0] if rows else None

    def read(self, after: int, limit: int) -> list[Event]:
        return self._decoded("SELECT body FROM events WHERE seq > ? ORDER BY seq LIMIT ?", after, limit)

    def history(self, wanted: History) -> list[Event]:
        first, last = 0, LAST if wanted.before is None else wanted.before - 1
        if wanted.since is not None:
            first = self._seq_at("time >= ? ORDER BY time, seq", wanted.since, LAST)
        if wanted.until is not None:
            last = min(last, self._seq_at("time <= ? ORDER BY time DESC, seq DESC", wanted.until, 0))
        filters = {"person_id": wanted.person_id, "source_id": wanted.source_id, "decision": wanted.decision}
        given = {column: value for column, value in filters.items() if value is not None}
        terms = "".join(f" AND {column} = ?" for column in given)
        # Left to itself, the planner walks the whole journal for a rare value.
        if "person_id" in given:
            table, terms = "marks INDEXED BY by_person", f"{terms} AND person_id != ''"
        else:
            index = "_and_".join(column.removesuffix("_id") for column in given)
            table = f"marks INDEXED BY by_{index}" if index else "marks"
        query = f"""SELECT body FROM events WHERE seq IN (
            SELECT DISTINCT seq FROM {table} WHERE seq BETWEEN ? AND ? AND decision != ''{terms}
            ORDER BY seq DESC LIMIT ?) ORDER BY seq DESC"""
        return self._decoded(query, first, last, *given.values(), wanted.limit)

    def about(self, person_id: str, limit: int) -> list[Event]:
        query = "SELECT seq FROM marks WHERE person_id = ? AND person_id != '' LIMIT ?"
        return self._decoded(f"SELECT body FROM events WHERE seq IN ({query})", person_id, limit)

    def sources(self, after: int, limit: int) -> list[tuple[int, str]]:
        """The number and `source` of results that have one, which a stream's do not."""
        query = """SELECT seq, json_extract(CAST(body AS TEXT), '$.source') FROM events INDEXED BY events_with_source
            WHERE has_source AND seq > ? ORDER BY seq LIMIT ?"""
        return self._rows(query, after, limit)

    def mentioning(self, text: str, first: int, last: int) -> list[Event]:
        query = "SELECT body FROM events WHERE seq BETWEEN ? AND ? AND instr(body, ?)"
        return self._decoded(query, first, last, text.encode())

    def rewrite(self, results: Iterable[Result], notes: Mapping[str, Any]) -> None:
        """Store results that were edited in ways which change no decision."""
        with self._writing(notes) as db:
            rows = ((bool(result.source), _encode(result), result.seq) for result in results)
            db.executemany("UPDATE events SET has_source = ?, body = ? WHERE seq = ?", rows)

    def mark(self, seq: int, person_id: str) -> None:
        """Note that an event is about a person whom it does not name."""
        with self._writing() as db:
            db.execute("INSERT OR IGNORE INTO marks SELECT seq, '', ?, '' FROM events WHERE seq = ?", (person_id, seq))

    def replace(self, seqs: Iterable[int], remains: Iterable[Event] = ()) -> None:
        """Delete events, and put back what `remains` of some."""
        with self._writing() as db:
            db.executemany("DELETE FROM events WHERE seq = ?", ((seq,) for seq in seqs))
            for event in remains:
                self._insert(event)

    def within(self, first: int, last: int, since: float | None, until: float | None, limit: int) -> list[int]:
        """The numbers of some of the events within the bounds."""
        if since is None and until is None:
            rows = self._rows("SELECT seq FROM events WHERE seq BETWEEN ? AND ? LIMIT ?", first, last, limit)
        else:
            query = "SELECT seq FROM events WHERE +seq BETWEEN ? AND ? AND time BETWEEN ? AND ? LIMIT ?"
            rows = self._rows(query, first, last, since or 0, LAST if until is None else until, limit)
        return [seq for (seq,) in rows]

    def expire(self, before_time: float, keep: int, limit: int) -> int:
        """Delete up to `limit` of the oldest events that are too old or too many, and give their count."""
        count = last = 0
        with self._explained(), closing(self._db.execute("SELECT seq, time FROM events ORDER BY seq")) as rows:
            for seq, at in rows:
                if count == limit or (at >= before_time and seq > self.head - keep):
                    break
                count, last = count + 1, seq
        if count:
            with self._writing({"oldest": last + 1}) as db:
                db.execute("DELETE FROM events WHERE seq <= ?", (last,))
        return count

    def checkpoint(self) -> None:
        """Fold the log into the file now, at a quiet moment, rather than in the middle of some frame's commit."""
        self._rows("PRAGMA wal_checkpoint(PASSIVE)")

    def wipe_deleted(self) -> bool:
        """Deleted rows are zeroed, but stay in the log, and stray copies stay where pages were rebalanced.

        False if a reader, such as a backup, still holds the log.
        """
        if self.file.stat().st_size <= LARGEST_REWRITE_BYTES:
            self._rows("VACUUM")
        return not self._rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def take_over(self, other: "Journal", notes: Mapping[str, Any], progress: Callable[[], None]) -> None:
        """Become a copy of another journal, under a new id. No number is given out twice."""
        other.append([], notes={**notes, "journal_id": uuid.uuid4().hex, "head": max(self.head, other.head)})
        with self._explained():
            other._db.backup(self._db, pages=4096, progress=lambda *_: progress())
            self._load_notes()

    def _insert(self, event: Event) -> None:
        row = event.seq, event.time, bool(getattr(event, "source", "")), _encode(event)
        self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)
        source_id = getattr(event, "source_id", "")
        rows = [(event.seq, decision, person_id, source_id) for decision, person_id in _marks(event)]
        self._db.executemany("INSERT INTO marks VALUES (?, ?, ?, ?)", rows)

    def _load_notes(self) -> None:
        self.notes: dict[str, Any] = {key: msgspec.json.decode(v) for key, v in self._rows("SELECT * FROM notes")}

    def _seq_at(self, condition: str, moment: float, otherwise: int) -> int:
        rows = self._rows(f"SELECT seq FROM events WHERE {condition} LIMIT 1", moment)
        return rows[0][0] if rows else otherwise

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    def _decoded(self, query: str, *values: object) -> list[Event]:
        return [_events.decode(body) for (body,) in self._rows(query, *values)]

    @contextmanager
    def _writing(self, notes: Mapping[str, Any] = {}, synced: bool = True) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db as db:
            if synced != self._syncing:
                db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._syncing = synced
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", [(k, _encode(v)) for k, v in notes.items()])
        self.notes.update(notes)

    def _explained(self) -> AbstractContextManager[None]:
        return explained(f"the journal {self.file}")


def _marks(event: Event) -> set[tuple[str, str]]:
    """Pairs of a decision and a person's id, either of which may be empty."""
    if isinstance(event, Erased):
        return set()
    if not isinstance(event, Result):
        return {("", event.person_id)} if event.person_id else set()
    identities = [face.identity for face in event.faces if face.identity]
    marks: set[tuple[str, str]] = {(identity.decision, identity.person_id or "") for identity in identities}
    marks = marks or {("no_face" if event.error is None else "rejected", "")}
    return marks | {("", event.expected.person_id)} if event.expected else marks
