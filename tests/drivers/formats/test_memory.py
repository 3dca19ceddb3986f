"""A command looks for reference cycles seldom, so a reader that leaves one holds on to hundreds of files."""

import gc
import tracemalloc

import pytest

from benchmarks.rig import laser_scan
from nasion.drivers import read_scan, write_scan
from nasion.drivers.formats.write import SUFFIXES


@pytest.mark.parametrize("format", SUFFIXES)
def test_reading_a_file_leaves_nothing_large_for_the_cycle_collector(tmp_path, format):
    file = tmp_path / f"scan{SUFFIXES[format]}"
    write_scan(file, laser_scan(1), format)
    read_scan(file)
    gc.disable()
    tracemalloc.start()
    try:
        read_scan(file)
        assert tracemalloc.get_traced_memory()[0] < 50_000
    finally:
        tracemalloc.stop()
        gc.enable()
