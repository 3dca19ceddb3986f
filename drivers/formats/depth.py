"""From the pixels of a depth image to millimetres."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.files import has_companion_name
from nasion.drivers.formats.intrinsics import CameraFile, depth_camera_file
from nasion.drivers.formats.lens import undistorted
from nasion.drivers.formats.pictures import picture_of
from nasion.pipeline.camera import Camera
from nasion.pipeline.conventions import MM_PER_UNIT, mm_per_unit
from nasion.pipeline.range_image import RangeImage

_USUAL_DEPTH_MM = (150, 10_000)
_FARTHEST_MM = 1e6


def not_depth(what: str) -> ScanError:
    """The refusal of an image that holds something other than depths."""
    return ScanError(
        f"it is {what}, not a depth image; "
        "export depth as one channel of 16 bits or of floats, or as RealSense Viewer's raw file"
    )


def depth_image(file: ReaderInput, pixels: NDArray[Any]) -> RangeImage:
    """A file's pixels as a scan, with its camera and picture.

    The scale is the camera file's, or else that of the units given, or else what the depths suggest.
    """
    if has_companion_name(file.name):
        raise ScanError(
            "its name marks it as the picture of a depth image; give that depth image, "
            "or put the word depth in this file's name if it is one"
        )
    camera_file = depth_camera_file(file)
    depth = pixels.astype(np.float32, order="C")
    if pixels.dtype.kind == "u" and pixels.itemsize == 2 and pixels.max() == 0xFFFF:
        depth[pixels == 0xFFFF] = 0  # Some cameras mark "too far" in this way.
    stated = camera_file.mm_per_unit() or file.units
    scale = mm_per_unit(stated or _units_of(depth, pixels.dtype.kind == "f"))
    if scale != 1:
        depth *= np.float32(scale)
    if scale > 1 or pixels.itemsize > 2:
        depth[depth > _FARTHEST_MM] = 0
    image = RangeImage(depth, _camera_for(camera_file, pixels.shape), scale_is_guessed=not stated)
    if file.pictures and (picture := picture_of(file, image, camera_file)):
        image = replace(image, picture=picture)
    return undistorted(image, camera_file.lens())


def _camera_for(camera_file: CameraFile, shape: tuple[int, ...]) -> Camera:
    camera = camera_file.camera()
    size = camera_file.size()
    if size is None or size == shape:
        return camera
    # Record3D gives the colour picture's camera, and the sizes of both images.
    if camera_file.size("depth_") == shape:
        return camera.resized(shape[1] / size[1], shape[0] / size[0])
    raise ScanError(
        f"it is {shape[1]} × {shape[0]} pixels, but {camera_file.title} is for another size, {size[1]} × {size[0]}; "
        "give the camera of this image"
    )


def _units_of(depth: NDArray[np.float32], fractional: bool) -> str:
    """Millimetres or metres, whichever puts the nearer depths at a scanner's usual distance."""
    some = depth.ravel()[:: depth.size // 5000 | 1]
    if not len(some := some[(some > 0) & (some < np.inf)]):
        return "mm"
    near = float(np.quantile(some, 0.1))
    for units in ("mm", "m") if fractional else ("mm",):
        if _USUAL_DEPTH_MM[0] <= near * MM_PER_UNIT[units] <= _USUAL_DEPTH_MM[1] / (1 if units == "m" else 2):
            return units
    raise ScanError(
        f"its units are in doubt: the nearer depths are about {near:,.5g}; "
        "give the millimetres in one step as mm_per_unit in its camera file, "
        "or in the source's `units` setting (or with --units)"
    )
