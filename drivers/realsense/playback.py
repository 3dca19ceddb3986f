"""Reading a `.bag` or `.db3` file that the RealSense SDK or Viewer recorded."""

import hashlib
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from nasion.drivers.capture import Capture
from nasion.drivers.pairing import with_nearest_picture
from nasion.drivers.realsense.sdk import (
    is_colour,
    is_infrared,
    new_context,
    picture_of,
    projects_dots,
    rs,
    scan_of,
    transform_between,
)
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

_WAIT_MS = 100
# The SDK says that it has stopped while its last frames are still on their way.
_LAST_FRAME_WAIT_MS = 500
_LONGEST_SILENCE_MS = 15_000


class RealSenseRecording:
    """A recording's depth frames with their pictures: colour, or else infrared if the projector was off.

    `duration_s` is its length, and `frames` about how many depth frames it has.
    """

    def __init__(self, path: Path, pictures: bool = True) -> None:
        self.path = path
        with file_errors(path):
            status = path.stat()
        with self._errors():
            self._context = new_context()
            device = self._context.load_device(str(path))
            streams = [(s, profile) for s in device.query_sensors() for profile in s.get_stream_profiles()]
            depth = next((profile for _, profile in streams if profile.stream_type() == rs.stream.depth), None)
            if depth is None:
                raise RuntimeError("it has only other streams")
            usable = [profile for _, profile in streams if is_colour(profile)]
            usable += [profile for sensor, profile in streams if is_infrared(profile) and not projects_dots(sensor)]
            self._depth = (depth.stream_type(), depth.stream_index())
            self._picture = None
            if usable and pictures:
                # Without the cameras' offset a picture cannot be used.
                with suppress(RuntimeError):
                    self._from_depth = transform_between(depth, usable[0])
                    self._picture = (usable[0].stream_type(), usable[0].stream_index())
            self.duration_s: float = device.as_playback().get_duration().total_seconds()
            self.frames = round(self.duration_s * depth.fps()) + 1
            self._context.unload_device(str(path))
        self._written_at = status.st_mtime
        version = b"%b %d %d" % (os.fsencode(path.name), status.st_size, status.st_mtime_ns)
        self._id = hashlib.sha256(version).hexdigest()[:32]

    def captures(self) -> Generator[Capture, None, None]:
        """Every depth frame once, as fast as it is asked for. Ids come from the file, so they never change."""
        clock_offset_s = None
        with self._errors(), ExitStack() as stack:
            # Each stream is played by itself, since the SDK's own pairing drops and repeats frames.
            depths = stack.enter_context(closing(self._frames(*self._depth)))
            pictures = stack.enter_context(closing(self._frames(*self._picture))) if self._picture else ()
            for count, (at, depth, picture) in enumerate(with_nearest_picture(depths, pictures), 1):
                if clock_offset_s is None:
                    counts_from_boot = depth.frame_timestamp_domain == rs.timestamp_domain.hardware_clock
                    clock_offset_s = self._written_at - at if counts_from_boot else 0.0
                scan = scan_of(depth, None if picture is None else picture_of(picture, self._from_depth))
                name = f"{self.path.name}/{depth.frame_number}"
                yield Capture(scan, name, f"{self._id}-{count}", at + clock_offset_s, "replay", tracked=True)

    def _frames(self, stream: Any, index: int) -> Generator[tuple[float, Any], None, None]:
        config = rs.config()
        config.enable_device_from_file(str(self.path), repeat_playback=False)
        config.enable_stream(stream, index)
        pipeline = rs.pipeline(new_context())
        # This is set before the start, or the first frames would be played in real time and lost.
        config.resolve(rs.pipeline_wrapper(pipeline)).get_device().as_playback().set_real_time(False)
        playback = pipeline.start(config).get_device().as_playback()
        try:
            silent_ms = 0
            while silent_ms < _LONGEST_SILENCE_MS:
                has_stopped = playback.current_status() == rs.playback_status.stopped
                came, frames = pipeline.try_wait_for_frames(_LAST_FRAME_WAIT_MS if has_stopped else _WAIT_MS)
                if came:
                    silent_ms = 0
                    yield frames[0].timestamp / 1000, frames[0]
                elif has_stopped:
                    return
                else:
                    silent_ms += _WAIT_MS
            raise RuntimeError("its frames stop before its end")
        finally:
            with suppress(RuntimeError):
                pipeline.stop()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise NasionError(f"{self.path}: not a whole RealSense recording with a depth stream: {error}") from error
