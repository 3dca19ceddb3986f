import os
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.rig import NASION, laser_scan, results_of, running, until
from nasion.daemon import Publisher
from nasion.daemon.client.connection import Client
from nasion.daemon.launch import launched
from nasion.daemon.settings.model import Settings, WorkerSettings
from nasion.drivers import read_scan, write_scan
from nasion.pipeline import NasionError
from tests.support.commands import nasion
from tests.support.docs import examples
from tests.support.stations import head

LENS = {"fx": 750, "fy": 750, "cx": 99.5, "cy": 99.5}
WALL = np.full((20, 20), 900, np.uint16)


def test_every_form_of_one_scan_gets_the_same_name(default_station, client, tmp_path):
    scan, after = laser_scan(1, take=1), head(client)
    metres = np.where(scan.depth_mm > 0, scan.depth_mm / 1000, np.nan)
    grid = np.where(scan.depth_mm[..., None] > 0, scan.camera_grid() / 1000, np.nan)
    for name in "scan.wrl", "scan.png":
        write_scan(tmp_path / name, scan)
    with Publisher("forms", default_station.state) as publisher:
        sent = [
            publisher.publish_depth(np.rint(scan.depth_mm * 10).astype(">u2"), **LENS, mm_per_unit=0.1),
            publisher.publish_depth(np.asfortranarray(metres), **LENS, mm_per_unit=1000),
            publisher.publish_depth(np.ma.masked_invalid(metres)[..., None], **LENS, mm_per_unit=1000),
            publisher.publish_mesh(scan.points() / 10, scan.triangles().astype(np.uint64), units="cm"),
            publisher.publish_mesh(grid, units="m"),
            publisher.publish_file(tmp_path / "scan.wrl"),
            publisher.publish_file(tmp_path / "scan.png"),
            publisher.publish(read_scan(tmp_path / "scan.wrl"), name="read"),
        ]
    results = {result.frame_id: result for result in results_of(client, after)}
    assert [[face.identity.person for face in results[frame_id].faces] for frame_id in sent] == [["sim-01"]] * 8
    assert [results[frame_id].source for frame_id in sent[-3:]] == ["scan.wrl", "scan.png", "read"]


def test_an_id_that_is_sent_again_gets_one_result(default_station, client):
    after = head(client)
    for _ in range(2):
        with Publisher("twice", default_station.state) as publisher:
            publisher.publish_depth(WALL, **LENS, mm_per_unit=1, frame_id="scan-1", captured_at=1_000_000)
    assert [(r.frame_id, r.captured_at, r.origin) for r in results_of(client, after)] == [("scan-1", 1e6, "backlog")]


def test_a_stream_is_tracked_and_can_report_a_problem(default_station, client):
    after = head(client)
    with Publisher("streamed", default_station.state, stream=True) as publisher:
        publisher.publish(laser_scan(2))
        publisher.report("the lens cap is on")
        (result,) = until(lambda: results_of(client, after))
        until(lambda: any("the lens cap is on" in problem for problem in client.status().problems))
        publisher.report(None)
    assert (result.faces[0].track, result.faces[0].identity.person) == (1, "sim-02")


def test_scans_wait_for_a_station_that_starts_later_and_outlive_a_failing_device(tmp_path):
    settings = Settings(state=tmp_path, workers=WorkerSettings(count=1))
    publisher = Publisher("early", tmp_path, timeout_s=None)
    sent = [publisher.publish_depth(WALL, **LENS, mm_per_unit=1) for _ in range(3)]
    with launched(settings, wait=False, log=subprocess.DEVNULL) as address, Client(address) as client:
        with pytest.raises(OSError, match="unplugged"), publisher:
            raise OSError("unplugged")
        assert [result.frame_id for result in results_of(client)] == sent


def test_scans_that_no_station_took_are_an_error(tmp_path):
    with pytest.raises(NasionError, match="is it running"), Publisher("lost", tmp_path, timeout_s=0.1) as publisher:
        publisher.publish_depth(WALL, **LENS, mm_per_unit=1)
    with pytest.raises(NasionError, match="closed"):
        publisher.publish_depth(WALL, **LENS, mm_per_unit=1)


def test_a_stream_never_waits_for_a_station(tmp_path):
    with Publisher("unheard", tmp_path, stream=True, timeout_s=0) as publisher:
        assert len({publisher.publish_depth(WALL, **LENS, mm_per_unit=1) for _ in range(100)}) == 100


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.publish_depth(np.zeros((4, 4, 3), np.uint16), **LENS, mm_per_unit=1), "rows, columns"),
        (lambda p: p.publish_depth(np.zeros((4, 4), np.uint8), **LENS, mm_per_unit=1), "16 bits"),
        (lambda p: p.publish_depth(None, **LENS, mm_per_unit=1), "array of numbers"),
        (lambda p: p.publish_depth(np.zeros((0, 4)), **LENS, mm_per_unit=1), "rows"),
        (lambda p: p.publish_depth(WALL, **LENS, mm_per_unit=0), "mm_per_unit"),
        (lambda p: p.publish_depth(WALL, **{**LENS, "fx": -1}, mm_per_unit=1), "fx"),
        (lambda p: p.publish_depth(WALL, **LENS, mm_per_unit=1, captured_at=1.8e12), "captured_at"),
        (lambda p: p.publish_mesh(np.zeros((3, 4)), units="mm"), "points are"),
        (lambda p: p.publish_mesh(np.eye(3), [[0, 1, 3]], units="mm"), "out of range"),
        (lambda p: p.publish_mesh(np.eye(3), [[0, 1, 2, 0]], units="mm"), "triangles are"),
        (lambda p: p.publish_mesh(np.eye(3), units="feet"), "units must be one of"),
        (lambda p: p.publish_file("absent.wrl"), "absent.wrl: it cannot be opened"),
        (lambda p: p.publish(WALL), "use publish_depth"),
    ],
)
def test_what_is_no_scan_is_refused_at_the_call(tmp_path, call, cause):
    with Publisher("wrong", tmp_path, timeout_s=0) as publisher, pytest.raises(NasionError, match=cause):
        call(publisher)


def test_the_documented_examples_run(default_station, client, tmp_path):
    write_scan(tmp_path / "scan.wrl", laser_scan(2, take=1))
    environment, after = {**os.environ, "XDG_STATE_HOME": str(default_station.state.parent)}, head(client)
    device, asking, _driver = examples("sources.md")
    assert len([line for line in device.splitlines() if line]) <= 10
    said = [subprocess.check_output([sys.executable, "-c", c], cwd=tmp_path, env=environment) for c in (device, asking)]
    assert said == [b"", b"['sim-02']\n"]
    assert [result.source_id for result in results_of(client, after)] == ["lab-scanner"] * 4


def test_a_plug_in_package_is_found_checked_and_run(plug_in, default_station, client, tmp_path, monkeypatch):
    (settings := tmp_path / "settings.toml").write_text('[sources.yard]\ndriver = "wall"\ndistance_mm = "far"')
    assert "there is no driver 'wall'" in nasion("run", "--check", "--config", settings, status=2).stderr
    monkeypatch.setenv("PYTHONPATH", str(plug_in))
    assert "distance_mm" in nasion("run", "--check", "--config", settings, status=2).stderr
    settings.write_text('[sources.yard]\ndriver = "wall"\ndistance_mm = 1234\nevery_s = 1000')
    after = head(client)
    with running([*NASION, "acquire", "--config", settings, "--state", default_station.state], tmp_path / "log"):
        (result,) = until(lambda: results_of(client, after))
    assert (result.source_id, result.source) == ("yard", "wall")
    assert client.scene(result.seq).depth_mm[0, 0] == 1234
