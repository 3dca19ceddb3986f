"""Private copies of scans that have no result yet, so that the next export under the same name cannot destroy them."""

import json
import os
import shutil
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nasion.drivers.capture import Origin, ScanFile, Unreadable
from nasion.pipeline.errors import NasionError

FORMAT_VERSION = 1
REJECTED_BYTES = 512 << 20
REJECTED_FILES = 1000
REJECTED_DAYS = 7
# Most copies are deleted within milliseconds, and need never reach the disk.
_SYNC_AFTER_S = 0.5


@dataclass
class Entry:
    """One version of one file. It is `final` once being cut short rejects it. With a `cause`, it could not be read."""

    name: str
    frame_id: str
    version: list[int]
    checksum: int
    taken_at: float
    origin: Origin
    final: bool = False
    cause: str | None = None
    sidecars: dict[str, int] = field(default_factory=dict)
    format: int = FORMAT_VERSION

    @property
    def size(self) -> int:
        return 0 if self.cause else self.version[0] + sum(self.sidecars.values())


class Spool:
    """A copy is a line of JSON, the file's bytes, then its sidecars'.

    One thread calls `next_ready` and `content`, and another does all the rest.
    """

    def __init__(self, folder: Path, largest_bytes: int, keep_free_bytes: int) -> None:
        self._waiting, self._rejected = folder / "waiting", folder / "rejected"
        self._largest_bytes, self._keep_free_bytes = largest_bytes, keep_free_bytes
        self.entries: dict[str, Entry] = {}
        self._bytes = 0
        self._uncopied: dict[str, ScanFile] = {}
        self._unsynced: dict[str, float] = {}
        self._ready: dict[bool, deque[Entry]] = {True: deque(), False: deque()}
        self._changed = threading.Condition()
        self._waiting.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in self._waiting.glob("*.part"):
            path.unlink()
        for entry in _entries_in(self._waiting):
            entry.origin = "backlog"
            self._admit(entry)

    @property
    def ready(self) -> int:
        return sum(map(len, self._ready.values()))

    def refusal(self, size: int) -> str | None:
        """Why a file has to wait in its own folder. An empty spool takes any, if need be without a copy."""
        if not self.entries:
            return None
        if self._bytes + size > self._largest_bytes:
            return "the spool is full, so new scans wait in their folder"
        return None if self._has_space(size) else "the disk is nearly full, so new scans wait in their folder"

    def add(self, entry: Entry, file: ScanFile) -> None:
        entry.sidecars = {name: len(data) for name, data in file.sidecars.items()}
        if self._has_space(entry.size) and _write(self._waiting / entry.frame_id, entry, file):
            self._unsynced[entry.frame_id] = time.monotonic() + _SYNC_AFTER_S
        else:
            self._uncopied[entry.frame_id] = file
        self._admit(entry)

    def offer(self, entry: Entry) -> None:
        with self._changed:
            self._ready[entry.origin == "live"].append(entry)
            self._changed.notify()

    def next_ready(self, timeout_s: float) -> Entry | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self.ready, timeout_s):
                return None
            return (self._ready[True] or self._ready[False]).popleft()

    def content(self, entry: Entry, units: str = "auto", view: str = "auto") -> ScanFile | Unreadable | None:
        """None if the copy did not survive, as after a power cut."""
        if entry.cause:
            return Unreadable(entry.cause)
        file = self._uncopied.get(entry.frame_id) or _read(self._waiting / entry.frame_id, entry)
        return file and ScanFile(file.data, file.sidecars, units, view)

    def remove(self, entry: Entry, keep_for_retry: bool = False) -> None:
        path = self._waiting / entry.frame_id
        del self.entries[entry.frame_id]
        self._bytes -= entry.size
        self._unsynced.pop(entry.frame_id, None)
        uncopied = self._uncopied.pop(entry.frame_id, None)
        if keep_for_retry:
            with suppress(OSError):
                self._rejected.mkdir(mode=0o700, exist_ok=True)
                if uncopied:
                    _write(path, entry, ScanFile(b""))
                path.replace(self._rejected / entry.frame_id)
            self.expire_rejected()
        path.unlink(missing_ok=True)

    def rejected(self) -> list[Entry]:
        return _entries_in(self._rejected)

    def rejected_file(self, entry: Entry) -> ScanFile | None:
        return None if entry.cause else _read(self._rejected / entry.frame_id, entry)

    def remove_rejected(self, entry: Entry) -> None:
        (self._rejected / entry.frame_id).unlink(missing_ok=True)

    def expire_rejected(self) -> None:
        too_old, total = time.time() - REJECTED_DAYS * 86400, 0
        with suppress(OSError):
            newest_first = sorted(((p.stat(), p) for p in self._rejected.iterdir()), key=lambda f: -f[0].st_mtime)
            for count, (status, path) in enumerate(newest_first):
                total += status.st_size
                if count >= REJECTED_FILES or total > REJECTED_BYTES or status.st_mtime < too_old:
                    path.unlink()

    def sync_one(self) -> bool:
        """Put a copy that has had to wait beyond the reach of a power cut. False if none is due."""
        frame_id, due = next(iter(self._unsynced.items()), ("", float("inf")))
        if due > time.monotonic():
            return False
        del self._unsynced[frame_id]
        with suppress(OSError), (self._waiting / frame_id).open("rb") as file:
            os.fsync(file.fileno())
        return True

    def _has_space(self, size: int) -> bool:
        return shutil.disk_usage(self._waiting).free - size >= self._keep_free_bytes

    def _admit(self, entry: Entry) -> None:
        self.entries[entry.frame_id] = entry
        self._bytes += entry.size
        self.offer(entry)


def discard_waiting(folder: Path, is_unwanted: Callable[[str], bool]) -> None:
    """Delete a spool's copies by their files' names. A file that is still in the watched folder is taken again."""
    for entry in _entries_in(folder / "waiting"):
        if is_unwanted(entry.name):
            (folder / "waiting" / entry.frame_id).unlink(missing_ok=True)


def _write(path: Path, entry: Entry, file: ScanFile) -> bool:
    part = path.with_suffix(".part")
    try:
        with open(part, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as out:
            out.writelines([json.dumps(asdict(entry)).encode(), b"\n", file.data, *file.sidecars.values()])
        part.replace(path)
    except OSError:
        part.unlink(missing_ok=True)
        return False
    return True


def _read(path: Path, entry: Entry) -> ScanFile | None:
    try:
        with path.open("rb") as file:
            file.readline()
            data = file.read(entry.version[0])
            sidecars = {name: file.read(size) for name, size in entry.sidecars.items()}
    except OSError:
        return None
    whole = len(data) + sum(map(len, sidecars.values())) == entry.size and zlib.crc32(data) == entry.checksum
    return ScanFile(data, sidecars) if whole else None


def _entries_in(folder: Path) -> list[Entry]:
    entries = []
    for path in folder.glob("*"):
        if path.suffix == ".part":
            continue
        try:
            with path.open("rb") as file:
                header = json.loads(file.readline())
        except (ValueError, FileNotFoundError):
            path.unlink(missing_ok=True)
            continue
        if header["format"] > FORMAT_VERSION:
            raise NasionError(f"{path} has format version {header['format']}, from a newer nasion: upgrade to open it")
        entries.append(Entry(**header))
    return sorted(entries, key=lambda entry: entry.taken_at)
