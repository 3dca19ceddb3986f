"""Seeing each scan in a watched folder through to one result.

The `Finder` notices a file. `Arrivals` reads it once it is finished. `Holding` keeps it while its companions may come.
It then gets a record in `Seen` and a copy in the `Spool`, from which it is sent. The `Resender` may send it again.
"""

import os
import select
import time
import zlib
from dataclasses import replace
from pathlib import Path

from nasion.drivers.capture import Condition, Origin, Outcome, ScanFile
from nasion.drivers.watch.arrivals import Arrival, Arrivals
from nasion.drivers.watch.clock import LIVE_FOR_S
from nasion.drivers.watch.finder import POLL_S, Finder, Notice
from nasion.drivers.watch.holding import HeldScan, Holding
from nasion.drivers.watch.identity import Identities, continues, is_same
from nasion.drivers.watch.resend import LATE_SETTLES, Resender
from nasion.drivers.watch.seen import Details, Record, Seen
from nasion.drivers.watch.sent import SentScan
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.spool import MEMORY_BYTES, Entry, Spool
from nasion.drivers.watch.version import Version

# A backlog is copied only this far ahead, which leaves the spool's room to new files.
BACKLOG_AHEAD = 8


class Intake:
    """All of the driver's work on the folder. One thread calls every method."""

    def __init__(self, settings: WatchSettings, folder: Path) -> None:
        self._settings = settings
        self.spool = Spool(folder, settings.spool_mb << 20, settings.keep_free_mb << 20)
        self.condition = Condition()
        self._seen = Seen(folder / "seen.sqlite")
        self._finder = Finder(settings.folder, settings.events, folder)
        self._arrivals = Arrivals(settings, self._finder, self._was_taken, self._refusal)
        self._holding = Holding(settings, self._seen)
        self._identities = Identities(self._seen)
        self._resender = Resender(settings, self._finder, self._arrivals, self._holding, self._seen, self.spool)
        self._wake_at = 0.0

    def step(self, wake_fd: int) -> None:
        """Wait until something is due, a file event comes or `wake_fd` is written to, and do what there is to do."""
        poller = select.poll()
        for fd in filter(None, [wake_fd, self._finder.fd]):
            poller.register(fd, select.POLLIN)
        if wake_fd in dict(poller.poll(max(self._wake_at - time.monotonic(), 0) * 1000)):
            os.eventfd_read(wake_fd)
        self._note(self._finder.notices())
        for arrival in self._arrivals.finished():
            self._accept(arrival)
        old = self._arrivals.next_of_backlog() if self.spool.ready < BACKLOG_AHEAD else None
        if old:
            self._accept(old)
        for held in self._holding.ready():
            self._submit(held)
        self._resender.step()
        is_busy = self.spool.tidy() or old is not None
        self._wake_at = 0.0 if is_busy else self._next_due()
        self.condition = self._condition()

    def settle(self, frame_id: str, outcome: Outcome) -> None:
        """Act on the station's answer to a scan."""
        if (entry := self.spool.entries.get(frame_id)) is None:
            return
        self._wake_at = 0.0
        if outcome != "incomplete":
            self._seen.settle(entry.name, frame_id, outcome == "rejected")
            self.spool.remove(entry, has_result=True, keep_for_retry=outcome == "rejected")
        elif self.spool.has_successor(entry):
            self._resender.withdraw(entry)
        else:
            self._resender.await_rest(entry)

    def take_again(self, entry: Entry) -> None:
        """Replace a copy that is damaged or was discarded by what the folder holds now."""
        version = self._finder.version(entry.name)
        is_only_copy = self._finder.is_present and (version is None or version[:2] != entry.version[:2])
        if is_only_copy and not self.spool.was_discarded(entry):
            self.spool.remove(entry)
            cause = "its copy in the spool is damaged, and the file has since been replaced or deleted; scan again"
            self.spool.add(replace(entry, cause=cause), ScanFile(b""))
        else:
            self._resender.withdraw(entry)
            self._arrivals.add_old([(entry.name, version)] if version else [])
        self._wake_at = 0.0

    def follow(self, journal_id: str, retries: int) -> None:
        """Act on a restore or a retry at the station."""
        known = self._seen.station()
        if known and known[0] != journal_id:
            # The bus has another ledger now, and only it can say which files have results.
            self._seen.unsettle_all()
            self._finder.start_over()
        elif known and known[1] != retries:
            self._note(self._finder.notices())
            self._resender.retry(f"{journal_id}/{retries}")
        self._seen.note_station(journal_id, retries)
        self._wake_at = 0.0

    def close(self) -> None:
        """Put the scans that are held in the spool, and let go of the folder."""
        for name in list(self._holding.scans):
            self._submit(self._holding.release(name))
        self._finder.close()
        self._seen.close()

    def _note(self, notices: list[Notice]) -> None:
        self._arrivals.add_old((notice.name, notice.version) for notice in notices if notice.how == "old")
        for notice in (notice for notice in notices if notice.how != "old"):
            held = self._holding.scans.get(notice.name)
            earlier = held.arrival if held else self._seen.last(notice.name)
            if held and notice.version.size == held.arrival.version.size and notice.name not in self._arrivals.pending:
                # Most likely only its date was set, which has to be known before the scan is sent.
                notice = notice._replace(how="closed")
            self._arrivals.add(notice, earlier.version.size if earlier else None)

    def _was_taken(self, name: str, version: Version) -> bool:
        if (held := self._holding.scans.get(name)) and held.arrival.version == version:
            return True
        record = self._seen.last(name)
        return record is not None and record.version == version and self._is_sent(record)

    def _is_sent(self, record: Record) -> bool:
        return record.settled or record.frame_id in self.spool.entries

    def _refusal(self, size: int) -> str | None:
        held_bytes = self._holding.size
        if held_bytes > MEMORY_BYTES:
            return "scans arrive faster than they can be copied, so they wait in their folder"
        return self.spool.refusal(size, held_bytes)

    def _accept(self, arrival: Arrival) -> None:
        """Hold a file that has been read, unless it is nothing new."""
        name, checksum = arrival.name, zlib.crc32(arrival.data)
        has_grown = False
        if held := self._holding.scans.get(name):
            if (arrival.version.size, checksum) == (held.arrival.version.size, held.checksum):
                held.arrival.version = arrival.version
                return
            has_grown = continues(arrival, held.arrival.version.size, held.checksum)
            if has_grown:
                arrival.appeared_at = held.arrival.appeared_at
                arrival.new = held.arrival.new
                has_grown = bool(held.arrival.data)
                del self._holding.scans[name]
            else:
                self._submit(self._holding.release(name))
        if arrival.is_companion:
            self._seen.note(name, Record(arrival.version, 0, "companion", Details(0.0), settled=True))
            return
        self._drop_if_renamed(arrival, checksum)
        left_over: frozenset[str] = frozenset()
        if record := self._seen.last(name):
            is_unchanged = is_same(arrival, checksum, record)
            if is_unchanged and not arrival.new and self._is_sent(record):
                record.version = arrival.version
                self._seen.note(name, record)
                return
            is_continued = continues(arrival, record.version.size, record.checksum)
            part = self._resender.sent.incomplete.get(record.frame_id)
            is_superseded = part is not None and (is_continued or not part.companions.lacks_camera)
            if part and is_superseded:
                self._resender.withdraw(part.entry)
            has_grown |= is_continued and bool(record.checksum) and not (is_superseded or record.rejected)
            is_same_scan = is_unchanged or is_continued or is_superseded
            left_over = record.details.stale if is_same_scan else record.details.companions
        self._holding.hold(HeldScan(arrival, checksum, left_over, has_grown))

    def _drop_if_renamed(self, arrival: Arrival, checksum: int) -> None:
        """A scan that is renamed while it is held is sent only under its last name."""
        for name, held in list(self._holding.scans.items()) if arrival.new else ():
            is_twin = (held.checksum, held.arrival.version[:2]) == (checksum, arrival.version[:2])
            if is_twin and self._finder.version(name) is None:
                del self._holding.scans[name]

    def _submit(self, held: HeldScan) -> None:
        """Give a scan its record and its place in the spool."""
        arrival, name = held.arrival, held.arrival.name
        earlier = self._seen.last(name)
        origin: Origin = "backlog"
        if earlier and is_same(arrival, held.checksum, earlier) and not (arrival.new and self._is_sent(earlier)):
            record = earlier
            record.version = arrival.version
        else:
            record, is_live = self._identities.new_record(arrival, held.checksum)
            if earlier and continues(arrival, earlier.version.size, earlier.checksum):
                record.details.replaces = earlier.frame_id if self._is_sent(earlier) else earlier.details.replaces
                if earlier.checksum and earlier.settled and not earlier.rejected:
                    record.details.made_at = min(record.details.made_at, earlier.details.made_at)
                    is_live &= arrival.appeared_at - record.details.made_at <= LIVE_FOR_S
            origin = "live" if is_live else "backlog"
        details = record.details
        entry = Entry(
            name,
            record.frame_id,
            arrival.version,
            held.checksum,
            arrival.finished_at,
            origin,
            final=record.rejected or time.monotonic() - arrival.since >= self._settings.stall_s,
            cause=arrival.cause,
            made_at=details.made_at,
            replaces=details.replaces,
            former_id=details.former_id,
            original=str((self._settings.folder / name).absolute()),
        )
        # A spool from format 1 may hold the same scan under its former id.
        if not {entry.frame_id, entry.former_id} & self.spool.entries.keys():
            self.spool.add(entry, ScanFile(arrival.data, held.sidecars or {}))
            if held.companions.listing and (not arrival.old or time.time() - arrival.version.touched_at < LIVE_FOR_S):
                is_reused = earlier is not None and earlier is not record and not details.replaces
                late_s = LATE_SETTLES * self._settings.settle_s if is_reused else LIVE_FOR_S
                self._resender.sent.add(SentScan(entry, held.companions, time.monotonic() + late_s))
        self._seen.note(name, held.companions.noted_in(record))

    def _next_due(self) -> float:
        times = [self._finder.poll_at, self._arrivals.due, self._holding.due]
        if self._resender.sent.scans:
            times.append(self._resender.sent.due)
        if self.spool.entries or self._arrivals.backlog:
            times.append(time.monotonic() + POLL_S)
        return min(times)

    def _condition(self) -> Condition:
        arrivals, now = self._arrivals, time.time()
        unsent = [*arrivals.pending.values(), *(held.arrival for held in self._holding.scans.values())]
        incomplete = [sent.entry for sent in self._resender.sent.incomplete.values()]
        arriving = [arrival.appeared_at for arrival in unsent if not (arrival.old or arrival.blocked)]
        arriving += [entry.taken_at for entry in incomplete if entry.origin == "live"]
        found_at = [arrival.appeared_at for arrival in unsent]
        found_at += [entry.taken_at for entry in self.spool.entries.values()]
        found_at += [arrivals.backlog[0].appeared_at] if arrivals.backlog else []
        return Condition(
            problem=self._problem(),
            waiting=len(unsent) + len(arrivals.backlog) + self.spool.ready + len(incomplete),
            stalled=len(incomplete) + sum(arrival.stalled for arrival in unsent),
            arriving=len(arriving),
            arriving_since=max(arriving, default=None),
            lag_s=round(max(now - min(found_at, default=now), 0.0), 3),
            lost=arrivals.lost,
        )

    def _problem(self) -> str | None:
        intrinsics, no_room, lost = self._settings.intrinsics, self._arrivals.no_room, self._arrivals.lost
        if self._finder.problem:
            return self._finder.problem
        if intrinsics and Version.at(intrinsics) is None:
            return f"the camera file {intrinsics}, which the `intrinsics` setting names, cannot be found"
        if no_room and lost:
            return f"{no_room}; exports that were overwritten there and are lost: {lost}"
        return no_room or self.spool.problem
