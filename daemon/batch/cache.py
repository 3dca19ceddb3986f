"""A file of per-scan results, so that a run which was stopped, or is made again, does only what is missing."""

import hashlib
import sqlite3
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Generic

from nasion.daemon.batch.results import FileResult, Value
from nasion.drivers.formats.companions import sidecars
from nasion.pipeline import models
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.ownership import make_private_file
from nasion.pipeline.support.packing import from_msgpack, to_msgpack

_APPLICATION_ID = int.from_bytes(b"nasW")


class ResultCache(Generic[Value]):
    """Keeps each scan's result in a file, for `--resume`.

    A result is reused while its scan, the scan's companions, the `job` and the installed models stay as they were.
    Refusals are not kept, since their cause may have been mended.
    """

    def __init__(self, file: Path, job: str, kind: type[Value]) -> None:
        self._file = file
        self._kind = kind
        self._job = repr((job, installed_version()))
        try:
            make_private_file(file)
            is_new = file.stat().st_size == 0
            self._db = sqlite3.connect(file, timeout=60, isolation_level=None)
            if is_new:
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            if self._db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise sqlite3.DatabaseError("it holds something else")
            self._db.executescript("""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, packed BLOB NOT NULL)""")
        except (OSError, sqlite3.DatabaseError) as error:
            raise self._unusable(error) from error

    def close(self) -> None:
        self._db.close()

    def completed(
        self, sources: Sequence[str], compute: Callable[[list[str]], Generator[FileResult[Value], None, None]]
    ) -> Generator[FileResult[Value], None, None]:
        """Every source's result, in order: from the file if it is there, and otherwise from `compute`."""
        try:
            keys = [self._key(source) for source in sources]
            kept = set(self._db.execute("SELECT key FROM results"))
            with closing(compute([s for s, key in zip(sources, keys, strict=True) if key not in kept])) as computed:
                for source, key in zip(sources, keys, strict=True):
                    if key in kept:
                        (packed,) = self._db.execute("SELECT packed FROM results WHERE key = ?", key).fetchone()
                        yield FileResult(source, value=from_msgpack(packed, self._kind))
                        continue
                    result = next(computed)
                    if result.error is None and key:
                        self._db.execute(
                            "INSERT OR REPLACE INTO results VALUES (?, ?)", (*key, to_msgpack(result.value))
                        )
                    yield result
        except sqlite3.DatabaseError as error:
            raise self._unusable(error) from error

    def _key(self, source: str) -> tuple[bytes, ...]:
        """What a scan's result is stored under, as query parameters; empty if the scan cannot be opened."""
        try:
            versions = scan_version(Path(source))
        except (OSError, NasionError):
            return ()
        return (hashlib.sha256(ascii((self._job, versions)).encode()).digest(),)

    def _unusable(self, error: Exception) -> NasionError:
        return NasionError(f"finished work cannot be kept in {self._file}: {error}")


def installed_version() -> str:
    """Text that changes when nasion or one of its shipped models does."""
    return repr((version("nasion"), [file_version(file) for file in sorted(models.FOLDER.glob("*.npz"))]))


def scan_version(scan: Path) -> list[tuple[str, int, int]]:
    """Values that change when a scan or one of its companions is edited, added or removed."""
    return [file_version(file) for file in (scan, *sidecars(scan))]


def file_version(file: Path) -> tuple[str, int, int]:
    """A file's full path, size and time of last change."""
    status = file.stat()
    return str(file.absolute()), status.st_size, status.st_mtime_ns
