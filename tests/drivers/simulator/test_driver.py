import itertools
import tomllib

import numpy as np
import pytest

from benchmarks.rig import journal_of, until
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.events import Result
from nasion.daemon.settings.model import source_entry
from nasion.drivers.simulator import driver
from nasion.drivers.simulator.driver import Simulate, SimulateSettings
from nasion.pipeline import NasionError
from tests.support.docs import examples
from tests.support.stations import head


class Clock:
    """Time that passes only in sleep, so that a busy machine changes nothing."""

    now = 1.8e9

    def sleep(self, seconds):
        self.now += seconds

    def time(self):
        return self.now

    def monotonic(self):
        return self.now - 1.8e9


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(driver, "time", clock := Clock())
    return clock


def taken(folder, frames, **settings):
    with Simulate(SimulateSettings(**settings), folder) as source:
        return [until(lambda: source.take(100)) for _ in range(frames)]


def visitors(captures):
    return [capture.name.partition("/")[0] for capture in captures]


def test_everyone_comes_once_a_round_with_strangers_among_them(tmp_path):
    one_round = ["sim-01", "stranger-01", "sim-02", "sim-03", "stranger-02"]
    came = visitors(taken(tmp_path, 10, people=3, strangers=2, rate=0))
    assert sorted(came[:5]) == sorted(one_round)
    assert came[5:] == came[:5]
    assert {name[:3] for name in came[:3]} == {"sim", "str"}


def test_the_seed_fixes_the_scans(tmp_path):
    one, again, other = (taken(tmp_path, 1, seed=seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(one.content.depth_mm, again.content.depth_mm)
    assert not np.array_equal(one.content.depth_mm, other.content.depth_mm)
    assert one.frame_id != again.frame_id


def test_scans_keep_their_rate_and_do_not_rush_after_a_stall(tmp_path, clock):
    with Simulate(SimulateSettings(rate=2, loop=1, count=6), tmp_path) as source:
        times = [source.take(100).captured_at for _ in range(2)]
        assert source.take(0.125) is None
        clock.sleep(60)
        times += [source.take(100).captured_at for _ in range(4)]
        with pytest.raises(EOFError):
            source.take(100)
    assert np.diff(times).tolist() == [0.5, 60.125, 0, 0.5, 0.5]


def test_a_stream_drops_the_frames_that_there_was_no_time_for(tmp_path, clock):
    with Simulate(SimulateSettings(rate=8, stay_s=1, loop=2), tmp_path) as source:
        source.take(100)
        clock.sleep(1)
        late = source.take(100)
    assert (source.policy, late.tracked, late.dropped, late.name) == ("latest", True, 7, "sim-01/9")


def test_a_loop_is_rendered_once(tmp_path):
    captures = taken(tmp_path, 5, sensor="depth-camera", rate=0, loop=2)
    assert captures[0].content is captures[2].content is captures[4].content is not captures[1].content
    assert (captures[0].content.depth.shape, captures[0].content.depth.dtype) == ((480, 640), np.uint16)


def test_a_visitor_on_a_stream_enters_is_identified_and_leaves(tmp_path, clock, default_station, client):
    after, captures = head(client), taken(tmp_path, 16, people=1, strangers=1, rate=4, stay_s=1, away_s=1.5)
    assert [who for who, _ in itertools.groupby(visitors(captures))] == ["sim-01", "nobody", "stranger-01", "nobody"]
    with Sender(default_station, "visited") as sender:
        for capture in captures:
            sender.send(capture)
        assert sender.flush(120)
    events = [e for e in journal_of(client, after) if e.source_id == "visited" and not isinstance(e, Result)]
    assert [(type(event).__name__, event.track, event.person) for event in events[:4]] == [
        ("Entered", 1, None),
        ("Identified", 1, "sim-01"),
        ("Left", 1, "sim-01"),
        ("Entered", 2, None),
    ]
    assert not any(event.person for event in events[4:])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"people": 0, "strangers": 0}, "cannot both be 0"),
        ({"stay_s": 1, "rate": 0}, "a stream needs a `rate`"),
        ({"rate": float("nan")}, "rate"),
        ({"loop": 10**6}, "loop"),
        ({"sensor": "sonar"}, "sensor"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, table, cause):
    with pytest.raises(NasionError, match=cause):
        source_entry({"driver": "simulate", **table}, tmp_path)


def test_the_documented_settings_are_valid(tmp_path):
    tables = [
        table for text in examples("sources.md", "toml") for table in tomllib.loads(text).get("sources", {}).values()
    ]
    assert [source_entry(table, tmp_path).driver for table in tables] == ["simulate", "realsense"]
