import pytest

from nasion.drivers.watch.arrivals import Arrivals
from nasion.drivers.watch.finder import Finder, Notice
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.version import Version


@pytest.mark.parametrize(
    ("first", "came_with_folder", "size_last_read", "is_open"),
    [
        pytest.param("changed", False, None, True, id="a new file is seen before its write event"),
        pytest.param("changed", False, 2, True, id="a poll sees more data before its write event"),
        pytest.param("changed", False, 6, False, id="a file that was read gets a new date"),
        pytest.param("closed", False, None, False, id="a closed file gets a new date"),
        pytest.param("changed", True, None, False, id="a file that came with its folder gets a new date"),
    ],
)
def test_a_write_event_is_told_from_a_new_date(folder, tmp_path, first, came_with_folder, size_last_read, is_open):
    (folder / "scan.xyz").write_bytes(b"1 2 3\n")
    version = Version.at(str(folder / "scan.xyz"))
    finder = Finder(folder, False, tmp_path)
    arrivals = Arrivals(WatchSettings(folder=folder), finder, lambda name, version: False, lambda size: None)
    arrivals.add(Notice("scan.xyz", first, version, size_last_read is None, came_with_folder), size_last_read)
    arrivals.add(Notice("scan.xyz", "writing", version), size_last_read)
    assert arrivals.pending["scan.xyz"].open == is_open
