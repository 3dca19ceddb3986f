"""The bus's scheduling, with a clock that the tests move and peers that only collect what they are sent."""

import numpy as np
import pytest

from nasion.daemon.bus import alerts
from nasion.daemon.bus.checks import Checks
from nasion.daemon.bus.gateway import Envelope
from nasion.daemon.bus.queues import SourceQueues, TaskState
from nasion.daemon.bus.workers import WorkerPool
from nasion.daemon.protocol.content import pack
from nasion.daemon.protocol.events import Methods
from nasion.daemon.protocol.frames import Frame, SourceReport
from nasion.daemon.protocol.health import WorkerHealth
from nasion.daemon.protocol.jobs import Analysis, Job, Ready, Setup, StreamHints, WorkerExit
from nasion.daemon.protocol.requests import Expect
from nasion.daemon.protocol.wire import encode
from nasion.daemon.storage.journal import Journal, frame_digest
from nasion.daemon.storage.keys import Grant
from nasion.drivers.capture import RawDepth
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError


class ManualClock:
    now = 1000.0

    def steady(self):
        return self.now

    def wall(self):
        return self.now + 2e9


class RecordingPeer:
    def __init__(self, grant=None):
        self.grant = grant
        self.connected = True
        self.sent = []

    def send(self, message, buffers=(), attached=None):
        self.sent.append(message)
        return self.connected


class Bus:
    def __init__(self, journal):
        self.journal = journal
        self.clock = ManualClock()
        self.queues = SourceQueues(journal, self.clock)
        self.pool = WorkerPool(self.queues, self.clock, previews=False, hints=lambda task: StreamHints())
        self.pool.set_up(Setup("setup", Methods(), "model", timeout_s=5), b"")
        self.checks = Checks(journal, self.queues, self.clock)
        self.source = RecordingPeer()
        self._depth = 0

    def wait(self, seconds):
        self.clock.now += seconds

    def frame(self, source_id, frame_id, age_s=0.0, depth=None, **fields):
        self._depth += 1
        depths = np.full((2, 2), self._depth if depth is None else depth, np.uint16)
        layout, buffers = pack(RawDepth(depths, 1.0, Camera(1, 1, 0, 0)))
        frame = Frame(source_id, frame_id, self.clock.wall() - age_s, layout, **fields)
        return self.queues.take_frame(Envelope(self.source, frame, buffers, encode(frame, buffers)))

    def worker(self, name="worker", **fields):
        peer = RecordingPeer()
        self.pool.take_ready(Envelope(peer, Ready(name, "host", 1, "setup", **fields), [], b""))
        return peer

    def held_by(self, peer):
        self.pool.dispatch()
        work = self.pool.workers[peer].work
        return work and work[1].frame.frame_id

    def answer(self, peer):
        job = next(message for message in reversed(peer.sent) if isinstance(message, Job))
        self.pool.take_analysis(Envelope(peer, Analysis(job.ticket), [], b""))

    def work_off(self, peer, seconds_each=0.1):
        order = []
        while frame_id := self.held_by(peer):
            order.append(frame_id)
            self.wait(seconds_each)
            self.answer(peer)
        return order

    def finished(self, source_id):
        queue, order = self.queues.by_source[source_id], []
        while task := queue.next_analysed():
            order.append(task.frame.frame_id)
            queue.remove(task)
        return order


@pytest.fixture
def bus(tmp_path):
    with Journal(tmp_path / "journal.sqlite") as journal:
        yield Bus(journal)


def test_sources_take_turns(bus):
    for frame_id in "a1", "a2", "a3", "b1", "b2":
        bus.frame(frame_id[0], frame_id)
    assert bus.work_off(bus.worker()) == ["a1", "b1", "a2", "b2", "a3"]


def test_a_live_scan_goes_before_its_own_sources_backlog(bus):
    bus.frame("a", "found", origin="backlog")
    bus.frame("a", "stale", age_s=61)
    bus.frame("a", "new")
    assert bus.work_off(bus.worker()) == ["new", "found", "stale"]


def test_backlog_gives_way_to_live_scans_but_never_starves(bus):
    for number in range(3):
        bus.frame("archive", f"old{number}", origin="backlog")
    for number in range(12):
        bus.frame("door", f"live{number}")
    order = bus.work_off(bus.worker(), seconds_each=0.5)
    places = [place for place, frame_id in enumerate(order) if frame_id.startswith("old")]
    assert order[0] == "live0" and np.diff(places).tolist() == [5, 5]


def test_a_camera_keeps_its_newest_frame_and_a_fresh_one_before_it(bus):
    for number, pause_s in enumerate([0.2, 0.01, 0.01, 0.2]):
        bus.frame("camera", str(number), policy="latest")
        waiting = list(bus.queues.by_source["camera"].tasks)
        bus.wait(pause_s)
    assert waiting == ["2", "3"]
    bus.frame("camera", "4", policy="latest")
    assert list(bus.queues.by_source["camera"].tasks) == ["4"]


@pytest.mark.parametrize(("policy", "after_a_second"), [("latest", ["2"]), ("every", [])])
def test_a_stream_keeps_its_order_and_only_a_camera_drops_a_slow_frame(bus, policy, after_a_second):
    slow, quick = bus.worker("slow"), bus.worker("quick")
    for frame_id in "12":
        bus.frame("stream", frame_id, policy=policy, tracked=True)
    assert (bus.held_by(slow), bus.held_by(quick)) == ("1", "2")
    bus.answer(quick)
    assert bus.finished("stream") == []
    bus.wait(1)
    assert bus.finished("stream") == after_a_second


def test_a_small_file_overtakes_a_large_one(bus):
    slow, quick = bus.worker("slow"), bus.worker("quick")
    for frame_id in "large", "small":
        bus.frame("folder", frame_id)
    assert bus.held_by(slow) == "large"
    bus.answer(quick)
    assert bus.finished("folder") == ["small"]


@pytest.mark.parametrize(("cause", "tries"), [("crashed", 3), ("hung", 3), ("killed", 9)])
def test_a_scan_that_ends_its_workers_is_rejected(bus, cause, tries):
    task, worker = bus.frame("folder", "poison"), bus.worker("0")
    for attempt in range(tries):
        assert bus.held_by(worker) == "poison"
        worker = bus.worker(str(attempt + 1), predecessor=WorkerExit(str(attempt), cause))
        assert not bus.held_by(worker)
        bus.wait(1)
    assert task.state is TaskState.ANALYSED and "each time" in task.analysis.error


def test_a_worker_that_vanishes_or_goes_silent_never_counts_against_its_scan(bus):
    task = bus.frame("folder", "scan")
    for attempt in range(20):
        worker = bus.worker(str(attempt))
        assert bus.held_by(worker) == "scan"
        worker.connected = attempt % 2 == 0
        bus.wait(16 if worker.connected else 0.1)
        bus.pool.drop_lost_workers(lambda peer: True)
        bus.wait(1)
    assert (task.state, task.blame, bus.pool.workers) == (TaskState.WAITING, 0, {})


def test_an_answer_to_an_earlier_setup_is_ignored(bus):
    task, worker = bus.frame("folder", "scan"), bus.worker()
    assert bus.held_by(worker) == "scan"
    bus.pool.set_up(Setup("another", Methods(), "model", timeout_s=5), b"")
    bus.answer(worker)
    assert task.state is TaskState.WAITING and not bus.held_by(worker)


def test_a_frame_whose_former_id_has_a_result_is_only_acknowledged(bus):
    bus.journal.append([], [(frame_digest("folder", "old id"), "done")])
    assert bus.frame("folder", "new id", former_id="old id") is None
    assert [(ack.frame_id, ack.outcome) for ack in bus.source.sent] == [("new id", "done")]


def test_a_missing_worker_is_a_problem_and_a_replaced_one_a_notice(bus):
    def found():
        ready = [WorkerHealth("host", 1, 0, 0.0) for _ in bus.pool.workers]
        return [(alert.kind, alert.level) for alert in alerts.of_workers(bus.pool, ready, 0, bus.clock.now)]

    first, _ = bus.worker("first"), bus.worker("second")
    assert found() == []
    first.connected = False
    bus.pool.drop_lost_workers(lambda peer: True)
    assert found() == [("workers_missing", "problem")]
    bus.worker("third")
    assert found() == [("worker_restarted", "notice")]
    bus.wait(alerts.NOTICE_S)
    assert found() == []


def test_only_a_new_live_scan_made_during_a_check_answers_it(bus):
    bus.checks.begin(Expect("door", "person", seconds=30), "person")
    bus.wait(5)
    answers = {
        "new": bus.frame("door", "1"),
        "with an old file date": bus.frame("door", "2", age_s=3600, made_at=bus.clock.wall()),
    }
    others = {
        "made before": bus.frame("door", "3", age_s=6),
        "a copy of an earlier scan": bus.frame("door", "4", made_at=bus.clock.wall() - 6),
        "backlog": bus.frame("door", "5", origin="backlog"),
        "replay": bus.frame("door", "6", origin="replay"),
        "elsewhere": bus.frame("gate", "7"),
    }
    bus.wait(26)
    others["late"] = bus.frame("door", "8")
    assert [case for case, task in (answers | others).items() if bus.checks.answered_by(task)] == list(answers)


@pytest.mark.parametrize("error_s", [-300, 300])
def test_another_hosts_clock_is_allowed_for(bus, error_s):
    bus.source.grant = Grant("pc", "source", "0" * 40, ["door"])
    bus.queues.take_report(Envelope(bus.source, SourceReport("door", sent_at=bus.clock.wall() + error_s), [], b""))
    bus.checks.begin(Expect("door", "person"), "person")
    bus.wait(2)
    before, after = (bus.frame("door", str(age_s), age_s=age_s - error_s) for age_s in (3, 1))
    assert bus.checks.answered_by(after) and not bus.checks.answered_by(before)


def test_a_check_waits_past_its_end_for_a_scan_that_came_in_time(bus):
    bus.checks.begin(Expect("door", "person", seconds=1), "person")
    task = bus.frame("door", "slow")
    bus.wait(5)
    bus.checks.expire()
    assert bus.checks.answered_by(task)
    task.state = TaskState.CONCLUDED
    bus.checks.expire()
    assert not bus.checks.pending("door")


def test_a_check_is_not_replaced_and_ends_when_its_caller_goes_silent(bus):
    bus.checks.begin(Expect("door", "first", check_id="mine", lease_s=3), "first")
    for person in "first", "second":
        with pytest.raises(NasionError, match="already has a check"):
            bus.checks.begin(Expect("door", person), person)
    bus.checks.end("door", "another's")
    for pause_s, is_pending in (2, True), (2, True), (4, False):
        bus.wait(pause_s)
        bus.checks.expire()
        assert bus.checks.renew("door", "mine") == is_pending


def test_only_a_frame_that_differs_from_the_last_answers_a_check_and_many_repeats_freeze_the_stream(bus):
    bus.checks.begin(Expect("camera", "person"), "person")
    tasks = [bus.frame("camera", str(n), depth=depth, policy="latest") for n, depth in enumerate([900] * 6 + [901])]
    assert [bool(bus.checks.answered_by(task)) for task in tasks] == [*[False] * 6, True]
    assert [task.is_frozen for task in tasks] == [*[False] * 5, True, False]
    assert not any(bus.frame("camera", f"nothing in range {n}", depth=0, policy="latest").is_frozen for n in range(9))
