"""The RealSense SDK, and turning its frames into nasion's scans."""

from typing import Any

import numpy as np

from nasion.drivers.capture import RawDepth
from nasion.drivers.formats.lens import Lens, undistorted, undistorted_picture
from nasion.pipeline.camera import Camera
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

try:
    import pyrealsense2 as rs
except ImportError as error:
    raise ImportError(f"{error}; it needs the extra `realsense` and the system's libusb") from error

# Where red, green and blue lie in each colour format that is read.
COLOUR_CHANNELS = {
    rs.format.rgb8: np.s_[:],
    rs.format.bgr8: np.s_[::-1],
    rs.format.rgba8: np.s_[:3],
    rs.format.bgra8: np.s_[2::-1],
}


def new_context() -> Any:
    """An SDK context that sees only cameras on USB."""
    # With DDS the SDK would also look for cameras all over the network.
    return rs.context({"dds": False})


def scan_of(depth: Any, picture: Picture | None = None) -> RawDepth | RangeImage:
    """A depth frame as a scan. Only the older cameras' depth has a lens distortion to take out."""
    camera, lens = _optics(depth)
    # The SDK's float32 metres turn 1 mm into 1.00000005.
    mm_per_unit = round(depth.as_depth_frame().get_units() * 1000, 6)
    pixels = np.array(depth.get_data())
    if lens.distorts:
        return undistorted(RangeImage(pixels * np.float32(mm_per_unit), camera, picture=picture), lens)
    return RawDepth(pixels, mm_per_unit, camera, picture)


def picture_of(frame: Any, from_depth: Floats) -> Picture:
    """A colour or infrared frame as a picture."""
    camera, lens = _optics(frame)
    if frame.profile.format() == rs.format.yuyv:
        frame = rs.yuy_decoder().process(frame)
    pixels = np.asarray(frame.get_data())
    if pixels.ndim == 3:
        pixels = pixels[..., COLOUR_CHANNELS[frame.profile.format()]]
    return undistorted_picture(Picture(np.array(pixels, order="C"), camera, from_depth), lens)


def transform_between(depth_profile: Any, picture_profile: Any) -> Floats:
    """The 4 × 4 from the depth camera's axes to the picture's camera's, in millimetres."""
    extrinsics = depth_profile.get_extrinsics_to(picture_profile)
    transform = np.eye(4)
    transform[:3, :3] = np.reshape(extrinsics.rotation, (3, 3), order="F")
    transform[:3, 3] = np.multiply(extrinsics.translation, 1000)
    return transform


def is_colour(profile: Any) -> bool:
    """Whether a stream has colour pictures in a format that nasion reads."""
    return profile.stream_type() == rs.stream.color and profile.format() in (*COLOUR_CHANNELS, rs.format.yuyv)


def is_infrared(profile: Any) -> bool:
    """Whether a stream is the left imager's, which sees what the depth image shows. A lone imager has the index 0."""
    return (profile.stream_type(), profile.format()) == (
        rs.stream.infrared,
        rs.format.y8,
    ) and profile.stream_index() < 2


def projects_dots(sensor: Any) -> bool:
    """Whether a sensor's projector is on, so that its infrared pictures show the dots."""
    return bool(sensor.supports(rs.option.emitter_enabled) and sensor.get_option(rs.option.emitter_enabled))


def _optics(frame: Any) -> tuple[Camera, Lens]:
    intrinsics = frame.profile.as_video_stream_profile().get_intrinsics()
    camera = Camera(intrinsics.fx, intrinsics.fy, intrinsics.ppx, intrinsics.ppy)
    return camera, Lens(intrinsics.model.name, tuple(intrinsics.coeffs))
