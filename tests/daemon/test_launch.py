"""A station as its operator meets it: real processes, started and asked by the command."""

import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

from benchmarks.rig import NASION, family, laser_scan, results_of, running, until, wait_until_well
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.protocol.requests import Retry
from nasion.drivers import write_scan
from nasion.drivers.capture import ScanFile
from tests.support.commands import nasion


def test_vivid_scans_dropped_in_a_folder_come_out_with_names(real_scans, tmp_path):
    state, watched, vivid = tmp_path / "state", tmp_path / "scans", real_scans / "vivid"
    watched.mkdir()
    nasion("enroll", "menpo", vivid / "menpo_0.wrl", "--state", state)
    with (
        running([*NASION, "run", "--watch", watched, "--state", state, "--no-dashboard"], tmp_path / "log"),
        running([*NASION, "tail", "--json", "--state", state], tmp_path / "log", subprocess.PIPE) as tail,
    ):
        wait_until_well(Address(state))
        for path in set(vivid.glob("*.wrl")) - {vivid / "menpo_0.wrl"}:
            shutil.copy(path, watched)
        rows = [json.loads(tail.stdout.readline()) for _ in range(5)]
    verdicts = {r["source"]: [f["identity"]["person"] or f["identity"]["decision"] for f in r["faces"]] for r in rows}
    assert verdicts == {
        **{f"menpo_{angle}.wrl": ["menpo"] for angle in (-30, 20)},
        **{f"meshmonk_{angle}.wrl": ["unknown"] for angle in (-30, 0, 20)},
    }


def test_files_give_results_and_a_bad_one_only_a_rejection(station, export):
    after = station.head()
    files = {
        "cut.wrl": export(1)[:5000],
        "junk.ply": b"junk\n",
        "sim-01 \x1b[2J.wrl": export(1, new=True),
        "b.wrl": export(7),
    }
    for name, data in files.items():
        (station.watched / name).write_bytes(data)
    station.wait_for(4, after)
    tail = "tail", "--state", station.state, "--no-follow", "--since", after
    rows = {row["source"]: row for row in nasion(*tail, "--json").rows}
    known, stranger = rows["sim-01 \x1b[2J.wrl"], rows["b.wrl"]
    assert (known["faces"][0]["identity"]["person"], known["person_id"]) == ("sim-01", station.people["sim-01"])
    assert (known["source_id"], known["origin"], known["error"]) == ("scans", "live", None)
    assert stranger["faces"][0]["identity"]["decision"] == "unknown"
    assert "cut short" in rows["cut.wrl"]["error"] and "PLY header" in rows["junk.ply"]["error"]
    assert "scans/sim-01 \\x1b[2J.wrl: sim-01" in nasion(*tail).stdout
    assert {name: (station.watched / name).read_bytes() for name in files} == files
    assert "sim-01" not in station.log.read_text()
    assert all(json.loads(line)["part"] for line in station.log.read_text().splitlines())
    until(lambda: not list((station.state / "spool" / "scans" / "waiting").iterdir()))
    assert not [path for path in station.state.rglob("*") if path.is_file() and path.stat().st_mode & 0o077]


def test_a_depth_image_and_its_camera_under_a_name_that_is_not_utf8(station, tmp_path):
    after = station.head()
    write_scan(tmp_path / "depth.png", laser_scan(2, take=1))
    for suffix in ".json", ".png":
        shutil.copy(tmp_path / f"depth{suffix}", station.watched / (os.fsdecode(b"d\xe9pth") + suffix))
    (result,) = station.wait_for(1, after)
    assert (result.source, result.faces[0].identity.person) == ("d\ufffdpth.png", "sim-02")


def test_retry_runs_a_rejected_scan_with_the_camera_that_came_late(start, tmp_path):
    station = start(people=[1], watch={"stall_s": 0.2})
    write_scan(tmp_path / "depth.png", laser_scan(1, take=1))
    shutil.copy(tmp_path / "depth.png", station.watched)
    assert "camera" in station.wait_for(1)[0].error
    shutil.copy(tmp_path / "depth.json", station.watched)
    until(lambda: list((station.state / "spool" / "scans").glob("rejected/*")))
    (station.watched / "depth.png").unlink()
    nasion("retry", "--state", station.state)
    again = station.wait_for(2)[1]
    assert (again.source, again.origin, again.faces[0].identity.person) == ("depth.png", "backlog", "sim-01")
    station.client.ask(Retry("scans"))
    assert "no source" in nasion("retry", "--source", "other", "--state", station.state, status=2).stderr


def test_the_papers_methods_and_a_sources_units_come_from_the_settings(start, export):
    station = start(people=[1, 2], recognition={"detection": "colombo", "verification": "conde"}, watch={"units": "cm"})
    result = station.show(ScanFile(export(1, take=0)), name="scan.wrl")
    assert (result.methods.detection, result.methods.verification) == ("colombo", "conde")
    assert result.faces[0].identity.candidates[0].person == "sim-01"
    (station.watched / "giant.wrl").write_bytes(export(1, take=0))
    assert station.wait_for(1, result.seq)[0].faces == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_one_station_a_folder_however_deep_and_a_clean_stop(tmp_path, export, number):
    state, watched = tmp_path / ("very deep é" * 12) / "state", tmp_path / "not yet"
    assert "no station" in nasion("status", "--state", state, status=3).stdout
    with running([*NASION, "run", "--state", state, "--watch", watched, "--no-dashboard"], tmp_path / "log") as run:
        with Client(Address(state)) as client:
            until(lambda: (health := client.status()).workers and health.sources[0].problem)
            assert "No such file" in nasion("status", "--state", state, status=1).stdout
            watched.mkdir()
            (watched / "scan.wrl").write_bytes(export(1))
            until(lambda: results_of(client))
        wait_until_well(Address(state))
        assert nasion("status", "--state", state, "--json").rows[0]["sources"][0]["results"] == 1
        if number == signal.SIGTERM:
            assert "already running" in nasion("bus", "--state", state, status=2).stderr
        processes = family(run.pid)
        run.send_signal(number)
        assert run.wait(60) == 0
    assert not any(map(family, processes))
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert len(nasion("tail", "--state", state, "--no-follow", "--json").rows) == 1


def test_parts_start_in_any_order_and_tell_systemd(tmp_path, export, monkeypatch):
    state, watched, log = tmp_path / "state", tmp_path / "scans", tmp_path / "log"
    watched.mkdir()
    (watched / "scan.wrl").write_bytes(export(1))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        systemd.settimeout(120)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "2000000")

        def hear(process, *states):
            for state in states:
                while True:
                    said, ((_, _, sender),), *_ = systemd.recvmsg(64, 64)
                    if (said.decode(), int.from_bytes(sender[:4], "little")) == (state, process.pid):
                        break

        with running([*NASION, "acquire", "--watch", watched, "--state", state], log) as acquire:
            hear(acquire, "READY=1", "WATCHDOG=1")
            with running([*NASION, "worker", "--state", state], log) as worker:
                hear(worker, "READY=1", "WATCHDOG=1")
                with running([*NASION, "bus", "--state", state], log) as bus, Client(Address(state)) as client:
                    hear(bus, "READY=1", "WATCHDOG=1", "WATCHDOG=1")
                    assert until(lambda: results_of(client))[0].origin == "backlog"
                    for process in bus, worker, acquire:
                        os.kill(process.pid, signal.SIGTERM)
                        hear(process, "STOPPING=1")
                        assert process.wait(60) == 0


def test_a_port_that_is_taken_stops_the_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (tmp_path / "settings.toml").write_text(f'[listen]\nworker = "tcp://127.0.0.1:{taken.getsockname()[1]}"')
        assert "already in use" in nasion("run", "--state", tmp_path, "--no-dashboard", status=2).stderr
