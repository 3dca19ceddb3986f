"""The gallery's SQLite file: its tables, its format version and its transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct

from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.support.ownership import make_private_file
from nasion.pipeline.support.storage import explained

FILE_NAME = "gallery.sqlite"
FORMAT_VERSION = 1
LOCK_WAIT_S = 120

# `templates` and `person_references` are caches: each row can be computed again from `samples`.
_TABLES = (
    """CREATE TABLE changes (
        number INTEGER PRIMARY KEY, kind TEXT NOT NULL, person_id TEXT, made_by TEXT NOT NULL, time REAL NOT NULL)""",
    "CREATE TABLE people (id TEXT PRIMARY KEY, name TEXT NOT NULL, name_key TEXT NOT NULL UNIQUE)",
    """CREATE TABLE samples (
        id INTEGER PRIMARY KEY AUTOINCREMENT, person_id TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
        enrolled_at TEXT NOT NULL, quality REAL NOT NULL, origin TEXT NOT NULL, digest BLOB NOT NULL,
        surface BLOB NOT NULL, UNIQUE (person_id, digest))""",
    """CREATE TABLE templates (
        sample_id INTEGER NOT NULL REFERENCES samples ON DELETE CASCADE, method TEXT NOT NULL,
        model_id TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (sample_id, method))""",
    """CREATE TABLE person_references (
        person_id TEXT NOT NULL REFERENCES people ON DELETE CASCADE, method TEXT NOT NULL,
        model_id TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (person_id, method))""",
    "CREATE INDEX references_by_model ON person_references (method, model_id, person_id)",
    "CREATE TABLE calibrations (method TEXT PRIMARY KEY, packed BLOB NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


ChangeKind = Literal["enrolled", "renamed", "sample_removed", "forgotten", "calibrated"]


class Change(Struct, frozen=True):
    """One edit, by whom and when (Unix seconds). It names no enrolled person."""

    number: int
    kind: ChangeKind
    person_id: str | None
    by: str
    time: float


class GalleryDatabase:
    """Any number of processes and threads may use one file. It has no write-ahead log, where names would linger."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder = Path(folder)
        self.file = self.folder / FILE_NAME
        self._lock = threading.RLock()
        with self._explained():
            if create:
                make_private_file(self.file)
            elif not self.file.exists():
                raise NasionError(f"there is no gallery in {self.folder}: `nasion enroll` starts one")
            self._db = sqlite3.connect(self.file, LOCK_WAIT_S, isolation_level=None, check_same_thread=False)
            try:
                self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                self._check_format()
            except BaseException:
                self._db.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @property
    def number(self) -> int:
        """Rises with every edit, by whichever process."""
        with self.transaction() as db:
            return int(db.execute("SELECT coalesce(max(number), 0) FROM changes").fetchone()[0])

    def changes(self, after: int = 0) -> list[Change]:
        """The edits since a `number`, oldest first."""
        with self.transaction() as db:
            return [Change(*row) for row in db.execute("SELECT * FROM changes WHERE number > ? ORDER BY 1", (after,))]

    def backup(self, file: Path) -> None:
        """Write a consistent copy, also while others edit."""
        with self._lock, self._explained():
            make_private_file(file)
            with closing(sqlite3.connect(file)) as copy:
                self._db.backup(copy)

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. One that is opened inside another is part of it."""
        with self._lock, self._explained():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._db:
                yield self._db

    def _record(self, kind: ChangeKind, person_id: str | None, by: str) -> None:
        # Numbers follow the clock, so a restored or a new gallery never repeats one that a station has seen.
        now = time.time()
        number = max(self.number + 1, int(now * 1000))
        self._db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", (number, kind, person_id, printable(by), now))

    def _rewrite(self) -> None:
        """`secure_delete` misses the copies of rows that rebalancing left in pages. A rewrite holds live rows alone."""
        with self._lock, self._explained():
            self._db.execute("VACUUM")

    def _check_format(self) -> None:
        def version() -> int:
            return int(self._db.execute("PRAGMA user_version").fetchone()[0])

        if version() == 0:
            with self.transaction(write=True) as db:
                for statement in _TABLES if version() == 0 else ():
                    db.execute(statement)
        if version() > FORMAT_VERSION:
            raise NasionError(f"{self.file} has format version {version()}, from a newer nasion: upgrade to open it")

    def _explained(self) -> AbstractContextManager[None]:
        return explained(f"the gallery {self.file}")
