"""An open camera's depth frames, each with its picture."""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from nasion.drivers.capture import Capture
from nasion.drivers.pairing import MOST_APART_S
from nasion.drivers.realsense.modes import RealSenseSettings, depth_mode, modes_of, picture_mode
from nasion.drivers.realsense.sdk import is_infrared, picture_of, projects_dots, rs, scan_of, transform_between

# The SDK has only 16 frames a stream to lend, and stalls while all are held.
_QUEUED_FRAMES = 8
_KEPT_FRAMES = 3
# A frame with the projector's dots has at least this many times the fine detail of one without.
_DOTS_RATIO = 1.3


class Stream:
    """Starts a camera in its best mode.

    For infrared pictures the projector is switched off for every other frame. A scan then has the depth of a frame
    with dots and the picture of the frame before it, so scans come at half the rate.
    """

    def __init__(self, device: Any, settings: RealSenseSettings) -> None:
        sensors = list(device.query_sensors())
        modes = modes_of(sensors)
        depth = depth_mode(modes, settings)
        self._depth_sensor = sensors[depth.sensor]
        picture = picture_mode(modes, depth, self._depth_sensor, settings)
        self._alternates = bool(picture and is_infrared(picture.profile) and projects_dots(self._depth_sensor))
        self._from_depth = transform_between(depth.profile, picture.profile) if picture else np.eye(4)
        self._queue = rs.frame_queue(_QUEUED_FRAMES)
        self._depths: deque[Any] = deque(maxlen=_KEPT_FRAMES)
        self._pictures: deque[Any] = deque(maxlen=_KEPT_FRAMES)
        self._last_number: int | None = None
        self._opened: list[Any] = []
        try:
            # The camera remembers this option from earlier programs, so set it even when it is not wanted.
            if self._depth_sensor.supports(rs.option.emitter_on_off):
                self._depth_sensor.set_option(rs.option.emitter_on_off, float(self._alternates))
            chosen = [depth, picture] if picture else [depth]
            for number in dict.fromkeys(mode.sensor for mode in chosen):
                sensors[number].open([mode.profile for mode in chosen if mode.sensor == number])
                self._opened.append(sensors[number])
                sensors[number].start(self._queue)
        except BaseException:
            self.close()
            raise

    def take(self, timeout_s: float) -> Capture | None:
        """The newest scan that has not been given yet. None if the frames that came in time make none."""
        came, frame = self._queue.try_wait_for_frame(round(timeout_s * 1000))
        while came:
            (self._depths if frame.profile.stream_type() == rs.stream.depth else self._pictures).append(frame)
            came, frame = self._queue.try_wait_for_frame(0)
        for depth in reversed(self._depths):
            is_ready, picture = self._dot_free_picture(depth) if self._alternates else (True, self._nearest(depth))
            if is_ready:
                while self._depths.popleft() is not depth:
                    pass
                return self._capture(depth, picture)
        return None

    def close(self) -> None:
        while self._opened:
            sensor = self._opened.pop()
            for step in sensor.stop, sensor.close:
                with suppress(RuntimeError):
                    step()
        if self._alternates:
            with suppress(RuntimeError):
                self._depth_sensor.set_option(rs.option.emitter_on_off, 0.0)

    def _capture(self, depth: Any, picture: Any) -> Capture:
        number = depth.frame_number
        scans_apart = 1 if self._last_number is None else (number - self._last_number) // (1 + self._alternates)
        self._last_number = number
        scan = scan_of(depth, None if picture is None else picture_of(picture, self._from_depth))
        return Capture(scan, str(number), tracked=True, dropped=max(scans_apart - 1, 0))

    def _nearest(self, depth: Any) -> Any:
        near = [frame for frame in self._pictures if abs(frame.timestamp - depth.timestamp) <= MOST_APART_S * 1000]
        return min(near, key=lambda frame: abs(frame.timestamp - depth.timestamp), default=None)

    def _dot_free_picture(self, depth: Any) -> tuple[bool, Any]:
        """Whether a depth frame is to be sent, and with which picture.

        The frames' own mark of the projector's state needs a patched kernel and is inverted in some firmware, so
        the dots are found in the pictures.
        """
        by_number = {frame.frame_number: frame for frame in self._pictures}
        own = by_number.get(depth.frame_number)
        before = by_number.get(depth.frame_number - 1)
        if own is None or before is None:
            # If infrared frames stay away, depth still has to be sent.
            return len(self._depths) == _KEPT_FRAMES and depth is self._depths[0], None
        own_detail = _fine_detail(own)
        detail_before = _fine_detail(before)
        if own_detail > _DOTS_RATIO * detail_before:
            return True, before
        # Two frames that look alike may both have dots. Without them, depth is too poor to send.
        return detail_before <= _DOTS_RATIO * own_detail, None


def _fine_detail(frame: Any) -> float:
    """The mean difference between nearby pixels, relative to the brightness."""
    rows = np.asarray(frame.get_data())[::4].astype(np.int16)
    return float(np.abs(rows[:, 2:] - rows[:, :-2]).mean() / (rows.mean() + 1))
