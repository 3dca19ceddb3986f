import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.rig import NASION, laser_scan, results_of, running, until
from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.recording.playlist import Playlist, Selection
from nasion.pipeline import Camera, NasionError
from tests.support.software_camera import START_MS, SoftwareCamera, depth_of, rs
from tests.support.stations import head

realsense = pytest.importorskip("nasion.drivers.realsense", exc_type=ImportError)
RealSense = realsense.RealSense
RealSenseSettings = realsense.RealSenseSettings

LENS = Camera(50, 51, 31.5, 23)
COLOUR_LENS = Camera(70, 70, 39.5, 29.5)
# A quarter turn and 15 mm aside, so that a transposed or inverted transform would show.
FROM_DEPTH = np.array([[0, -1, 0, 15], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])
# Version 2.55 of the SDK, which still wrote `.bag`, recorded this from `colour_camera` with `flat` and `red` 1 to 3.
BAG = Path(__file__).with_name("realsense-2.55.bag")


def flat(value):
    return np.full((48, 64), value, np.uint16)


def red(value):
    return np.full((60, 80, 3), (value, 0, 0), np.uint8)


def colour_camera():
    camera = SoftwareCamera(LENS, 48, 64)
    camera.add_stream(rs.stream.color, COLOUR_LENS, 60, 80, from_depth=FROM_DEPTH)
    return camera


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
        ({"serial": "sim-2", "width": 640}, "the camera has no depth mode with width 640; it has 64×48 at 30/s"),
        ({"serial": "sim-2", "picture": "colour"}, 'the camera has no colour stream; set `picture` to "auto"'),
    ],
)
def test_a_choice_that_cannot_be_met_lists_what_there_is(tmp_path, connected, settings, problem):
    connected += [SoftwareCamera(LENS, 48, 64, serial=serial) for serial in ("sim-1", "sim-2")]
    with RealSense(RealSenseSettings(**settings), tmp_path) as source:
        assert source.take(0) is None
        assert source.condition().problem == problem


def test_a_device_in_recovery_mode_blocks_no_other_camera(tmp_path, connected):
    connected.append(SoftwareCamera(LENS, 48, 64, serial=None))
    with RealSense(RealSenseSettings(), tmp_path) as source:
        source.take(0)
        assert "recovery mode" in source.condition().problem
        connected.append(camera := SoftwareCamera(LENS, 48, 64))
        source.take(0)
        camera.show(flat(7), 1)
        assert source.take(30).content.depth[0, 0] == 7


@pytest.mark.parametrize(
    ("settings", "mode"),
    [({}, (1280, 720, 30)), ({"rate": 90}, (848, 480, 90)), ({"width": 640, "height": 480}, (640, 480, 30))],
)
def test_the_best_depth_mode_that_fits_the_settings_is_chosen(tmp_path, connected, settings, mode):
    connected.append(camera := SoftwareCamera(LENS, 480, 640))
    for width, height, rate in (1280, 720, 6), (1280, 720, 30), (1280, 800, 30), (848, 480, 90), (640, 480, 90):
        camera.add_stream(rs.stream.depth, LENS, height, width, rate)
    with RealSense(RealSenseSettings(**settings), tmp_path) as source:
        source.take(0)
        (active,) = (profile.as_video_stream_profile() for profile in camera.sensor.get_active_streams())
        assert (active.width(), active.height(), active.fps()) == mode


def test_a_camera_sends_the_colour_picture_of_the_same_moment(tmp_path, connected):
    connected.append(camera := colour_camera())
    with RealSense(RealSenseSettings(), tmp_path) as source:
        source.take(0)
        for number in 1, 2, 3:
            camera.show(red(number), number, rs.stream.color)
        camera.show(flat(2), 2)
        picture = source.take(30).content.picture
        camera.show(flat(9), 9)
        assert source.take(30).content.picture is None
    assert (picture.pixels == red(2)).all()
    assert (picture.camera, picture.from_depth) == (COLOUR_LENS, pytest.approx(FROM_DEPTH, abs=1e-4))


def test_without_pictures_the_colour_camera_stays_off(tmp_path, connected):
    connected.append(camera := colour_camera())
    with RealSense(RealSenseSettings(pictures=False), tmp_path) as source:
        source.take(0)
        assert camera.sensor.get_active_streams()
        assert not camera.streams[rs.stream.color][0].get_active_streams()


@pytest.mark.parametrize("dots_on", ["odd frames", "even frames", "all frames"])
def test_infrared_is_sent_without_the_dots_and_depth_with_them(tmp_path, connected, dots_on):
    connected.append(camera := SoftwareCamera(LENS, 48, 64))
    camera.add_stream(rs.stream.infrared, LENS, 48, 64)
    camera.add_projector(can_alternate=True)
    random = np.random.default_rng(0)
    clean = (np.linspace(40, 90, 64) + random.normal(0, 2, (48, 64))).astype(np.uint8)
    dotted = clean + 100 * (random.random(clean.shape) < 0.1).astype(np.uint8)
    with_dots = {"odd frames": [3, 5, 7], "even frames": [2, 4, 6], "all frames": [1, 2, 3, 4, 5, 6, 7]}[dots_on]
    with RealSense(RealSenseSettings(), tmp_path) as source:
        source.take(0)
        assert camera.sensor.get_option(rs.option.emitter_on_off) == 1
        captures = []
        for number in range(with_dots[0] - 1, 8):
            camera.show(flat(number), number)
            camera.show(dotted if number in with_dots or dots_on == "all frames" else clean, number, rs.stream.infrared)
            captures += filter(None, [source.take(0)])
    assert [(capture.content.depth[0, 0], capture.dropped) for capture in captures] == [(n, 0) for n in with_dots]
    if dots_on == "all frames":
        assert all(capture.content.picture is None for capture in captures)
    else:
        assert all((capture.content.picture.pixels == clean).all() for capture in captures)
    assert camera.sensor.get_option(rs.option.emitter_on_off) == 0


def test_infrared_is_left_off_where_the_projector_cannot_alternate(tmp_path, connected):
    connected.append(camera := SoftwareCamera(LENS, 48, 64))
    camera.add_stream(rs.stream.infrared, LENS, 48, 64)
    camera.add_projector(can_alternate=False)
    with RealSense(RealSenseSettings(), tmp_path) as source:
        source.take(0)
        assert [profile.stream_type() for profile in camera.sensor.get_active_streams()] == [rs.stream.depth]


@pytest.mark.parametrize("suffix", [".db3", ".bag"])
def test_a_recording_brings_its_colour_pictures(tmp_path, suffix):
    file = BAG
    if suffix == ".db3":
        file = colour_camera().record(tmp_path / "a.db3", map(flat, (1, 2, 3)), map(red, (1, 2, 3)))
    with RealSense(RealSenseSettings(recording=file), tmp_path) as source:
        scans = [capture.content for capture in played(source)]
    assert [(scan.depth[0, 0], *scan.picture.pixels[0, 0]) for scan in scans] == [(n, n, 0, 0) for n in (1, 2, 3)]
    assert (scans[0].picture.camera, scans[0].picture.from_depth) == (COLOUR_LENS, pytest.approx(FROM_DEPTH, abs=1e-3))


def test_replay_takes_both_kinds_of_recording(tmp_path):
    for file in BAG, colour_camera().record(tmp_path / "a.db3", map(flat, (1, 2, 3)), map(red, (1, 2, 3))):
        items = list(Playlist([file], Selection(), ReadOptions()).items())
        assert [(item.source_id, item.capture.content.picture.pixels[0, 0, 0]) for item in items] == [
            ("realsense", number) for number in (1, 2, 3)
        ]
