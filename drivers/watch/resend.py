"""Sending a scan again: after a worker found it incomplete, when a companion comes late, and on a retry."""

import time
from dataclasses import replace

from nasion.drivers.capture import ScanFile
from nasion.drivers.watch.arrivals import Arrivals
from nasion.drivers.watch.companions import Companions, look_beside
from nasion.drivers.watch.finder import Finder
from nasion.drivers.watch.holding import Holding
from nasion.drivers.watch.seen import Record, Seen
from nasion.drivers.watch.sent import SentScan, SentScans
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.snapshot import NotReadyError, read_version
from nasion.drivers.watch.spool import Entry, Spool
from nasion.drivers.watch.version import digest

# Where scans overwrite each other, a companion that comes more than this many times `settle_s` late is the next one's.
LATE_SETTLES = 5


class Resender:
    """Follows the scans in `sent`, and puts them in the spool again when there is a reason to."""

    def __init__(
        self, settings: WatchSettings, finder: Finder, arrivals: Arrivals, holding: Holding, seen: Seen, spool: Spool
    ) -> None:
        self._settings = settings
        self._finder = finder
        self._arrivals = arrivals
        self._holding = holding
        self._seen = seen
        self._spool = spool
        self.sent = SentScans()

    def step(self) -> None:
        """Look at the scans whose turn it is."""
        for sent in self.sent.turn():
            if sent.incomplete:
                self._check_incomplete(sent)
            else:
                self._check_companions(sent)

    def await_rest(self, entry: Entry) -> None:
        """Give a scan that a worker found incomplete until `stall_s` after its last change."""
        sent = self.sent.scans.get(entry.frame_id)
        companions = sent.companions if sent else self._companions_of(entry)
        wait_s = self._settings.stall_s - max(time.time() - entry.taken_at, 0)
        self.sent.add(SentScan(entry, companions, time.monotonic() + wait_s, incomplete=True))

    def withdraw(self, entry: Entry) -> None:
        """Drop a scan that has no result and is not queued."""
        self.sent.drop(entry.frame_id)
        self._spool.remove(entry)

    def retry(self, attempt: str) -> None:
        """Run the rejected scans again: from the folder where it still holds them, and otherwise from their copies."""
        in_folder = {}
        for name in self._seen.rejected_among(self._finder.all_files()):
            if (record := self._seen.last(name)) and record.version == self._finder.version(name):
                in_folder[record.frame_id] = (name, record.version)
                self._seen.note(name, _superseded(record, digest(record.frame_id, attempt)))
        self._arrivals.add_old(in_folder.values())
        for entry in self._spool.rejected():
            again = replace(_superseding(entry, attempt), origin="backlog", final=True)
            is_due = entry.frame_id not in in_folder and again.frame_id not in self._spool.entries
            if is_due and (copy := self._spool.rejected_content(entry)):
                sidecars = self._sidecars_now(entry, copy, self._companions_of(entry, copy.data), patient=False)
                self._spool.add(again, ScanFile(copy.data, sidecars))
                if (record := self._seen.last(entry.name)) and record.frame_id == entry.frame_id:
                    self._seen.note(entry.name, _superseded(record, again.frame_id))
            self._spool.remove_rejected(entry)

    def _check_incomplete(self, sent: SentScan) -> None:
        """Send an incomplete scan again if a companion has come, or for the last time once it has stalled."""
        entry = sent.entry
        now = time.monotonic()
        for notice in self._finder.check([entry.name]):
            self._arrivals.add(notice, entry.version.size)
        if not self._finder.is_present:
            sent.until = now + self._settings.stall_s
            return
        if entry.name in self._arrivals.pending or entry.name in self._holding.scans:
            return
        is_there = self._finder.version(entry.name) == entry.version or self._current_record(entry)
        if not (is_there or sent.companions.lacks_camera):
            self.withdraw(entry)
        elif sent.companions.listing.has_changed() and (copy := self._spool.content(entry)):
            companions = self._companions_of(entry, copy.data)
            try:
                sidecars = self._sidecars_now(entry, copy, companions, patient=now < sent.until)
            except NotReadyError:
                return
            self.withdraw(entry)
            self._spool.add(entry, ScanFile(copy.data, sidecars))
            self._holding.learn(entry.name, companions)
            self.sent.add(SentScan(entry, companions, now + LATE_SETTLES * self._settings.settle_s))
            self.sent.look_at_all()
        elif now >= sent.until:
            self.sent.drop(entry.frame_id)
            entry.final = True
            self._spool.offer(entry)

    def _check_companions(self, sent: SentScan) -> None:
        """Run a scan again if a companion has come late. The new result replaces the first."""
        entry = sent.entry
        now = time.monotonic()
        if sent.changed_at is None:
            if sent.companions.listing.has_changed():
                sent.changed_at = now
            elif now >= sent.until:
                self.sent.drop(entry.frame_id)
            return
        # If the companion is the next scan's, that scan will have overwritten this one within the settle time.
        if now - sent.changed_at < self._settings.settle_s:
            return
        sent.changed_at = None
        if (record := self._current_record(entry)) is None:
            self.sent.drop(entry.frame_id)
            return
        try:
            data = read_version(self._settings.folder / entry.name, record.version)
            companions = self._companions_of(entry, data)
            sidecars = companions.read(len(data))
        except NotReadyError:
            if now >= sent.until:
                self.sent.drop(entry.frame_id)
            return
        if not sent.gains_from(companions, sidecars):
            sent.companions.listing = companions.listing
            return
        self.sent.drop(entry.frame_id)
        again = _superseding(entry, sorted(companions.marks), sorted(sidecars))
        self._spool.add(again, ScanFile(data, sidecars))
        self._seen.note(entry.name, companions.noted_in(_superseded(record, again.frame_id)))
        self._holding.learn(entry.name, companions)
        self.sent.add(SentScan(again, companions, sent.until))

    def _current_record(self, entry: Entry) -> Record | None:
        """The record of an entry's name, if the folder still holds that very scan."""
        record = self._seen.last(entry.name)
        is_current = record and record.frame_id == entry.frame_id and record.version == self._finder.version(entry.name)
        return record if is_current else None

    def _companions_of(self, entry: Entry, data: bytes | None = None) -> Companions:
        if data is None:
            data = copy.data if (copy := self._spool.content(entry)) else b""
        record = self._seen.last(entry.name)
        left_over = record.details.stale if record else frozenset()
        return look_beside(self._settings, entry.name, data, entry.version, left_over)

    def _sidecars_now(self, entry: Entry, copy: ScanFile, companions: Companions, patient: bool) -> dict[str, bytes]:
        """Today's companions for a copy. If its name holds another scan by now, only camera files are taken."""
        sidecars = companions.read(len(copy.data), patient)
        if record := self._current_record(entry):
            self._seen.note(entry.name, companions.noted_in(record))
            return sidecars
        return copy.sidecars | {name: data for name, data in sidecars.items() if companions.roles[name] == "camera"}


def _superseding(entry: Entry, *reason: object) -> Entry:
    """The entry for another run of the same scan."""
    return replace(entry, frame_id=digest(entry.frame_id, *reason), replaces=entry.frame_id, former_id=None)


def _superseded(record: Record, frame_id: str) -> Record:
    """Change a record to stand for another run of the same scan."""
    record.details.replaces = record.frame_id
    record.details.former_id = None
    record.frame_id = frame_id
    record.settled = False
    return record
