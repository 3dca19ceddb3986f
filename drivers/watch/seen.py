"""Which version of each file was taken last, so that a restart does not read a whole archive again.

This only saves work: the bus's ledger is what keeps a version from getting two results. Paths are kept as digests.
"""

import hashlib
import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from nasion.drivers.watch.finder import Version
from nasion.pipeline.support.ownership import make_private_file

_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, size, modified_ns, changed_ns, checksum, unsettled_as TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS station (only INTEGER PRIMARY KEY, journal_id, retries);
-- Their copies may not have survived, so they are taken again.
DELETE FROM files WHERE unsettled_as IS NOT NULL;
"""


class Seen:
    def __init__(self, file: Path) -> None:
        try:
            make_private_file(file)
            self._db = _open(str(file))
        except (sqlite3.DatabaseError, OSError):
            # On a full or damaged disk the work is done again, rather than not at all.
            self._db = _open(":memory:")

    def last(self, name: str) -> tuple[Version, int] | None:
        """The version and its checksum."""
        row = self._db.execute("SELECT * FROM files WHERE path = ?", (_digest(name),)).fetchone()
        return (Version(row[1], int(row[2]), int(row[3])), row[4]) if row else None

    def note(self, name: str, version: Version, checksum: int, unsettled_as: str | None = None) -> None:
        # As text, since a file's time can lie beyond SQLite's integers.
        values = _digest(name), version.size, str(version.modified_ns), str(version.changed_ns), checksum, unsettled_as
        self._write("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", *values)

    def note_same(self, name: str, version: Version) -> None:
        query = "UPDATE files SET modified_ns = ?, changed_ns = ? WHERE path = ?"
        self._write(query, str(version.modified_ns), str(version.changed_ns), _digest(name))

    def settle(self, name: str, frame_id: str) -> None:
        self._write("UPDATE files SET unsettled_as = NULL WHERE path = ? AND unsettled_as = ?", _digest(name), frame_id)

    def withdraw(self, name: str, frame_id: str) -> None:
        self._write("DELETE FROM files WHERE path = ? AND unsettled_as = ?", _digest(name), frame_id)

    def clear(self) -> None:
        self._write("DELETE FROM files WHERE unsettled_as IS NULL")

    def station(self) -> tuple[str, int] | None:
        row = self._db.execute("SELECT journal_id, retries FROM station").fetchone()
        return (row[0], row[1]) if row else None

    def note_station(self, journal_id: str, retries: int) -> None:
        self._write("INSERT OR REPLACE INTO station VALUES (1, ?, ?)", journal_id, retries)

    def close(self) -> None:
        self._db.close()

    def _write(self, query: str, *values: Any) -> None:
        with suppress(sqlite3.OperationalError):
            self._db.execute(query, values)


def _open(target: str) -> sqlite3.Connection:
    db = sqlite3.connect(target, isolation_level=None, check_same_thread=False)
    db.executescript(_SCHEMA)
    return db


def _digest(name: str) -> bytes:
    return hashlib.blake2b(os.fsencode(name), digest_size=16).digest()
