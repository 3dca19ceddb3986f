"""What the bus holds for recorders, with a clock that the tests move."""

import itertools

import pytest

from nasion.daemon.bus.gateway import Envelope
from nasion.daemon.bus.queues import Task
from nasion.daemon.bus.recording_tap import PATIENCE_S, TAP_BYTES, TAP_LEASE_S, RecordingTap
from nasion.daemon.protocol.content import FileLayout
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.requests import Tap, Tapped
from tests.daemon.bus.test_scheduling import ManualClock, RecordingPeer
from tests.support.stored import result

# Three of these are more than the tap holds.
LARGE = bytes(TAP_BYTES // 2)


def task(policy="every"):
    return Task(Frame("a", "id", 0.0, FileLayout(), policy=policy), LARGE, [], RecordingPeer(), 0.0, 0.0, 0.0)


class Bus:
    def __init__(self):
        self.clock = ManualClock()
        self.tap = RecordingTap({}, self.clock)
        self._seqs = itertools.count(1)

    def commit(self, count, policy="every"):
        for seq in itertools.islice(self._seqs, count):
            self.tap.add(result(seq=seq), task(policy))

    def wait(self, seconds):
        self.clock.now += seconds
        self.tap.answer_waiting()

    def fetch(self, recorder, after):
        """The number of the frame that a recorder gets, if it gets one."""
        recorder.sent.clear()
        self.tap.ask(Envelope(recorder, Tap(after, wait=0), [], b""))
        return next((reply.result.seq for reply in recorder.sent if isinstance(reply, Tapped)), None)

    def recorder(self):
        self.fetch(peer := RecordingPeer(), 0)
        return peer


@pytest.fixture
def bus():
    return Bus()


def test_files_wait_for_a_slow_recorder_and_cameras_lose_their_oldest_frames(bus):
    recorder = bus.recorder()
    bus.commit(4)
    bus.commit(5, "latest")
    assert bus.tap.holds_back(task()) and not bus.tap.holds_back(task("latest"))
    fetched = [0]
    while seq := bus.fetch(recorder, fetched[-1]):
        fetched.append(seq)
        bus.wait(PATIENCE_S - 1)
    assert fetched[1:] == [1, 2, 3, 4, 8, 9]
    assert not bus.tap.holds_back(task())


@pytest.mark.parametrize("keep_asking", [False, True])
def test_stuck_recorders_are_given_up_and_a_sound_one_misses_nothing(bus, keep_asking):
    sound, *stuck = (bus.recorder() for _ in range(3))
    bus.commit(3)
    assert [bus.fetch(sound, after) for after in range(4)] == [1, 2, 3, None]
    for _ in range(2):
        assert bus.tap.holds_back(task())
        bus.fetch(sound, 3)
        for recorder in stuck if keep_asking else ():
            assert bus.fetch(recorder, 0) == 1
        bus.wait(PATIENCE_S / 2 + 1)
    assert not bus.tap.holds_back(task())
    bus.commit(1)
    assert bus.fetch(sound, 3) == 4


@pytest.mark.parametrize(
    ("files", "seconds", "kept"), [(1, TAP_LEASE_S - 1, 1), (1, TAP_LEASE_S + 1, None), (3, 1, None)]
)
def test_a_disconnected_recorder_keeps_its_lease_unless_files_would_wait(bus, files, seconds, kept):
    bus.recorder().connected = False
    bus.commit(files)
    bus.wait(seconds)
    assert not bus.tap.holds_back(task())
    assert bus.fetch(RecordingPeer(), 0) == kept
