import csv
import time
import tomllib
from functools import cache

import numpy as np
import pytest

from benchmarks.rig import laser_scan, simulator, until
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.maintenance import Erase
from nasion.daemon.protocol.requests import Expect
from nasion.daemon.protocol.sittings import EndSitting, GetStudy, Retake, StartSitting
from nasion.daemon.storage.state_folder import StateFolder
from nasion.daemon.study import read_kept_scan, study_scans
from nasion.drivers.capture import Capture, Unreadable
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline.errors import NasionError
from tests.support.commands import nasion_in_process as nasion
from tests.support.docs import examples
from tests.support.stored import StoppedStation

SHOTS = [*tomllib.loads(examples("sittings.md", "toml")[0])["shots"], {"name": "profile", "yaw": -66}]


@cache
def scan_of(person, **subject):
    return simulator().scan(Scene((Subject(person, (0.0, 0.0, 1200.0), **subject),)), person).image


def verdict(station, scan, **details):
    check = station.show(scan, name="scan.wrl", **details).sitting
    return check and (check.verdict, check.shot)


def test_a_study_from_the_first_scan_to_forgetting(start, tmp_path):
    station = start(people=[1], shots=SHOTS)
    state = "--state", station.state
    assert verdict(station, laser_scan(2)) is None
    assert "Next shot: front" in nasion("sitting", "start", "=P02", "--source", "bench", *state).stdout
    assert verdict(station, laser_scan(1, take=1)) == ("other_person", "front")
    assert verdict(station, scan_of(2, hand=True)) == ("unfit", "front")
    assert verdict(station, Unreadable("cut")) == ("no_face", "front")
    assert verdict(station, laser_scan(2), origin="replay") is None
    assert [row["person"] for row in nasion("people", "list", "--json", *state).rows] == ["sim-01"]

    first = station.show(laser_scan(2), name="scan.wrl")
    assert (first.sitting.enrolled, first.sitting.shot, first.expected.person) == (True, "front", "=P02")
    unturned = station.show(laser_scan(2, take=1)).sitting
    assert (unturned.verdict, unturned.shot, unturned.advice) == ("other_pose", "left 45", ["turn left"])
    assert verdict(station, scan_of(2, yaw=45.0)) == ("accepted", "left 45")

    start.stop()
    assert "Next shot: smile" in nasion("sitting", "show", *state).stdout
    station = start(shots=SHOTS)
    assert verdict(station, laser_scan(3)) == ("other_person", "smile")
    # The last scan showed somebody else, and this one shows too little to tell.
    assert verdict(station, scan_of(3, yaw=-66.0))[0] in ("unfit", "other_person")
    assert verdict(station, scan_of(2, yaw=45.0)) == ("accepted", "left 45")
    profile = station.show(scan_of(2, yaw=-66.0))
    assert (profile.sitting.verdict, profile.sitting.shot) == ("accepted", "profile")
    assert not {"turn left", "turn right"} & set(profile.faces[0].quality.advice)
    nasion("sitting", "retake", "FRONT", *state)
    retaken = station.show(laser_scan(2, take=2))
    assert (retaken.sitting.shot, retaken.sitting.confirmed) == ("front", True)
    assert "missing: smile" in nasion("sitting", "end", *state).stdout
    assert verdict(station, laser_scan(2)) is None

    nasion("sitting", "show", "--csv", tmp_path / "shots.csv", *state)
    with (tmp_path / "shots.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["participant"], row["front"], row["smile"], row["other scans"]) == ("'=P02", "taken", "missing", "0")
    kept = {scan.shot: scan for scan in study_scans(StateFolder(station.state))}
    assert list(kept) == ["left 45", "profile", "front"] and kept["front"].seq == retaken.seq
    assert np.array_equal(read_kept_scan(kept["front"].path).depth_mm, laser_scan(2, take=2).depth_mm)

    nasion("erase", profile.seq, *state)
    assert station.client.ask(GetStudy()).participants[0].missing == ["smile", "profile"]
    assert not kept["profile"].path.exists()
    nasion("sitting", "start", "=p02", "--source", "bench", *state)
    nasion("people", "forget", "=P02", *state)
    study = station.client.ask(GetStudy())
    assert (study.sittings, study.participants, list(station.state.rglob("*.frame"))) == ([], [], [])
    assert station.traces_of("P02", "p02") == []


def test_without_a_shot_list_every_good_scan_is_kept_once(start):
    station = start(people=[1])
    station.show(Unreadable("cut"))
    station.client.ask(StartSitting("bench", "sim-01"))
    with pytest.raises(NasionError, match="sitting"):
        station.client.ask(Expect("bench", station.people["sim-01"]))
    assert verdict(station, laser_scan(1, take=1), frame_id="part") == ("accepted", None)
    assert verdict(station, laser_scan(1, take=2), replaces="part") == ("accepted", None)
    assert verdict(station, laser_scan(1, 2)) == ("unfit", None)
    assert verdict(station, laser_scan(1, take=3)) == ("accepted", None)
    assert len(station.client.ask(GetStudy()).participants[0].scans) == 2
    station.show(laser_scan(1), source_id="camera", tracked=True)
    with pytest.raises(NasionError, match="is a stream"):
        station.client.ask(StartSitting("camera", "sim-01"))


TWO_SHOTS = [{"name": "front"}, {"name": "smile"}]


def shots_by_participant(station):
    study = station.client.ask(GetStudy())
    return {one.name: [(scan.shot, scan.file) for scan in one.scans] for one in study.participants}


def start_sitting(station, name):
    """Gives a time within the sitting."""
    station.client.ask(StartSitting("bench", name))
    return time.time()


def test_scans_that_wait_while_sittings_change_go_to_their_own_participants_and_shots(start):
    station = start(shots=TWO_SHOTS)
    station.show(Unreadable("cut"))
    before = time.time()
    first_at = start_sitting(station, "P01")
    second_at = start_sitting(station, "P02")
    assert verdict(station, laser_scan(1), made_at=before) == ("unfit", None)
    station.show(laser_scan(2), name="2-front", made_at=second_at)
    station.show(laser_scan(1), name="1-front", made_at=first_at)
    # The last participant's scan is saved once more, and keeps the time when it was made.
    copy = station.show(laser_scan(1), name="copy", made_at=first_at).sitting
    assert copy.verdict == "unfit" and "before the sitting" in copy.advice[0]
    third_at = start_sitting(station, "P03")
    with Sender(station.address, "bench") as sender:
        # A live scan goes to a worker before the backlog does, although it was made later.
        sender.send(Capture(laser_scan(2, take=1), name="2-smile", made_at=second_at + 1e-6))
        sender.send(Capture(laser_scan(3), name="3-front", made_at=third_at, origin="backlog"))
        sender.send(Capture(laser_scan(3, take=1), name="3-smile", made_at=third_at + 1e-6))
        assert sender.flush(120)
    # A retake stands, even if the scan that it replaces comes after it.
    retaken_at = time.time()
    station.client.ask(EndSitting("bench"))
    start.stop()
    station = start(shots=[*TWO_SHOTS[:1], {"name": "smile", "pitch": 80}])
    station.show(laser_scan(3, take=2), name="3-retaken", made_at=retaken_at)
    station.show(laser_scan(3, take=3), name="3-earlier", made_at=retaken_at - 1e-6)
    assert shots_by_participant(station) == {
        "P01": [("front", "1-front")],
        "P02": [("front", "2-front"), ("smile", "2-smile")],
        "P03": [("smile", "3-smile"), ("front", "3-retaken")],
    }


def test_a_scan_that_is_run_again_keeps_its_shot_and_is_erased_even_after_its_result_expired(start):
    station = start(people=[1], shots=TWO_SHOTS)
    station.show(Unreadable("cut"))
    start_sitting(station, "sim-01")
    assert verdict(station, laser_scan(1, take=1)) == ("accepted", "front")
    station.client.ask(Retake("bench", "front"))
    assert verdict(station, laser_scan(1, take=2), frame_id="part") == ("accepted", "front")
    whole = station.show(laser_scan(1, take=3), replaces="part")
    assert (whole.sitting.verdict, whole.sitting.shot) == ("accepted", "front")
    # Saving that scan once more does not make it the smile.
    assert verdict(station, laser_scan(1, take=3), made_at=whole.made_at) == ("unfit", None)

    start.stop()
    with StoppedStation(station.state).opened() as (journal, _):
        journal.expire(range(1, whole.seq + 1), oldest=whole.seq + 1)
    station = start(shots=TWO_SHOTS)
    assert len(shots_by_participant(station)["sim-01"]) == 1
    station.client.ask(Erase(until=whole.made_at))
    assert shots_by_participant(station) == {"sim-01": []} and not list(station.state.rglob("*.frame"))


def test_damaged_sittings_stop_no_station_and_forgetting_leaves_no_name_in_them(start):
    station = start(people=[1, 2])
    state = "--state", station.state
    station.show(Unreadable("cut"))
    start_sitting(station, "sim-02")
    station.show(laser_scan(2, take=1))
    start.stop()
    for file in (station.state / "sittings").rglob("*.json"):
        file.write_bytes(file.read_bytes()[:20])
    assert "take that shot again" in nasion("sitting", "show", *state, status=2).stderr
    station = start()
    assert len([problem for problem in station.client.status().problems if "/sittings/" in problem]) == 2
    station.show(Unreadable("cut"))
    start_sitting(station, "Zoe Sim")
    nasion("people", "rename", "sim-02", "Zoe Sim", *state)
    nasion("people", "forget", "Zoe Sim", *state)
    assert station.client.ask(GetStudy()).sittings == []
    assert station.traces_of("Zoe") == []

    start_sitting(station, "sim-03")
    station.show(laser_scan(3), name="sim-01 again")
    nasion("people", "forget", "sim-01", *state)
    assert station.traces_of("sim-01") == []
    (kept,) = study_scans(StateFolder(station.state))
    assert np.array_equal(read_kept_scan(kept.path).depth_mm, laser_scan(3).depth_mm)
    until(lambda: not [problem for problem in station.client.status().problems if "/sittings/" in problem])
