"""The rules for what is wrong with a station, and the sentences that say so."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.queues import SourceQueue
from nasion.daemon.bus.workers import WorkerPool
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.health import Alert, WorkerHealth
from nasion.daemon.protocol.requests import History
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.models import pretrained

# Something that is over, such as a restart, is still shown for this long.
NOTICE_S = 600.0
# So many scans in a row with the same trouble point to their source, and not to one bad scan.
SCANS_IN_A_ROW = 3
_SOUND_FACES_TO_CLEAR = 4
_REJECTIONS_COUNTED = 100


def of_bus(core: Core, storage_problems: Sequence[str]) -> Iterator[Alert]:
    """The problems and notes about the bus itself and its stored data."""
    if core.halted:
        yield Alert("intake_stopped", f"intake has stopped: {core.halted}", cause=core.halted)
    for problem in storage_problems:
        if problem and problem != core.halted:
            yield Alert("storage", problem)
    up_s = core.clock.wall() - core.started_at
    if core.pool.has_inherited_workers and up_s < NOTICE_S:
        yield Alert("bus_restarted", f"the bus restarted {_ago(up_s)}", "notice")
    if core.settings.pictures and not pretrained.is_available():
        yield Alert("picture_model_missing", pretrained.MISSING, "notice")


def of_workers(pool: WorkerPool, ready: Sequence[WorkerHealth], wanted: int, now: float) -> Iterator[Alert]:
    """The problems and notes about the workers."""
    for worker in pool.workers.values():
        if problem := worker.about.problem:
            yield Alert("worker_unfit", f"worker {worker.about.pid} on {worker.about.host}: {problem}", cause=problem)
    for health in ready:
        if health.state == "hung":
            message = f"worker {health.pid} on {health.host} has not finished its scan in {health.busy_s:.0f} s"
            yield Alert("worker_hung", message)
    # Workers that other commands start may be stopped on purpose, so they are missed only for a while.
    losses = [loss for loss in pool.losses if now - loss.at < NOTICE_S]
    wanted = max([wanted, *(loss.count_before for loss in losses)])
    if not ready:
        yield Alert("no_worker", "no worker is ready")
    elif len(pool.workers) < wanted:
        yield Alert("workers_missing", f"only {len(pool.workers)} of {wanted} workers are running")
    elif losses:
        last = losses[-1]
        message = f"worker {last.about.pid} on {last.about.host} stopped {_ago(now - last.at)}, and was replaced"
        yield Alert("worker_restarted", message + (f" ({len(losses)} times in all)" if losses[1:] else ""), "notice")


def of_source(queue: SourceQueue, journal: Journal, wall_time: float) -> Iterator[Alert]:
    """The problems and notes about one source."""
    source_id = queue.source_id
    if not queue.connected:
        yield Alert("source_away", f"source {source_id}: not connected", source_id=source_id)
    elif problem := queue.condition.problem:
        yield Alert("source_problem", f"source {source_id}: {problem}", source_id=source_id, cause=problem)
    if queue.connected and queue.freezing.is_frozen:
        message = f"source {source_id}: the stream is frozen, and repeats one frame. Restart the camera or its driver"
        yield Alert("stream_frozen", message, source_id=source_id)
    yield from _rejections(queue, journal, wall_time)
    yield from _distortion(queue)


def _rejections(queue: SourceQueue, journal: Journal, wall_time: float) -> Iterator[Alert]:
    """The source's newest results, while they are rejections. The journal knows them over a restart too."""

    def newest_rejections(limit: int) -> list[Result]:
        events = journal.history(History(source_id=queue.source_id, limit=limit))
        results = (event for event in events if isinstance(event, Result))
        return list(takewhile(lambda result: result.error is not None, results))

    if not newest_rejections(1):
        return
    rejections = newest_rejections(_REJECTIONS_COUNTED)
    last = rejections[0]
    is_problem = len(rejections) >= SCANS_IN_A_ROW
    if is_problem or wall_time - last.time < NOTICE_S:
        count = f"{len(rejections)}{' or more' if len(rejections) == _REJECTIONS_COUNTED else ''}"
        scans = f"its last {count} scans were" if rejections[1:] else "its last scan was"
        yield Alert(
            "scans_rejected",
            f"source {queue.source_id}: {scans} rejected: {last.error}",
            "problem" if is_problem else "notice",
            queue.source_id,
            last.error,
            last.seq,
            queue.can_retry,
        )


def _distortion(queue: SourceQueue) -> Iterator[Alert]:
    """Several faces with one fault. A wrong camera spares some faces, so only a run of sound ones clears it."""
    faults = [(seq, fault) for seq, fault in queue.recent_faults if fault]
    if not any(fault for _, fault in list(queue.recent_faults)[-_SOUND_FACES_TO_CLEAR:]):
        return
    ((kind, count),) = Counter(fault.kind for _, fault in faults).most_common(1)
    if count >= SCANS_IN_A_ROW:
        seq, fault = next((seq, fault) for seq, fault in reversed(faults) if fault.kind == kind)
        alike = f"{count} of its last {len(queue.recent_faults)} faces are distorted alike"
        message = f"source {queue.source_id}: {alike}: {fault.message}"
        yield Alert("faces_distorted", message, source_id=queue.source_id, cause=fault.message, seq=seq)


def _ago(seconds: float) -> str:
    return f"{seconds:.0f} s ago" if seconds < 90 else f"{seconds / 60:.0f} minutes ago"
