"""The driver `realsense`: depth and pictures from a RealSense camera, or from a recording made with its SDK."""

import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from nasion.drivers.capture import Capture, Condition
from nasion.drivers.realsense.modes import RealSenseSettings
from nasion.drivers.realsense.playback import RealSenseRecording
from nasion.drivers.realsense.sdk import new_context, rs
from nasion.drivers.realsense.stream import Stream
from nasion.drivers.source import Source
from nasion.pipeline.errors import NasionError

SILENCE_S = 5.0
LOOK_EVERY_S = 1.0
_context = cache(new_context)


class RealSense(Source):
    """Sends a camera's newest frame, or every frame of a recording."""

    Settings = RealSenseSettings

    def __init__(self, settings: RealSenseSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self.policy = "every" if settings.recording else "latest"
        self._device = _Playback(settings.recording, settings.pictures) if settings.recording else _Camera(settings)

    def take(self, timeout_s: float) -> Capture | None:
        return self._device.take(timeout_s)

    def condition(self) -> Condition:
        return Condition(self._device.problem)

    def close(self) -> None:
        self._device.close()


def connected_cameras() -> list[Any]:
    """The SDK's devices. One that cannot be opened is left out, so that it does not hide the others."""
    listed = _context().query_devices()
    devices = []
    for number in range(len(listed)):
        with suppress(RuntimeError):
            devices.append(listed[number])
    return [device for device in devices if not device.is_playback()]


class _Camera:
    """A camera that is missing or falls silent has a `problem`, and is looked for until it is back."""

    def __init__(self, settings: RealSenseSettings) -> None:
        self.problem: str | None = None
        self._settings = settings
        self._stream: Stream | None = None
        self._look_at = 0.0
        self._heard_at = 0.0

    def take(self, timeout_s: float) -> Capture | None:
        try:
            if self._stream is None and time.monotonic() >= self._look_at:
                self._stream = Stream(self._chosen(), self._settings)
                self._heard_at = time.monotonic()
            if self._stream is not None:
                return self._next(self._stream, timeout_s)
        except (NasionError, RuntimeError) as error:
            self.close()
            self.problem = str(error)
            self._look_at = time.monotonic() + LOOK_EVERY_S
            return None
        time.sleep(max(min(timeout_s, self._look_at - time.monotonic()), 0))
        return None

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _next(self, stream: Stream, timeout_s: float) -> Capture | None:
        deadline = time.monotonic() + timeout_s
        while not (capture := stream.take(max(deadline - time.monotonic(), 0))):
            if time.monotonic() >= deadline:
                if time.monotonic() - self._heard_at > SILENCE_S:
                    raise NasionError("the camera sends no frames")
                return None
        self.problem = None
        self._heard_at = time.monotonic()
        return capture

    def _chosen(self) -> Any:
        devices = connected_cameras()
        # A device in recovery mode has no serial number.
        serial_number = rs.camera_info.serial_number
        cameras = {device.get_info(serial_number): device for device in devices if device.supports(serial_number)}
        serial = self._settings.serial
        serials = ", ".join(sorted(cameras))
        if devices and not cameras:
            raise NasionError("the camera is in recovery mode; install its firmware again with the RealSense Viewer")
        if not cameras:
            raise NasionError(
                "no RealSense camera is connected, or this user may not open it; the SDK does not see an L515 or SR300"
            )
        if serial is None and len(cameras) > 1:
            raise NasionError(f"several cameras are connected: set `serial` to one of {serials}")
        if serial is not None and serial not in cameras:
            raise NasionError(f"the camera {serial} is not connected; these are: {serials}")
        return cameras[serial or serials]


class _Playback:
    """A recording in a camera's place. Reading a frame takes a moment, whatever the timeout."""

    problem = None

    def __init__(self, file: Path, pictures: bool) -> None:
        self._captures = RealSenseRecording(file, pictures).captures()

    def take(self, timeout_s: float) -> Capture:
        if (capture := next(self._captures, None)) is None:
            raise EOFError
        return capture

    def close(self) -> None:
        self._captures.close()
