"""Checks and alerts on a running station."""

import os
import signal
import socket
import subprocess
from dataclasses import replace

import pytest

from benchmarks.rig import NASION, laser_scan, running, until
from nasion.daemon import Publisher
from nasion.daemon.protocol.requests import Expect
from nasion.drivers.capture import Unreadable
from tests.support.commands import nasion_in_process


def expecting(station, tmp_path, source_id):
    """`nasion expect sim-01 --wait` on a source that has connected once and is gone."""
    with Publisher(source_id, station.state) as publisher:
        publisher.publish(laser_scan())
    command = [*NASION, "expect", "sim-01", "--source", source_id, "--seconds", 300, "--wait", "--state", station.state]
    return running(command, tmp_path / "log", subprocess.PIPE)


def check_of(station, source_id):
    return (source := station.source(source_id)) and source.check


def test_a_check_waits_for_a_source_that_is_away_and_says_who_came_instead(station, tmp_path):
    with expecting(station, tmp_path, "kiosk") as command:
        check = until(lambda: check_of(station, "kiosk"))
        assert (check.person, round(check.ends_at - check.began_at)) == ("sim-01", 300)
        assert "kiosk expects sim-01" in nasion_in_process("status", "--state", station.state, status=1).stdout
        second = nasion_in_process("expect", "sim-02", "--source", "kiosk", "--state", station.state, status=2)
        assert "already has a check" in second.stderr
        assert station.show(laser_scan(1, take=1), "kiosk", captured_at=check.began_at - 1).expected is None
        result = station.show(laser_scan(2, take=1), "kiosk")
        assert (command.wait(60), command.stdout.read()) == (1, b"It is not sim-01. The scan shows sim-02.\n")
    assert (result.expected.passed, result.expected.seen_person) == (False, "sim-02")
    shown = nasion_in_process("tail", "--no-follow", "--since", result.seq - 1, "--state", station.state).stdout
    assert "kiosk: sim-02 [is NOT the expected sim-01]" in shown


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_check_ends_with_its_command(station, tmp_path, number):
    with expecting(station, tmp_path, f"gate{number}") as command:
        until(lambda: check_of(station, f"gate{number}"))
        command.send_signal(number)
        until(lambda: not check_of(station, f"gate{number}"), timeout_s=30)


def test_a_frozen_stream_passes_nothing_and_is_reported_until_it_moves(station):
    with station.camera("frozen") as camera:
        assert camera.show(laser_scan(1, take=1)).person_id
        station.client.ask(Expect("frozen", station.people["sim-01"]))
        repeats = [camera.show(laser_scan(1, take=1)) for _ in range(6)]
        assert not any(result.expected for result in repeats)
        assert "frozen" in repeats[-1].faces[0].identity.reason and camera.visits(1)
        assert station.alerts("frozen")["stream_frozen"].level == "problem"
        assert camera.show(laser_scan(1, take=2)).expected.passed
        assert not station.alerts("frozen")


def test_rejections_are_a_problem_until_a_scan_is_read(station):
    with station.camera("rejecting", "every") as camera:
        levels = []
        for _ in range(3):
            result = camera.show(Unreadable("it has no camera file"))
            levels.append((alert := station.alerts("rejecting")["scans_rejected"]).level)
        assert levels == ["notice", "notice", "problem"] and (alert.cause, alert.seq) == (result.error, result.seq)
        assert "source rejecting: its last 3 scans were rejected" in " ".join(station.client.status().problems)
        camera.show(laser_scan())
        assert not station.alerts("rejecting")


def test_faces_that_are_distorted_alike_point_to_the_camera_file(station):
    def with_wrong_camera(scan):
        return replace(scan, camera=replace(scan.camera, fx=scan.camera.fx * 1.6, fy=scan.camera.fy * 1.6))

    with station.camera("distorted", "every") as camera:
        results = [camera.show(with_wrong_camera(laser_scan(person))) for person in (2, 7, 1, 2, 7)]
        assert not any(result.person_id for result in results) and "camera file" in results[0].warnings[0]
        assert "camera file" in station.alerts("distorted")["faces_distorted"].message
        for take in 1, 2, 1, 2:
            camera.show(laser_scan(1, take=take))
        assert not station.alerts("distorted")


def test_a_later_result_says_which_one_it_replaces(station):
    part = station.show(laser_scan())
    assert station.show(laser_scan(1, take=1), replaces=part.frame_id).replaces == part.seq


def test_restarts_are_reported_and_a_check_and_its_command_outlast_them(start, tmp_path):
    station = start(people=[1])
    assert not station.alerts().keys() & {"bus_restarted", "worker_restarted"}
    with expecting(station, tmp_path, "door") as command:
        until(lambda: check_of(station, "door"))
        os.kill(station.client.status().pid, signal.SIGKILL)
        assert until(lambda: station.alerts().get("bus_restarted")).level == "notice"
        os.kill(until(lambda: station.client.status().workers)[0].pid, signal.SIGKILL)
        until(lambda: "worker_restarted" in station.alerts())
        station.show(laser_scan(1, take=1), "door")
        assert (command.wait(60), command.stdout.read()) == (0, b"It is sim-01.\n")
    assert "note     the bus restarted" in nasion_in_process("status", "--state", station.state).stdout


def test_a_sink_that_cannot_deliver_shows_its_error_and_its_lag(start):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}/"
        station = start(sinks={"hook": {"kind": "webhook", "url": url}})
        until(lambda: station.client.status().sinks[0].connected)
        station.show(laser_scan())
        assert "cannot be reached" in until(lambda: station.alerts().get("sink_problem")).message
        (sink,) = station.client.status().sinks
        assert (sink.behind, sink.sent) == (1, 0) and sink.lag_s > 0
        assert "hook (webhook), 1 event and" in nasion_in_process("status", "--state", station.state, status=1).stdout
