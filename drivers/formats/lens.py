"""Taking a lens's distortion out of a depth image or a picture, so that a pinhole camera describes it."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from nasion.drivers.formats.errors import ScanError
from nasion.pipeline.camera import Camera
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

# OpenCV's model under the names that ROS, Kalibr and RealSense give it. RealSense's "inverse" and "modified" forms
# apply the tangential terms after the radial ones, which moves a pixel far less than its width.
_POLYNOMIAL_MODELS = re.compile(r"plumb.?bob|rational|brown|rad.*tan|opencv$|pinhole")
_FISHEYE_MODELS = re.compile(r"equidistant|fisheye|kannala")
# Barrel distortion squeezes the edges in, so the corrected image may need this share more on each side.
_MARGIN = 0.2
# Depths that differ by more than this lie on two surfaces, and are not blended.
_LARGEST_STEP_MM = 15.0


@dataclass(frozen=True)
class Lens:
    """A lens's distortion, as ROS's `camera_info` gives it.

    `coefficients` are k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, as many as are known; or a fisheye's k1 to k4.
    """

    model: str = "plumb_bob"
    coefficients: tuple[float, ...] = ()

    @property
    def is_fisheye(self) -> bool:
        return bool(_FISHEYE_MODELS.search(self.model.lower()))

    @property
    def distorts(self) -> bool:
        return (any(self.coefficients) or self.is_fisheye) and not self.model.lower().endswith("none")

    def distorted(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Where the lens bends the rays whose slopes are x and y."""
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, *tilt = [*self.coefficients, *[0.0] * 14][:14]
        square = x * x + y * y
        if self.is_fisheye:
            radius = np.maximum(np.sqrt(square), 1e-9)
            angle = np.arctan(radius)
            factor = angle * np.polyval([*self.coefficients[:4][::-1], 1.0], angle * angle) / radius
            return x * factor, y * factor
        if any(tilt) or not _POLYNOMIAL_MODELS.search(self.model.lower()):
            model = "a tilted sensor" if any(tilt) else f"the distortion model {self.model[:40]!a}"
            raise ScanError(f"its camera has {model}, which nasion does not know; export undistorted images")
        factor = np.polyval([k3, k2, k1, 1.0], square) / np.polyval([k6, k5, k4, 1.0], square)
        return (
            x * factor + 2 * p1 * x * y + p2 * (square + 2 * x * x) + square * (s1 + s2 * square),
            y * factor + 2 * p2 * x * y + p1 * (square + 2 * y * y) + square * (s3 + s4 * square),
        )


def undistorted(image: RangeImage, lens: Lens) -> RangeImage:
    """A depth image as a pinhole camera of the same focal length would have taken it. Its picture is left alone."""
    if not lens.distorts:
        return image
    sources = _sources(lens, image.camera, image.depth_mm.shape)
    width = image.depth_mm.shape[1]
    columns = np.nan_to_num(sources.columns)
    rows = np.nan_to_num(sources.rows)
    first = rows.astype(np.int32) * width + columns.astype(np.int32)
    a, b, c, d = (np.take(image.depth_mm, first + step) for step in (0, 1, width, width + 1))
    right = columns - np.floor(columns)
    below = rows - np.floor(rows)
    blend = (a + (b - a) * right) * (1 - below) + (c + (d - c) * right) * below
    nearest = np.take(image.depth_mm, first + (right > 0.5) + width * (below > 0.5))
    depth = np.where(np.ptp([a, b, c, d], axis=0) <= _LARGEST_STEP_MM, blend, nearest)
    return replace(image, depth_mm=depth * np.isfinite(sources.rows), camera=sources.camera)


def undistorted_picture(picture: Picture, lens: Lens) -> Picture:
    """A picture as a pinhole camera of the same focal length would have taken it."""
    if not lens.distorts:
        return picture
    # Imported here, since most depth images need no compiled code.
    from nasion.pipeline.geometry.sampling import sampled

    sources = _sources(lens, picture.camera, picture.pixels.shape[:2])
    return replace(picture, pixels=sampled(picture.pixels, sources.columns, sources.rows), camera=sources.camera)


@dataclass(frozen=True)
class _Sources:
    """The corrected image's camera, and where each of its pixels lies in the original: NaN if outside it."""

    camera: Camera
    columns: Floats
    rows: Floats


@lru_cache(4)
def _sources(lens: Lens, camera: Camera, shape: tuple[int, int]) -> _Sources:
    rows, columns = shape
    across = np.arange(-int(_MARGIN * columns), int((1 + _MARGIN) * columns) + 1)
    down = np.arange(-int(_MARGIN * rows), int((1 + _MARGIN) * rows) + 1)
    with np.errstate(all="ignore"):
        x, y = lens.distorted(*np.meshgrid((across - camera.cx) / camera.fx, (down - camera.cy) / camera.fy))
        u = x * camera.fx + camera.cx
        v = y * camera.fy + camera.cy
        inside = (np.abs(u - (columns - 1) / 2) < columns / 2) & (np.abs(v - (rows - 1) / 2) < rows / 2)
        # Beyond the area that was calibrated, a polynomial turns back and would show the image a second time.
        inside &= (np.gradient(u, axis=1) > 0.2) & (np.gradient(v, axis=0) > 0.2)
    if min(shape) < 2 or not inside.any():
        raise ScanError("its camera's distortion leaves nothing of the image; check the coefficients and their order")
    used_rows = np.flatnonzero(inside.any(axis=1))
    used_columns = np.flatnonzero(inside.any(axis=0))
    used = np.s_[used_rows[0] : used_rows[-1] + 1, used_columns[0] : used_columns[-1] + 1]
    return _Sources(
        replace(camera, cx=camera.cx - int(across[used_columns[0]]), cy=camera.cy - int(down[used_rows[0]])),
        # Just short of the last pixel, so that each place has a neighbour to its right and below.
        np.where(inside, u.clip(0, columns - 1.01), np.nan)[used].astype(np.float32),
        np.where(inside, v.clip(0, rows - 1.01), np.nan)[used].astype(np.float32),
    )
