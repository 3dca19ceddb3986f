"""A recording's scans, for a Python program."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.frames import scan_of
from nasion.daemon.recording.playlist import Playlist, Selection
from nasion.drivers.formats.errors import ScanError
from nasion.pipeline.errors import NasionError
from nasion.pipeline.scan import Scan


@dataclass(frozen=True)
class RecordedScan:
    """One frame of a recording. Only nasion's own recordings have the `result` that the station gave it."""

    scan: Scan
    name: str
    source_id: str
    captured_at: float
    result: Result | None


def read_recording(path: Path | str) -> Iterator[RecordedScan]:
    """The scans in a recording of nasion, ROS or RealSense, ready for `Detector.detect`.

    A frame that holds no readable scan, such as a file that was rejected, is left out. If a part of the recording is
    damaged, `NasionError` is raised after the other parts have been given.
    """
    playlist = Playlist([Path(path)], Selection(), ReadOptions())
    for item in playlist.one_round():
        try:
            scan = scan_of(*item.packed())
        except ScanError:
            continue
        yield RecordedScan(scan, item.capture.name, item.source_id, item.capture.captured_at, item.recorded)
    if playlist.faults:
        raise NasionError("; ".join(playlist.faults))
