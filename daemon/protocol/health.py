"""The state of a station's parts. Rates and times cover the last ten seconds, and counts the bus's run."""

from typing import Annotated, Literal

import msgspec

from nasion.daemon.protocol.events import Methods
from nasion.daemon.protocol.wire import Message, doc
from nasion.drivers.capture import Policy

AlertKind = Literal[
    "intake_stopped",
    "storage",
    "bus_restarted",
    "picture_model_missing",
    "no_worker",
    "workers_missing",
    "worker_unfit",
    "worker_hung",
    "worker_restarted",
    "source_away",
    "source_problem",
    "scans_rejected",
    "stream_frozen",
    "faces_distorted",
    "sink_away",
    "sink_problem",
    "sink_refused",
]


class Alert(msgspec.Struct, frozen=True):
    """Something that an operator should know about the station. It goes away when its cause does."""

    kind: Annotated[AlertKind, doc("What it is about")]
    message: Annotated[str, doc("The whole sentence, which names the part concerned")]
    level: Annotated[Literal["problem", "notice"], doc("A station with notices alone is well")] = "problem"
    source_id: Annotated[str | None, doc("The source concerned")] = None
    cause: Annotated[str | None, doc("The source's or the sink's own words, or a rejection's cause")] = None
    seq: Annotated[int | None, doc("The number of a result that shows it")] = None
    can_retry: Annotated[bool, doc("Whether `retry` runs the scans again, once the cause is mended")] = False


class PendingCheck(msgspec.Struct, frozen=True):
    """A check that waits for its scan."""

    check_id: Annotated[str, doc("The id by which it can be cancelled")]
    person_id: Annotated[str, doc("Who is expected")]
    person: Annotated[str, doc("That person's name")]
    by: Annotated[str, doc("Who asked for it")]
    began_at: Annotated[float, doc("Only a scan made after this answers it. Seconds since 1970")]
    ends_at: Annotated[float, doc("When it expires, in seconds since 1970")]


class SourceHealth(msgspec.Struct):
    """How one scanner is doing."""

    source_id: Annotated[str, doc("The scanner's name in the station")]
    connected: Annotated[bool, doc("Whether it has reported in the last three seconds")]
    problem: Annotated[str | None, doc("Why it cannot deliver, in its own words")]
    policy: Annotated[Policy, doc("Whether every frame gets a result, or only the latest")]
    pid: Annotated[int, doc("Its process on its own host")]
    results: Annotated[int, doc("Results since the bus started")]
    rejected: Annotated[int, doc("How many of those were rejections")]
    skipped: Annotated[int, doc("Frames that got no result")]
    waiting: Annotated[int, doc("Scans that wait at the source or in the bus")]
    stalled: Annotated[int, doc("Files that are half written")]
    lag_s: Annotated[float, doc("How long the oldest waiting scan has waited")]
    results_per_s: Annotated[float, doc("The present rate of results")]
    median_latency_ms: Annotated[float | None, doc("The usual time from a frame's arrival to its result")]
    worst_latency_ms: Annotated[float | None, doc("The longest such time")]
    last_result_at: Annotated[float | None, doc("Seconds since 1970")]
    expecting: Annotated[str | None, doc("The id of the person whom `check` expects")]
    check: Annotated[PendingCheck | None, doc("The check that waits for this source's next scan")] = None
    stream: Annotated[bool, doc("Whether its frames are a stream, whose faces are tracked")] = False
    arriving: Annotated[int, doc("Files that are being written, or are incomplete")] = 0
    arriving_since: Annotated[float | None, doc("When the newest of those appeared, in seconds since 1970")] = None
    lost: Annotated[int, doc("Files that were overwritten before the source could copy them")] = 0


class WorkerHealth(msgspec.Struct):
    """How one worker is doing."""

    host: Annotated[str, doc("The name of its host")]
    pid: Annotated[int, doc("Its process there")]
    scans: Annotated[int, doc("How many scans it has examined")]
    busy_s: Annotated[float, doc("How long it has had its present scan")]
    state: Annotated[Literal["ready", "busy", "hung"], doc("Hung is busy for far longer than a scan takes")] = "ready"


class SinkHealth(msgspec.Struct):
    """How one sink is doing."""

    name: Annotated[str, doc("Its name in the settings")]
    kind: Annotated[str, doc("Such as webhook or mqtt")]
    connected: Annotated[bool, doc("Whether its process has reported lately")]
    problem: Annotated[str | None, doc("Why it cannot deliver, in its own words")]
    behind: Annotated[int, doc("Events in the journal that it has not dealt with yet")]
    lag_s: Annotated[float, doc("The age of the oldest of those")]
    sent: Annotated[int, doc("Events delivered since its process started")]
    refused: Annotated[int, doc("Events that the receiver refused for good")]


class Health(Message):
    """The state of a whole station. It is well if `problems` is empty."""

    problems: Annotated[list[str], doc("The message of each alert whose level is problem")]
    pid: Annotated[int, doc("The bus's process")]
    started_at: Annotated[float, doc("When the bus started, in seconds since 1970")]
    methods: Methods
    people: Annotated[int, doc("How many people are enrolled")]
    journal_id: Annotated[str, doc("It changes when the journal is replaced")]
    oldest: Annotated[int, doc("Events below this number have expired")]
    head: Annotated[int, doc("The newest event's number")]
    journal_bytes: Annotated[int, doc("The size of the journal's file")]
    free_bytes: Annotated[int, doc("Free space on the state folder's disk")]
    sources: Annotated[list[SourceHealth], doc("Those in the settings, and others that have sent lately")]
    workers: Annotated[list[WorkerHealth], doc("Those that are ready for scans, or have one")]
    waiting_readers: Annotated[int, doc("Subscribers that wait for the next event")]
    dropped_messages: Annotated[int, doc("Messages that were malformed, or beyond their sender's role")]
    refused_keys: Annotated[int, doc("Attempts to connect with an unknown or revoked key")]
    alerts: Annotated[list[Alert], doc("Problems and notices, problems first")] = msgspec.field(default_factory=list)
    sinks: Annotated[list[SinkHealth], doc("Each sink in the settings")] = msgspec.field(default_factory=list)
