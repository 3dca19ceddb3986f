"""What the driver remembers of a folder across restarts, in `seen.sqlite`.

It saves reading a whole archive again, and tells a new scan from a copy or a later part of an earlier one. No result
depends on it: the bus's ledger of frame ids keeps a scan from getting two. File names are stored only as digests.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import structlog

from nasion.drivers.watch.version import Version, digest
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.ownership import make_private_file

log = structlog.get_logger()
T = TypeVar("T")
FORMAT_VERSION = 2

# Times are stored as text, since a file's time in nanoseconds can lie beyond SQLite's integers.
_VERSION_1 = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, size, modified_ns, changed_ns, checksum, unsettled_as TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS station (only INTEGER PRIMARY KEY, journal_id, retries);
"""
_TO_VERSION_2 = """
BEGIN;
ALTER TABLE files ADD COLUMN settled NOT NULL DEFAULT 1;
ALTER TABLE files ADD COLUMN rejected NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN details;
UPDATE files SET settled = 0 WHERE unsettled_as IS NOT NULL;
ALTER TABLE files RENAME COLUMN unsettled_as TO frame_id;
CREATE TABLE contents (size, checksum, path, modified_ns, made_at, PRIMARY KEY (size, checksum, path)) WITHOUT ROWID;
INSERT INTO contents SELECT size, checksum, path, modified_ns, modified_ns / 1e9 FROM files;
CREATE TABLE learned (name TEXT PRIMARY KEY, value);
PRAGMA user_version = 2;
COMMIT;
"""


class Details(msgspec.Struct, omit_defaults=True):
    """What is needed to offer a scan again, or to relate the next scan of the same name to it.

    `companions` mark the scan's own companion files, and `stale` those of them that an earlier scan left behind.
    """

    made_at: float
    replaces: str | None = None
    former_id: str | None = None
    companions: frozenset[str] = frozenset()
    stale: frozenset[str] = frozenset()


class Record(msgspec.Struct):
    """The scan that was last taken under a name. It is `settled` once the station has its result."""

    version: Version
    checksum: int
    frame_id: str
    details: Details
    settled: bool = False
    rejected: bool = False


class EarlierFile(msgspec.Struct):
    """An earlier file with certain bytes: whether it had the name in question, its date, and when it was made."""

    same_name: bool
    modified_ns: int
    made_at: float


class Seen:
    """The database of the files that a source has taken.

    A damaged file is started afresh, and a full disk only makes it forget. Either way files are read again.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._db = self._open()

    def last(self, name: str) -> Record | None:
        query = "SELECT size, modified_ns, changed_ns, checksum, frame_id, details, settled, rejected FROM files"
        for size, modified_ns, changed_ns, checksum, frame_id, stored, *state in self._run(
            f"{query} WHERE path = ?", _path(name)
        ):
            with suppress(TypeError, ValueError):
                version = Version(int(size), int(modified_ns), int(changed_ns))
                details = msgspec.json.decode(stored, type=Details) if stored else Details(version.date)
                frame_id = frame_id or former_frame_id(name, version, checksum)
                return Record(version, checksum, frame_id, details, *map(bool, state))
        return None

    def note(self, name: str, record: Record) -> None:
        version = record.version
        self._run(
            "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            _path(name),
            version.size,
            str(version.modified_ns),
            str(version.changed_ns),
            record.checksum,
            record.frame_id,
            record.settled,
            record.rejected,
            msgspec.json.encode(record.details),
        )
        self._run(
            "INSERT INTO contents VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET modified_ns = excluded.modified_ns",
            version.size,
            record.checksum,
            _path(name),
            str(version.modified_ns),
            record.details.made_at,
        )

    def settle(self, name: str, frame_id: str, rejected: bool) -> None:
        query = "UPDATE files SET settled = 1, rejected = ? WHERE path = ? AND frame_id = ?"
        self._run(query, rejected, _path(name), frame_id)

    def unsettle_all(self) -> None:
        """Have every scan offered again under the id that it had."""
        self._run("UPDATE files SET settled = 0")

    def rejected_among(self, names: Iterable[str]) -> list[str]:
        paths = {path for (path,) in self._run("SELECT path FROM files WHERE rejected AND settled")}
        return [name for name in names if _path(name) in paths] if paths else []

    def with_same_bytes(self, name: str, size: int, checksum: int) -> list[EarlierFile]:
        """The files that had these bytes, under any name."""
        query = "SELECT path = ?, modified_ns, made_at FROM contents WHERE size = ? AND checksum = ?"
        with suppress(TypeError, ValueError):
            rows = self._run(query, _path(name), size, checksum)
            return [EarlierFile(bool(same), int(modified_ns), float(made_at)) for same, modified_ns, made_at in rows]
        return []

    def learned(self, name: str, kind: type[T]) -> T | None:
        """Something that the driver has learned about the scanner's software."""
        for (value,) in self._run("SELECT value FROM learned WHERE name = ?", name):
            with suppress(TypeError, ValueError):
                return msgspec.json.decode(value, type=kind)
        return None

    def learn(self, name: str, value: object) -> None:
        self._run("INSERT OR REPLACE INTO learned VALUES (?, ?)", name, msgspec.json.encode(value))

    def station(self) -> tuple[str, int] | None:
        """The station's journal id and count of retries, as last noted."""
        return next(iter(self._run("SELECT journal_id, retries FROM station")), None)

    def note_station(self, journal_id: str, retries: int) -> None:
        self._run("INSERT OR REPLACE INTO station VALUES (1, ?, ?)", journal_id, retries)

    def close(self) -> None:
        self._db.close()

    def _run(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            if _is_damage(error):
                self._db.close()
                self._discard(error)
                self._db = self._open()
                return self._run(query, *values)
            return []

    def _open(self) -> sqlite3.Connection:
        for _ in range(2):
            try:
                make_private_file(self._file)
                return _connect(str(self._file))
            except (sqlite3.DatabaseError, OSError) as error:
                if _is_damage(error):
                    self._discard(error)
        return _connect(":memory:")

    def _discard(self, error: Exception) -> None:
        log.warning("the list of files seen is damaged, and is started afresh", file=str(self._file), cause=str(error))
        for suffix in "", "-wal", "-shm":
            Path(f"{self._file}{suffix}").unlink(missing_ok=True)


def former_frame_id(name: str, version: Version, checksum: int) -> str:
    """The frame id that format 1 gave a file, and that journals and backups from then still hold."""
    return digest(name, *version, checksum, "")


def _connect(target: str) -> sqlite3.Connection:
    db = sqlite3.connect(target, isolation_level=None, check_same_thread=False)
    try:
        (written,) = db.execute("PRAGMA user_version").fetchone()
        if written > FORMAT_VERSION:
            raise NasionError(f"{target} has format version {written}, from a newer nasion: upgrade to open it")
        db.executescript(_VERSION_1)
        if written < FORMAT_VERSION:
            db.executescript(_TO_VERSION_2)
    except BaseException:
        db.close()
        raise
    return db


def _is_damage(error: Exception) -> bool:
    """Whether an error is about the file's content, and not about a disk that is full or failing."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _path(name: str) -> bytes:
    return hashlib.blake2b(os.fsencode(name), digest_size=16).digest()
