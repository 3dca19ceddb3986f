"""The RealSense SDK's own software device, fed with simulated depth."""

import queue

import numpy as np
import pyrealsense2 as rs

START_MS = 1_700_000_000_000.0


class SoftwareCamera:
    def __init__(self, camera, rows, columns, metres_per_unit=0.001, serial="sim-1", stream=rs.stream.depth):
        lens = rs.intrinsics()
        lens.width, lens.height = columns, rows
        lens.fx, lens.fy, lens.ppx, lens.ppy = camera.fx, camera.fy, camera.cx, camera.cy
        video = rs.video_stream()
        video.type, video.fmt = stream, rs.format.z16 if stream == rs.stream.depth else rs.format.y16
        video.width, video.height, video.fps, video.bpp, video.intrinsics = columns, rows, 30, 2, lens
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.sensor = self.device.add_sensor("Depth")
        self.profile = self.sensor.add_video_stream(video, True).as_video_stream_profile()
        self.sensor.add_read_only_option(rs.option.depth_units, metres_per_unit)
        self.metres_per_unit = metres_per_unit

    def show(self, depth, number):
        frame = rs.software_video_frame()
        frame.pixels, frame.stride, frame.bpp, frame.profile = depth, depth.strides[0], 2, self.profile
        frame.frame_number, frame.depth_units = number, self.metres_per_unit
        frame.timestamp, frame.domain = START_MS + number * 1000 / 30, rs.timestamp_domain.global_time
        self.sensor.on_video_frame(frame)

    def record(self, path, depths):
        recorder, seen = rs.recorder(str(path), self.device), queue.Queue()
        (sensor,) = recorder.query_sensors()
        sensor.open(sensor.get_stream_profiles()[0])
        sensor.start(lambda frame: seen.put(frame.frame_number))
        for number, depth in enumerate(depths, 1):
            self.show(depth, number)
            seen.get(timeout=30)
        sensor.stop()
        sensor.close()
        return path


def depth_of(image, mm_per_unit=1.0):
    return np.rint(image.depth_mm / mm_per_unit).astype(np.uint16)
