"""Erasing events by their numbers or their times."""

import math
import time
from collections.abc import Iterator

from nasion.daemon.protocol.events import Event, Result
from nasion.daemon.protocol.maintenance import Erase
from nasion.daemon.protocol.sittings import StudyScan
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.removals import Erasure, Removals, add_removals, read_removals
from nasion.daemon.storage.sittings import SittingStore
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

_DELETED_PER_STEP = 500


def record_erasure(state: StateFolder, journal: Journal, request: Erase) -> int:
    """Write down what a request erases, and give the number of events. `erase_events` does the work."""
    by_time = request.since is not None or request.until is not None
    if request.first is None and request.last is None and not by_time:
        raise NasionError("say what to erase: a result's number, a range of them, or a range of time")
    first = request.first or 0
    last = journal.head if request.last is None else min(request.last, journal.head)
    since = request.since or 0.0
    until = math.inf if request.until is None else request.until
    # The plus sign chooses the index by time.
    bounds = f"{'+' if by_time else ''}seq BETWEEN ? AND ? AND {'' if by_time else '+'}time BETWEEN ? AND ?"
    query = f"SELECT count(*), min(seq), max(seq), min(time), max(time) FROM events WHERE {bounds}"
    ((count, lowest, highest, earliest, latest),) = journal.rows(query, first, last, since, until)

    def is_erased_without_result(scan: StudyScan) -> bool:
        """A sitting keeps a scan for longer than the journal keeps its result."""
        return first <= scan.seq <= last and since <= scan.made_at <= until and journal.event(scan.seq) is None

    SittingStore(state).erase(is_erased_without_result)
    if not count:
        return 0
    at = max([time.time(), *(math.nextafter(e.at, math.inf) for e in read_removals(state.removals).erasures)])
    at = max(at, math.nextafter(journal.bookkeeping.erased_until, math.inf))
    # The times keep an erasure by number from applying to another station's backup.
    since, until = (since, min(until, max(at, latest))) if by_time else (earliest, latest)
    erasure = Erasure(first, last, since, until, at, request.by, count, lowest, highest)
    add_removals(state.removals, Removals(erasures=[erasure]))
    return int(count)


def erase_events(journal: Journal, erasure: Erasure, state: StateFolder | None = None) -> Iterator[bool]:
    """Delete an erasure's events, and with `state` their pictures and kept scans too. It is safe to repeat."""
    within = "seq BETWEEN ? AND ? AND +time BETWEEN ? AND ? ORDER BY seq LIMIT ?"
    query = "SELECT min(seq), max(seq) FROM events WHERE +seq BETWEEN ? AND ? AND time BETWEEN ? AND ?"
    ((first, last),) = journal.rows(query, erasure.first, erasure.last, erasure.since, erasure.until)
    while events := journal.events(within, first, last, erasure.since, erasure.until, _DELETED_PER_STEP):
        if state:
            with file_errors(state.path):
                _delete_scans(state, events)
        journal.remove(events)
        first = events[-1].seq + 1
        yield True


def _delete_scans(state: StateFolder, events: list[Event]) -> None:
    for event in events:
        (state.recent / str(event.seq)).unlink(missing_ok=True)
    results = [event for event in events if isinstance(event, Result)]
    if kept := {result.seq for result in results if result.sitting}:
        SittingStore(state).erase(lambda scan: scan.seq in kept)
    if rejected := {(result.source_id, result.frame_id) for result in results if result.error}:
        for copy in state.spool.glob("*/rejected/*"):
            if (copy.parents[1].name, copy.name) in rejected:
                copy.unlink(missing_ok=True)
