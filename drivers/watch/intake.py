"""Deciding when a file is finished, and seeing each version of it through to one result."""

import hashlib
import os
import select
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nasion.drivers.capture import Condition, Origin, Outcome, ScanFile
from nasion.drivers.formats.files import is_texture, sidecars
from nasion.drivers.watch.finder import LONG_AGO_S, POLL_S, Finder, Notice, Version
from nasion.drivers.watch.seen import Seen
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.snapshot import BusyError, read_sidecars, read_version
from nasion.drivers.watch.spool import Entry, Spool

# A backlog is copied only this far ahead, which leaves the spool to new files.
BACKLOG_AHEAD = 8
_COPIES_AT_A_TIME = 32
_EXPIRE_EVERY_S = 3600.0


@dataclass(slots=True)
class Pending:
    """A file that has had this `version` `since` then, and is looked at again when `due`."""

    version: Version
    since: float
    due: float
    origin: Origin = "live"
    new: bool = False
    writing: bool = False
    stalled: bool = False
    attempt: str = ""


class Intake:
    def __init__(self, settings: WatchSettings, folder: Path) -> None:
        self._settings = settings
        self.spool = Spool(folder, settings.spool_mb << 20, settings.keep_free_mb << 20)
        self.condition = Condition()
        self._seen = Seen(folder / "seen.sqlite")
        self._finder = Finder(settings.folder, settings.events, folder)
        self._pending: dict[str, Pending] = {}
        self._backlog: deque[tuple[str, Version, float]] = deque()
        # Entries that a worker found cut short, with the time at which that will reject them.
        self._cut: dict[str, float] = {}
        self._no_room: str | None = None
        self._wake_at = self._expire_at = 0.0

    def step(self, bell: int) -> None:
        """Wait for something to do, or for the bell, and do it."""
        poller = select.poll()
        for fd in {bell, self._finder.fd} - {-1}:
            poller.register(fd, select.POLLIN)
        if bell in dict(poller.poll(max(self._wake_at - time.monotonic(), 0) * 1000)):
            os.eventfd_read(bell)
        self._heed(self._finder.notices())
        self._take_due()
        self._look_after_cut()
        busy = self._take_from_backlog() | self.spool.sync_one()
        now = time.monotonic()
        if now >= self._expire_at:
            self._expire_at = now + _EXPIRE_EVERY_S
            self.spool.expire_rejected()
        soon = now + POLL_S if self.spool.entries or self._backlog else self._finder.poll_at
        self._wake_at = 0 if busy else min(soon, self._finder.poll_at, *(p.due for p in self._pending.values()))
        stalled = len(self._cut) + sum(pending.stalled for pending in self._pending.values())
        waiting = len(self._pending) + len(self._backlog) + self.spool.ready + len(self._cut)
        self.condition = Condition(self._finder.problem or self._no_room, waiting, stalled)

    def settle(self, frame_id: str, outcome: Outcome) -> None:
        if (entry := self.spool.entries.get(frame_id)) is None:
            return
        self._wake_at = 0
        if outcome == "incomplete":
            self._cut[frame_id] = time.monotonic() + self._settings.stall_s - max(time.time() - entry.taken_at, 0)
        else:
            self._seen.settle(entry.name, frame_id)
            self.spool.remove(entry, keep_for_retry=outcome == "rejected")

    def take_again(self, entry: Entry) -> None:
        """Let go of a copy, and go by what the folder holds now."""
        self._cut.pop(entry.frame_id, None)
        self._seen.withdraw(entry.name, entry.frame_id)
        self.spool.remove(entry)
        if entry.name not in self._pending and (version := self._finder.version(entry.name)):
            now = time.monotonic()
            self._pending[entry.name] = Pending(version, now, now + self._settings.settle_s, entry.origin)
            self._wake_at = 0

    def follow(self, journal_id: str, retries: int) -> None:
        known = self._seen.station()
        if known and known[0] != journal_id:
            # The bus has another ledger now, and only it can say which files have results.
            self._seen.clear()
            self._finder.start_over()
        elif known and known[1] != retries:
            for entry in self.spool.rejected():
                self._retry(entry, f"{journal_id}/{retries}")
        self._seen.note_station(journal_id, retries)
        self._wake_at = 0

    def close(self) -> None:
        self._finder.close()
        self._seen.close()

    def _heed(self, notices: list[Notice]) -> None:
        now = time.monotonic()
        old = [(n.name, n.version, now) for n in notices if n.how == "old" and not self._was_taken(n.name, n.version)]
        if old:
            by_name = {item[0]: item for item in (*self._backlog, *old)}
            self._backlog = deque(sorted(by_name.values(), key=lambda item: item[1].modified_ns))
        for name, how, version, new in (notice for notice in notices if notice.how != "old"):
            earlier = self._pending.pop(name, None)
            pending = Pending(version, now, now if how == "closed" else now + self._settings.settle_s, new=new)
            pending.writing = how == "writing" or bool(how == "changed" and earlier and earlier.writing)
            pending.new |= bool(earlier and earlier.new)
            self._pending[name] = pending

    def _take_due(self) -> None:
        now, self._no_room = time.monotonic(), self._no_room if self._pending else None
        for name in [name for name, pending in self._pending.items() if pending.due <= now][:_COPIES_AT_A_TIME]:
            pending = self._pending[name]
            self._no_room = self.spool.refusal(pending.version.size)
            if self._no_room:
                # All wait alike, or a full spool would be asked about each in turn without rest.
                for other in self._pending.values():
                    other.due = max(other.due, now + POLL_S)
                return
            if self._take(name, pending):
                del self._pending[name]

    def _take_from_backlog(self) -> bool:
        if not self._backlog or self.spool.ready >= BACKLOG_AHEAD or self._no_room or not self._finder.is_present:
            return False
        name, version, since = self._backlog[0]
        long_untouched = time.time() - max(version.modified_ns, version.changed_ns) / 1e9 > LONG_AGO_S
        if self.spool.refusal(version.size) or not (
            long_untouched or time.monotonic() - since >= self._settings.settle_s
        ):
            return False
        self._backlog.popleft()
        pending = Pending(version, since, 0.0, "backlog")
        if name not in self._pending and not self._take(name, pending):
            self._pending[name] = pending
        return True

    def _take(self, name: str, pending: Pending) -> bool:
        """False if the file has to be looked at again."""
        now, path, version = time.monotonic(), self._settings.folder / name, self._finder.version(name)
        if version is None:
            # If it was the share that failed for a moment, the finder has to see the file as new again.
            self._finder.forget(name)
            return True
        if version != pending.version:
            pending.version, pending.since, pending.due = version, now, now + self._settings.settle_s
            return False
        if not pending.attempt and self._was_taken(name, version):
            return True
        overdue, cause = now - pending.since >= self._settings.stall_s, None
        try:
            if pending.writing and not overdue:
                raise BusyError
            if is_texture(path):
                self._seen.note(name, version, 0)
                return True
            file = read_version(path, version, heed_writers=not overdue)
        except BusyError as busy:
            if not (busy.cause and (overdue or busy.lasting)):
                pending.stalled, pending.due = now - pending.since >= self._settings.settle_s, now + POLL_S
                return False
            file, cause = ScanFile(b""), busy.cause
        checksum = zlib.crc32(file.data)
        if not (pending.new or pending.attempt or cause) and self._is_same_scan(name, version, checksum):
            self._seen.note_same(name, version)
            return True
        frame_id = _digest(name, *version, checksum, pending.attempt)
        if frame_id not in self.spool.entries:
            # A file that had to wait for room was not scanned just now.
            final, taken_at = overdue or bool(pending.attempt), time.time() - (now - pending.since)
            self.spool.add(Entry(name, frame_id, list(version), checksum, taken_at, pending.origin, final, cause), file)
        self._seen.note(name, version, checksum, unsettled_as=frame_id)
        return True

    def _was_taken(self, name: str, version: Version) -> bool:
        return bool((last := self._seen.last(name)) and last[0] == version)

    def _is_same_scan(self, name: str, version: Version, checksum: int) -> bool:
        """A new mode or owner makes no new scan. Nor does a copy that ends by setting the original's older time."""
        last = self._seen.last(name)
        return bool(last and (last[0].size, last[1]) == (version.size, checksum) and version[1] <= last[0][1])

    def _look_after_cut(self) -> None:
        for frame_id, deadline in list(self._cut.items()):
            entry = self.spool.entries[frame_id]
            if not self._finder.is_present:
                self._cut[frame_id] = time.monotonic() + self._settings.stall_s
            elif self._finder.version(entry.name) != tuple(entry.version):
                self.take_again(entry)
            elif self._sidecar_sizes(entry) != entry.sidecars:
                self.take_again(entry)
                if pending := self._pending.get(entry.name):
                    pending.due = 0.0
            elif time.monotonic() >= deadline:
                del self._cut[frame_id]
                entry.final = True
                self.spool.offer(entry)

    def _sidecar_sizes(self, entry: Entry) -> dict[str, int]:
        with suppress(OSError):
            path = self._settings.folder / entry.name
            return {str(file.relative_to(path.parent)): file.stat().st_size for file in sidecars(path)}
        return entry.sidecars

    def _retry(self, entry: Entry, attempt: str) -> None:
        """From the copy, since the name may hold another scan by now, but with the sidecars of today."""
        if file := self.spool.rejected_file(entry):
            with suppress(OSError, BusyError):
                file = ScanFile(file.data, read_sidecars(self._settings.folder / entry.name) or file.sidecars)
            again = replace(entry, frame_id=_digest(entry.frame_id, attempt), origin="backlog", final=True)
            if again.frame_id not in self.spool.entries:
                self.spool.add(again, file)
        elif self._finder.version(entry.name) == tuple(entry.version):
            pending = Pending(Version(*entry.version), time.monotonic() - self._settings.stall_s, 0.0, "backlog")
            self._pending[entry.name] = replace(pending, attempt=attempt)
        self.spool.remove_rejected(entry)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()
