"""The scans that are followed after sending, because they are incomplete or a companion may still come."""

import itertools
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from nasion.drivers.watch.companions import Companions
from nasion.drivers.watch.finder import POLL_S
from nasion.drivers.watch.spool import Entry

_NEWEST = 2
_SLICE = 4
_MOST_AT_A_TIME = 50


@dataclass
class SentScan:
    """A scan that was sent, with the companions that it had. Times are by the monotonic clock.

    until: When to stop following it or, if it is `incomplete`, to have it rejected.
    changed_at: When its companions were first seen to differ.
    """

    entry: Entry
    companions: Companions
    until: float
    incomplete: bool = False
    changed_at: float | None = None

    def gains_from(self, companions: Companions, sidecars: dict[str, bytes]) -> bool:
        """Whether these companions hold something of this scan that it was sent without.

        A companion that was fresh and has been written anew is the next scan's, unless it has only grown.
        """
        sent = self.entry
        for name, data in sidecars.items():
            if name not in sent.sidecars:
                return True
            if zlib.crc32(data) != sent.sidecar_checksums.get(name) and name in companions.fresh:
                has_grown = zlib.crc32(memoryview(data)[: sent.sidecars[name]]) == sent.sidecar_checksums.get(name)
                if has_grown or name not in self.companions.fresh:
                    return True
        return False


class SentScans:
    """The scans that are followed, by frame id, and the choice of which to look at next.

    Thousands may wait for one camera file. So a turn covers the newest few and a slice of the rest, and all are looked
    at only once one of them has been found changed.
    """

    def __init__(self) -> None:
        self.scans: dict[str, SentScan] = {}
        self.incomplete: dict[str, SentScan] = {}
        self._in_turn: Iterator[str] = iter(())
        self._hurry = False
        self.due = 0.0

    def add(self, scan: SentScan) -> None:
        self.drop(scan.entry.frame_id)
        self.scans[scan.entry.frame_id] = scan
        if scan.incomplete:
            self.incomplete[scan.entry.frame_id] = scan

    def drop(self, frame_id: str) -> None:
        self.scans.pop(frame_id, None)
        self.incomplete.pop(frame_id, None)

    def look_at_all(self) -> None:
        """Go through all incomplete scans without pausing, since what one of them lacked has come."""
        if not self._hurry:
            self._in_turn = iter(list(self.incomplete))
            self._hurry = True
            self.due = 0.0

    def turn(self) -> list[SentScan]:
        """The scans to look at now."""
        now = time.monotonic()
        if now < self.due:
            return []
        chosen = list(itertools.islice(self._in_turn, _MOST_AT_A_TIME if self._hurry else _SLICE))
        if not chosen:
            self._in_turn = iter(list(self.scans))
            self._hurry = False
        urgent = [key for key, scan in self.scans.items() if scan.until <= now or scan.changed_at]
        chosen += [*itertools.islice(reversed(self.scans), _NEWEST), *urgent[:_MOST_AT_A_TIME]]
        self.due = now + (POLL_S / 10 if self._hurry or len(urgent) > _MOST_AT_A_TIME else POLL_S)
        return [self.scans[key] for key in dict.fromkeys(chosen) if key in self.scans]
