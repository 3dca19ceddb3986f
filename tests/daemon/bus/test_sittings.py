import csv
import tomllib
from functools import cache

import numpy as np
import pytest

from benchmarks.rig import laser_scan, simulator
from nasion.daemon.protocol.requests import Expect
from nasion.daemon.protocol.sittings import GetStudy, StartSitting
from nasion.daemon.storage.state_folder import StateFolder
from nasion.daemon.study import read_kept_scan, study_scans
from nasion.drivers.capture import Unreadable
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline.errors import NasionError
from tests.support.commands import nasion_in_process as nasion
from tests.support.docs import examples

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
    assert "Next shot: smile" in nasion("sitting", "show", *with_shots(station)).stdout
    station = start(shots=SHOTS)
    assert verdict(station, laser_scan(3)) == ("other_person", "smile")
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


def with_shots(station):
    """A stopped station's shot list comes from its settings file."""
    (station.state / "settings.toml").write_text(examples("sittings.md", "toml")[0])
    return "--state", station.state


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
