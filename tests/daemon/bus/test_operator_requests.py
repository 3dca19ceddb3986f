"""Enrolling, trying a scan and checking for somebody at a running station."""

import subprocess
import time

import pytest

from benchmarks.rig import NASION, laser_scan, running, until
from nasion.daemon.protocol.requests import Enroll, Expect
from nasion.drivers.capture import ScanFile
from nasion.pipeline.errors import NasionError
from nasion.pipeline.rendering.shading import shade


def names(result):
    return sorted(face.identity.person or face.identity.decision for face in result.faces)


def test_enrolment_through_the_bus_keeps_its_gates(station):
    known, two = station.show(laser_scan(1, take=1)), station.show(laser_scan(5, 6))
    for request, cause in [
        (Enroll("other", known.seq), "already enrolled"),
        (Enroll("other", two.seq), "2 faces"),
        (Enroll("other", two.seq, face=2), "numbered from 0"),
        (Enroll("other", two.seq + 1000), "not kept"),
    ]:
        with pytest.raises(NasionError, match=cause):
            station.client.ask(request)


def test_a_tried_scan_leaves_no_result_and_has_a_picture_that_fits_its_landmarks(station, export):
    head = station.head()
    result = station.client.try_scan("upload.wrl", ScanFile(export(2)))
    assert (names(result), result.seq < 0, station.head()) == (["sim-02"], True, head)
    image = station.client.scene(result.seq)
    x, y = shade(image).pixels([result.faces[0].landmarks["nose_tip"]])[0] / shade(image).canvas.size
    assert 0.2 < x < 0.8 and 0.2 < y < 0.8


def test_a_check_is_answered_by_the_next_live_scan_that_decides(station):
    def expect(name, seconds=60):
        station.client.ask(Expect("door", station.people[name], seconds))

    def show(*people, **details):
        return station.show(laser_scan(*people, take=1), "door", **details)

    show()
    expect("sim-01")
    assert show().expected is None and show(1, origin="replay").expected is None
    assert show(1, captured_at=time.time() - 30).expected is None
    assert station.show(laser_scan(1, take=1), "elsewhere").expected is None
    right = show(1).expected
    assert (right.person, right.passed) == ("sim-01", True)
    assert show(1).expected is None
    expect("sim-01")
    wrong = show(2)
    assert (wrong.expected.passed, names(wrong)) == (False, ["unknown"])
    expect("sim-01")
    assert show(1, 2).expected.passed is False
    expect("sim-01", 0.05)
    time.sleep(0.06)
    assert show(1).expected is None


@pytest.mark.parametrize(("person", "status"), [(2, 0), (1, 1)])
def test_the_expect_command_waits_for_the_verdict(station, export, tmp_path, person, status):
    command = [*NASION, "expect", "SIM-02", "--source", "scans", "--wait", "--state", station.state]
    with running(command, tmp_path / "log", subprocess.PIPE) as expect:
        until(lambda: any(s.expecting for s in station.client.status().sources if s.source_id == "scans"))
        (station.watched / "visitor.wrl").write_bytes(export(person, new=True))
        assert expect.wait(120) == status
