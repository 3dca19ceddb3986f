"""Only a new scan is live, and its time is known although the scanner PC's clock may be off."""

import os
import shutil
import subprocess
import threading
import time

import pytest

from benchmarks.rig import until
from nasion.drivers.watch.clock import ScannerClock
from tests.support.watching import assert_nothing_more, taken, with_and_without_events

IN_2020 = 1_590_000_000
NOW = 1_800_000_000.0


def dated(path, content, date):
    path.write_bytes(content)
    os.utime(path, (date, date))
    return path


@with_and_without_events
def test_a_copy_of_an_old_scan_is_backlog_under_its_own_date(watch, folder, tmp_path, events):
    source = watch(events=events, settle_s=0.3)
    shutil.copy2(dated(tmp_path / "old.ply", b"old", IN_2020), folder)
    capture = taken(source)
    assert (capture.origin, capture.captured_at, capture.made_at) == ("backlog", IN_2020, IN_2020)
    assert_nothing_more(source, folder)


@with_and_without_events
@pytest.mark.parametrize("age_s", [20, 86400])
def test_an_archive_that_is_moved_in_is_backlog(watch, folder, tmp_path, events, age_s):
    source = watch(events=events)
    (tmp_path / "archive" / "day").mkdir(parents=True)
    dated(tmp_path / "archive" / "day" / "scan.ply", b"old", time.time() - age_s)
    (tmp_path / "archive").rename(folder / "archive")
    assert taken(source).origin == "backlog"


@with_and_without_events
def test_a_new_date_or_mode_makes_no_second_result(watch, folder, events):
    source = watch(events=events)
    scan = folder / "scan.ply"
    scan.write_bytes(b"scan")
    taken(source)
    later = time.time() + 2
    for change in scan.touch, lambda: scan.open("a").close(), lambda: os.utime(scan, (later, later)):
        change()
        assert_nothing_more(source, folder)
    scan.chmod(0o400)
    assert_nothing_more(source, folder)


def test_a_later_date_that_is_set_right_after_the_close_gives_one_result(watch, folder):
    """Samba sets only the date of the last write, which the kernel reports as one more write."""
    source = watch()
    busy, resume = threading.Event(), threading.Event()
    with (folder / "scan.ply").open("wb", buffering=0) as file:
        file.write(b"scan")
        until(lambda: source.condition().stalled)
        # The driver is kept busy, so that it reads the close and the new date together.
        source._call_in_thread(lambda: (busy.set(), resume.wait()))
        busy.wait()
    subprocess.run(["touch", "-c", "-m", "-h", "-d", "2 seconds", folder / "scan.ply"], check=True)
    resume.set()
    assert taken(source).origin == "live"
    assert_nothing_more(source, folder)


def test_an_old_file_that_is_touched_before_its_turn_stays_old(watch, folder):
    dated(folder / "old.ply", b"old", IN_2020)
    source = watch(settle_s=1)
    (folder / "old.ply").touch()
    assert taken(source).origin == "backlog"


def test_a_copy_of_a_scan_that_was_seen_is_as_old_as_the_first(watch, folder):
    source = watch()
    (folder / "scan.ply").write_bytes(b"scan")
    first = taken(source)
    shutil.copyfile(folder / "scan.ply", folder / "copy.ply")
    assert taken(source).made_at == first.made_at
    (folder / "scan.ply").rename(folder / "renamed.ply")
    assert taken(source).origin == "backlog"


@pytest.mark.parametrize("offset_s", [-600, 0, 3600])
def test_a_scan_from_a_pc_whose_clock_is_off_is_live(watch, folder, tmp_path, offset_s):
    source = watch()
    began = time.time()
    dated(tmp_path / "scan.ply", b"scan", began + offset_s).rename(folder / "scan.ply")
    capture = taken(source)
    assert (capture.origin, capture.captured_at) == ("live", pytest.approx(began + offset_s, abs=1e-3))
    assert began <= capture.made_at <= time.time()


def test_a_scan_made_while_the_station_was_down_has_its_own_time(watch, folder):
    dated(folder / "scan.ply", b"scan", IN_2020)
    dated(folder / "undated.ply", b"other", -5)
    source = watch()
    assert [taken(source).captured_at for _ in range(2)] == [0, IN_2020]


def age_s(clock, arrival, delay_s):
    """How old the clock takes a scan to be that arrives with a date this far in the past."""
    return arrival - clock.made_at(arrival - delay_s, arrival, arrival)


@pytest.mark.parametrize("offset_s", [3600, 20 * 365 * 86400, -3 * 86400])
def test_a_clock_that_is_far_off_is_learned_from_two_scans(offset_s):
    clock = ScannerClock()
    assert age_s(clock, NOW, offset_s) > 60
    assert age_s(clock, NOW + 30, offset_s + 1) == 0
    assert age_s(clock, NOW + 90, offset_s + 120) == pytest.approx(120, abs=2)
    assert age_s(clock, NOW + 120, offset_s) == 0


def test_once_the_clock_is_known_to_be_right_a_recent_old_scan_is_old():
    clock = ScannerClock()
    assert [age_s(clock, NOW + later_s, 0) for later_s in (0, 10)] == [0, 0]
    assert age_s(clock, NOW + 20, 120) == 120


def test_an_archive_teaches_nothing_about_the_clock():
    clock = ScannerClock()
    # Files with one date are copied one by one, and then a stream's frames at the speed that they were made.
    ages = [age_s(clock, NOW + later_s, 1e6 + later_s) for later_s in (0, 4, 8, 40)]
    ages += [age_s(clock, NOW + 100 + frame / 30, 2e6) for frame in range(300)]
    assert min(ages) >= 1e6
    assert clock.offset_s is None
