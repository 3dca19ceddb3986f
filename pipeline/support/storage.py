"""The SQLite file under a gallery or a journal: creating, upgrading, checking, replacing and wiping it."""

import fcntl
import os
import sqlite3
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Self

import msgspec

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.ownership import make_private_file, make_private_folder

Migration = Callable[[sqlite3.Connection], None]
SET_ASIDE_PATTERN = "*.damaged-[0-9]*"
_SMALLEST_BYTES = 512
_PAGES_PER_READ = 256
# The first byte of a b-tree page gives its type, and so the size of its header.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_CELL_COUNT_AND_START = struct.Struct(">3xHH")
_DAMAGE_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_RESTORE_ADVICE = "restore a backup (`nasion restore`), or move the file away to start anew"


class StorageError(NasionError):
    """A database cannot be read or written. What was being written is not in it."""


class DamageError(StorageError):
    """Stored data is not what was written."""


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn SQLite's and the system's errors into messages that name the database."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{what} cannot be used: {error.strerror}") from error
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in _DAMAGE_CODES or str(error).startswith(("no such ", "unsupported file format")):
            raise DamageError(f"{what} cannot be used: it is damaged ({error}); {_RESTORE_ADVICE}") from error
        raise StorageError(f"{what} cannot be used: {error}") from error


class Database:
    """An open SQLite file. `migrations[n]` takes format version n to n + 1, and version 0 has no tables."""

    kind: str
    migrations: Sequence[Migration]
    pragmas: str
    lock_wait_s: float

    def __init__(self, file: Path) -> None:
        self.file = file
        self._lock = threading.RLock()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()
        self._descriptor.release()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, self.explained():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Make several statements all or nothing. A transaction that is opened inside another is part of it."""
        with self._lock, self.explained():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._db:
                yield self._db

    def explained(self) -> AbstractContextManager[None]:
        return explained(f"the {self.kind} {self.file}")

    def check_structure(self, progress: Callable[[], None] = lambda: None) -> None:
        """Read the whole file, and raise `DamageError` if its tables and indexes do not agree."""
        with self._lock, self.explained():
            self._db.execute("PRAGMA shrink_memory")
            self._db.set_progress_handler(progress, 1_000_000)
            try:
                ((finding,),) = self.rows("PRAGMA integrity_check(1)")
            finally:
                self._db.set_progress_handler(None, 0)
            if finding != "ok":
                raise sqlite3.DatabaseError(finding.splitlines()[-1])

    def backup(self, file: Path) -> None:
        """Write a consistent copy, also while others edit."""
        with self._lock, self.explained():
            make_private_file(file)
            with closing(sqlite3.connect(file)) as copy:
                self._db.backup(copy)

    def become(self, other: "Database", progress: Callable[[], None]) -> None:
        """Replace the contents by those of another database, in one transaction."""
        with self._lock, self.explained():
            other._db.backup(self._db, pages=4096, progress=lambda *_: progress())

    def start_anew(self) -> Path:
        """Set a damaged file aside, and go on with an empty one. Gives the old file's new name."""
        self.close()
        aside = set_aside(self.file)
        self._open()
        return aside

    @contextmanager
    def _holding_file_still(self) -> Iterator[bool]:
        """A transaction during which no other connection can write to the file. Gives False if that cannot be had now.

        The write lock alone is not enough, since anybody may copy a write-ahead log into the file without it. So the
        log has to be empty too, which a reader, such as a backup, can prevent.
        """
        with self._lock, self.explained():
            if self._has_log():
                self.rows("PRAGMA busy_timeout = 0")
                try:
                    self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    self.rows(f"PRAGMA busy_timeout = {self.lock_wait_s * 1000:.0f}")
            if self._has_log():
                yield False
                return
            with self.transaction(write=True):
                # Somebody may have written just before the lock was taken.
                yield not self._has_log()

    def _has_log(self) -> bool:
        log = _side_files(self.file.resolve())[0]
        return log.exists() and log.stat().st_size > 0

    def _zero_unused_space(self, first_page: int, count: int) -> bool:
        """Overwrite the unused middle of some b-tree pages. True if the file has no later pages.

        `secure_delete` zeroes a deleted row, but not the copies that were left there when the row moved between pages.
        `VACUUM` would remove them, but it stops the station and needs a second copy of the file. SQLite never reads
        these bytes, so an interrupted write is harmless. Call this only while `_holding_file_still`.
        """
        ((page_bytes,),) = self.rows("PRAGMA page_size")
        ((page_count,),) = self.rows("PRAGMA page_count")
        ((has_pointer_maps,),) = self.rows("PRAGMA auto_vacuum")
        # Other pages begin with a page number, high byte first, or in a pointer map with a byte of up to 5.
        highest_other_byte = max(page_count >> 24, 5 if has_pointer_maps else 0)
        descriptor = self._descriptor.number
        # The file's first page begins with the letter S, so it is passed over. It holds only the schema.
        for page in range(first_page, first_page + count, _PAGES_PER_READ):
            data = os.pread(descriptor, _PAGES_PER_READ * page_bytes, page * page_bytes)
            for index, page_type in enumerate(data[::page_bytes]):
                if page_type > highest_other_byte and page_type in _HEADER_BYTES:
                    at = index * page_bytes
                    cells, cells_start = _CELL_COUNT_AND_START.unpack_from(data, at)
                    start = at + _HEADER_BYTES[page_type] + 2 * cells
                    end = at + min(cells_start, page_bytes)
                    if start < end and not data.startswith(bytes(end - start), start):
                        # SQLite reads a page whose header is damaged, so the rows' own places are the last word.
                        places = struct.unpack_from(f">{cells}H", data, start - 2 * cells)
                        if at + min(places, default=page_bytes) >= end:
                            os.pwrite(descriptor, bytes(end - start), page * page_bytes + start)
            if not data:
                break
        # Cached pages still hold the old bytes, and would bring them back when they are next written.
        self._db.execute("PRAGMA shrink_memory")
        finished = (first_page + count) * page_bytes >= os.fstat(descriptor).st_size
        if finished:
            os.fdatasync(descriptor)
        return finished

    def _open(self) -> None:
        with self.explained():
            if not self.file.exists():
                self._create()
            # This comes before connecting, so that a file which replaces it meanwhile is never taken for SQLite's.
            status = self.file.stat()
            if status.st_size < _SMALLEST_BYTES:
                raise sqlite3.DatabaseError(f"it has been cut to {status.st_size} bytes")
            self._db = sqlite3.connect(self.file, self.lock_wait_s, isolation_level=None, check_same_thread=False)
            self._descriptor = _Descriptor(self.file, status)
            try:
                version = self._version()
                # Temporary tables stay in memory, since the system's temporary folder is no place for faces.
                self._db.executescript(
                    f"PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; {self.pragmas}"
                )
                if version < len(self.migrations):
                    with self.transaction(write=True) as db:
                        self._migrate(db, self._version())
            except BaseException:
                self.close()
                raise

    def _create(self) -> None:
        """The file appears with its tables or not at all, so an empty one can only be damage."""
        make_private_folder(self.file.parent)
        draft = self.file.with_name(f".{self.file.name}.new")
        folder = os.open(self.file.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if self.file.exists():
                return
            make_private_file(draft)
            with closing(sqlite3.connect(":memory:", isolation_level=None)) as db, draft.open("wb") as file:
                self._migrate(db, 0)
                file.write(db.serialize())
                file.flush()
                os.fsync(file.fileno())
            # SQLite would apply a log that a deleted file left behind to the new one.
            for log in _side_files(self.file):
                log.unlink(missing_ok=True)
            draft.replace(self.file)
        finally:
            os.close(folder)

    def _migrate(self, db: sqlite3.Connection, version: int) -> None:
        try:
            for migration in self.migrations[version:]:
                migration(db)
        except (msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise sqlite3.DatabaseError(f"it cannot be upgraded: {error}") from error
        db.execute(f"PRAGMA user_version = {len(self.migrations)}")

    def _version(self) -> int:
        version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self.migrations):
            raise NasionError(f"{self.file} has format version {version}, from a newer nasion: upgrade to open it")
        if version < 1:
            raise sqlite3.DatabaseError(f"it is not a {self.kind} of nasion's")
        return version


def set_aside(file: Path) -> Path:
    """Rename a damaged database that nobody has open, with its logs. Gives its new name."""
    aside = file.with_name(f"{file.name}.damaged-{time.time_ns() // 1_000_000}")
    with explained(str(file)):
        for old, new in zip([file, *_side_files(file)], [aside, *_side_files(aside)], strict=True):
            if old.exists():
                old.replace(new)
    return aside


def _side_files(file: Path) -> list[Path]:
    return [file.with_name(file.name + suffix) for suffix in ("-wal", "-shm", "-journal")]


class _Descriptor:
    """A descriptor of a database's file, shared by all the connections to it in this process.

    Closing any descriptor of a file drops the whole process's POSIX locks on it. So this one closes only after the
    last connection has. It knows only of `Database` objects, so a process that wipes must open the file no other way.
    """

    _numbers: dict[tuple[int, int], int] = {}  # noqa: RUF012
    _users: Counter[tuple[int, int]] = Counter()  # noqa: RUF012
    _lock = threading.Lock()

    def __init__(self, file: Path, status: os.stat_result) -> None:
        self._file = file
        self._released = False
        self._key = status.st_dev, status.st_ino
        with self._lock:
            self._users[self._key] += 1

    @property
    def number(self) -> int:
        with self._lock:
            if self._key not in self._numbers:
                status = self._file.stat()
                if (status.st_dev, status.st_ino) != self._key:
                    raise StorageError(f"{self._file} was replaced while it was in use")
                self._numbers[self._key] = os.open(self._file, os.O_RDWR)
            return self._numbers[self._key]

    def release(self) -> None:
        with self._lock:
            if self._released:
                return
            self._released = True
            self._users[self._key] -= 1
            if not self._users[self._key] and self._key in self._numbers:
                os.close(self._numbers.pop(self._key))
