"""The state of a station's parts. Rates and times cover the last ten seconds, and counts the bus's run."""

import msgspec

from nasion.daemon.protocol.events import Methods
from nasion.daemon.protocol.wire import Message
from nasion.drivers.capture import Policy


class SourceHealth(msgspec.Struct):
    """`waiting` scans are at the source or in the bus; the oldest in the bus has waited `lag_s`.

    Latency runs from a frame's arrival to its result. `expecting` is a person's id.
    """

    source_id: str
    connected: bool
    problem: str | None
    policy: Policy
    pid: int
    results: int
    rejected: int
    skipped: int
    waiting: int
    stalled: int
    lag_s: float
    results_per_s: float
    median_latency_ms: float | None
    worst_latency_ms: float | None
    last_result_at: float | None
    expecting: str | None


class WorkerHealth(msgspec.Struct):
    host: str
    pid: int
    scans: int
    busy_s: float


class Health(Message):
    """The station is well if `problems` is empty. `dropped_messages` were malformed or beyond the sender's role."""

    problems: list[str]
    pid: int
    started_at: float
    methods: Methods
    people: int
    journal_id: str
    oldest: int
    head: int
    journal_bytes: int
    free_bytes: int
    sources: list[SourceHealth]
    workers: list[WorkerHealth]
    waiting_readers: int
    dropped_messages: int
    refused_keys: int
