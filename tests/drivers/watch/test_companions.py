"""A watched scan is sent with its own camera file and picture, however late they come, and never with another's."""

import os
import time

import pytest
from PIL import Image

from benchmarks.rig import until
from nasion.daemon.settings.model import source_entry
from nasion.drivers.watch import listing
from nasion.pipeline.errors import NasionError
from tests.support.watching import assert_nothing_more, taken, with_and_without_events

LATE_FILES = pytest.mark.parametrize("late", ["a_depth.json", "a_color.jpg"])


def write_depth(path, value=1):
    Image.new("I;16", (8, 8), value).save(path)


def wait_until_held(source):
    until(lambda: source._intake._holding.scans)


@LATE_FILES
def test_the_first_scan_waits_for_what_may_come_with_it(watch, folder, late):
    (folder / "intrinsics.json").write_bytes(b"folder")
    source = watch(settle_s=0.7)
    write_depth(folder / "a_depth.png")
    wait_until_held(source)
    (folder / late).write_bytes(b"own")
    assert taken(source).content.sidecars == {"intrinsics.json": b"folder", late: b"own"}


@LATE_FILES
def test_a_scan_waits_for_what_the_last_one_had_and_not_for_the_last_ones_own(watch, folder, late):
    source = watch(settle_s=0.5)
    for shot in 1, 2, 3:
        write_depth(folder / "a_depth.png", shot)
        wait_until_held(source)
        time.sleep(0.1)
        (folder / late).write_bytes(b"shot %d" % shot)
        capture = taken(source)
        assert (capture.content.sidecars, capture.replaces) == ({late: b"shot %d" % shot}, None)
    assert source.take(0) is None


def test_a_mesh_waits_for_the_texture_that_its_material_names(watch, folder):
    source = watch(settle_s=1)
    (folder / "head.obj").write_bytes(b"mtllib head.mtl\nv 0 0 0\n")
    wait_until_held(source)
    (folder / "head.mtl").write_bytes(b"newmtl skin\nmap_Kd skin.jpg\n")
    assert source.take(1.2) is None
    (folder / "skin.jpg").write_bytes(b"texture")
    assert set(taken(source).content.sidecars) == {"head.mtl", "skin.jpg"}


@with_and_without_events
@LATE_FILES
def test_a_companion_that_comes_after_the_result_has_the_scan_run_again(watch, folder, events, late):
    (folder / "intrinsics.json").write_bytes(b"folder")
    source = watch(events=events)
    write_depth(folder / "a_depth.png")
    first = taken(source)
    (folder / late).write_bytes(b"own")
    again = taken(source)
    assert (again.replaces, again.made_at, again.content.sidecars[late]) == (first.frame_id, first.made_at, b"own")
    assert_nothing_more(source, folder)


@pytest.mark.parametrize("restart", [False, True])
def test_an_earlier_scans_picture_is_never_used_but_its_camera_is(watch, folder, restart):
    source = watch()
    (folder / "a_depth.json").write_bytes(b"camera")
    (folder / "a_color.jpg").write_bytes(b"first person")
    write_depth(folder / "a_depth.png", 1)
    assert taken(source).content.sidecars["a_color.jpg"] == b"first person"
    for shot in 2, 3:
        if restart:
            source.close()
        write_depth(folder / "a_depth.png", shot)
        source = watch() if restart else source
        source.follow("journal", shot)
        assert taken(source, "rejected" if shot == 3 else "done").content.sidecars == {"a_depth.json": b"camera"}
    source.follow("journal", 4)
    assert taken(source).content.sidecars == {"a_depth.json": b"camera"}


def test_the_next_shots_picture_is_not_given_to_the_last_scan(watch, folder):
    source = watch()
    (folder / "a_color.jpg").write_bytes(b"first person")
    write_depth(folder / "a_depth.png", 1)
    taken(source)
    (folder / "a_color.jpg").write_bytes(b"the second person")
    assert source.take(0.6) is None
    write_depth(folder / "a_depth.png", 2)
    capture = taken(source)
    assert (capture.content.sidecars, capture.replaces) == ({"a_color.jpg": b"the second person"}, None)


def test_a_picture_from_long_before_a_scan_is_not_its_own(watch, folder):
    (folder / "a_color.jpg").write_bytes(b"somebody")
    write_depth(folder / "a_depth.png")
    os.utime(folder / "a_depth.png", (time.time() + 3600,) * 2)
    assert taken(watch()).content.sidecars == {}


def test_without_pictures_none_is_read(watch, folder):
    (folder / "a_color.jpg").write_bytes(b"somebody")
    write_depth(folder / "a_depth.png")
    assert taken(watch(pictures=False)).content.sidecars == {}


def test_all_scans_that_wait_for_the_folders_camera_go_when_it_comes(watch, folder):
    source = watch()
    for shot in 1, 2:
        write_depth(folder / "overwritten.png", shot)
        taken(source, "incomplete")
        until(lambda shot=shot: source.condition().stalled == shot)
    for number in range(60):
        write_depth(folder / f"{number}.png", 100 + number)
    waiting = {taken(source, "incomplete").frame_id for _ in range(60)}
    until(lambda: source.condition().stalled == 62)
    (folder / "intrinsics.json").write_bytes(b"camera")
    again = [taken(source) for _ in range(62)]
    assert waiting < {capture.frame_id for capture in again}
    assert all(capture.content.sidecars == {"intrinsics.json": b"camera"} for capture in again)
    assert_nothing_more(source, folder)


def test_the_intrinsics_setting_replaces_camera_files_and_units_may_be_a_number(watch, folder, tmp_path):
    source = watch(intrinsics=tmp_path / "camera.yaml", units=0.25)
    assert "camera.yaml" in until(lambda: source.condition().problem)
    (tmp_path / "camera.yaml").write_bytes(b"setting")
    (folder / "intrinsics.json").write_bytes(b"folder")
    write_depth(folder / "a.png")
    content = taken(source).content
    assert (list(content.sidecars.values()), content.units) == ([b"setting"], "0.25")
    assert source.condition().problem is None


def test_the_settings_are_checked_and_paths_are_taken_from_the_settings_folder(tmp_path):
    table = {"driver": "watch", "folder": "in", "intrinsics": "camera.json", "units": 2}
    assert source_entry(table, tmp_path).settings.intrinsics == tmp_path / "camera.json"
    for units in "feet", 0, -1:
        with pytest.raises(NasionError, match="units must be"):
            source_entry(table | {"units": units}, tmp_path)


def test_a_companion_is_noticed_in_a_folder_that_has_long_been_quiet(folder, monkeypatch):
    monkeypatch.setattr(listing, "SECOND_LOOK_S", 0)
    watched = listing.Listing([f"{folder}/a.json", f"{folder}/color/a.png"])
    assert [watched.has_changed() for _ in range(3)] == [False] * 3
    (folder / "color").mkdir()
    (folder / "color" / "a.png").touch()
    assert watched.has_changed()
