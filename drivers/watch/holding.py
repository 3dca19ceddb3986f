"""Holding a scan that has been read for a moment, while its date, its other parts or its companions may still come."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

import msgspec

from nasion.drivers.formats.files import suffix_of
from nasion.drivers.watch.arrivals import Arrival
from nasion.drivers.watch.companions import Companions, look_beside
from nasion.drivers.watch.finder import POLL_S
from nasion.drivers.watch.seen import Seen
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.snapshot import NotReadyError

# Some programs close a copy and only then give it the original's date.
DATE_WAIT_S = 0.02
# An expected companion is waited for this many times `settle_s`.
COMPANION_SETTLES = 2
_LOOK_EVERY_S = 0.05


class Habit(msgspec.Struct, frozen=True):
    """How the scanner's software wrote its last file of one format. The next is expected to be written alike.

    `roles` are those of the companions that came with it. `in_parts` says that it was closed before it was whole,
    and is assumed until a file has shown otherwise.
    """

    roles: frozenset[str] = frozenset()
    in_parts: bool = True


@dataclass
class HeldScan:
    """A scan in memory, with the companions that it had at the last look.

    It is held at least until `not_before`, and for a companion until `not_after`, by the monotonic clock.
    `left_over` marks an earlier scan's companions. `has_grown` says that a part of the file was read before.
    """

    arrival: Arrival
    checksum: int
    left_over: frozenset[str]
    has_grown: bool
    companions: Companions = field(default_factory=Companions)
    sidecars: dict[str, bytes] | None = None
    not_before: float = 0.0
    not_after: float = 0.0
    due: float = 0.0

    @property
    def size(self) -> int:
        return len(self.arrival.data) + sum(map(len, (self.sidecars or {}).values()))


class Holding:
    """The scans that are held, by name."""

    def __init__(self, settings: WatchSettings, seen: Seen) -> None:
        self._settings = settings
        self._seen = seen
        self.scans: dict[str, HeldScan] = {}

    @property
    def due(self) -> float:
        return min((scan.due for scan in self.scans.values()), default=math.inf)

    @property
    def size(self) -> int:
        return sum(scan.size for scan in self.scans.values())

    def hold(self, scan: HeldScan) -> None:
        """Start holding a scan. One of the backlog, or one that could not be read, is due at once."""
        arrival = scan.arrival
        self._look(scan)
        if not (arrival.old or arrival.cause):
            settle_s = self._settings.settle_s
            may_grow = scan.has_grown or self._habit(arrival.name).in_parts
            scan.not_before = arrival.since + max(DATE_WAIT_S, settle_s if may_grow else 0)
            scan.not_after = max(arrival.since + COMPANION_SETTLES * settle_s, scan.not_before)
            scan.due = min(scan.not_before, time.monotonic() + _LOOK_EVERY_S)
        self.scans[arrival.name] = scan

    def ready(self) -> Iterator[HeldScan]:
        """Release the scans that need no more holding."""
        now = time.monotonic()
        pause_s = _LOOK_EVERY_S * max(1, len(self.scans) / 4)
        for scan in [scan for scan in self.scans.values() if scan.due <= now]:
            if scan.not_after and (scan.sidecars is None or scan.companions.listing.has_changed()):
                self._look(scan)
                # A companion that has just changed may still be growing.
                scan.not_before = min(max(scan.not_before, now + POLL_S), scan.not_after)
            if now >= scan.not_after or (now >= scan.not_before and self._is_complete(scan)):
                yield self.release(scan.arrival.name)
            else:
                scan.due = min(now + pause_s, scan.not_before if now < scan.not_before else scan.not_after)

    def release(self, name: str) -> HeldScan:
        """Stop holding a scan, and learn from it."""
        scan = self.scans.pop(name)
        arrival = scan.arrival
        if scan.sidecars is None:
            scan.sidecars = scan.companions.read(len(arrival.data), patient=False)
        if not arrival.cause:
            self.learn(name, scan.companions, None if arrival.old else scan.has_grown)
        return scan

    def learn(self, name: str, companions: Companions, in_parts: bool | None = None) -> None:
        """Expect the next file of this format to have companions like these."""
        known = self._habit(name)
        habit = Habit(companions.fresh_roles, known.in_parts if in_parts is None else in_parts)
        if habit != known:
            self._seen.learn(suffix_of(PurePath(name)), habit)

    def _habit(self, name: str) -> Habit:
        return self._seen.learned(suffix_of(PurePath(name)), Habit) or Habit()

    def _look(self, scan: HeldScan) -> None:
        arrival = scan.arrival
        if not arrival.cause:
            scan.companions = look_beside(self._settings, arrival.name, arrival.data, arrival.version, scan.left_over)
        try:
            scan.sidecars = scan.companions.read(len(arrival.data))
        except NotReadyError:
            scan.sidecars = None

    def _is_complete(self, scan: HeldScan) -> bool:
        """Whether it has the companions that it names, and those that the last scan of its format had."""
        has_usual = self._habit(scan.arrival.name).roles <= scan.companions.fresh_roles
        return scan.sidecars is not None and has_usual and not scan.companions.lacks_named
