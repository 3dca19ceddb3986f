"""The numbered record of a station's events, and the ledger of frames that already have a result.

The journal holds people's ids and never their names. The ledger holds only digests, and outlives retention and erasure
so that an old file never looks new.
"""

import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from nasion.daemon.protocol.events import Event, Left, Methods, Result
from nasion.daemon.protocol.requests import History
from nasion.daemon.storage import history
from nasion.daemon.storage.bookkeeping import Bookkeeping
from nasion.daemon.storage.journal_tables import MIGRATIONS, Kind, decode, encode, insert_marks, kind_of
from nasion.daemon.storage.journal_tables import frame_digest as frame_digest
from nasion.daemon.storage.station_state import StationState
from nasion.drivers.capture import Outcome
from nasion.pipeline.support.storage import Database

MOST_COUNTED = 100_000
DAMAGED = "this event is damaged in the journal, and cannot be read"
# After a power cut this many numbers are passed over, since subscribers may have seen events that were lost in it.
_LOST_AT_MOST = 10_000
_PAGES_PER_WIPE = 4096
_EVENT_COLUMNS = "seq, time, CAST(body AS BLOB)"

Noted = TypeVar("Noted", Bookkeeping, StationState)
# What was taken out of the journal for good, of a frame that is in the ledger.
Removed = Literal["result", "file name"]


@cache
def boot_id() -> str:
    """A text that differs each time the host starts."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        # A sandbox may hide the id. The time of the start serves as well, unless the clock is set.
        return str(round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), -1))


class Journal(Database):
    """A station's journal. Only the holder of the state folder's lock writes to it.

    An event that cannot be decoded is read as a rejected result that says so, and its number is added to `damaged`.
    """

    kind = "journal"
    migrations = MIGRATIONS
    pragmas = """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 4000;
        PRAGMA journal_size_limit = 33554432"""
    lock_wait_s = 2.0

    state: StationState
    bookkeeping: Bookkeeping

    def _open(self) -> None:
        super()._open()
        self._syncing = True
        try:
            self._load_notes()
            if not self.journal_id:
                self.note(journal_id=uuid.uuid4().hex)
            if self.bookkeeping.unsynced_in not in (None, boot_id()):
                self.note(head=self.head + _LOST_AT_MOST, unsynced_in=None)
        except BaseException:
            self.close()
            raise

    @property
    def journal_id(self) -> str:
        return self.bookkeeping.journal_id

    @property
    def head(self) -> int:
        """The newest number given out."""
        return self.bookkeeping.head

    @property
    def oldest(self) -> int:
        """Events below this number have expired."""
        return self.bookkeeping.oldest

    @property
    def state_changed(self) -> bool:
        """Whether `state` has changes that only an `append` would store."""
        return bool(self._unsaved(self.state))

    # Writing

    def append(
        self,
        events: Sequence[Event],
        ledger: Iterable[tuple[bytes, Outcome]] = (),
        synced: bool = True,
        **bookkeeping: Any,
    ) -> None:
        """Number the events, and commit them with the ledger's entries and `state`, all or nothing.

        `bookkeeping` gives new values of its fields. What is not `synced` survives the death of any process, but a
        power cut only after the next `checkpoint`.
        """
        if not synced and self.bookkeeping.unsynced_in != boot_id():
            self.note(unsynced_in=boot_id())
        now = time.time()
        bookkeeping |= {"head": self.head + len(events), "event_count": self.bookkeeping.event_count + len(events)}
        with self._writing(bookkeeping, synced, with_state=True) as db:
            for seq, event in enumerate(events, self.head + 1):
                event.seq = seq
                event.time = now
                self._insert(event)
            if ledger := list(ledger):
                seqs = {frame_digest(e.source_id, e.frame_id): e.seq for e in events if isinstance(e, Result)}
                rows = [(digest, outcome, seqs.get(digest)) for digest, outcome in ledger]
                db.executemany("INSERT OR IGNORE INTO ledger (digest, outcome, seq) VALUES (?, ?, ?)", rows)

    def note(self, **bookkeeping: Any) -> None:
        """Commit new values of some `Bookkeeping` fields."""
        with self._writing(bookkeeping):
            pass

    def mark(self, seq: int, person_id: str) -> None:
        """Record that an event is about a person whom it does not name, so that it is forgotten with them."""
        with self._writing({}) as db:
            query = (
                "INSERT OR IGNORE INTO marks (seq, decision, person_id, source_id) SELECT seq, '', ?, '' FROM events"
            )
            db.execute(f"{query} WHERE seq = ?", (person_id, seq))

    def checkpoint(self) -> None:
        """Move the write-ahead log into the file, so that this does not happen during some frame's commit."""
        self.rows("PRAGMA wal_checkpoint(PASSIVE)")

    def close_cleanly(self) -> None:
        """Sync all commits and record it, so that the next start of the host is not taken for a power cut."""
        self.note(unsynced_in=None)

    # Reading

    def outcome_of(self, digest: bytes) -> Outcome | None:
        rows = self.rows("SELECT outcome FROM ledger WHERE digest = ?", digest)
        return rows[0][0] if rows else None

    def seq_of(self, source_id: str, frame_id: str) -> int | None:
        """The number that a frame's result was given, if the frame is in the ledger."""
        rows = self.rows("SELECT seq FROM ledger WHERE digest = ?", frame_digest(source_id, frame_id))
        return rows[0][0] if rows else None

    def event(self, seq: int) -> Event | None:
        return next(iter(self.events("seq = ?", seq)), None)

    def read(self, after: int, limit: int) -> list[Event]:
        return self.events("seq > ? ORDER BY seq LIMIT ?", after, limit)

    def history(self, wanted: History) -> list[Event]:
        query, values = history.matching_seqs(self, wanted, wanted.before, wanted.limit)
        return self.events(f"seq IN ({query}) ORDER BY seq DESC", *values)

    def count(self, wanted: History) -> int:
        """How many events pass the filters on all pages. Counting stops at `MOST_COUNTED`."""
        query, values = history.matching_seqs(self, wanted, None, MOST_COUNTED)
        return int(self.rows(f"SELECT count(*) FROM ({query})", *values)[0][0])

    def source_ids(self) -> list[str]:
        """The sources that have results in the journal, in alphabetical order."""
        return [source_id for (source_id,) in self.rows(history.SOURCE_IDS)]

    def events(self, condition: str, *values: object) -> list[Event]:
        """The events that meet an SQL condition on the `events` table."""
        found = []
        for seq, at, body in self.rows(f"SELECT {_EVENT_COLUMNS} FROM events WHERE {condition}", *values):
            event = decode(body)
            if event is None or event.seq != seq:
                self.damaged.add(seq)
                at = at if isinstance(at, float) else 0.0
                event = Result("", DAMAGED, [], "", "", "backlog", Methods(), at, at, 0.0, seq=seq, time=at)
            found.append(event)
        return found

    # Taking out

    def remove(
        self, deleted: Sequence[Event], rewritten: Sequence[Event] = (), about: str = "", **bookkeeping: Any
    ) -> None:
        """Delete events for good, and store others in a reduced form, without their marks `about` a person.

        The ledger remembers it, so that a restore neither brings them back nor runs their files again.
        """
        bookkeeping |= {"wipe_due": True, "event_count": self.bookkeeping.event_count - len(deleted)}
        with self._writing(bookkeeping) as db:
            db.executemany("DELETE FROM events WHERE seq = ?", [(event.seq,) for event in deleted])
            for event in rewritten:
                row = bool(getattr(event, "source", "")), encode(event), event.seq
                db.execute("UPDATE events SET has_source = ?, body = ? WHERE seq = ?", row)
                query = "DELETE FROM marks WHERE seq = ? AND (decision != '' OR person_id = ?) RETURNING kind"
                kinds = [kind for (kind,) in db.execute(query, (event.seq, about))]
                insert_marks(db, event, max(kinds, default=kind_of(event)))
            removed = [("result", event) for event in deleted if isinstance(event, Result)]
            removed += [("file name", event) for event in rewritten if isinstance(event, Result) and not event.source]
            rows = [(what, frame_digest(result.source_id, result.frame_id)) for what, result in removed]
            db.executemany("UPDATE ledger SET removed = ? WHERE digest = ?", rows)
        self.damaged -= {event.seq for event in [*deleted, *rewritten]}

    def removals(self) -> list[tuple[bytes, Removed]]:
        """The digests of the frames whose results were deleted or lost their file names."""
        return self.rows("SELECT digest, removed FROM ledger INDEXED BY ledger_removed WHERE removed IS NOT NULL")

    def adopt_removals(self, removals: Sequence[tuple[bytes, Removed]]) -> list[tuple[Event, Removed]]:
        """Enter another journal's `removals` in the ledger. Gives the results here that they apply to."""
        query = """INSERT INTO ledger (digest, outcome, removed) VALUES (?, 'done', ?)
            ON CONFLICT DO UPDATE SET removed = excluded.removed RETURNING seq, removed"""
        with self._writing({}) as db:
            rows = [db.execute(query, removal).fetchall()[0] for removal in removals]
        return [(event, what) for seq, what in rows if seq is not None and (event := self.event(seq))]

    def expire(self, seqs: Sequence[int], **bookkeeping: Any) -> None:
        """Delete events that retention no longer keeps."""
        bookkeeping["event_count"] = self.bookkeeping.event_count - len(seqs)
        with self._writing(bookkeeping) as db:
            db.executemany("DELETE FROM events WHERE seq = ?", [(seq,) for seq in seqs])
        self.damaged -= set(seqs)

    def correct_times(self, later_than: float, to: float) -> None:
        """Give events that a wrong clock stamped the time that searches and retention go by. Their `time` stays."""
        with self._writing({}) as db:
            db.execute("UPDATE events SET time = ? WHERE time > ?", (to, later_than))

    def wipe(self) -> Iterator[bool]:
        """Overwrite what deleted events have left in the file and its log, a part at each step.

        A step gives False if it could do nothing because a reader, such as a backup, holds the log. Events may be
        appended between steps. None may be deleted, since that can move a page to a part that is already done.
        """
        page = 0
        while True:
            with self._holding_file_still() as is_still:
                finished = is_still and self._zero_unused_space(page, _PAGES_PER_WIPE)
            if finished:
                self.note(wipe_due=False)
                return
            if is_still:
                page += _PAGES_PER_WIPE
            yield is_still

    def become(self, other: Database, progress: Callable[[], None]) -> None:
        super().become(other, progress)
        self._load_notes()

    def _insert(self, event: Event) -> None:
        row = event.seq, event.time, bool(getattr(event, "source", "")), encode(event)
        self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)
        insert_marks(self._db, event, kind_of(event))
        change_kind = "UPDATE marks SET kind = ? WHERE seq = ? AND kind = ?"
        if isinstance(event, Result) and event.replaces is not None:
            self._db.execute(change_kind, (Kind.REPLACED_SCAN.value, event.replaces, Kind.SCAN.value))
        elif isinstance(event, Left) and event.visit:
            self._db.execute(change_kind, (Kind.BEST_FRAME.value, event.visit.best_seq, Kind.FRAME.value))

    def _load_notes(self) -> None:
        self.damaged: set[int] = set()
        self._saved: dict[str, bytes] = dict(self.rows("SELECT key, CAST(value AS BLOB) FROM notes"))
        self.bookkeeping = self._noted(Bookkeeping)
        self.state = self._noted(StationState)

    def _noted(self, kind: type[Noted]) -> Noted:
        with self.explained():
            try:
                noted = msgspec.convert({key: msgspec.json.decode(value) for key, value in self._saved.items()}, kind)
            except msgspec.DecodeError as error:
                raise sqlite3.DatabaseError(f"its notes cannot be read: {error}") from error
        return noted

    def _unsaved(self, noted: Bookkeeping | StationState) -> dict[str, bytes]:
        encoded = {key: encode(value) for key, value in asdict(noted).items()}
        return {key: value for key, value in encoded.items() if value != self._saved.get(key)}

    @contextmanager
    def _writing(
        self, bookkeeping: Mapping[str, Any], synced: bool = True, with_state: bool = False
    ) -> Iterator[sqlite3.Connection]:
        if synced != self._syncing:
            self.rows(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self._syncing = synced
        unsaved = {key: encode(value) for key, value in bookkeeping.items()}
        with self.transaction(write=True) as db:
            yield db
            unsaved |= self._unsaved(self.state) if with_state else {}
            db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", unsaved.items())
        self._saved |= unsaved
        self.bookkeeping = replace(self.bookkeeping, **bookkeeping)
