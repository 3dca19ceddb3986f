"""What the bus has to remember over a restart. The journal stores it in the same transaction as the events."""

from msgspec import Struct, field

from nasion.drivers.capture import Origin
from nasion.pipeline.report import FaceReport


class StoredCheck(Struct):
    """A check that waits for a source's next live scan. Times are seconds since 1970."""

    check_id: str
    person_id: str
    by: str
    began_at: float
    ends_at: float
    # If set, the check also ends once its caller has been silent for this long.
    lease_s: float | None = None


class OpenTrack(Struct):
    """A face that is in view of a stream, with enough to write its visit if the bus is killed. It names nobody."""

    number: int
    entered_at: float
    seen_at: float
    frames: int = 0
    best_seq: int | None = None
    face: FaceReport | None = None


class StreamState(Struct):
    """How far a stream has come. `session` and `number` are those of its last frame that got a result."""

    session: str = ""
    number: int = 0
    tracks_so_far: int = 0
    origin: Origin = "live"
    open_tracks: list[OpenTrack] = field(default_factory=list)


class StationState(Struct):
    """Change it in place: the next `Journal.append` stores the fields that changed. Each is keyed by source id."""

    checks: dict[str, StoredCheck] = field(default_factory=dict)
    # How often rejected scans were asked for again. The key "" stands for every source.
    retries: dict[str, int] = field(default_factory=dict)
    streams: dict[str, StreamState] = field(default_factory=dict)

    def forget(self, person_id: str) -> None:
        self.checks = {source_id: check for source_id, check in self.checks.items() if check.person_id != person_id}
