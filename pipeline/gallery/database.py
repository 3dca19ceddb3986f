"""The gallery's SQLite file: its tables, its log of edits, and the record of forgettings that are not finished."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from isal.isal_zlib import crc32
from msgspec import Struct

from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.gallery.spelling import Spellings
from nasion.pipeline.support.storage import Database, StorageError, explained

FILE_NAME = "gallery.sqlite"
# A station that does not follow a forgetting for this long no longer gets the digests of the name.
SPELLINGS_KEPT_S = 30 * 86400
# Stands for the station of a gallery of format 1, until that station has made itself known.
_UNKNOWN_STATION = ""
_ALL_PAGES = 1 << 32
_LAST = 2**62

ChangeKind = Literal[
    "enrolled", "renamed", "sample_removed", "forgotten", "calibrated", "restored", "sample_damaged", "dropped"
]
# The kinds that an operator makes to one person, and that subscribers hear of.
PERSON_EDITS = "enrolled", "renamed", "sample_removed", "forgotten"


class Change(Struct, frozen=True):
    """One edit of the gallery, with who made it and when, in seconds since 1970."""

    number: int
    kind: ChangeKind
    person_id: str | None
    by: str
    time: float
    sample_id: int | None = None
    # Of an enrolment: whether it made the person, and the gates that it was forced past.
    new_person: bool = False
    overridden: list[str] = []
    # Of a rename, or of somebody whom a restore dropped. It goes when the person is forgotten.
    old_name: str | None = None


def _to_version_1(db: sqlite3.Connection) -> None:
    for statement in (
        """CREATE TABLE changes (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, person_id TEXT,
            made_by TEXT NOT NULL, time REAL NOT NULL)""",
        "CREATE TABLE people (id TEXT PRIMARY KEY, name TEXT NOT NULL, name_key TEXT NOT NULL UNIQUE)",
        """CREATE TABLE samples (
            id INTEGER PRIMARY KEY AUTOINCREMENT, person_id TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
            enrolled_at TEXT NOT NULL, quality REAL NOT NULL, origin TEXT NOT NULL, digest BLOB NOT NULL,
            surface BLOB NOT NULL, UNIQUE (person_id, digest))""",
        "CREATE TABLE calibrations (method TEXT PRIMARY KEY, packed BLOB NOT NULL)",
    ):
        db.execute(statement)


def _to_version_2(db: sqlite3.Connection) -> None:
    """Add checksums and the log's details. Cached templates of version 1 have no checksums, so they are dropped."""
    db.create_function("crc32", 1, crc32)
    for statement in (
        "DROP TABLE IF EXISTS templates",
        "DROP TABLE IF EXISTS person_references",
        """CREATE TABLE templates (
            sample_id INTEGER NOT NULL REFERENCES samples ON DELETE CASCADE, method TEXT NOT NULL,
            model_id TEXT NOT NULL, checksum INTEGER NOT NULL, vector BLOB NOT NULL,
            PRIMARY KEY (sample_id, method, model_id))""",
        """CREATE TABLE person_references (
            person_id TEXT NOT NULL REFERENCES people ON DELETE CASCADE, method TEXT NOT NULL,
            model_id TEXT NOT NULL, checksum INTEGER NOT NULL, vector BLOB NOT NULL,
            PRIMARY KEY (person_id, method, model_id))""",
        "CREATE INDEX references_by_model ON person_references (method, model_id, person_id)",
        """CREATE TABLE sample_marks (
            sample_id INTEGER NOT NULL REFERENCES samples ON DELETE CASCADE, mark TEXT NOT NULL,
            PRIMARY KEY (sample_id, mark)) WITHOUT ROWID""",
        "ALTER TABLE calibrations ADD checksum INTEGER",
        "UPDATE calibrations SET checksum = crc32(CAST(packed AS BLOB))",
        "ALTER TABLE changes ADD sample_id INTEGER",
        "ALTER TABLE changes ADD new_person INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE changes ADD overridden TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE changes ADD old_name TEXT",
        # Of a forgetting: the newest number among the person's edits, which it erased from the log.
        "ALTER TABLE changes ADD last_erased INTEGER",
        "CREATE INDEX changes_by_person ON changes (person_id)",
        """UPDATE changes SET new_person = 1
            WHERE number IN (SELECT min(number) FROM changes WHERE kind = 'enrolled' GROUP BY person_id)""",
        "CREATE TABLE stations (path BLOB PRIMARY KEY, followed INTEGER NOT NULL)",
        f"INSERT INTO stations SELECT CAST('{_UNKNOWN_STATION}' AS BLOB), 0 FROM people LIMIT 1",
        "CREATE TABLE forgetting (number INTEGER PRIMARY KEY, person_id TEXT NOT NULL, spellings BLOB NOT NULL)",
        "CREATE TABLE wipe_due (only INTEGER PRIMARY KEY)",
    ):
        db.execute(statement)


class GalleryDatabase(Database):
    """The gallery's SQLite file and its log of edits.

    Any number of processes and threads may use one file. It has no write-ahead log, where names would linger.
    """

    kind = "gallery"
    migrations = _to_version_1, _to_version_2
    pragmas = ""
    lock_wait_s = 120.0

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder = Path(folder)
        file = self.folder / FILE_NAME
        with explained(f"the gallery {file}"):
            if not (create or file.exists()):
                raise NasionError(f"there is no gallery in {self.folder} (`nasion enroll` starts one)")
        super().__init__(file)

    # The log of edits

    @property
    def number(self) -> int:
        """The number of the latest edit, by whichever process."""
        return int(self.rows("SELECT coalesce(max(number), 0) FROM changes")[0][0])

    def changes(self, after: int = 0) -> list[Change]:
        """The edits since a `number`, oldest first."""
        return self._changes("number > ? ORDER BY number", after)

    def log(self, before: int | None = None, limit: int = 50, person_id: str | None = None) -> list[Change]:
        """A page of the edits to people that are numbered below `before`, newest first."""
        terms = ["number < ?", f"kind IN {PERSON_EDITS}"]
        values: list[object] = [_LAST if before is None else before]
        if person_id is not None:
            terms.append("person_id = ?")
            values.append(person_id)
        return self._changes(f"{' AND '.join(terms)} ORDER BY number DESC LIMIT ?", *values, limit)

    def has_change(self, number: int) -> bool:
        """Whether the log has that edit. It has not once an older backup or another gallery replaces the file."""
        query = "SELECT 1 FROM changes WHERE number >= ?1 AND ?1 IN (number, last_erased) LIMIT 1"
        return bool(self.rows(query, number))

    def record_restore(self, by: str, replaced_number: int) -> None:
        """Log that this copy takes the place of a gallery that had reached `replaced_number`."""
        with self.transaction(write=True):
            self._record("restored", None, by, above=replaced_number)

    # Forgetting

    def forgotten(self) -> dict[str, str]:
        """Who forgot each of the people who were ever forgotten, by person id."""
        return dict(self.rows("SELECT person_id, made_by FROM changes WHERE kind = 'forgotten'"))

    def unfinished_forgettings(self) -> dict[str, Spellings]:
        """Digests of forgotten people's names, by person id. They are kept until every station has used them."""
        rows = self.rows("SELECT person_id, CAST(spellings AS BLOB) FROM forgetting")
        try:
            return {person_id: msgspec.json.decode(spellings, type=Spellings) for person_id, spellings in rows}
        except msgspec.DecodeError as error:
            with self.explained():
                raise sqlite3.DatabaseError(f"a record of forgetting cannot be read: {error}") from error

    def stations(self) -> list[Path]:
        """The state folders of the stations that have used this gallery."""
        paths = [bytes(path).decode(errors="surrogateescape") for (path,) in self.rows("SELECT path FROM stations")]
        return [Path(path) for path in paths if path != _UNKNOWN_STATION]

    def set_stations(self, folders: Sequence[Path]) -> None:
        """Say which stations use this gallery, so that a forgetting can reach them all."""
        wanted = {_stored_path(folder) for folder in folders}
        if wanted == {path for (path,) in self.rows("SELECT path FROM stations")}:
            return
        with self.transaction(write=True) as db:
            known = {path for (path,) in db.execute("SELECT path FROM stations")}
            db.executemany("DELETE FROM stations WHERE path = ?", [(path,) for path in known - wanted])
            db.executemany("INSERT INTO stations VALUES (?, 0)", [(path,) for path in wanted - known])
            self._drop_used_spellings()

    def confirm_forgettings(self, station: Path, number: int) -> None:
        """Record that a station has dealt with everybody who was forgotten up to an edit's number."""
        with self.transaction(write=True) as db:
            db.execute("UPDATE stations SET followed = ? WHERE path = ?", (number, _stored_path(station)))
            self._drop_used_spellings()

    @property
    def wipe_due(self) -> bool:
        """Whether bytes of a forgotten person or of an erased calibration may still be in the file."""
        return bool(self.rows("SELECT 1 FROM wipe_due"))

    def wipe(self) -> None:
        """Overwrite those bytes, if there may be any. Others can go on reading meanwhile."""
        if not self.wipe_due:
            return
        with self._holding_file_still() as is_still:
            if not is_still:
                raise StorageError(f"another program keeps a write-ahead log of {self.file}, so it cannot be wiped")
            self._zero_unused_space(0, _ALL_PAGES)
            # This write also makes other connections drop their cached pages.
            self._db.execute("DELETE FROM wipe_due")

    def _record_forgetting(self, person_id: str, names: Sequence[str], by: str) -> None:
        ((last_erased,),) = self.rows("SELECT max(number) FROM changes WHERE person_id = ?", person_id)
        number = self._record("forgotten", person_id, by, last_erased=last_erased)
        self._db.execute("DELETE FROM changes WHERE person_id = ? AND number < ?", (person_id, number))
        if names and self.rows("SELECT 1 FROM stations"):
            row = number, person_id, msgspec.json.encode(Spellings.of(names))
            self._db.execute("INSERT INTO forgetting VALUES (?, ?, ?)", row)
        self._drop_used_spellings()
        self._order_wipe()

    def _drop_used_spellings(self) -> None:
        ((followed,),) = self.rows("SELECT coalesce(min(followed), ?) FROM stations", _LAST)
        expired = int((time.time() - SPELLINGS_KEPT_S) * 1000)
        if self._db.execute("DELETE FROM forgetting WHERE number <= ?", (max(followed, expired),)).rowcount:
            self._order_wipe()

    def _order_wipe(self) -> None:
        self._db.execute("INSERT OR IGNORE INTO wipe_due VALUES (1)")

    def _record(self, kind: ChangeKind, person_id: str | None, by: str, above: int = 0, **details: Any) -> int:
        # Numbers follow the clock, so a restored or a new gallery never repeats one that a station has seen.
        now = time.time()
        number = max(self.number + 1, above + 1, int(now * 1000))
        row: Mapping[str, object] = {
            "number": number,
            "kind": kind,
            "person_id": person_id,
            "made_by": printable(by),
            "time": now,
            **details,
        }
        self._db.execute(
            f"INSERT INTO changes ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
        )
        return number

    def _changes(self, condition: str, *values: object) -> list[Change]:
        return [
            Change(number, kind, person_id, by, at, sample_id, bool(new_person), overridden.split(), old_name)
            for number, kind, person_id, by, at, sample_id, new_person, overridden, old_name, _ in self.rows(
                f"SELECT * FROM changes WHERE {condition}", *values
            )
        ]


def _stored_path(folder: Path) -> bytes:
    return bytes(folder.resolve())
