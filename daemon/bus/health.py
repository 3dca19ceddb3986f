"""Summing up the bus's view of the station."""

import os
import statistics
import time

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.queues import SourceQueue
from nasion.daemon.protocol.health import Health, SourceHealth, WorkerHealth

WINDOW_S = 10.0
PASSING_SOURCE_S = 300.0


def health_of(core: Core, trouble: str) -> Health:
    now, journal = time.monotonic(), core.journal
    queues = {name: SourceQueue(name) for name in core.settings.sources}
    queues |= {name: queue for name, queue in core.queues.by_source.items() if name in queues or _is_missed(queue, now)}
    workers = list(core.pool.workers.values())
    problems = [f"intake has stopped: {core.halted}"] if core.halted else []
    problems += [trouble] if trouble and trouble != core.halted else []
    problems += [f"worker {h.about.pid} on {h.about.host}: {h.about.problem}" for h in workers if h.about.problem]
    problems += [] if any(worker.fit for worker in workers) else ["no worker is ready"]
    for name, queue in queues.items():
        if problem := queue.condition.problem if queue.connected else "not connected":
            problems.append(f"source {name}: {problem}")
    return Health(
        problems=problems,
        pid=os.getpid(),
        started_at=core.started_at,
        methods=core.recognition.methods,
        people=len(core.recognition.names),
        journal_id=journal.journal_id,
        oldest=journal.oldest,
        head=journal.head,
        journal_bytes=journal.file.stat().st_size,
        free_bytes=core.free_bytes,
        sources=[_source_health(queue, core, now) for queue in queues.values()],
        workers=[
            WorkerHealth(
                worker.about.host, worker.about.pid, worker.scans, round(now - worker.heard, 3) if worker.work else 0.0
            )
            for worker in workers
            if worker.fit
        ],
        waiting_readers=len(core.subscriptions.waiting),
        dropped_messages=core.gateway.dropped,
        refused_keys=core.gateway.refused_keys,
    )


def _is_missed(queue: SourceQueue, now: float) -> bool:
    """Of the sources that the settings do not name, only those on other hosts are missed for good."""
    return not queue.left and (queue.remote or now - queue.heard < PASSING_SOURCE_S)


def _source_health(queue: SourceQueue, core: Core, now: float) -> SourceHealth:
    recent = [(at, latency_s * 1000) for at, latency_s in queue.timings if now - at < WINDOW_S]
    latencies_ms = [latency_ms for _, latency_ms in recent]
    span_s = now - recent[0][0] if len(recent) == queue.timings.maxlen else WINDOW_S
    return SourceHealth(
        source_id=queue.source_id,
        connected=queue.connected,
        problem=queue.condition.problem,
        policy=queue.policy,
        pid=queue.pid,
        results=queue.results,
        rejected=queue.rejected,
        skipped=queue.skipped,
        waiting=queue.condition.waiting + len(queue.tasks),
        stalled=queue.condition.stalled,
        lag_s=round(max((now - task.arrived for task in queue.tasks.values()), default=0.0), 3),
        results_per_s=round(len(recent) / span_s, 2),
        median_latency_ms=round(statistics.median(latencies_ms), 2) if recent else None,
        worst_latency_ms=round(max(latencies_ms), 2) if recent else None,
        last_result_at=queue.last_result_at,
        expecting=core.recognition.expecting(queue.source_id),
    )
