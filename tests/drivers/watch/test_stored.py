"""The driver's own folder: restores, damage, forgetting, and what format 1 left there."""

import shutil
import zlib
from pathlib import Path

import pytest

from benchmarks.rig import until
from nasion.drivers.capture import ScanFile
from nasion.drivers.watch.seen import former_frame_id
from nasion.drivers.watch.spool import Entry, Spool, discard_copies
from nasion.drivers.watch.version import Version
from tests.support.watching import assert_nothing_more, taken

# Written by nasion 0.1 after it had taken done.ply, rejected.ply and waiting.ply, each of which held its own stem.
VERSION_1 = Path(__file__).with_name("version-1")
DONE_ID = "e44188fc9ca78709e8ec08d3663f48d7"
DONE_VERSION = Version(4, 1799075377925083798, 1799075377925083798)


def test_a_folder_of_format_1_opens_whole(watch, folder, tmp_path):
    shutil.copytree(VERSION_1, tmp_path / "own")
    (waiting_id,), (rejected_id,) = ([p.name for p in (VERSION_1 / kind).iterdir()] for kind in ("waiting", "rejected"))
    (folder / "done.ply").write_bytes(b"done")
    (folder / "waiting.ply").write_bytes(b"waiting")
    source = watch()
    waiting = taken(source)
    assert (waiting.frame_id, waiting.content.data) == (waiting_id, b"waiting")
    source.follow("journal", 1)
    retried = taken(source)
    assert (retried.replaces, retried.content.data) == (rejected_id, b"rejected")
    until(lambda: not source.condition().waiting)
    assert source.take(0) is None
    source.follow("restored", 0)
    assert {taken(source).frame_id for _ in range(2)} == {DONE_ID, waiting_id}


def test_a_scan_also_carries_the_id_that_a_journal_of_format_1_knows(watch, folder):
    assert former_frame_id("done.ply", DONE_VERSION, zlib.crc32(b"done")) == DONE_ID
    (folder / "done.ply").write_bytes(b"done")
    assert taken(watch()).former_id == former_frame_id("done.ply", Version.at(folder / "done.ply"), zlib.crc32(b"done"))


@pytest.mark.parametrize("new_state_folder", [False, True])
def test_after_a_change_of_mode_and_a_restore_a_scan_has_the_id_that_it_had(watch, folder, tmp_path, new_state_folder):
    source = watch()
    source.follow("journal", 0)
    (folder / "scan.ply").write_bytes(b"scan")
    first = taken(source)
    source.close()
    (folder / "scan.ply").chmod(0o400)
    (folder / "scan.ply").touch()
    if new_state_folder:
        shutil.rmtree(tmp_path / "own")
    source = watch()
    source.follow("restored", 0)
    again = taken(source)
    assert (again.frame_id, again.origin) == (first.frame_id, "backlog")


def test_a_zeroed_page_of_the_list_of_files_only_has_them_offered_again(watch, folder, tmp_path):
    (folder / "scan.ply").write_bytes(b"scan")
    source = watch()
    first = taken(source)
    source.close()
    seen = tmp_path / "own" / "seen.sqlite"
    whole = seen.read_bytes()
    for start in range(0, len(whole), 4096):
        seen.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        source = watch()
        source.follow("journal", 0)
        (folder / "new.ply").write_bytes(b"%d" % start)
        while (capture := taken(source)).name != "new.ply":
            assert capture.frame_id == first.frame_id
        source.close()
        (folder / "new.ply").unlink()


def test_the_only_copy_of_a_scan_is_rejected_if_it_is_damaged(watch, folder, tmp_path):
    source = watch()
    (folder / "scan.ply").write_bytes(b"the whole scan")
    first = taken(source, outcome=None)
    source.close()
    (folder / "scan.ply").unlink()
    copy = tmp_path / "own" / "waiting" / first.frame_id
    copy.write_bytes(copy.read_bytes()[:-4] + bytes(4))
    assert "copy in the spool is damaged" in taken(watch()).content.cause


@pytest.mark.parametrize("running", [True, False])
def test_forgetting_leaves_only_copies_that_are_a_scans_last(watch, folder, tmp_path, running):
    source = watch()
    (folder / "bad.ply").write_bytes(b"rejected")
    taken(source, "rejected")
    until(lambda: not source._intake.spool.entries)
    exports = [("scan.ply", b"overwritten"), ("scan.ply", b"still there"), ("sim-01.ply", b"named")]
    for count, (name, content) in enumerate(exports, 1):
        (folder / name).write_bytes(content)
        until(lambda count=count: len(source._intake.spool.entries) == count)
    (folder / "sim-01.ply").unlink()
    if not running:
        source.close()
    assert discard_copies(tmp_path / "own", lambda name: "sim-01" in name) == 1
    (left,) = (tmp_path / "own").glob("*/*")
    assert left.read_bytes().endswith(b"overwritten")
    source = source if running else watch()
    assert {taken(source).content.data for _ in range(2)} == {b"overwritten", b"still there"}
    assert_nothing_more(source, folder)


def test_a_copy_with_a_damaged_id_is_still_sent_and_can_be_discarded(tmp_path):
    entry = Entry("sim-01.wrl", "aaaa", Version(4, 1, 1), zlib.crc32(b"scan"), 0.0, "live")
    Spool(tmp_path, 1 << 20, 0).add(entry, ScanFile(b"scan"))
    copy = tmp_path / "waiting/aaaa"
    copy.write_bytes(copy.read_bytes().replace(b"aaaa", b"aaac"))
    spool = Spool(tmp_path, 1 << 20, 0)
    assert spool.content(spool.next_ready(0)).data == b"scan"
    discard_copies(tmp_path, lambda name: "sim-01" in name)
    assert not copy.exists()
