"""Forgetting people at a running station."""

import os
import signal

import pytest

from benchmarks.rig import enrol_people, journal_of, laser_scan, results_of, until
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.events import PersonChanged
from nasion.daemon.protocol.maintenance import Forget
from nasion.daemon.protocol.requests import Enroll, History, ListPeople, Rename
from nasion.drivers.capture import Capture, ScanFile
from nasion.pipeline.errors import NasionError
from tests.support.commands import nasion


def names(result):
    return sorted(face.identity.person or face.identity.decision for face in result.faces)


def test_a_stranger_is_enrolled_from_a_result_renamed_and_forgotten(start, export, tmp_path):
    station = start(people=[2], watch={})
    state, client = ("--state", station.state), station.client
    (station.watched / "ZEBULON2-broken.ply").write_bytes(b"junk\n")
    station.wait_for(1)
    stranger = station.show(ScanFile(export(1, take=0)), name="Quixley-1.wrl")
    assert names(stranger) == ["unknown"]
    nasion("enroll", "Quixley", "--result", stranger.seq, *state)
    known = station.show(ScanFile(export(1)), name="Quixley-2.wrl")
    both = station.show(laser_scan(1, 2), name="Quixley and another")
    assert (names(known), names(both)) == (["Quixley"], ["Quixley", "sim-02"])

    client.ask(Rename(known.person_id, "Zebulon", by="the clerk"))
    assert [names(r) for r in client.ask(History(person_id=known.person_id)).events] == [
        ["Zebulon", "sim-02"],
        ["Zebulon"],
    ]
    renamed = client.ask(ListPeople()).changes[0]
    assert (renamed.change, renamed.by, renamed.person) == ("renamed", "the clerk", "Zebulon")

    nasion("backup", tmp_path / "copy.tar", *state)
    assert station.traces_of("Quixley")
    done = nasion("people", "forget", "Zebulon", "--yes", *state)
    assert "copy.tar" in done.stdout + done.stderr
    assert station.traces_of("Quixley", "Zebulon", "ZEBULON") == []
    assert not list(station.state.glob("recent/*"))
    assert [(r.seq, r.source, names(r)) for r in results_of(client)] == [(1, "", []), (both.seq, "", ["sim-02"])]
    changes = [event for event in journal_of(client) if isinstance(event, PersonChanged)]
    assert [(event.change, event.person_id, event.person) for event in changes] == [
        ("forgotten", known.person_id, None)
    ]
    assert names(station.show(laser_scan(1, take=1))) == ["unknown"]


def test_a_scan_in_flight_does_not_bring_a_forgotten_person_back(start):
    station = start(people=[1])
    os.kill(worker := station.client.status().workers[0].pid, signal.SIGSTOP)
    with Sender(station.address, "bench") as sender:
        sender.send(Capture(laser_scan(1, take=1), "sim-01.wrl"))
        until(lambda: any(source.waiting for source in station.client.status().sources))
        station.client.ask(Forget(station.people["sim-01"]))
        os.kill(worker, signal.SIGCONT)
        assert sender.flush(120)
    assert [name for result in results_of(station.client) for name in names(result) if name != "unknown"] == []
    assert not list(station.state.glob("recent/*"))
    assert station.traces_of("sim-01") == []


def test_rejected_and_stalled_files_keep_no_forgotten_name(start, export, tmp_path):
    station = start(people=[1], watch={"stall_s": 2})
    assert "sim-01" in station.show(ScanFile(export(1, suffix=".png")), name="sim-01.png").error
    nasion("backup", tmp_path / "copy.tar", "--state", station.state)
    (station.watched / "sim-01 cut.wrl").write_bytes(export(1)[:9000])
    until(lambda: list(station.state.glob("spool/*/waiting/*")))
    station.client.ask(Forget(station.people["sim-01"]))
    assert all(result.error for result in station.wait_for(2))
    until(lambda: not list(station.state.glob("spool/*/waiting/*")))
    assert station.traces_of("sim-01") == []
    (station.watched / "sim-01 cut.wrl").unlink()
    nasion("restore", tmp_path / "copy.tar", "--yes", "--state", station.state)
    assert station.traces_of("sim-01") == []
    assert station.show(laser_scan(1), name="sim-01 is back").source == "sim-01 is back"


@pytest.mark.parametrize("restarted", [False, True])
def test_scans_that_were_queued_keep_no_picture_and_cannot_enrol_the_person_again(start, export, restarted):
    station = start(people=[1], watch={"settle_s": 0.1})
    os.kill(worker := station.client.status().workers[0].pid, signal.SIGSTOP)
    try:
        # More than the bus takes at a time, so that most wait at their source.
        for number in range(20):
            (station.watched / f"{'sim-01' if number % 2 else 'take'} {number}.wrl").write_bytes(export(1))
        until(lambda: len(list(station.state.glob("spool/*/waiting/*"))) == 20)
        if not restarted:
            station.client.ask(Forget(station.people["sim-01"]))
    finally:
        os.kill(worker, signal.SIGKILL if restarted else signal.SIGCONT)
    if restarted:
        start.stop()
        nasion("people", "forget", "sim-01", "--state", station.state)
        assert list(station.state.glob("spool/*/waiting/*")) == []
        station = start(watch={"settle_s": 0.1})
    until(lambda: any(result.source == "take 18.wrl" for result in results_of(station.client)))
    until(lambda: not station.client.status().sources[0].waiting and not list(station.state.glob("spool/*/waiting/*")))
    assert list(station.state.glob("recent/*")) == station.traces_of("sim-01") == []
    with pytest.raises(NasionError, match="not kept"):
        station.client.ask(Enroll("sim-again", results_of(station.client)[-1].seq))
    (station.watched / "afterwards.wrl").write_bytes(export(2))
    later = until(lambda: [result for result in results_of(station.client) if result.source == "afterwards.wrl"])
    assert station.client.ask(Enroll("sim-02", later[0].seq)).added


def test_forgetting_at_a_stopped_station_and_with_a_gallery_elsewhere(start, tmp_path, export):
    (tmp_path / "scan.wrl").write_bytes(export(1, take=0))
    station = start(gallery=str(tmp_path / "elsewhere"))
    nasion("enroll", "Quixley", tmp_path / "scan.wrl", "--state", station.state)
    assert names(station.show(laser_scan(1, take=1), name="Quixley.wrl")) == ["Quixley"]
    start.stop()
    nasion("people", "forget", "Quixley", "--yes", "--state", station.state)
    assert station.traces_of("Quixley") == [] and not list(station.state.glob("recent/*"))
    rows = nasion("tail", "--no-follow", "--events", "--json", "--state", station.state).rows
    assert [row["change"] for row in rows] == ["forgotten"]


def test_a_gallery_that_is_replaced_or_deleted_under_a_running_station_names_nobody_more(start, tmp_path):
    station = start(people=[1])
    enrol_people(tmp_path / "other", [1, 2])
    (tmp_path / "other" / "gallery.sqlite").replace(station.state / "gallery" / "gallery.sqlite")
    until(lambda: station.client.status().people == 2)
    assert names(station.show(laser_scan(2, take=1))) == ["sim-02"]
    (station.state / "gallery" / "gallery.sqlite").unlink()
    until(lambda: station.client.status().people == 0)
    assert names(station.show(laser_scan(2))) == ["unknown"]
    enrol_people(station.state / "gallery", [1])
    assert names(station.show(laser_scan(1, take=1))) == ["sim-01"]
    assert "Traceback" not in station.log.read_text()
