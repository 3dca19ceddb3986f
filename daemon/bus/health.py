"""Summing up the state of a station's parts, for `status`."""

import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from nasion.daemon.bus import alerts
from nasion.daemon.bus.core import Core
from nasion.daemon.bus.gateway import Envelope
from nasion.daemon.bus.housekeeping import Housekeeping
from nasion.daemon.bus.queues import SourceQueue
from nasion.daemon.bus.workers import WorkerState
from nasion.daemon.protocol.health import Alert, Health, PendingCheck, SinkHealth, SourceHealth, WorkerHealth
from nasion.daemon.protocol.requests import SinkReport
from nasion.daemon.protocol.wire import Done
from nasion.pipeline.errors import NasionError

WINDOW_S = 10.0
# A local source that the settings do not name is listed for this long after it was last heard.
PASSING_SOURCE_S = 300.0
HUNG_AFTER_S = 10.0
# A sink cannot report while it waits for its receiver, so it is given longer than a source.
SINK_SILENT_AFTER_S = 30.0


@dataclass(frozen=True)
class _SinkState:
    report: SinkReport
    # By the steady clock, when it last reported and when its count of refused events last rose.
    heard: float
    refused_at: float


class HealthMonitor:
    """Answers `status`. `workers_wanted` is how many workers were started together with this bus."""

    def __init__(self, core: Core, housekeeping: Housekeeping, workers_wanted: int) -> None:
        self._core = core
        self._housekeeping = housekeeping
        self._workers_wanted = workers_wanted
        self._sinks: dict[str, _SinkState] = {}
        # The error that keeps the bus from its own work, if one does.
        self.trouble = ""

    def take_sink_report(self, envelope: Envelope[SinkReport]) -> None:
        report = envelope.message
        if envelope.peer.grant or report.name not in self._core.settings.sinks:
            raise NasionError(f"the station's settings have no sink {report.name} on this host")
        now = self._core.clock.steady()
        last = self._sinks.get(report.name)
        refused_at = last.refused_at if last and report.refused <= last.report.refused else now
        self._sinks[report.name] = _SinkState(report, now, refused_at)
        envelope.reply(Done())

    def health(self) -> Health:
        core = self._core
        journal = core.journal
        queues = self._listed_queues()
        sinks = [self._sink_health(name, entry.kind) for name, entry in core.settings.sinks.items()]
        workers = [self._worker_health(worker) for worker in core.pool.workers.values() if worker.is_set_up]
        found = [
            *alerts.of_bus(core, [self.trouble, *self._housekeeping.problems]),
            *alerts.of_workers(core.pool, workers, self._workers_wanted, core.clock.steady()),
            *(alert for queue in queues for alert in alerts.of_source(queue, journal, core.clock.wall())),
            *(alert for sink in sinks for alert in self._sink_alerts(sink)),
        ]
        return Health(
            problems=[alert.message for alert in found if alert.level == "problem"],
            pid=os.getpid(),
            started_at=core.started_at,
            methods=core.recognition.methods,
            people=len(core.recognition.names),
            journal_id=journal.journal_id,
            oldest=journal.oldest,
            head=journal.head,
            journal_bytes=journal.file.stat().st_size,
            free_bytes=self._housekeeping.free_bytes,
            sources=[self._source_health(queue) for queue in queues],
            workers=workers,
            waiting_readers=len(core.subscriptions.waiting),
            dropped_messages=core.gateway.dropped,
            refused_keys=core.gateway.refused_keys,
            alerts=sorted(found, key=lambda alert: alert.level != "problem"),
            sinks=sinks,
        )

    def _listed_queues(self) -> list[SourceQueue]:
        """The sources in the settings or with a check, and others until they say that they leave."""
        core = self._core
        now = core.clock.steady()
        named = [*core.settings.sources, *core.journal.state.checks]
        queues = {name: SourceQueue(name, core.clock, left=name not in core.settings.sources) for name in named}
        for name, queue in core.queues.by_source.items():
            if name in queues or (not queue.left and (queue.is_remote or now - queue.heard < PASSING_SOURCE_S)):
                queues[name] = queue
        return list(queues.values())

    def _source_health(self, queue: SourceQueue) -> SourceHealth:
        now = self._core.clock.steady()
        recent = [(at, latency_s * 1000) for at, latency_s in queue.timings if now - at < WINDOW_S]
        latencies_ms = [latency_ms for _, latency_ms in recent]
        span_s = now - recent[0][0] if len(recent) == queue.timings.maxlen else WINDOW_S
        condition = queue.condition
        lag_s = max([condition.lag_s, *(now - task.arrived for task in queue.tasks.values())])
        check = self._pending_check(queue.source_id)
        return SourceHealth(
            source_id=queue.source_id,
            connected=queue.connected,
            problem=condition.problem,
            policy=queue.policy,
            pid=queue.pid,
            results=queue.results,
            rejected=queue.rejected,
            skipped=queue.skipped,
            waiting=condition.waiting + len(queue.tasks),
            stalled=condition.stalled,
            lag_s=round(lag_s, 3),
            results_per_s=round(len(recent) / span_s, 2),
            median_latency_ms=round(statistics.median(latencies_ms), 2) if recent else None,
            worst_latency_ms=round(max(latencies_ms), 2) if recent else None,
            last_result_at=queue.last_result_at,
            expecting=check.person_id if check else None,
            check=check,
            stream=queue.is_stream,
            arriving=condition.arriving,
            arriving_since=condition.arriving_since and condition.arriving_since + queue.clock_offset_s,
            lost=condition.lost,
        )

    def _pending_check(self, source_id: str) -> PendingCheck | None:
        check = self._core.checks.pending(source_id)
        if check is None or (name := self._core.recognition.names.get(check.person_id)) is None:
            return None
        return PendingCheck(check.check_id, check.person_id, name, check.by, check.began_at, check.ends_at)

    def _worker_health(self, worker: WorkerState) -> WorkerHealth:
        busy_s = round(self._core.clock.steady() - worker.heard, 3) if worker.work else 0.0
        health = WorkerHealth(worker.about.host, worker.about.pid, worker.scans, busy_s)
        if worker.work:
            health.state = "hung" if busy_s > HUNG_AFTER_S else "busy"
        return health

    def _sink_health(self, name: str, kind: str) -> SinkHealth:
        core = self._core
        if (state := self._sinks.get(name)) is None:
            return SinkHealth(name, kind, connected=False, problem=None, behind=0, lag_s=0.0, sent=0, refused=0)
        report = state.report
        oldest_waiting = core.journal.read(report.after, 1)
        return SinkHealth(
            name,
            kind,
            connected=core.clock.steady() - state.heard < SINK_SILENT_AFTER_S,
            problem=report.problem,
            behind=max(core.journal.head - report.after, 0),
            lag_s=round(max(core.clock.wall() - oldest_waiting[0].time, 0), 3) if oldest_waiting else 0.0,
            sent=report.sent,
            refused=report.refused,
        )

    def _sink_alerts(self, sink: SinkHealth) -> Iterator[Alert]:
        if not sink.connected:
            yield Alert("sink_away", f"sink {sink.name}: not running")
        elif sink.problem:
            yield Alert("sink_problem", f"sink {sink.name}: {sink.problem}", cause=sink.problem)
        state = self._sinks.get(sink.name)
        if state and sink.refused and self._core.clock.steady() - state.refused_at < alerts.NOTICE_S:
            cause = state.report.last_refusal
            message = f"sink {sink.name}: its receiver refused {sink.refused:,} events for good"
            yield Alert("sink_refused", f"{message}: {cause}" if cause else message, "notice", cause=cause)
