"""The watch driver alone, with the test in the station's place."""

import errno
import os
import shutil
import time

import pytest
from PIL import Image

from benchmarks.rig import until
from nasion.drivers.capture import Unreadable
from nasion.drivers.watch import Watch, snapshot
from nasion.drivers.watch.settings import WatchSettings

with_and_without_events = pytest.mark.parametrize("events", [True, False])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


@pytest.fixture
def watch(folder, tmp_path):
    opened = []

    def open_watch(**settings):
        for earlier in opened:
            earlier.close()
        opened.append(Watch(WatchSettings(folder=folder, **{"settle_s": 0.05} | settings), tmp_path / "own"))
        # Set once the folder has been listed, after which a file counts as new.
        until(lambda: opened[-1]._intake._finder.poll_at)
        return opened[-1]

    yield open_watch
    opened[-1].close()


def taken(source, outcome="done"):
    capture = until(lambda: source.take(0.05), 30)
    if outcome:
        source.settle(capture.frame_id, outcome)
    return capture


def assert_nothing_more(source, folder, prefix=""):
    """A marker that is written last comes next, and leaves nothing waiting."""
    marker = folder / f"marker-{time.monotonic_ns()}.ply"
    marker.write_bytes(b"marker")
    assert taken(source).name == prefix + marker.name
    until(lambda: not source.condition().waiting)
    assert source.take(0) is None


@with_and_without_events
def test_files_are_found_however_they_arrive(watch, folder, tmp_path, events):
    source = watch(events=events)
    (folder / "plain.WRL").write_bytes(b"1")
    (folder / "renamed.tmp").write_bytes(b"2")
    (folder / "renamed.tmp").rename(folder / "renamed.obj")
    (folder / "a" / "b").mkdir(parents=True)
    (folder / "a" / "b" / "deep.ply").write_bytes(b"3")
    (tmp_path / "day").mkdir()
    (tmp_path / "day" / "moved.stl").write_bytes(b"4")
    (tmp_path / "day").rename(folder / "day")
    (folder / os.fsdecode(b"caf\xe9.ply")).write_bytes(b"5")
    found = {capture.content.data: (capture.name, capture.origin) for capture in (taken(source) for _ in range(5))}
    names = ["plain.WRL", "renamed.obj", "a/b/deep.ply", "day/moved.stl", os.fsdecode(b"caf\xe9.ply")]
    assert found == {b"%d" % (n + 1): (name, "live") for n, name in enumerate(names)}
    assert_nothing_more(source, folder)


def test_what_lies_beside_scans_is_left_alone(watch, folder):
    source = watch()
    for name in "scan.wrl.tmp", "~lock.wrl", ".hidden.ply", "notes.txt", "scan.mtl", "Thumbs.db":
        (folder / name).write_bytes(b"x")
    Image.new("RGB", (8, 8)).save(folder / "texture.png")
    os.mkfifo(folder / "pipe.ply")
    (folder / "loop").symlink_to(folder)
    assert_nothing_more(source, folder)


@with_and_without_events
def test_each_export_under_one_name_survives_the_next(watch, folder, events):
    source = watch(events=events)
    for count, content in enumerate([b"first", b"other", b"first"], 1):
        (folder / "scan.wrl").write_bytes(content)
        os.utime(folder / "scan.wrl", (1000, 1000))
        until(lambda count=count: len(source._intake.spool.entries) == count)
    (folder / "scan.wrl").unlink()
    captures = [taken(source) for _ in range(3)]
    assert [capture.content.data for capture in captures] == [b"first", b"other", b"first"]
    assert len({capture.frame_id for capture in captures}) == 3


@with_and_without_events
def test_a_file_that_is_still_open_is_stalled_and_not_taken(watch, folder, events):
    if not events and os.major(folder.stat().st_dev) == 0:
        pytest.skip("this file system cannot be asked who is writing")
    source = watch(events=events)
    with (folder / "slow.obj").open("wb", buffering=0) as file:
        file.write(b"v 1 2 3\n")
        until(lambda: source.condition().stalled)
        assert source.take(0) is None
        file.write(b"v 4 5 6\n")
    assert taken(source).content.data == b"v 1 2 3\nv 4 5 6\n"
    assert_nothing_more(source, folder)


def test_a_cut_file_is_offered_for_good_only_after_the_longer_quiet(watch, folder):
    source = watch(stall_s=0.6)
    (folder / "cut.wrl").write_bytes(b"half")
    first, second = taken(source, "incomplete"), taken(source, "rejected")
    assert (first.provisional, second.provisional, second.frame_id) == (True, False, first.frame_id)
    assert time.time() - first.captured_at >= 0.59


def test_a_cut_file_that_grows_is_one_scan(watch, folder):
    source = watch()
    (folder / "scan.wrl").write_bytes(b"half")
    taken(source, "incomplete")
    until(lambda: source.condition().stalled)
    with (folder / "scan.wrl").open("ab") as file:
        file.write(b" and the rest")
    assert taken(source).content.data == b"half and the rest"
    assert_nothing_more(source, folder)


def test_a_depth_image_goes_again_when_its_camera_arrives(watch, folder):
    source = watch()
    Image.new("I;16", (8, 8)).save(folder / "depth.png")
    assert taken(source, "incomplete").content.sidecars == {}
    (folder / "depth.json").write_bytes(b"{}")
    assert taken(source).content.sidecars == {"depth.json": b"{}"}


def test_new_files_go_before_a_backlog_which_goes_oldest_first(watch, folder):
    for number in range(40):
        (folder / f"old-{number}.ply").write_bytes(b"old")
        os.utime(folder / f"old-{number}.ply", (1000 - number, 1000 - number))
    source = watch()
    assert taken(source).name == "old-39.ply"
    (folder / "new.ply").write_bytes(b"new")
    until(lambda: any(entry.name == "new.ply" for entry in list(source._intake.spool.entries.values())))
    rest = [(capture.name, capture.origin) for capture in (taken(source) for _ in range(40))]
    assert rest == [("new.ply", "live"), *((f"old-{number}.ply", "backlog") for number in range(38, -1, -1))]


def test_a_restart_offers_only_what_was_not_settled(watch, folder):
    source = watch()
    (folder / "done.ply").write_bytes(b"done")
    taken(source)
    (folder / "open.ply").write_bytes(b"open")
    unsettled = taken(source, outcome=None)
    source.close()
    (folder / "open.ply").unlink()
    (folder / "done.ply").chmod(0o400)
    source = watch()
    again = taken(source)
    assert (again.frame_id, again.content.data, again.origin) == (unsettled.frame_id, b"open", "backlog")
    assert_nothing_more(source, folder)


def test_a_copy_that_a_power_cut_damaged_is_taken_again(watch, folder, tmp_path):
    source = watch()
    (folder / "scan.ply").write_bytes(b"the whole scan")
    first = taken(source, outcome=None)
    source.close()
    copy = tmp_path / "own" / "waiting" / first.frame_id
    copy.write_bytes(copy.read_bytes()[:-4] + bytes(4))
    again = taken(watch())
    assert (again.frame_id, again.content.data) == (first.frame_id, b"the whole scan")


def test_the_same_file_deleted_and_copied_in_again_is_a_new_scan(watch, folder, tmp_path):
    source = watch()
    (tmp_path / "scan.ply").write_bytes(b"scan")
    shutil.copy2(tmp_path / "scan.ply", folder)
    first = taken(source)
    (folder / "scan.ply").unlink()
    assert_nothing_more(source, folder)
    shutil.copy2(tmp_path / "scan.ply", folder)
    assert taken(source).frame_id != first.frame_id


def test_old_scans_that_are_filed_away_are_not_live_again(watch, folder):
    (folder / "done").mkdir()
    (folder / "scan.ply").write_bytes(b"scan")
    os.utime(folder / "scan.ply", (1000, 1000))
    source = watch()
    taken(source)
    for old, new, name in ("scan.ply", "done/scan.ply", "done/scan.ply"), ("done", "march", "march/scan.ply"):
        (folder / old).rename(folder / new)
        capture = taken(source)
        assert (capture.name, capture.origin) == (name, "backlog")
    assert_nothing_more(source, folder / "march", "march/")


def test_a_share_that_vanishes_and_returns(watch, folder, tmp_path):
    source = watch(events=False)
    (folder / "before.ply").write_bytes(b"1")
    taken(source)
    folder.rename(tmp_path / "away")
    assert "No such file" in until(lambda: source.condition().problem)
    (tmp_path / "away" / "meanwhile.ply").write_bytes(b"2")
    (tmp_path / "away").rename(folder)
    capture = taken(source)
    assert (capture.name, capture.origin) == ("meanwhile.ply", "backlog")
    assert_nothing_more(source, folder)
    assert source.condition().problem is None


def test_polling_finds_an_old_file_that_is_overwritten(watch, folder):
    for number in range(120):
        (folder / f"{number}.ply").write_bytes(b"old")
    source = watch(events=False)
    assert len({taken(source).name for _ in range(120)}) == 120
    (folder / "0.ply").write_bytes(b"new")
    assert taken(source).content.data == b"new"


@pytest.mark.parametrize("limit", [{"spool_mb": 1}, {"keep_free_mb": 2**39}])
def test_without_room_files_wait_in_their_folder(watch, folder, limit):
    source = watch(**limit)
    for number in range(3):
        (folder / f"{number}.ply").write_bytes(bytes([number + 1]) * 700_000)
    assert "full" in until(lambda: source.condition().problem)
    assert {taken(source).content.data[0] for _ in range(3)} == {1, 2, 3}
    until(lambda: not source.condition().problem)


def test_a_locked_file_is_rejected_late_and_a_failing_share_never(watch, folder, monkeypatch):
    errors, read = {"locked.ply": errno.EACCES, "outage.ply": errno.EHOSTDOWN}, snapshot._read

    def failing(path, *others):
        # Root is never refused a local file, so the errors of a share are played here.
        if number := errors.get(path.name):
            raise OSError(number, os.strerror(number))
        return read(path, *others)

    monkeypatch.setattr(snapshot, "_read", failing)
    source = watch(stall_s=0.3)
    source.follow("journal", 0)
    for name in "outage.ply", "locked.ply":
        (folder / name).write_bytes(b"scan")
    capture = taken(source, "rejected")
    assert (capture.name, capture.content) == ("locked.ply", Unreadable("the file cannot be read: Permission denied"))
    errors.clear()
    assert taken(source).name == "outage.ply"
    source.follow("journal", 1)
    assert taken(source).content.data == b"scan"


def test_a_file_past_the_limit_is_rejected_unread(watch, folder):
    source = watch()
    with (folder / "huge.ply").open("wb") as file:
        file.truncate(8 << 30)
    assert "limit of 512 MB" in taken(source).content.cause
