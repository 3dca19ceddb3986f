"""The driver `realsense`: the depth stream of a RealSense camera, or of a recording made with its SDK."""

import hashlib
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from nasion.drivers.capture import Capture, Condition, RawDepth
from nasion.drivers.source import Source, SourceSettings
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError

try:
    import pyrealsense2 as rs
except ImportError as error:
    raise ImportError(f"{error}; it needs the extra `realsense` and the system's libusb") from error

SILENCE_S = 5.0
LOOK_EVERY_S = 1.0


class RealSenseSettings(SourceSettings, frozen=True, kw_only=True):
    serial: Annotated[str | None, Meta(description="Which camera; needed where there are several")] = None
    width: Annotated[int, Meta(ge=1, le=8192)] = 640
    height: Annotated[int, Meta(ge=1, le=8192)] = 480
    rate: Annotated[int, Meta(ge=1, le=1000)] = 30
    recording: Annotated[Path | None, Meta(description="Play this .db3 or .bag file in place of a camera")] = None


class RealSense(Source):
    """A camera that is missing or falls silent shows in the status, and is looked for until it is back."""

    Settings = RealSenseSettings

    def __init__(self, settings: RealSenseSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self.policy = "every" if settings.recording else "latest"
        self._device = _Playback(settings.recording) if settings.recording else _Camera(settings)

    def take(self, timeout_s: float) -> Capture | None:
        return self._device.take(timeout_s)

    def condition(self) -> Condition:
        return Condition(self._device.problem)

    def close(self) -> None:
        self._device.close()


def connected_cameras() -> list[Any]:
    return [device for device in _context().query_devices() if not device.is_playback()]


@cache
def _context() -> Any:
    # With DDS the SDK would also look for cameras all over the network.
    return rs.context({"dds": False})


def _depth_of(frame: Any) -> RawDepth:
    lens = frame.profile.as_video_stream_profile().get_intrinsics()
    # The SDK's float32 metres turn 1 mm into 1.00000005.
    mm_per_unit = round(frame.as_depth_frame().get_units() * 1000, 6)
    return RawDepth(np.array(frame.get_data()), mm_per_unit, Camera(lens.fx, lens.fy, lens.ppx, lens.ppy))


class _Camera:
    def __init__(self, settings: RealSenseSettings) -> None:
        self.problem: str | None = None
        self._settings = settings
        self._sensor: Any = None
        self._look_at = self._heard_at = 0.0
        self._number: int | None = None

    def take(self, timeout_s: float) -> Capture | None:
        try:
            if self._sensor is None and time.monotonic() >= self._look_at:
                self._open()
            if self._sensor is not None:
                return self._next(timeout_s)
        except (NasionError, RuntimeError) as error:
            self.close()
            self.problem, self._look_at = str(error), time.monotonic() + LOOK_EVERY_S
            return None
        time.sleep(max(min(timeout_s, self._look_at - time.monotonic()), 0))
        return None

    def close(self) -> None:
        sensor, self._sensor = self._sensor, None
        for step in (sensor.stop, sensor.close) if sensor is not None else ():
            with suppress(RuntimeError):
                step()

    def _next(self, timeout_s: float) -> Capture | None:
        came, frame = self._frames.try_wait_for_frame(round(timeout_s * 1000))
        if not came:
            if time.monotonic() - self._heard_at > SILENCE_S:
                raise NasionError("the camera sends no frames")
            return None
        dropped = 0 if self._number is None else max(frame.frame_number - self._number - 1, 0)
        self.problem, self._heard_at, self._number = None, time.monotonic(), frame.frame_number
        return Capture(_depth_of(frame), str(frame.frame_number), tracked=True, dropped=dropped)

    def _open(self) -> None:
        wanted, modes = (self._settings.width, self._settings.height, self._settings.rate), {}
        for sensor in self._chosen().query_sensors():
            for profile in sensor.get_stream_profiles():
                if (profile.stream_type(), profile.format()) == (rs.stream.depth, rs.format.z16):
                    video = profile.as_video_stream_profile()
                    modes[video.width(), video.height(), video.fps()] = sensor, profile
        if wanted not in modes:
            asked, *offered = (f"{width}×{height} at {rate}/s" for width, height, rate in [wanted, *sorted(modes)])
            raise NasionError(f"the camera has no depth mode {asked}; it has {', '.join(offered) or 'none'}")
        self._sensor, profile = modes[wanted]
        self._frames, self._heard_at, self._number = rs.frame_queue(1), time.monotonic(), None
        self._sensor.open(profile)
        self._sensor.start(self._frames)

    def _chosen(self) -> Any:
        cameras = {camera.get_info(rs.camera_info.serial_number): camera for camera in connected_cameras()}
        serial, serials = self._settings.serial, ", ".join(sorted(cameras))
        if not cameras:
            raise NasionError("no RealSense camera is connected, or this user may not open it")
        if serial is None and len(cameras) > 1:
            raise NasionError(f"several cameras are connected: set `serial` to one of {serials}")
        if serial is not None and serial not in cameras:
            raise NasionError(f"the camera {serial} is not connected; these are: {serials}")
        return cameras[serial or serials]


class _Playback:
    """Every frame, once, as fast as it is taken. Its ids come from the file, so a restart repeats no result."""

    problem = None

    def __init__(self, file: Path) -> None:
        config, self._pipeline = rs.config(), rs.pipeline(_context())
        try:
            status = file.stat()
            config.enable_device_from_file(str(file), repeat_playback=False)
            config.enable_stream(rs.stream.depth)
            # Set before the start, or the first frames would be played in real time and lost.
            config.resolve(rs.pipeline_wrapper(self._pipeline)).get_device().as_playback().set_real_time(False)
            self._playback = self._pipeline.start(config).get_device().as_playback()
        except OSError as error:
            raise NasionError(f"{file}: {error.strerror}") from error
        except RuntimeError as error:
            raise NasionError(f"{file}: not a whole RealSense recording with a depth stream: {error}") from error
        version = b"%b %d %d" % (os.fsencode(file.name), status.st_size, status.st_mtime_ns)
        self._id, self._name, self._count = hashlib.sha256(version).hexdigest()[:32], file.name, 0
        self._written_at, self._clock_offset_s = status.st_mtime, 0.0

    def take(self, timeout_s: float) -> Capture | None:
        stopped = self._playback.current_status() == rs.playback_status.stopped
        # The SDK says that it has stopped while its last frames are still on their way.
        came, frames = self._pipeline.try_wait_for_frames(500 if stopped else round(timeout_s * 1000))
        if not came:
            if stopped:
                raise EOFError
            return None
        frame = frames.get_depth_frame()
        if not self._count and frame.frame_timestamp_domain == rs.timestamp_domain.hardware_clock:
            self._clock_offset_s = self._written_at - frame.timestamp / 1000
        self._count += 1
        name, captured_at = f"{self._name}/{frame.frame_number}", frame.timestamp / 1000 + self._clock_offset_s
        return Capture(_depth_of(frame), name, f"{self._id}-{self._count}", captured_at, "replay", tracked=True)

    def close(self) -> None:
        with suppress(RuntimeError):
            self._pipeline.stop()
