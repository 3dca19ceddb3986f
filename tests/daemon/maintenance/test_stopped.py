"""Forgetting, erasing and restoring at a stopped station, whose results are made up."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from nasion.daemon.maintenance import forgetting
from nasion.daemon.maintenance.stopped import ask_station
from nasion.daemon.protocol.events import Check, Erased, PersonChanged, Result
from nasion.daemon.protocol.maintenance import Forget
from nasion.daemon.storage.copies import note_copy
from nasion.daemon.storage.journal import DAMAGED, frame_digest
from nasion.daemon.storage.station_state import StoredCheck
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.picture import CROP_PX, Picture
from nasion.pipeline.support.storage import StorageError
from tests.support.commands import nasion_in_process
from tests.support.stored import face, noise, result, run_sql, unpack_station_version_1


def test_forgetting_takes_what_is_theirs_and_leaves_what_is_not(stopped):
    gone, stays = stopped.enrol("01"), stopped.enrol("02")
    part = stopped.add(result("own-part.xyz", None))
    stopped.add(
        result("own-whole.xyz", gone, replaces=part.seq),
        result("own-check.wrl", None, expected=Check(gone, False)),
        result("own-mistake.wrl", None, expected=Check(stays, False, seen_person_id=gone)),
        result("own-pair.wrl", gone, stays, warnings=["own-pair.png is dark"]),
        result("01/own-cut.wrl", error="own-cut.wrl is cut short"),
        result("02/take_01.wrl", face(stays, candidates=[stays, gone])),
    )
    with stopped.opened() as (journal, _):
        journal.state.checks["door"] = StoredCheck("check", gone, "", 0.0, 9e9)
        journal.append([])
    stopped.nasion("people", "forget", "01")
    assert stopped.sources() == ["", "", "02/take_01.wrl"]
    assert stopped.traces_of("own-") == []
    with stopped.opened() as (journal, gallery):
        assert [event.change for event in journal.events("instr(body, ?)", gone.encode())] == ["forgotten"]
        assert (journal.state.checks, gallery.unfinished_forgettings(), gallery.wipe_due) == ({}, {}, False)
        assert journal.bookkeeping.event_count == len(journal.read(0, 99))


def test_names_from_before_a_rename_go_too(stopped):
    stopped.enrol("Sim Søł")
    stopped.add(result("sim_sol.wrl", None))
    stopped.nasion("people", "rename", "Sim Søł", "sim-renamed")
    assert stopped.nasion("people", "log", "--json").rows[-1]["old_name"] == "Sim Søł"
    stopped.nasion("people", "forget", "sim-renamed")
    assert stopped.traces_of("sim_sol", "Søł", "sim-renamed") == []


def test_a_gallery_that_is_named_alone_leads_to_its_stations(stopped, tmp_path):
    stations = [stopped, type(stopped)(tmp_path / "second")]
    for station in stations:
        station.path.mkdir()
        station.use_gallery(tmp_path / "shared" / "gallery")
        station.add(result("sim-gone.wrl", None))
    stopped.enrol("sim-gone")
    nasion_in_process("people", "forget", "sim-gone", "--gallery", stopped.gallery)
    assert [station.traces_of("sim-gone") for station in stations] == [[], []]


def test_a_station_that_its_format_1_gallery_does_not_know_catches_up_later(tmp_path):
    station = unpack_station_version_1(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    station.use_gallery(shutil.move(station.gallery, tmp_path / "elsewhere" / "gallery"))
    nasion_in_process("people", "forget", "sim-01", "--gallery", station.gallery)
    assert b"sim-01" not in (station.gallery / "gallery.sqlite").read_bytes()
    station.nasion("erase", "999999")
    assert station.traces_of("sim-01") == []


def test_a_forgetting_that_the_disk_stops_is_finished_by_running_it_again(stopped, monkeypatch):
    stopped.enrol("sim-gone")
    stopped.add(result("sim-gone.wrl", None))

    def full_disk(*_):
        raise StorageError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(forgetting, "scrub_other_events", full_disk)
        assert "run this again" in stopped.nasion("people", "forget", "sim-gone", status=2).stderr
    assert stopped.traces_of("sim-gone") and stopped.names() == []
    assert "Forgot" in stopped.nasion("people", "forget", "sim-gone").stdout
    assert stopped.traces_of("sim-gone") == []
    assert "nobody is enrolled" in stopped.nasion("people", "forget", "sim-gone", status=2).stderr


def test_forgetting_lists_backups_and_exports(stopped, tmp_path):
    stopped.enrol("sim-gone")
    stopped.nasion("backup", tmp_path / "copy.tar")
    note_copy(stopped, "export", tmp_path / "study")
    (row,) = stopped.nasion("people", "forget", "sim-gone", "--json").rows
    assert row["out_of_reach"] == [f"backup {tmp_path / 'copy.tar'}", f"export {tmp_path / 'study'}"]


def test_damaged_rows_stop_neither_tail_nor_forgetting(stopped):
    gone = stopped.enrol("sim-gone")
    stopped.add(result("first.wrl", gone), result("sim-gone.wrl", None), result("sound.wrl", None))
    run_sql(stopped.journal, "UPDATE events SET body = CAST(x'ff' || body AS BLOB) WHERE seq < 3")
    assert [row["error"] for row in stopped.nasion("tail", "--no-follow", "--json").rows] == [DAMAGED, DAMAGED, None]
    stopped.nasion("people", "forget", "sim-gone")
    assert (stopped.sources(), stopped.traces_of("sim-gone", "first.wrl")) == (["sound.wrl"], [])


def test_erasing_by_number_and_by_time(stopped):
    results = [stopped.add(result(f"secret-{number}.wrl")) for number in range(1, 6)]
    stopped.recent.mkdir()
    for one in results:
        (stopped.recent / str(one.seq)).touch()
    assert "say what to erase" in stopped.nasion("erase", status=2).stderr
    assert "Erased 0" in stopped.nasion("erase", "--until", "2001-01-01").stdout
    assert "Erased 2" in stopped.nasion("erase", "2-3").stdout
    assert "Erased 1" in stopped.nasion("erase", "0-1", "--since", "2001-01-01").stdout
    assert stopped.sources() == ["secret-4.wrl", "secret-5.wrl"]
    assert [(e.first, e.last, e.count) for e in stopped.events() if isinstance(e, Erased)] == [(2, 3, 2), (1, 1, 1)]
    assert sorted(file.name for file in stopped.recent.iterdir()) == ["4", "5"]
    assert stopped.traces_of("secret-1", "secret-2", "secret-3") == []


def test_no_order_of_restores_brings_back_what_was_forgotten_or_erased(stopped, tmp_path):
    stopped.add(result("sim-gone as a stranger.wrl", None), result("erased.wrl"), result("stays.wrl"))
    stopped.nasion("backup", tmp_path / "before.tar")
    gone = stopped.enrol("sim-gone")
    own = stopped.add(result("own.wrl", gone))
    stopped.nasion("backup", tmp_path / "with.tar")
    stopped.nasion("erase", "2")
    stopped.nasion("people", "forget", "sim-gone")
    for backup in "before.tar", "with.tar", "before.tar":
        stopped.nasion("restore", tmp_path / backup, "--yes")
        assert (stopped.names(), stopped.sources()) == ([], ["", "stays.wrl"])
        assert stopped.traces_of("sim-gone", "erased.wrl", "own.wrl") == []
        with stopped.opened() as (journal, _):
            # So the file is not run again, if it is still in its watched folder.
            assert journal.outcome_of(frame_digest(own.source_id, own.frame_id)) == "done"


def test_removals_travel_in_a_backup_to_a_new_host(stopped, tmp_path):
    stopped.enrol("sim-gone")
    stopped.add(result("erased.wrl"))
    stopped.nasion("backup", tmp_path / "early.tar")
    stopped.nasion("erase", "1")
    stopped.nasion("people", "forget", "sim-gone")
    stopped.nasion("backup", tmp_path / "late.tar")
    new = type(stopped)(tmp_path / "new")
    for backup in "late.tar", "early.tar":
        new.nasion("restore", tmp_path / backup, "--yes")
    assert (new.names(), new.sources()) == ([], [])


def test_what_a_station_of_format_1_removed_stays_removed_after_a_restore(tmp_path):
    station = unpack_station_version_1(tmp_path)
    station.nasion("restore", tmp_path / "backup.tar", "--yes")
    assert station.names() == ["sim-01", "sim-02"]
    assert [event.seq for event in station.events() if isinstance(event, Result)] == [1, 2, 4, 6]
    assert [event.change for event in station.events() if isinstance(event, PersonChanged)] == ["forgotten"]


def cut_to_nothing(file):
    file.write_bytes(b"")


def cut_in_half(file):
    os.truncate(file, file.stat().st_size // 2)


def zero_the_header(file):
    file.write_bytes(bytes(100) + file.read_bytes()[100:])


def zero_the_tables(file):
    data = file.read_bytes()
    tables = "SELECT rootpage FROM sqlite_schema WHERE name IN ('events', 'people')"
    ((page,),) = run_sql(file, tables)
    file.write_bytes(data[: (page - 1) * 4096] + bytes(4096) + data[page * 4096 :])


@pytest.mark.parametrize("spoil", [cut_to_nothing, cut_in_half, zero_the_header, zero_the_tables])
@pytest.mark.parametrize("which", ["journal.sqlite", "gallery/gallery.sqlite"])
def test_damage_is_reported_and_a_restore_sets_it_aside(stopped, tmp_path, which, spoil):
    stopped.enrol("sim-gone")
    stopped.add(result("stays.wrl", stopped.enrol("sim-stays")), result("erased.wrl"))
    stopped.nasion("backup", tmp_path / "copy.tar")
    stopped.nasion("erase", "2")
    stopped.nasion("people", "forget", "sim-gone")
    spoil(stopped.path / which)
    refusal = stopped.nasion("tail", "--no-follow", status=2).stderr
    assert which in refusal and "damaged" in refusal and "restore" in refusal
    assert "damaged" in stopped.nasion("backup", tmp_path / "useless.tar", status=2).stderr
    assert "--yes" in stopped.nasion("restore", tmp_path / "copy.tar", status=2).stderr

    assert f"{which}.damaged-" in stopped.nasion("restore", tmp_path / "copy.tar", "--yes").stdout
    assert (stopped.names(), stopped.sources()) == (["sim-stays"], ["stays.wrl"])
    assert stopped.damaged_files()
    stopped.nasion("people", "forget", "sim-stays")
    assert stopped.traces_of("sim-stays", "stays.wrl") == []


def test_forgetting_in_a_gallery_without_a_station_keeps_no_digest_of_the_name(tmp_path):
    with Gallery(tmp_path / "people") as gallery:
        gallery.add("sim-gone", noise(1), 0.9)
        nasion_in_process("people", "forget", "sim-gone", "--gallery", gallery.folder)
        assert (gallery.names(), gallery.unfinished_forgettings(), gallery.wipe_due) == ({}, {}, False)


def test_a_samples_picture_is_in_a_backup_and_goes_with_its_person(stopped, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(CROP_PX, CROP_PX, 3), dtype=np.uint8)
    stopped.enrol("sim-gone", replace(noise(1), picture=Picture(pixels, noise(1).camera)))
    stopped.nasion("backup", tmp_path / "copy.tar")
    new = type(stopped)(tmp_path / "new")
    new.nasion("restore", tmp_path / "copy.tar")
    with new.opened() as (_, gallery):
        assert np.array_equal(gallery.surface(1).picture.pixels, pixels)
    rows = [row[:8].tobytes() for row in pixels]
    assert any(row in gallery.file.read_bytes() for row in rows)
    new.nasion("people", "forget", "sim-gone")
    assert not any(row in gallery.file.read_bytes() for row in rows)


def test_a_station_that_is_gone_does_not_keep_the_digests_of_a_name_in_the_gallery(stopped, tmp_path):
    person_id = stopped.enrol("sim-gone")
    with stopped.opened() as (_, gallery):
        gallery.set_stations([stopped.path, tmp_path / "deleted"])
    ask_station(stopped, Forget(person_id))
    with stopped.opened() as (_, gallery):
        assert (gallery.unfinished_forgettings(), gallery.stations()) == ({}, [stopped.path.resolve()])
