"""Recordings that other software made: ROS bags, and those of the RealSense SDK and Viewer."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nasion.daemon.batch.inputs import ReadOptions
from nasion.drivers.capture import Capture
from nasion.pipeline.conventions import mm_per_unit
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

REALSENSE_SOURCE_ID = "realsense"


@dataclass(frozen=True)
class ForeignRecording:
    """An opened ROS bag or RealSense recording.

    `captures` gives about `frames` frames in order of time, each with its source's id. `notes` are for the user.
    """

    path: Path
    written_at: float
    duration_s: float
    frames: int
    captures: Callable[[], Iterator[tuple[str, Capture]]]
    notes: list[str] = field(default_factory=list)


def open_foreign(path: Path, reading: ReadOptions) -> ForeignRecording:
    """Open a bag and find its cameras. No more than the first message of each topic is read."""
    # These take long to import, and nasion's own recordings do not need them.
    from nasion.drivers.ros.bag import Bag
    from nasion.drivers.ros.cameras import DepthCamera, depth_cameras

    with file_errors(path):
        written_at = path.stat().st_mtime
    if not path.is_file():
        raise NasionError(f"{path}: it is not an ordinary file")
    bag = Bag(path)
    # The RealSense SDK writes bags too, with topics that only it understands in full.
    if path.suffix.lower() != ".mcap" and any(topic.startswith("/device_0/") for topic in bag.types):
        return _realsense(path, written_at, reading)
    cameras, notes = depth_cameras(bag, reading.pictures)
    scale = mm_per_unit(reading.units) if reading.units and reading.units != "auto" else None

    def of_camera(camera: DepthCamera) -> Iterator[tuple[str, Capture]]:
        return ((camera.source_id, capture) for capture in camera.captures(scale))

    def captures() -> Iterator[tuple[str, Capture]]:
        return iter(heapq.merge(*map(of_camera, cameras), key=lambda frame: frame[1].captured_at))

    frames = sum(bag.counts[camera.depth.name] for camera in cameras)
    return ForeignRecording(path, written_at, bag.duration_s, frames, captures, notes)


def _realsense(path: Path, written_at: float, reading: ReadOptions) -> ForeignRecording:
    try:
        from nasion.drivers.realsense.playback import RealSenseRecording
    except ImportError as error:
        raise NasionError(f"{path}: a RealSense recording cannot be read: {error}") from error
    recording = RealSenseRecording(path, reading.pictures)

    def captures() -> Iterator[tuple[str, Capture]]:
        return ((REALSENSE_SOURCE_ID, capture) for capture in recording.captures())

    return ForeignRecording(path, written_at, recording.duration_s, recording.frames, captures)
