import subprocess

import numpy as np
import pyrealsense2 as rs
import pytest

from benchmarks.rig import NASION, laser_scan, results_of, running, until
from nasion.drivers import realsense
from nasion.drivers.realsense import RealSense, RealSenseSettings
from nasion.pipeline import Camera, NasionError
from tests.support.software_camera import START_MS, SoftwareCamera, depth_of
from tests.support.stations import head

LENS = Camera(50, 51, 31.5, 23)


def flat(value):
    return np.full((48, 64), value, np.uint16)


def played(source):
    captures = []
    with pytest.raises(EOFError):
        while True:
            captures.append(until(lambda: source.take(0.05)))
    return captures


@pytest.fixture
def connected(monkeypatch):
    """The SDK does not list its software device, so the list of what is on USB is the one thing replaced."""
    cameras = []
    monkeypatch.setattr(realsense, "connected_cameras", lambda: [camera.device for camera in cameras])
    monkeypatch.setattr(realsense, "LOOK_EVERY_S", 0)
    return cameras


def test_a_recording_gives_every_frame_with_its_lens_units_and_time(tmp_path):
    file = SoftwareCamera(LENS, 48, 64, 0.00025).record(tmp_path / "a.db3", [flat(1000 + n) for n in range(70)])
    with RealSense(RealSenseSettings(recording=file), tmp_path) as source:
        captures = played(source)
    assert [capture.content.depth[0, 0] for capture in captures] == list(range(1000, 1070))
    assert {(c.content.camera, c.content.mm_per_unit, c.origin, c.tracked) for c in captures} == {
        (LENS, 0.25, "replay", True)
    }
    assert captures[29].captured_at == pytest.approx(START_MS / 1000 + 1, abs=1e-3)
    assert source.policy == "every"


def test_a_recording_names_its_person_once_however_often_the_source_restarts(tmp_path, default_station, client):
    scans = [laser_scan(2, take=take) for take in range(3)]
    SoftwareCamera(scans[0].camera, 200, 200, 0.00025).record(tmp_path / "a.db3", [depth_of(s, 0.25) for s in scans])
    (settings := tmp_path / "settings.toml").write_text('[sources.door]\ndriver = "realsense"\nrecording = "a.db3"')
    after = head(client)
    for log in tmp_path / "first.log", tmp_path / "second.log":
        command = [*NASION, "acquire", "--config", settings, "--state", default_station.state]
        with running(command, log, subprocess.DEVNULL):
            until(lambda log=log: "has ended" in log.read_text() and len(results_of(client, after)) >= 3)
    results = results_of(client, after)
    assert [(r.source, r.origin, r.faces[0].identity.person) for r in results] == [
        (f"a.db3/{number}", "replay", "sim-02") for number in (1, 2, 3)
    ]


@pytest.mark.parametrize("fault", ["missing", "junk", "cut", "infrared"])
def test_a_file_that_cannot_be_played_is_named(tmp_path, fault):
    file = tmp_path / "a.db3"
    if fault != "missing":
        stream = rs.stream.infrared if fault == "infrared" else rs.stream.depth
        SoftwareCamera(LENS, 48, 64, stream=stream).record(file, [flat(1)] * 3)
        file.write_bytes({"junk": b"junk" * 100, "cut": file.read_bytes()[:9000]}.get(fault, file.read_bytes()))
    with pytest.raises(NasionError, match=r"a\.db3: (No such file|not a whole RealSense recording)"):
        RealSense(RealSenseSettings(recording=file), tmp_path)


def test_a_camera_gives_its_newest_frame_and_counts_the_rest(tmp_path, connected):
    connected.append(camera := SoftwareCamera(LENS, 48, 64))
    with RealSense(RealSenseSettings(width=64, height=48), tmp_path) as source:
        assert source.take(0) is None
        camera.show(flat(1), 1)
        first = source.take(30)
        for number in 2, 3, 4:
            camera.show(flat(number), number)
        newest = source.take(30)
    assert (first.dropped, newest.dropped, newest.content.depth[0, 0]) == (0, 2, 4)
    assert (source.policy, newest.origin, newest.tracked, newest.content.mm_per_unit) == ("latest", "live", True, 1)
    assert not camera.sensor.get_active_streams()


def test_a_camera_that_is_missing_or_silent_is_reported_until_it_is_back(tmp_path, connected, monkeypatch):
    with RealSense(RealSenseSettings(width=64, height=48), tmp_path) as source:

        def problem():
            assert source.take(0.01) is None
            return source.condition().problem

        assert "no RealSense camera is connected" in problem()
        connected.append(SoftwareCamera(LENS, 48, 64))
        with monkeypatch.context() as impatient:
            impatient.setattr(realsense, "SILENCE_S", 0)
            assert problem() == "the camera sends no frames"
        connected[0] = SoftwareCamera(LENS, 48, 64)
        source.take(0)
        connected[0].show(flat(7), 1)
        assert source.take(30).content.depth[0, 0] == 7
        assert source.condition().problem is None


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({}, "several cameras are connected: set `serial` to one of sim-1, sim-2"),
        ({"serial": "sim-3"}, "the camera sim-3 is not connected; these are: sim-1, sim-2"),
        ({"serial": "sim-2"}, "the camera has no depth mode 640×480 at 30/s; it has 64×48 at 30/s"),
    ],
)
def test_a_choice_that_cannot_be_met_lists_what_there_is(tmp_path, connected, settings, problem):
    connected += [SoftwareCamera(LENS, 48, 64, serial=serial) for serial in ("sim-1", "sim-2")]
    with RealSense(RealSenseSettings(**settings), tmp_path) as source:
        assert source.take(0) is None
        assert source.condition().problem == problem
