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

from nasion.drivers.capture import Origin, ScanFile
from nasion.drivers.watch.version import Version
from nasion.pipeline.errors import NasionError

FORMAT_VERSION = 2
# While the disk is nearly full, this much is kept in memory instead.
MEMORY_BYTES = 256 << 20
REJECTED_BYTES = 512 << 20
REJECTED_FILES = 1000
REJECTED_DAYS = 7
# Most copies are deleted within milliseconds, and need never reach the disk.
_SYNC_AFTER_S = 0.5
_EXPIRE_EVERY_S = 3600.0
_EXPIRE_AFTER_REJECTION_S = 2.0


@dataclass
class Entry:
    """One scan in the spool. Fields that a `Capture` also has mean the same there.

    version, checksum: Of the file when it was copied.
    taken_at: When the driver found the file, in seconds since 1970.
    final: Being cut short now rejects the file.
    cause: Why the file could not be read, in which case there is no copy.
    sidecars, sidecar_checksums: The size and checksum of each companion file in the copy.
    original: The file's full path.
    """

    name: str
    frame_id: str
    version: Version
    checksum: int
    taken_at: float
    origin: Origin
    final: bool = False
    cause: str | None = None
    sidecars: dict[str, int] = field(default_factory=dict)
    sidecar_checksums: dict[str, int] = field(default_factory=dict)
    made_at: float | None = None
    replaces: str | None = None
    former_id: str | None = None
    original: str | None = None
    format: int = FORMAT_VERSION

    @property
    def size(self) -> int:
        return 0 if self.cause else self.version.size + sum(self.sidecars.values())


class Spool:
    """The queue of copies, in `waiting/`, and the copies of rejected scans, in `rejected/`.

    A copy is its entry as a line of JSON, the file's bytes, and then its companions' bytes.
    One thread calls `next_ready` and `content`, and another does all the rest.
    """

    def __init__(self, folder: Path, largest_bytes: int, keep_free_bytes: int) -> None:
        self._waiting = folder / "waiting"
        self._rejected = folder / "rejected"
        self._largest_bytes = largest_bytes
        self._keep_free_bytes = keep_free_bytes
        self._in_memory: dict[str, ScanFile] = {}
        self._sync_at: dict[str, float] = {}
        self._expire_at = 0.0
        self._live: deque[Entry] = deque()
        self._backlog: deque[Entry] = deque()
        # By the id of the entry that each replaces, which has to get its result first.
        self._successors: dict[str, Entry] = {}
        self._changed = threading.Condition()
        self._waiting.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in self._waiting.glob("*.part"):
            path.unlink()
        self.entries = {entry.frame_id: entry for entry in _entries_in(self._waiting)}
        self._bytes = sum(entry.size for entry in self.entries.values())
        for entry in self.entries.values():
            entry.origin = "backlog"
            self.offer(entry)

    @property
    def ready(self) -> int:
        """How many entries wait to be sent."""
        return len(self._live) + len(self._backlog) + len(self._successors)

    @property
    def problem(self) -> str | None:
        return "the disk is nearly full, so waiting scans are kept only in memory" if self._in_memory else None

    def refusal(self, size: int, reserved: int = 0) -> str | None:
        """Why there is no room for `size` bytes beside the `reserved` bytes that are about to be added.

        An empty spool takes a file of any size.
        """
        if not (self.entries or reserved):
            return None
        size += reserved
        if self._bytes + size > self._largest_bytes:
            return "the spool is full, so new scans wait in their folder"
        in_memory = sum(self.entries[frame_id].size for frame_id in self._in_memory)
        if in_memory + size > MEMORY_BYTES and not self._has_space(size):
            return "the disk is nearly full, so new scans wait in their folder"
        return None

    def add(self, entry: Entry, file: ScanFile) -> None:
        entry.sidecars = {name: len(data) for name, data in file.sidecars.items()}
        entry.sidecar_checksums = {name: zlib.crc32(data) for name, data in file.sidecars.items()}
        if self._has_space(entry.size) and _write(self._waiting / entry.frame_id, entry, file):
            self._sync_at[entry.frame_id] = time.monotonic() + _SYNC_AFTER_S
        else:
            self._in_memory[entry.frame_id] = file
        self.entries[entry.frame_id] = entry
        self._bytes += entry.size
        self.offer(entry)

    def offer(self, entry: Entry) -> None:
        """Queue an entry for sending."""
        with self._changed:
            if entry.replaces in self.entries:
                self._successors[entry.replaces] = entry
            else:
                (self._live if entry.origin == "live" else self._backlog).append(entry)
                self._changed.notify()

    def has_successor(self, entry: Entry) -> bool:
        return entry.frame_id in self._successors

    def next_ready(self, timeout_s: float) -> Entry | None:
        """The next entry to send. Live scans go first."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._live or self._backlog, timeout_s):
                return None
            return (self._live or self._backlog).popleft()

    def content(self, entry: Entry) -> ScanFile | None:
        """The copy, or None if it was discarded or damaged, as by a power cut."""
        return self._in_memory.get(entry.frame_id) or _read(self._waiting / entry.frame_id, entry)

    def was_discarded(self, entry: Entry) -> bool:
        """Whether `discard_copies` has deleted the copy."""
        return entry.frame_id not in self._in_memory and not (self._waiting / entry.frame_id).exists()

    def remove(self, entry: Entry, has_result: bool = False, keep_for_retry: bool = False) -> None:
        """Drop an entry that is not queued. Without a result, its successor replaces what it would have replaced."""
        path = self._waiting / entry.frame_id
        del self.entries[entry.frame_id]
        self._bytes -= entry.size
        self._sync_at.pop(entry.frame_id, None)
        self._in_memory.pop(entry.frame_id, None)
        if keep_for_retry:
            with suppress(OSError):
                self._rejected.mkdir(mode=0o700, exist_ok=True)
                path.replace(self._rejected / entry.frame_id)
            self._expire_at = min(self._expire_at, time.monotonic() + _EXPIRE_AFTER_REJECTION_S)
        path.unlink(missing_ok=True)
        if successor := self._successors.pop(entry.frame_id, None):
            if not has_result:
                successor.replaces = entry.replaces
            self.offer(successor)

    def rejected(self) -> list[Entry]:
        return _entries_in(self._rejected)

    def rejected_content(self, entry: Entry) -> ScanFile | None:
        return None if entry.cause else _read(self._rejected / entry.frame_id, entry)

    def remove_rejected(self, entry: Entry) -> None:
        (self._rejected / entry.frame_id).unlink(missing_ok=True)

    def tidy(self) -> bool:
        """Expire rejected copies, and sync one copy that has had to wait. True if there may be more to do at once."""
        now = time.monotonic()
        if now >= self._expire_at:
            self._expire_at = now + _EXPIRE_EVERY_S
            self._expire_rejected()
        frame_id = next(iter(self._sync_at), None)
        if frame_id is None or self._sync_at[frame_id] > now:
            return False
        del self._sync_at[frame_id]
        with suppress(OSError), (self._waiting / frame_id).open("rb") as file:
            os.fsync(file.fileno())
        return True

    def _expire_rejected(self) -> None:
        too_old = time.time() - REJECTED_DAYS * 86400
        total = 0
        with suppress(OSError):
            newest_first = sorted(((p.stat(), p) for p in self._rejected.iterdir()), key=lambda f: -f[0].st_mtime)
            for count, (status, path) in enumerate(newest_first):
                total += status.st_size
                if count >= REJECTED_FILES or total > REJECTED_BYTES or status.st_mtime < too_old:
                    path.unlink()

    def _has_space(self, size: int) -> bool:
        return shutil.disk_usage(self._waiting).free - size >= self._keep_free_bytes


def discard_copies(folder: Path, is_unwanted: Callable[[str], bool]) -> int:
    """Clear a source's spool when somebody is forgotten. The source may be running or stopped.

    This deletes the rejected copies, the waiting copies whose file name `is_unwanted`, and those that can be taken from
    the watched folder again. The rest are the only copies of scans that may be anybody's. Returns how many those are.
    """
    shutil.rmtree(folder / "rejected", ignore_errors=True)
    for path in folder.glob("waiting/*.part"):
        path.unlink(missing_ok=True)
    kept = 0
    for entry in _entries_in(folder / "waiting"):
        if is_unwanted(entry.name) or (entry.original and Version.at(entry.original) == entry.version):
            (folder / "waiting" / entry.frame_id).unlink(missing_ok=True)
        else:
            kept += 1
    return kept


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
            data = file.read(entry.version.size)
            sidecars = {name: file.read(size) for name, size in entry.sidecars.items()}
    except OSError:
        return None
    is_whole = (
        len(data) + sum(map(len, sidecars.values())) == entry.size
        and zlib.crc32(data) == entry.checksum
        and all(zlib.crc32(sidecars.get(name, b"")) == checksum for name, checksum in entry.sidecar_checksums.items())
    )
    return ScanFile(data, sidecars) if is_whole else None


def _entries_in(folder: Path) -> list[Entry]:
    """The entries of a folder's copies, oldest first. A copy whose entry is damaged is deleted."""
    entries = []
    for path in folder.glob("*"):
        if path.suffix == ".part":
            continue
        try:
            with path.open("rb") as file:
                header = json.loads(file.readline())
            if header["format"] > FORMAT_VERSION:
                raise NasionError(f"{path} has format version {header['format']}, from a newer nasion: upgrade")
            # Copies are found and deleted by their ids, so a damaged id would leave this one here for good.
            header |= {"frame_id": path.name, "version": Version(*header["version"]), "format": FORMAT_VERSION}
            entries.append(Entry(**header))
        except (ValueError, KeyError, TypeError, FileNotFoundError):
            path.unlink(missing_ok=True)
    return sorted(entries, key=lambda entry: entry.taken_at)
