"""Telling a new scan from a copy, a later part or a touch of an earlier one, and giving it its frame id."""

import zlib

from nasion.drivers.watch.arrivals import Arrival
from nasion.drivers.watch.clock import LIVE_FOR_S, TOLERANCE_S, ScannerClock
from nasion.drivers.watch.seen import Details, Record, Seen, former_frame_id
from nasion.drivers.watch.version import digest

_CLOCK = "clock offset"


def is_same(arrival: Arrival, checksum: int, earlier: Record) -> bool:
    """Whether a file holds what it did before. A new date, mode or owner makes no new scan."""
    if arrival.cause and arrival.version.modified_ns != earlier.version.modified_ns:
        return False
    return (arrival.version.size, checksum) == (earlier.version.size, earlier.checksum)


def continues(arrival: Arrival, size: int, checksum: int) -> bool:
    """Whether a file begins with the bytes that it had before. A checksum of 0 stands for an empty or unread file."""
    if not checksum:
        return arrival.version.size >= size and not arrival.new
    return len(arrival.data) > size and zlib.crc32(memoryview(arrival.data)[:size]) == checksum


class Identities:
    """Makes the record of each new scan."""

    def __init__(self, seen: Seen) -> None:
        self._seen = seen
        self._clock = ScannerClock(seen.learned(_CLOCK, float))

    def new_record(self, arrival: Arrival, checksum: int) -> tuple[Record, bool]:
        """The record of a scan that has none, and whether the scan is live.

        Its id comes from its name and bytes alone, so that it is the same after any change of date, and when this
        driver's memory is lost. Only bytes that return under a name that they had before need the version too.
        """
        name, version = arrival.name, arrival.version
        twins = self._seen.with_same_bytes(name, version.size, checksum)
        details = Details(self._made_at(arrival))
        if any(twin.same_name for twin in twins):
            frame_id = digest(name, version.size, checksum, *version)
        else:
            frame_id = digest(name, version.size, checksum)
            details.former_id = former_frame_id(name, version, checksum)
        copied = twins if checksum else []
        details.made_at = min([details.made_at, *(twin.made_at for twin in copied)])
        was_moved = any(twin.modified_ns == version.modified_ns for twin in copied)
        # A folder that arrives with files in it is an archive, unless they were written only just now.
        is_recent = arrival.appeared_at - details.made_at <= (TOLERANCE_S if arrival.came_with_folder else LIVE_FOR_S)
        return Record(version, checksum, frame_id, details), is_recent and not (arrival.old or was_moved)

    def _made_at(self, arrival: Arrival) -> float:
        clock, date = self._clock, arrival.version.date
        known = clock.offset_s
        if arrival.old:
            made_at = min(date + (known or 0.0), arrival.appeared_at)
        else:
            made_at = clock.made_at(date, arrival.appeared_at, arrival.finished_at, not arrival.came_with_folder)
        if clock.offset_s != known:
            self._seen.learn(_CLOCK, clock.offset_s)
        return max(made_at, 0.0)
