"""The RealSense SDK's own software device, fed with simulated frames. Importing this skips a test without the SDK."""

import queue

import numpy as np
import pytest

rs = pytest.importorskip("pyrealsense2")

START_MS = 1_700_000_000_000.0
_FORMATS = {
    rs.stream.depth: (rs.format.z16, 2),
    rs.stream.color: (rs.format.rgb8, 3),
    rs.stream.infrared: (rs.format.y8, 1),
}


class SoftwareCamera:
    """It starts with one stream. A `serial` of None makes it a device in recovery mode."""

    def __init__(self, camera, rows, columns, metres_per_unit=0.001, serial="sim-1", stream=rs.stream.depth):
        self.device = rs.software_device()
        if serial:
            self.device.register_info(rs.camera_info.serial_number, serial)
        self.sensor = self.device.add_sensor("Depth")
        self.streams = {}
        self.profile = self.add_stream(stream, camera, rows, columns)
        self.sensor.add_read_only_option(rs.option.depth_units, metres_per_unit)
        self.metres_per_unit = metres_per_unit

    def add_stream(self, stream, camera, rows, columns, rate=30, from_depth=None):
        """Colour comes from a sensor of its own. `from_depth` is a 4 × 4 in millimetres."""
        lens = rs.intrinsics()
        lens.width, lens.height = columns, rows
        lens.fx, lens.fy, lens.ppx, lens.ppy = camera.fx, camera.fy, camera.cx, camera.cy
        video = rs.video_stream()
        video.type = stream
        video.fmt, video.bpp = _FORMATS[stream]
        video.width, video.height, video.fps, video.intrinsics = columns, rows, rate, lens
        video.index = int(stream == rs.stream.infrared)
        video.uid = 1 + len(self.streams.keys() - {stream})
        sensor = self.device.add_sensor("Colour") if stream == rs.stream.color else self.sensor
        profile = sensor.add_video_stream(video, stream not in self.streams).as_video_stream_profile()
        if self.streams and stream != rs.stream.depth:
            transform = np.eye(4) if from_depth is None else from_depth
            extrinsics = rs.extrinsics()
            extrinsics.rotation = transform[:3, :3].ravel(order="F").tolist()
            extrinsics.translation = (transform[:3, 3] / 1000).tolist()
            self.profile.register_extrinsics_to(profile, extrinsics)
        self.streams.setdefault(stream, (sensor, profile))
        return profile

    def add_projector(self, can_alternate):
        self.sensor.add_option(rs.option.emitter_enabled, rs.option_range(0, 1, 1, 1))
        self.sensor.set_option(rs.option.emitter_enabled, 1)
        if can_alternate:
            self.sensor.add_option(rs.option.emitter_on_off, rs.option_range(0, 1, 1, 0))

    def show(self, pixels, number, stream=None):
        sensor, profile = self.streams[stream] if stream else (self.sensor, self.profile)
        frame = rs.software_video_frame()
        frame.pixels, frame.stride, frame.bpp, frame.profile = pixels, pixels.strides[0], pixels.strides[1], profile
        frame.frame_number, frame.depth_units = number, self.metres_per_unit
        frame.timestamp, frame.domain = START_MS + number * 1000 / 30, rs.timestamp_domain.global_time
        sensor.on_video_frame(frame)

    def record(self, path, depths, colours=()):
        """A colour frame that is None is left out."""
        recorder = rs.recorder(str(path), self.device)
        seen = queue.Queue()
        sensors = recorder.query_sensors()
        for sensor in sensors:
            sensor.open(sensor.get_stream_profiles()[0])
            sensor.start(lambda frame: seen.put(frame.frame_number))
        colours = iter(colours)
        for number, depth in enumerate(depths, 1):
            for pixels, stream in (depth, None), (next(colours, None), rs.stream.color):
                if pixels is not None:
                    self.show(pixels, number, stream)
                    seen.get(timeout=30)
        for sensor in sensors:
            sensor.stop()
            sensor.close()
        return path


def depth_of(image, mm_per_unit=1.0):
    return np.rint(image.depth_mm / mm_per_unit).astype(np.uint16)
