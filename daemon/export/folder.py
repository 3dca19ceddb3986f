"""An export's folder: its files, and the records by which a later run knows what is in it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from nasion.daemon.export.job import OUTPUTS, Measured, ScanFiles
from nasion.daemon.storage.json_files import write_private
from nasion.daemon.storage.state_folder import exclusive
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors, natural_key
from nasion.pipeline.support.packing import from_msgpack, to_msgpack

TABLE = "faces.csv"
SHEET = "index.html"
MERGED = "merged"
RECORDS = ".nasion"
FORMAT_VERSION = 1
# Everything that an export writes in its folder.
CONTENTS = (*OUTPUTS, MERGED, TABLE, SHEET, RECORDS)


class Origin(Struct, frozen=True):
    """Where an exported scan came from. Paths are bytes, since a file's name need not be valid text.

    `shown` is the file's name for people to read. `folder` is the folder that it was found under, and is empty for
    a sitting's scan. `stamp` is its size and time, and `key` a digest of all that its exported files depend on.
    """

    path: bytes
    shown: str
    folder: bytes
    person: str | None
    shot: str | None
    stamp: tuple[int, int]
    key: str

    @property
    def place(self) -> Path:
        return Path(os.fsdecode(self.path))


class Record(Struct, frozen=True):
    """One scan whose files are all in the folder, under this `name`."""

    name: str
    origin: Origin
    measured: Measured
    version: int = FORMAT_VERSION


class _Versioned(Struct):
    version: int


class ExportFolder:
    """The folder of an export, with its `records` by name. `open_folder` gives one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[str, Record] = {}
        for file in (path / RECORDS).glob("[!.]*.record"):
            with file_errors(file):
                packed = file.read_bytes()
            if record := _unpacked(packed, file):
                self.records[record.name] = record

    def in_order(self) -> list[Record]:
        return [self.records[name] for name in sorted(self.records, key=natural_key)]

    def file(self, kind: str, name: str) -> Path:
        """A scan's file in one of the `OUTPUTS`."""
        return self.path / kind / f"{name}{OUTPUTS[kind]}"

    def is_complete(self, name: str) -> bool:
        return all(self.file(kind, name).is_file() for kind in OUTPUTS)

    def add(self, name: str, origin: Origin, files: ScanFiles) -> None:
        """Write a scan's files. Its record comes last, so that a run which is stopped half-way does the scan again."""
        for kind, content in files.contents.items():
            write_private(self.file(kind, name), content)
        self.save(Record(name, origin, files.measured))

    def save(self, record: Record) -> None:
        write_private(self._record_file(record.name), to_msgpack(record))
        self.records[record.name] = record

    def remove(self, name: str) -> None:
        """Delete a scan's files, and then its record."""
        for file in (*(self.file(kind, name) for kind in OUTPUTS), self._record_file(name)):
            with file_errors(file, "cannot be deleted"):
                file.unlink(missing_ok=True)
        del self.records[name]

    def _record_file(self, name: str) -> Path:
        return self.path / RECORDS / f"{name}.record"


@contextmanager
def open_folder(path: Path) -> Iterator[ExportFolder]:
    """Create or reopen an export's folder, for this process alone. Files that no export wrote are never replaced."""
    with file_errors(path, "an export cannot be written there"):
        if not (path / RECORDS).is_dir() and (others := [name for name in CONTENTS if (path / name).exists()]):
            raise NasionError(f"{path} already holds {others[0]}, which is not from an export: choose another folder")
    with exclusive(path / RECORDS / "lock", f"another export is writing to {path}", 0):
        # A run that was killed may have left the draft of a file, which has a hidden name.
        for kind, suffix in (*OUTPUTS.items(), (MERGED, ".ply"), (RECORDS, ".record")):
            for draft in (path / kind).glob(f".*{suffix}.[0-9]*"):
                with suppress(OSError):
                    draft.unlink()
        yield ExportFolder(path)


def _unpacked(packed: bytes, file: Path) -> Record | None:
    """A record, or None if it is damaged, so that its scan is exported again."""
    try:
        version = from_msgpack(packed, _Versioned).version
        record = from_msgpack(packed, Record) if version <= FORMAT_VERSION else None
    except NasionError:
        return None
    if record is None:
        raise NasionError(f"{file}: written by a newer release of nasion (format {version})")
    return record if record.name == file.stem else None
