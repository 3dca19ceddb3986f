"""The two commands, with real stations."""

import math
import os
import pty
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest

from benchmarks.rig import NASION, enrol_people, laser_scan, results_of, until
from nasion.daemon import Publisher
from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.client.sender import Sender
from nasion.daemon.launch import launched
from nasion.daemon.recording.player import Pace, Player
from nasion.daemon.recording.playlist import Playlist, Selection
from nasion.daemon.recording.reader import open_recording
from nasion.daemon.recording.scans import read_recording
from nasion.daemon.settings.model import Settings, WorkerSettings
from nasion.daemon.storage.copies import noted_copies
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture, ScanFile
from tests.support.commands import nasion
from tests.support.ros_bags import BagWriter
from tests.support.stations import head
from tests.support.stored import RECORDING_VERSION_1

NAMES = ["sim-01", None, "sim-01", "sim-01", "sim-02", "sim-02"]


@contextmanager
def recorder(out, state, *options):
    command = [*NASION, "record", *map(str, (out, "--state", state, *options))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Recording to") for line in process.stderr)
            yield process
        finally:
            process.kill()


def publish(state, *people, source_id="bench"):
    with Publisher(source_id, state) as publisher:
        for person in people:
            publisher.publish(laser_scan(person, take=1), name=str(person))


def person(row):
    return row["faces"][0]["identity"]["person"] if row["faces"] else None


def lasting(row):
    return {key: value for key, value in row.items() if key not in ("seq", "time", "received_at", "made_at", "work_ms")}


@pytest.fixture(scope="module")
def day(default_station, tmp_path_factory):
    """A Vivid file of sim-01, a cut one, and a stream on which sim-01 gives way to sim-02."""
    folder = tmp_path_factory.mktemp("day")
    write_scan(folder / "whole.wrl", laser_scan(1, take=1))
    (folder / "cut.wrl").write_bytes((folder / "whole.wrl").read_bytes()[:9000])
    with recorder(folder / "day.mcap", default_station.state) as process:
        with Publisher("vivid", default_station.state) as publisher:
            for name in "whole.wrl", "cut.wrl":
                publisher.publish_file(folder / name)
                publisher.flush()
        with Sender(default_station, "door") as sender:
            for take, who in enumerate([1, 1, 2, 2]):
                sender.send(Capture(laser_scan(who, take=take), str(take), tracked=True))
                assert sender.flush(120)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[0], process.returncode) == ("Recorded 6 frames in 1 file.\n", 0)
    return folder / "day.mcap"


def test_a_recording_holds_the_journals_results_and_the_files_own_bytes(day, client, default_station):
    recorded = list(open_recording(day))
    assert [r.result for r in recorded] == results_of(client, recorded[0].result.seq - 1)[:6]
    assert recorded[0].buffers[0] == day.with_name("whole.wrl").read_bytes()
    assert f"recording {day}" in noted_copies(StateFolder(default_station.state))


def test_replays_give_the_same_results_and_leave_nothing_behind(day, default_station, client, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = head(client)
    one, two = (
        nasion("replay", day, "--state", default_station.state, "--json", "--jobs", jobs).rows for jobs in (1, 2)
    )
    assert [*map(lasting, one)] == [*map(lasting, two)]
    assert [*map(person, one)] == NAMES
    assert [row["faces"][0]["track"] for row in one[2:]] == [1, 1, 2, 2]
    assert [(row["origin"], row["captured_at"]) for row in one] == [
        ("replay", recorded.frame.captured_at) for recorded in open_recording(day)
    ]
    assert not [result for result in results_of(client, before) if result.origin == "replay"]
    assert not list(tmp_path.iterdir())


def test_comparing_is_silent_until_something_has_changed(day, default_station, tmp_path):
    same = nasion("replay", day, "--state", default_station.state, "--compare", "--repeat", 2)
    assert (same.stdout, same.stderr) == ("", "0 of 12 frames changed.\n")
    enrol_people(tmp_path / "other", [1])
    changed = nasion("replay", day, "--gallery", tmp_path / "other", "--compare", "--json", status=1)
    assert [(row["source"], [c["kind"] for c in row["changes"]], person(row["recorded"])) for row in changed.rows] == [
        (name, ["identity"], "sim-02") for name in "23"
    ]
    assert "2 of 6 frames changed: 2 identity." in changed.stderr


def test_two_methods_scores_are_shown_side_by_side(day, default_station):
    options = "--state", default_station.state, "--method", "conde", "--scores", "--source", "vivid"
    done = subprocess.run([*NASION, "replay", day, *options], capture_output=True, text=True, check=False)
    recorded = next(iter(open_recording(day))).result.faces[0].identity.candidates[0].score
    assert re.search(rf"sim-01: recorded +{recorded:.2f} \(default\) +now +-?\d+\.\d\d \(conde\)", done.stdout)


def test_a_ros_bag_is_replayed_and_saved_with_its_pictures(default_station, tmp_path):
    scans = [laser_scan(2, take=take) for take in range(3)]
    grey = np.full((200, 200, 3), 90, np.uint8)
    with BagWriter(tmp_path / "robot") as bag:
        for number, scan in enumerate(scans):
            bag.image("/head/depth/image_raw", scan.depth_mm / np.float32(1000), "32FC1", number / 30)
            bag.image("/head/color/image_raw", grey, "rgb8", number / 30)
            bag.camera_info("/head/depth/camera_info", scan.camera, (200, 200))
    saved = tmp_path / "saved.mcap"
    rows = nasion("replay", tmp_path / "robot", "--state", default_station.state, "--json", "--save", saved).rows
    assert [(row["source_id"], person(row), row["faces"][0]["track"]) for row in rows] == [("head", "sim-02", 1)] * 3
    assert [(recorded.scan.picture.pixels == grey).all() for recorded in read_recording(saved)] == [True] * 3
    assert "no results to compare with" in nasion("replay", tmp_path / "robot", "--compare", status=2).stderr


def test_a_folder_can_be_saved_as_a_baseline_for_another_method(day, default_station, tmp_path):
    (scans := tmp_path / "scans").mkdir()
    for name in "whole.wrl", "cut.wrl":
        (scans / f"\x1b[2J{name}").write_bytes(day.with_name(name).read_bytes())
    write_scan(scans / os.fsdecode(b"latin-\xfc\t.png"), laser_scan(2, take=1))
    done = nasion("replay", scans, "--state", default_station.state, "--save", tmp_path / "base.mcap", status=2)
    assert [line.split(": ")[1] for line in done.stdout.splitlines()] == ["rejected", "sim-01", "sim-02"]
    assert "\x1b" not in done.stdout
    other = nasion(
        "replay", tmp_path / "base.mcap", "--state", default_station.state, "--detector", "colombo", "--json"
    )
    assert [(row["methods"]["detection"], row["error"] is None) for row in other.rows] == [
        ("colombo", False),
        ("colombo", True),
        ("colombo", True),
    ]


def test_a_published_replay_is_marked_and_can_be_sent_again(default_station, client, tmp_path):
    for number in range(3):
        write_scan(tmp_path / f"{number}.png", laser_scan(1, take=number))
        os.utime(tmp_path / f"{number}.png", (1e9 + 2 * number, 1e9 + 2 * number))
    after = head(client)
    for speed in "4x", "max":
        nasion("replay", tmp_path, "--publish", "--state", default_station.state, "--speed", speed)
    results = [result for result in results_of(client, after) if result.source.endswith(".png")]
    assert [(r.source_id, r.origin, r.captured_at) for r in results] == [
        ("replay.files", "replay", 1e9 + 2 * number) for number in range(3)
    ] * 2


def test_no_frame_is_sent_before_its_time(default_station):
    playlist, began = Playlist([RECORDING_VERSION_1], Selection(), ReadOptions()), time.time()
    with Player(default_station, playlist.items(), Pace(speed=playlist.length_s), shared=True) as player:
        played = list(player)
    assert played[-1][0].position_s == playlist.length_s
    assert all(result.received_at >= began + item.position_s / playlist.length_s for item, result in played)
    assert [Pace(2).pause_s(10, later_s) for later_s in (0, 13, 3600)] == [0, 1.5, 10]
    assert (Pace().pause_s(0, 3600), Pace(1, math.inf).pause_s(0, 3600)) == (0, 3600)


def test_a_loop_shows_results_until_it_is_stopped_and_then_tidies_up(tmp_path):
    command = [*NASION, "replay", RECORDING_VERSION_1, "--loop"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": {**os.environ, "TMPDIR": str(tmp_path)}}
    with subprocess.Popen(command, text=True, **options) as process:
        lines = [process.stdout.readline() for _ in range(11)]
        process.terminate()
        errors = process.communicate()[1]
    assert lines[0] == lines[5] == lines[10] == "  0:00.00  door/1: unknown\n"
    assert (process.returncode, "Nobody is enrolled" in errors, list(tmp_path.iterdir())) == (0, True, [])


def test_a_terminal_gets_a_progress_bar(default_station):
    ours, theirs = pty.openpty()
    command, shown = (
        [*NASION, "replay", RECORDING_VERSION_1, "--publish", "--speed", "max", "--state", default_station.state],
        b"",
    )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs), suppress(OSError):
        os.close(theirs)
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert b"5/5" in shown


def test_a_killed_recorders_file_replays(default_station, tmp_path):
    with recorder(file := tmp_path / "killed.mcap", default_station.state, "--source", "bench"):
        publish(default_station.state, 1, source_id="another")
        publish(default_station.state, 2, 3)
        until(lambda: len(list(open_recording(file))) == 2)
    done = nasion("replay", file, "--publish", "--speed", "max", "--state", default_station.state, "--json")
    assert [*map(person, done.rows)] == ["sim-02", None]
    assert "was not closed" in done.stderr


def test_a_burst_of_large_files_waits_for_a_recorder_that_is_behind(start, export, tmp_path):
    station = start()
    content = ScanFile(export(1) + b"#" * 15_000_000 + b"\n")
    names = [f"{number}.wrl" for number in range(16)]

    def send():
        with Sender(station.address, "vivid") as sender:
            assert all(sender.send(Capture(content, name), 120) for name in names) and sender.flush(120)

    with recorder(file := tmp_path / "burst.mcap", station.state) as process, ThreadPoolExecutor(1) as thread:
        process.send_signal(signal.SIGSTOP)
        sending = thread.submit(send)
        station.wait_for(8)
        # A station that does not wait gets the time to run ahead.
        wait([sending], 3)
        process.send_signal(signal.SIGCONT)
        sending.result()
        process.terminate()
        assert (process.communicate()[0], process.returncode) == ("Recorded 16 frames in 1 file.\n", 0)
    assert [recorded.frame.name for recorded in open_recording(file)] == names


def test_a_recorder_that_was_killed_holds_up_no_burst(start, tmp_path):
    station = start()
    with recorder(tmp_path / "killed.mcap", station.state):
        pass
    content = ScanFile(b"?" * 50_000_000)
    assert all(station.show(content, name="large.wrl").error for _ in range(5))
    assert "gave up a recorder" not in station.log.read_text()


def test_recording_outlives_a_restart_and_owns_up_to_what_it_missed(tmp_path):
    def default_station():
        return launched(Settings(state=tmp_path, workers=WorkerSettings(count=1)), log=subprocess.DEVNULL)

    file = tmp_path / "a.mcap"
    with ExitStack() as stack:
        with default_station():
            process = stack.enter_context(recorder(file, tmp_path))
            publish(tmp_path, 1)
            until(lambda: list(open_recording(file)))
            process.send_signal(signal.SIGSTOP)
        with default_station():
            publish(tmp_path, 2)
            process.send_signal(signal.SIGCONT)
            sent = []
            until(lambda: sent.append(publish(tmp_path, 3)) or len(list(open_recording(file))) > 1, every_s=0.3)
            process.terminate()
            said = process.communicate()[0]
    recorded = [r.frame.name for r in open_recording(file)]
    assert (recorded[:2], process.returncode) == (["1", "3"], 1)
    assert f"; {2 + len(sent) - len(recorded)} frame" in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["record"], "no station is running"),
        (["replay", RECORDING_VERSION_1, "--publish"], "no station is running"),
        (["replay", RECORDING_VERSION_1, "--publish", "--method", "conde"], "the running station's own"),
        (["replay", RECORDING_VERSION_1, "--speed", "0"], "is not a speed"),
        (["replay", RECORDING_VERSION_1, "--start", "1:00"], "no frame to play"),
        (["replay", RECORDING_VERSION_1, "--end", "soon"], "is not a time"),
        (["replay", RECORDING_VERSION_1, "--gallery", "absent"], "absent"),
        (["replay", RECORDING_VERSION_1, "--save", RECORDING_VERSION_1], "File exists"),
        (["replay", __file__, "--compare"], "no results to compare with"),
        (["replay", "."], "neither recordings nor scan files"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_cause(arguments, cause, tmp_path):
    assert cause in nasion(*arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())
