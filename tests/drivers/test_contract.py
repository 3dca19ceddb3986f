"""What every driver owes a station. A new driver fails here until it has a rig."""

import os
import threading
from contextlib import ExitStack

import numpy as np
import pytest

from benchmarks.rig import laser_scan, results_of, until
from nasion.daemon.client.sender import Sender
from nasion.daemon.settings.model import source_entry
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture, Condition, ScanFile
from nasion.drivers.registry import GROUP, load_driver
from nasion.drivers.source import Source
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.plug_ins import plug_in_names
from tests.support.stations import head

FRAMES = 3
DRIVERS = {
    "watch": "watch",
    "scans": "simulate",
    "stream": "simulate",
    "camera": "realsense",
    "recording": "realsense",
    "plug-in": "wall",
}


def bytes_of(content):
    if isinstance(content, ScanFile):
        return content.data
    return np.asarray(content.depth if hasattr(content, "depth") else content.depth_mm).tobytes()


class Rig:
    """A driver with a device that has at least `FRAMES` scans to give."""

    def __init__(self, kind, folder, monkeypatch):
        self.kind = kind
        self.folder = folder
        self.camera = None
        self.shown = 0
        self.table = {"driver": DRIVERS[kind]}
        scans = [laser_scan(1, take=take) for take in range(FRAMES)]
        if kind == "watch":
            (folder / "in").mkdir()
            for number, scan in enumerate(scans):
                write_scan(folder / "in" / f"{number}.ply", scan)
            self.table |= {"folder": "in", "settle_s": 0}
        elif kind in ("scans", "stream"):
            self.table |= {"rate": 100, "stay_s": 60 if kind == "stream" else 0}
        elif kind == "camera":
            from tests.support.software_camera import SoftwareCamera, depth_of

            self.depth = depth_of(laser_scan(1))
            self.camera = SoftwareCamera(scans[0].camera, 200, 200)
            monkeypatch.setattr("nasion.drivers.realsense.connected_cameras", lambda: [self.camera.device])
            self.table |= {"width": 200, "height": 200}
        elif kind == "recording":
            from tests.support.software_camera import SoftwareCamera, depth_of

            SoftwareCamera(scans[0].camera, 200, 200).record(folder / "in.db3", map(depth_of, scans))
            self.table |= {"recording": "in.db3"}

    def open(self):
        (self.folder / "own").mkdir(exist_ok=True)
        return load_driver(self.table["driver"])(source_entry(self.table, self.folder).settings, self.folder / "own")

    def take(self, source):
        def attempt():
            if self.camera and self.camera.sensor.get_active_streams():
                self.shown += 1
                self.camera.show(self.depth, self.shown)
            return source.take(0.05)

        return until(attempt)


@pytest.fixture(params=DRIVERS)
def rig(request, tmp_path, monkeypatch):
    if request.param == "plug-in":
        monkeypatch.syspath_prepend(request.getfixturevalue("plug_in"))
    return Rig(request.param, tmp_path, monkeypatch)


def test_every_installed_driver_has_a_rig():
    assert set(plug_in_names(GROUP)) <= set(DRIVERS.values())


def test_an_unknown_setting_is_refused_by_name(rig):
    with pytest.raises(NasionError, match="unknown setting `colour`"):
        source_entry({**rig.table, "colour": "red"}, rig.folder)


def test_its_captures_get_results_at_a_station(rig, default_station, client):
    after, source_id = head(client), f"contract-{rig.kind}"
    with rig.open() as source, Sender(default_station, source_id, source.policy) as sender:
        assert isinstance(source, Source)
        for count in range(1, FRAMES + 1):
            assert sender.send(rig.take(source), 60)
            results = until(lambda n=count: len(found := results_of(client, after)) >= n and found)
    assert len({result.frame_id for result in results}) == FRAMES
    assert {(result.source_id, result.error) for result in results} == {(source_id, None)}
    assert [len(result.faces) for result in results] == [0 if rig.kind == "plug-in" else 1] * FRAMES


def test_a_capture_is_not_changed_by_later_ones_or_by_closing(rig):
    with rig.open() as source:
        first = rig.take(source)
        was = bytes_of(first.content)
        later = [rig.take(source) for _ in range(FRAMES - 1)]
    assert bytes_of(first.content) == was
    times = [capture.captured_at for capture in (first, *later)]
    assert not first.tracked or times == sorted(times)
    assert all(1e9 < time < 1e10 for time in times)


def test_take_comes_back_without_a_scan_and_the_rest_answer_at_any_time(rig):
    with rig.open() as source:
        assert source.policy in ("every", "latest")
        source.follow("journal", 0)
        source.settle("never-sent", "done")
        for _ in range(FRAMES + 3):
            assert isinstance(source.condition(), Condition)
            try:
                assert isinstance(source.take(0), Capture | None)
            except EOFError:
                with pytest.raises(EOFError):
                    source.take(0)
        assert source.condition().problem is None


def test_opening_again_never_gives_a_settled_id_to_another_scan(rig):
    """The station would drop that scan as a duplicate. The same scan may come again under the same id."""

    def take_and_settle(count):
        with rig.open() as source:
            for _ in range(count):
                capture = rig.take(source)
                source.settle(capture.frame_id, "done")
                yield capture

    first_run = list(take_and_settle(FRAMES - 1))
    assert len({capture.frame_id for capture in first_run}) == FRAMES - 1
    captures = [*first_run, *take_and_settle(1)]
    # A scan is told by its time as well, since a device may give every scan the same name and pixels.
    scans = {(capture.frame_id, capture.captured_at, bytes_of(capture.content)) for capture in captures}
    assert len(scans) == len({capture.frame_id for capture in captures})


def test_closing_twice_is_harmless_and_leaves_nothing_open(rig):
    def open_things():
        return threading.active_count(), len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    def use():
        with ExitStack() as stack:
            source = stack.enter_context(rig.open())
            stack.callback(source.close)
            rig.take(source)

    use()
    threads, files = open_things()
    use()
    use()
    until(lambda: open_things()[0] <= threads and open_things()[1] <= files, timeout_s=20)
