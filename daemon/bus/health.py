"""Summing up the bus's view of the station."""

import os
import statistics
import time

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.lanes import Lane
from nasion.daemon.protocol.health import Health, SourceHealth, WorkerHealth

WINDOW_S = 10.0
PASSING_SOURCE_S = 300.0


def health_of(core: Core, trouble: str) -> Health:
    now, journal = time.monotonic(), core.journal
    lanes = {name: Lane(name) for name in core.settings.sources}
    lanes |= {name: lane for name, lane in core.lanes.by_source.items() if name in lanes or _is_missed(lane, now)}
    hands = list(core.crew.hands.values())
    problems = [f"intake has stopped: {core.halted}"] if core.halted else []
    problems += [trouble] if trouble and trouble != core.halted else []
    problems += [f"worker {h.about.pid} on {h.about.host}: {h.about.problem}" for h in hands if h.about.problem]
    problems += [] if any(hand.fit for hand in hands) else ["no worker is ready"]
    for name, lane in lanes.items():
        if problem := lane.condition.problem if lane.connected else "not connected":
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
        sources=[_source_health(lane, core, now) for lane in lanes.values()],
        workers=[
            WorkerHealth(hand.about.host, hand.about.pid, hand.scans, round(now - hand.heard, 3) if hand.work else 0.0)
            for hand in hands
            if hand.fit
        ],
        waiting_readers=len(core.readers.waiting),
        dropped_messages=core.gateway.dropped,
        refused_keys=core.gateway.refused_keys,
    )


def _is_missed(lane: Lane, now: float) -> bool:
    """Of the sources that the settings do not name, only those on other hosts are missed for good."""
    return not lane.left and (lane.remote or now - lane.heard < PASSING_SOURCE_S)


def _source_health(lane: Lane, core: Core, now: float) -> SourceHealth:
    recent = [(at, latency_s * 1000) for at, latency_s in lane.timings if now - at < WINDOW_S]
    latencies_ms = [latency_ms for _, latency_ms in recent]
    span_s = now - recent[0][0] if len(recent) == lane.timings.maxlen else WINDOW_S
    return SourceHealth(
        source_id=lane.source_id,
        connected=lane.connected,
        problem=lane.condition.problem,
        policy=lane.policy,
        pid=lane.pid,
        results=lane.results,
        rejected=lane.rejected,
        skipped=lane.skipped,
        waiting=lane.condition.waiting + len(lane.tasks),
        stalled=lane.condition.stalled,
        lag_s=round(max((now - task.arrived for task in lane.tasks.values()), default=0.0), 3),
        results_per_s=round(len(recent) / span_s, 2),
        median_latency_ms=round(statistics.median(latencies_ms), 2) if recent else None,
        worst_latency_ms=round(max(latencies_ms), 2) if recent else None,
        last_result_at=lane.last_result_at,
        expecting=core.recognition.expecting(lane.source_id),
    )
