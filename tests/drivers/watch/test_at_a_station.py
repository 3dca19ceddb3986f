"""What a running station makes of the watch driver's times and replacements."""

import os
import shutil

from benchmarks.rig import results_of, until
from nasion.daemon.protocol.requests import Expect


def results_named(station, after, name, count=1):
    return until(
        lambda: len(found := [r for r in results_of(station.client, after) if r.source == name]) >= count and found
    )


def test_only_a_scan_made_after_a_check_began_answers_it(station, export, tmp_path):
    after = station.head()
    (station.watched / "seen.wrl").write_bytes(export(1, take=31))
    results_named(station, after, "seen.wrl")
    (tmp_path / "old.wrl").write_bytes(export(1, take=32))
    os.utime(tmp_path / "old.wrl", (1.59e9, 1.59e9))
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive" / "recent.wrl").write_bytes(export(1, take=33))
    new = export(1, take=34)

    station.client.ask(Expect("scans", station.people["sim-01"], 600))
    try:
        (station.watched / "seen.wrl").touch()
        shutil.copyfile(station.watched / "seen.wrl", station.watched / "copy.wrl")
        (tmp_path / "old.wrl").rename(station.watched / "old.wrl")
        (tmp_path / "archive").rename(station.watched / "archive")
        for name in "copy.wrl", "old.wrl", "archive/recent.wrl":
            (result,) = results_named(station, after, name)
            assert (result.person_id, result.expected) == (station.people["sim-01"], None)
        (station.watched / "new.wrl").write_bytes(new)
        assert results_named(station, after, "new.wrl")[0].expected.passed
        assert len(results_named(station, after, "seen.wrl")) == 1
    finally:
        station.client.ask(Expect("scans", None))


def test_the_result_of_a_whole_file_names_that_of_its_part(station, export):
    after = station.head()
    whole = export(2, take=35, suffix=".xyz")
    cut = whole.index(b"\n", len(whole) // 3) + 1
    (station.watched / "parts.xyz").write_bytes(whole[:cut])
    results_named(station, after, "parts.xyz")
    with (station.watched / "parts.xyz").open("ab") as file:
        file.write(whole[cut:])
    part, result = results_named(station, after, "parts.xyz", 2)
    assert (result.replaces, result.person_id) == (part.seq, station.people["sim-02"])
