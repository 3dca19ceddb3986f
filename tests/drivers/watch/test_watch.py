"""The watch driver alone, with the test in the station's place."""

import errno
import os
import shutil
import time

import pytest
from PIL import Image

from benchmarks.rig import until
from nasion.drivers.capture import Condition, Unreadable
from nasion.drivers.watch import Watch, arrivals, snapshot, spool
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.version import Version
from tests.support.watching import assert_nothing_more, taken, with_and_without_events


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
def test_without_room_files_wait_in_their_folder(watch, folder, limit, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1 << 20)
    source = watch(**limit)
    for number in range(3):
        (folder / f"{number}.ply").write_bytes(bytes([number + 1]) * 700_000)
    assert "full" in until(lambda: source.condition().problem)
    assert {taken(source).content.data[0] for _ in range(3)} == {1, 2, 3}
    until(lambda: not source.condition().problem)


def test_a_locked_file_is_rejected_late_and_a_failing_share_never(watch, folder, monkeypatch):
    errors = {"locked.ply": errno.EACCES, "outage.ply": errno.EHOSTDOWN}

    def failing(path, *others, **options):
        # Root is never refused a local file, so the errors of a share are played here.
        if number := errors.get(path.name):
            raise OSError(number, os.strerror(number))
        return open(path, *others, **options)  # noqa: PTH123

    monkeypatch.setattr(snapshot, "open", failing, raising=False)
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


@with_and_without_events
def test_scans_beside_the_state_folder_are_taken(folder, events):
    own = folder / "lab" / "state" / "spool" / "scans"
    own.mkdir(parents=True)
    with Watch(WatchSettings(folder=folder, settle_s=0.05, events=events), own) as source:
        (own / "not-a-scan.ply").write_bytes(b"own")
        (folder / "lab" / "scan.ply").write_bytes(b"scan")
        assert taken(source).name == "lab/scan.ply"
        assert_nothing_more(source, folder)


@pytest.mark.parametrize("name", ["head.fbx", "head.USDZ", "room.e57"])
def test_a_format_that_cannot_be_read_is_rejected_by_name(watch, folder, name):
    source = watch()
    (folder / name).write_bytes(b"scan")
    capture = taken(source, "rejected")
    assert capture.name == name
    assert "which nasion does not read" in capture.content.cause


@with_and_without_events
def test_a_scan_moved_to_a_recycle_bin_gets_no_second_result(watch, folder, events):
    (folder / "@eaDir").mkdir()
    source = watch(events=events)
    for number, bin_name in enumerate(["#recycle", "$RECYCLE.BIN", "$Recycle.Bin", "@eaDir", "@Recycle"]):
        (folder / "scan.ply").write_bytes(b"%d" % number)
        assert taken(source).name == "scan.ply"
        (folder / bin_name / "user").mkdir(parents=True)
        (folder / "scan.ply").rename(folder / bin_name / "user" / "scan.ply")
    assert_nothing_more(source, folder)


def test_a_file_that_is_closed_between_parts_is_one_scan(watch, folder):
    source = watch(settle_s=1)
    for name in "first.xyz", "second.xyz":
        for part in range(5):
            with (folder / name).open("ab") as file:
                file.write(b"%d 0 0\n" % part)
            time.sleep(0.03)
        capture = taken(source)
        assert (capture.content.data.count(b"\n"), capture.replaces) == (5, None)
    assert source.take(0) is None


@with_and_without_events
def test_the_whole_file_replaces_a_part_that_could_not_be_told_from_it(watch, folder, events):
    source = watch(events=events)
    (folder / "scan.xyz").write_bytes(b"1 2 3\n")
    part = taken(source, outcome=None)
    with (folder / "scan.xyz").open("ab") as file:
        file.write(b"4 5 6\n")
    until(lambda: len(source._intake.spool.entries) == 2)
    assert source.take(0) is None, "the whole waits for the part's result"
    source.settle(part.frame_id, "done")
    whole = taken(source)
    assert (whole.content.data, whole.replaces, whole.origin) == (b"1 2 3\n4 5 6\n", part.frame_id, "live")
    (folder / "scan.xyz").write_bytes(b"another, longer scan\n")
    assert taken(source).replaces is None


def test_a_part_that_got_no_result_is_not_named_as_replaced(watch, folder):
    source = watch()
    (folder / "scan.wrl").write_bytes(b"half")
    part = taken(source, outcome=None)
    with (folder / "scan.wrl").open("ab") as file:
        file.write(b" and the rest")
    until(lambda: len(source._intake.spool.entries) == 2)
    source.settle(part.frame_id, "incomplete")
    assert taken(source).replaces is None
    assert_nothing_more(source, folder)


@pytest.mark.parametrize("leases", [True, False], ids=["own files", "another user's files"])
def test_a_writer_may_pause_past_the_stall_time_with_the_file_open(watch, folder, monkeypatch, leases):
    if not leases:
        monkeypatch.setattr(snapshot, "_has_writer", lambda fd: False)
    monkeypatch.setattr(arrivals, "OPEN_FILE_STALLS", 6000)
    source = watch(stall_s=0.01)
    with (folder / "slow.xyz").open("wb", buffering=0) as file:
        file.write(b"1 2 3\n")
        until(lambda: source.condition().stalled)
        assert source.take(0.4) is None
        file.write(b"4 5 6\n")
    assert taken(source).content.data == b"1 2 3\n4 5 6\n"
    assert_nothing_more(source, folder)


def test_a_file_that_is_never_closed_is_taken_in_the_end(watch, folder):
    source = watch(stall_s=0.01)
    with (folder / "open.xyz").open("wb", buffering=0) as file:
        file.write(b"1 2 3\n")
        assert taken(source).content.data == b"1 2 3\n"


def test_the_condition_tells_of_a_file_that_is_arriving_or_incomplete(watch, folder):
    source = watch()
    began = time.time()
    (folder / "cut.wrl").write_bytes(b"half")
    taken(source, "incomplete")
    condition = until(lambda: (now := source.condition()).stalled and now.lag_s > 0.3 and now)
    assert (condition.arriving, condition.waiting) == (1, 1)
    assert began - 0.1 <= condition.arriving_since <= time.time() - 0.3
    (folder / "cut.wrl").unlink()
    until(lambda: source.condition() == Condition())


def test_with_the_disk_nearly_full_exports_under_one_name_are_kept_in_memory(watch, folder):
    source = watch(keep_free_mb=2**39)
    for number in range(10):
        (folder / "scan.ply").write_bytes(b"%d" % number)
        until(lambda number=number: len(source._intake.spool.entries) == number + 1)
    assert "only in memory" in until(lambda: source.condition().problem)
    assert [taken(source).content.data for _ in range(10)] == [b"%d" % number for number in range(10)]
    assert source.condition().lost == 0


def test_exports_that_are_overwritten_while_there_is_no_room_are_counted(watch, folder):
    source = watch(spool_mb=1)
    pending = source._intake._arrivals.pending
    for number in range(5):
        (folder / "scan.ply").write_bytes(bytes([number + 1]) * 700_000)
        version = Version.at(folder / "scan.ply")
        if number:
            until(lambda v=version: (waiting := pending.get("scan.ply")) and waiting.blocked and waiting.version == v)
        else:
            until(lambda: source._intake.spool.entries)
    until(lambda: "lost: 3" in (source.condition().problem or ""))
    assert [taken(source).content.data[0] for _ in range(2)] == [1, 5]
    until(lambda: source.condition() == Condition(lost=3))


def test_retry_also_runs_rejected_files_whose_copies_have_expired(watch, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "REJECTED_FILES", 2)
    monkeypatch.setattr(spool, "_EXPIRE_AFTER_REJECTION_S", 0)
    source = watch()
    source.follow("journal", 0)
    rejected = {}
    for name in "a.ply", "b.ply", "c.ply", "d.ply", "e.ply":
        (folder / name).write_bytes(name.encode())
        rejected[name] = taken(source, "rejected").frame_id
    (folder / "e.ply").write_bytes(b"a good scan")
    taken(source)
    until(lambda: len(list((tmp_path / "own" / "rejected").iterdir())) == 2)
    source.follow("journal", 1)
    again = [taken(source) for _ in rejected]
    assert {capture.content.data.decode(): capture.replaces for capture in again} == rejected
    assert {(capture.origin, capture.provisional) for capture in again} == {("backlog", False)}
    source.follow("journal", 2)
    assert_nothing_more(source, folder)
