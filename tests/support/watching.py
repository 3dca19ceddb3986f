"""Standing in for the station at a watch driver."""

import time

import pytest

from benchmarks.rig import until

with_and_without_events = pytest.mark.parametrize("events", [True, False], ids=["events", "polling"])


def taken(source, outcome="done"):
    """The driver's next capture, answered with `outcome` unless that is None."""
    capture = until(lambda: source.take(0.05), 30)
    if outcome:
        source.settle(capture.frame_id, outcome)
    return capture


def assert_nothing_more(source, folder, prefix=""):
    """Write one more file, and check that it comes next and leaves nothing waiting."""
    marker = folder / f"marker-{time.monotonic_ns()}.ply"
    marker.write_bytes(marker.name.encode())
    assert taken(source).name == prefix + marker.name
    until(lambda: not source.condition().waiting)
    assert source.take(0) is None
