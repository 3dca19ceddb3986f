"""The workers as the bus sees them: who is free, who holds which frame, and what to make of one that is gone."""

import itertools
import time
from dataclasses import dataclass

import structlog

from nasion.daemon.bus.gateway import Envelope, Peer
from nasion.daemon.bus.queues import SILENT_AFTER_S, SourceQueue, SourceQueues, Task
from nasion.daemon.protocol.content import DepthLayout, check
from nasion.daemon.protocol.jobs import Analysis, Death, Fate, Job, Preview, Probe, Ready, Setup
from nasion.daemon.protocol.wire import MalformedError

log = structlog.get_logger()

# Three crashes reject a scan. A kill is nearly always an outage, but is also how the kernel ends a scan that eats all
# memory, so nine of those do too. A worker that merely vanishes, with its link or its host, counts for nothing.
BLAME: dict[Fate, int] = {"crashed": 3, "hung": 3, "killed": 1}
BLAME_TO_REJECT = 9
CAUSES: dict[Fate, str] = {
    "crashed": "the scan crashed a worker each time it was tried",
    "hung": "the scan took longer than the workers' timeout each time it was tried",
    "killed": "a worker was killed each time the scan was tried, most likely for lack of memory",
}
# Time for a successor to say how a worker ended, before its frame goes to another.
_EXIT_REPORT_WAIT_S = 1.0
_GRACE_S = 10.0


@dataclass(eq=False)
class WorkerState:
    """One worker. It is `fit` once it has loaded what the bus asked for."""

    peer: Peer
    about: Ready
    heard: float
    fit: bool = False
    work: tuple[SourceQueue, Task] | None = None
    ticket: int = 0
    scans: int = 0


class WorkerPool:
    def __init__(self, queues: SourceQueues, previews: bool) -> None:
        self.workers: dict[Peer, WorkerState] = {}
        self._queues, self._previews = queues, previews
        self._tickets = itertools.count(1)
        self._orphans: dict[str, tuple[float, Task]] = {}

    def set_up(self, setup: Setup, calibrations: bytes) -> None:
        """Templates made another way are of no use, so work in hand is done again."""
        self._setup, self._calibrations = setup, calibrations
        for worker in self.workers.values():
            worker.fit = False
            if worker.work:
                worker.work[1].preview_due, worker.work = False, None
            worker.peer.send(setup, [calibrations])
        for queue in self._queues.all():
            for task in queue.tasks.values():
                if not task.concluded and not (task.analysis and task.analysis.error):
                    task.started, task.analysis = False, None

    def take_ready(self, envelope: Envelope) -> None:
        ready: Ready = envelope.message
        for worker in list(self.workers.values()):
            replaced = ready.predecessor and ready.predecessor.worker_id == worker.about.worker_id
            if worker.peer != envelope.peer and (replaced or worker.about.worker_id == ready.worker_id):
                self._lose(worker)
        if ready.predecessor:
            self._blame(ready.predecessor)
        worker = self.workers.setdefault(envelope.peer, WorkerState(envelope.peer, ready, 0.0))
        # A job may have crossed this message, and then the worker is not idle after all.
        if worker.work is None:
            worker.about, worker.heard = ready, time.monotonic()
            worker.fit = ready.setup_id == self._setup.setup_id and ready.problem is None
            if ready.setup_id != self._setup.setup_id:
                envelope.peer.send(self._setup, [self._calibrations])

    def take_analysis(self, envelope: Envelope) -> None:
        analysis: Analysis = envelope.message
        if not (worker := self._holder(envelope)) or not worker.work or worker.work[1].analysis:
            return
        task = worker.work[1]
        task.analysis, task.found = analysis, envelope.buffers
        worker.scans += 1
        if not task.preview_due:
            worker.work = None

    def take_preview(self, envelope: Envelope) -> None:
        preview: Preview = envelope.message
        if not (worker := self._holder(envelope)) or not worker.work:
            return
        if worker.work[1].analysis is None:
            raise MalformedError("a preview came before its analysis")
        task, worker.work = worker.work[1], None
        task.preview_due = False
        if preview.layout:
            check(preview.layout, preview.sizes)
            task.preview = preview.layout, envelope.buffers[0]

    def dispatch(self) -> None:
        # The worker that finished last has the warmest caches.
        idle = [worker for worker in self.workers.values() if worker.fit and worker.work is None]
        for worker in sorted(idle, key=lambda worker: -worker.ticket):
            if (work := self._queues.next_task()) is None:
                return
            queue, task = work
            worker.work, worker.ticket, worker.heard = work, next(self._tickets), time.monotonic()
            task.started, queue.served = True, worker.heard
            task.preview_due = self._previews and not isinstance(task.frame.layout, DepthLayout)
            if not worker.peer.send(Job(worker.ticket, task.preview_due), attached=task.data):
                task.started, worker.work = False, None
                self._lose(worker)

    def drop_lost_workers(self, revoked: list[Peer]) -> None:
        now = time.monotonic()
        for worker in list(self.workers.values()):
            allowed_s = self._setup.timeout_s + _GRACE_S if worker.work or not worker.fit else SILENT_AFTER_S
            if (
                now - worker.heard > allowed_s
                or worker.peer in revoked
                or (worker.work and not worker.peer.send(Probe()))
            ):
                self._lose(worker)
        self._orphans = {key: orphan for key, orphan in self._orphans.items() if now - orphan[0] < 60}

    def _holder(self, envelope: Envelope) -> WorkerState | None:
        worker = self.workers.get(envelope.peer)
        if worker is None or worker.ticket != envelope.message.ticket:
            return None
        worker.heard = time.monotonic()
        return worker

    def _lose(self, worker: WorkerState) -> None:
        del self.workers[worker.peer]
        log.info("a worker is gone", host=worker.about.host, pid=worker.about.pid, busy=worker.work is not None)
        if worker.work is None:
            return
        queue, task = worker.work
        task.preview_due = False
        if task.analysis:
            return
        if task.frame.policy == "latest":
            queue.remove(task)
        else:
            task.started, task.not_before = False, time.monotonic() + _EXIT_REPORT_WAIT_S
            self._orphans[worker.about.worker_id] = time.monotonic(), task

    def _blame(self, death: Death) -> None:
        if death.worker_id not in self._orphans:
            return
        _, task = self._orphans.pop(death.worker_id)
        task.blame += BLAME[death.fate]
        if task.blame >= BLAME_TO_REJECT and task.analysis is None and not task.started:
            task.reject(CAUSES[death.fate])
