"""The workers as the bus sees them: who is free, who holds which frame, and what to make of one that is gone."""

import itertools
import time
from dataclasses import dataclass

import structlog

from nasion.daemon.bus.gateway import Letter, Peer
from nasion.daemon.bus.lanes import SILENT_AFTER_S, Lane, Lanes, Task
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
_INQUEST_S = 1.0
_GRACE_S = 10.0


@dataclass(eq=False)
class Hand:
    """One worker. It is `fit` once it has loaded what the bus asked for."""

    peer: Peer
    about: Ready
    heard: float
    fit: bool = False
    work: tuple[Lane, Task] | None = None
    ticket: int = 0
    scans: int = 0


class Crew:
    def __init__(self, lanes: Lanes, previews: bool) -> None:
        self.hands: dict[Peer, Hand] = {}
        self._lanes, self._previews = lanes, previews
        self._tickets = itertools.count(1)
        self._orphans: dict[str, tuple[float, Task]] = {}

    def set_up(self, setup: Setup, calibrations: bytes) -> None:
        """Templates made another way are of no use, so work in hand is done again."""
        self._setup, self._calibrations = setup, calibrations
        for hand in self.hands.values():
            hand.fit = False
            if hand.work:
                hand.work[1].preview_due, hand.work = False, None
            hand.peer.send(setup, [calibrations])
        for lane in self._lanes.all():
            for task in lane.tasks.values():
                if not task.concluded and not (task.analysis and task.analysis.error):
                    task.started, task.analysis = False, None

    def take_ready(self, letter: Letter) -> None:
        ready: Ready = letter.message
        for hand in list(self.hands.values()):
            replaced = ready.predecessor and ready.predecessor.worker_id == hand.about.worker_id
            if hand.peer != letter.peer and (replaced or hand.about.worker_id == ready.worker_id):
                self._lose(hand)
        if ready.predecessor:
            self._blame(ready.predecessor)
        hand = self.hands.setdefault(letter.peer, Hand(letter.peer, ready, 0.0))
        # A job may have crossed this message, and then the worker is not idle after all.
        if hand.work is None:
            hand.about, hand.heard = ready, time.monotonic()
            hand.fit = ready.setup_id == self._setup.setup_id and ready.problem is None
            if ready.setup_id != self._setup.setup_id:
                letter.peer.send(self._setup, [self._calibrations])

    def take_analysis(self, letter: Letter) -> None:
        analysis: Analysis = letter.message
        if not (hand := self._holder(letter)) or not hand.work or hand.work[1].analysis:
            return
        task = hand.work[1]
        task.analysis, task.found = analysis, letter.buffers
        hand.scans += 1
        if not task.preview_due:
            hand.work = None

    def take_preview(self, letter: Letter) -> None:
        preview: Preview = letter.message
        if not (hand := self._holder(letter)) or not hand.work:
            return
        if hand.work[1].analysis is None:
            raise MalformedError("a preview came before its analysis")
        task, hand.work = hand.work[1], None
        task.preview_due = False
        if preview.layout:
            check(preview.layout, preview.sizes)
            task.preview = preview.layout, letter.buffers[0]

    def hand_out(self) -> None:
        # The worker that finished last has the warmest caches.
        idle = [hand for hand in self.hands.values() if hand.fit and hand.work is None]
        for hand in sorted(idle, key=lambda hand: -hand.ticket):
            if (work := self._lanes.next_task()) is None:
                return
            lane, task = work
            hand.work, hand.ticket, hand.heard = work, next(self._tickets), time.monotonic()
            task.started, lane.served = True, hand.heard
            task.preview_due = self._previews and not isinstance(task.frame.layout, DepthLayout)
            if not hand.peer.send(Job(hand.ticket, task.preview_due), attached=task.data):
                task.started, hand.work = False, None
                self._lose(hand)

    def look_after(self, revoked: list[Peer]) -> None:
        now = time.monotonic()
        for hand in list(self.hands.values()):
            allowed_s = self._setup.timeout_s + _GRACE_S if hand.work or not hand.fit else SILENT_AFTER_S
            if now - hand.heard > allowed_s or hand.peer in revoked or (hand.work and not hand.peer.send(Probe())):
                self._lose(hand)
        self._orphans = {key: orphan for key, orphan in self._orphans.items() if now - orphan[0] < 60}

    def _holder(self, letter: Letter) -> Hand | None:
        hand = self.hands.get(letter.peer)
        if hand is None or hand.ticket != letter.message.ticket:
            return None
        hand.heard = time.monotonic()
        return hand

    def _lose(self, hand: Hand) -> None:
        del self.hands[hand.peer]
        log.info("a worker is gone", host=hand.about.host, pid=hand.about.pid, busy=hand.work is not None)
        if hand.work is None:
            return
        lane, task = hand.work
        task.preview_due = False
        if task.analysis:
            return
        if task.frame.policy == "latest":
            lane.remove(task)
        else:
            task.started, task.not_before = False, time.monotonic() + _INQUEST_S
            self._orphans[hand.about.worker_id] = time.monotonic(), task

    def _blame(self, death: Death) -> None:
        if death.worker_id not in self._orphans:
            return
        _, task = self._orphans.pop(death.worker_id)
        task.blame += BLAME[death.fate]
        if task.blame >= BLAME_TO_REJECT and task.analysis is None and not task.started:
            task.reject(CAUSES[death.fate])
