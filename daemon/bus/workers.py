"""The workers as the bus sees them: which are free, which holds which frame, and what to do when one is gone."""

import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.gateway import Envelope, Peer
from nasion.daemon.bus.queues import SILENT_AFTER_S, SourceQueue, SourceQueues, Task, TaskState
from nasion.daemon.protocol.content import DepthLayout, PackedImage, check
from nasion.daemon.protocol.jobs import Analysis, ExitCause, Job, Preview, Probe, Ready, Setup, StreamHints, WorkerExit
from nasion.daemon.protocol.wire import MalformedError

log = structlog.get_logger()

# Three crashes reject a scan. A kill is nearly always an outage, but it is also how the kernel ends a scan that uses
# all memory, so nine kills reject it too. A worker that only vanishes, with its link or its host, counts for nothing.
BLAME: dict[ExitCause, int] = {"crashed": 3, "hung": 3, "killed": 1}
BLAME_TO_REJECT = 9
CAUSES: dict[ExitCause, str] = {
    "crashed": "the scan crashed a worker each time it was tried",
    "hung": "the scan took longer than the workers' timeout each time it was tried",
    "killed": "a worker was killed each time the scan was tried, most likely for lack of memory",
}
# A lost worker's frame waits this long before it goes to another, so that its successor can say how it ended.
EXIT_REPORT_WAIT_S = 1.0
# A busy worker is given up this long after its own timeout should have ended it.
GRACE_S = 10.0
_ORPHANS_KEPT_S = 60.0


@dataclass(eq=False)
class WorkerState:
    """One connected worker."""

    peer: Peer
    # Its last `Ready` message.
    about: Ready
    # By the steady clock, when it last answered or was given a job.
    heard: float
    # Whether it has loaded the present setup, and can work with it.
    is_set_up: bool = False
    work: tuple[SourceQueue, Task] | None = None
    ticket: int = 0
    scans: int = 0


@dataclass(frozen=True)
class WorkerLoss:
    """A worker went away at a steady time, when there were `count_before` workers."""

    at: float
    about: Ready
    count_before: int


class WorkerPool:
    """Hands frames to workers, and takes their answers. `hints` gives what is known of a stream's frame."""

    _setup: Setup
    _calibrations: bytes

    def __init__(
        self, queues: SourceQueues, clock: Clock, previews: bool, hints: Callable[[Task], StreamHints]
    ) -> None:
        self.workers: dict[Peer, WorkerState] = {}
        self.losses: deque[WorkerLoss] = deque(maxlen=256)
        # True once a worker has come that an earlier bus had set up, which shows that the bus restarted.
        self.has_inherited_workers = False
        self._queues = queues
        self._clock = clock
        self._previews = previews
        self._hints = hints
        self._tickets = itertools.count(1)
        # The frames of lost workers by worker id, with the time of the loss.
        self._orphans: dict[str, tuple[float, Task]] = {}

    def set_up(self, setup: Setup, calibrations: bytes) -> None:
        """Have every worker load another setup. Work in hand is done again, since its templates would not fit."""
        self._setup = setup
        self._calibrations = calibrations
        for worker in self.workers.values():
            worker.is_set_up = False
            if worker.work:
                worker.work[1].preview_due = False
                worker.work = None
            worker.peer.send(setup, [calibrations])
        for queue in self._queues.all():
            for task in queue.tasks.values():
                if task.state is not TaskState.CONCLUDED and task.analysis.error is None:
                    task.state = TaskState.WAITING

    def take_ready(self, envelope: Envelope[Ready]) -> None:
        ready = envelope.message
        if envelope.peer not in self.workers:
            self._admit(envelope.peer, ready)
        worker = self.workers[envelope.peer]
        # The bus may have sent the worker a job while this message was on its way. Then the worker is not idle.
        if worker.work is None:
            worker.about = ready
            worker.heard = self._clock.steady()
            worker.is_set_up = ready.setup_id == self._setup.setup_id and ready.problem is None
            if ready.setup_id != self._setup.setup_id:
                envelope.peer.send(self._setup, [self._calibrations])

    def take_analysis(self, envelope: Envelope[Analysis]) -> None:
        analysis = envelope.message
        worker = self._holder(envelope.peer, analysis.ticket)
        if not (worker and worker.work and (task := worker.work[1]).state is TaskState.WORKING):
            return
        try:
            task.finish(analysis, analysis.unpack_faces(envelope.buffers, self._setup.methods.verification))
        except MalformedError as error:
            task.reject(f"the worker's answer could not be used: {error}")
        worker.scans += 1
        if not task.preview_due:
            worker.work = None

    def take_preview(self, envelope: Envelope[Preview]) -> None:
        preview = envelope.message
        worker = self._holder(envelope.peer, preview.ticket)
        if not (worker and worker.work):
            return
        task = worker.work[1]
        if task.state is TaskState.WORKING:
            raise MalformedError("a preview came before its analysis")
        worker.work = None
        task.preview_due = False
        if preview.layout:
            check(preview.layout, preview.sizes)
            task.preview = PackedImage(preview.layout, envelope.buffers)

    def dispatch(self) -> None:
        """Give a frame to each idle worker. The one that worked last goes first, since its caches are warmest."""
        idle = [worker for worker in self.workers.values() if worker.is_set_up and worker.work is None]
        for worker in sorted(idle, key=lambda worker: -worker.ticket):
            if (work := self._queues.next_task()) is None:
                return
            queue, task = work
            preview = self._previews and not isinstance(task.frame.layout, DepthLayout)
            job = Job(next(self._tickets), preview, self._hints(task))
            if not worker.peer.send(job, attached=task.data):
                self._lose(worker)
                continue
            worker.work = work
            worker.ticket = job.ticket
            worker.heard = self._clock.steady()
            queue.served = worker.heard
            task.state = TaskState.WORKING
            task.preview_due = preview

    def drop_lost_workers(self, may_use: Callable[[Peer], bool]) -> None:
        """Give up workers that are disconnected or silent, and those whose key `may_use` no longer allows."""
        now = self._clock.steady()
        for worker in list(self.workers.values()):
            allowed_s = self._setup.timeout_s + GRACE_S if worker.work or not worker.is_set_up else SILENT_AFTER_S
            if now - worker.heard > allowed_s or not may_use(worker.peer) or not worker.peer.send(Probe()):
                self._lose(worker)
        self._orphans = {key: orphan for key, orphan in self._orphans.items() if now - orphan[0] < _ORPHANS_KEPT_S}

    def _admit(self, peer: Peer, ready: Ready) -> None:
        """Add a worker on a new connection, in place of any that it succeeds."""
        superseded = {ready.worker_id, ready.predecessor and ready.predecessor.worker_id}
        for worker in list(self.workers.values()):
            if worker.about.worker_id in superseded or not worker.peer.send(Probe()):
                self._lose(worker)
        if ready.predecessor:
            self._blame(ready.predecessor)
        if ready.setup_id and all(loss.about.worker_id != ready.worker_id for loss in self.losses):
            self.has_inherited_workers = True
        self.workers[peer] = WorkerState(peer, ready, self._clock.steady())

    def _holder(self, peer: Peer, ticket: int) -> WorkerState | None:
        """The worker that sent an answer, unless the answer is to a job that it no longer has."""
        worker = self.workers.get(peer)
        if worker is None or worker.ticket != ticket:
            return None
        worker.heard = self._clock.steady()
        return worker

    def _lose(self, worker: WorkerState) -> None:
        now = self._clock.steady()
        self.losses.append(WorkerLoss(now, worker.about, len(self.workers)))
        del self.workers[worker.peer]
        log.info("a worker is gone", host=worker.about.host, pid=worker.about.pid, busy=worker.work is not None)
        if worker.work is None:
            return
        queue, task = worker.work
        task.preview_due = False
        if task.state is not TaskState.WORKING:
            return
        if task.frame.policy == "latest":
            queue.remove(task)
        else:
            task.state = TaskState.WAITING
            task.not_before = now + EXIT_REPORT_WAIT_S
            self._orphans[worker.about.worker_id] = now, task

    def _blame(self, ended: WorkerExit) -> None:
        """Count a worker's end against the frame that it had."""
        if ended.worker_id not in self._orphans:
            return
        _, task = self._orphans.pop(ended.worker_id)
        task.blame += BLAME[ended.cause]
        if task.blame >= BLAME_TO_REJECT and task.state is TaskState.WAITING:
            task.reject(CAUSES[ended.cause])
