"""Fits the face model to a range image: projective point-to-plane fitting of pose, identity and expression."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64

from nasion.pipeline import models
from nasion.pipeline.geometry.least_squares import normal_equations, updated
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

# The number of unknowns in a pose: three angles and three shifts.
POSE = 6
# A point turned further from the scanner than this cosine is not looked up.
STEEPEST_COSINE = 0.25
# A step of the pose is damped beyond about this size: radians, then millimetres.
_POSE_DAMPING = np.array([0.3, 0.3, 0.3, 20, 20, 20]) ** -2.0
_NO_MODES = np.zeros(0)
_DIAGONALS = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]], np.float32)
_NAN = np.float32(np.nan)


class Stretch(NamedTuple):
    """How a scanned face differs in scale from the model, in the two ways that a wrong camera file causes.

    Both are natural logarithms. `size` scales every axis, and `depth` scales the camera's z axis further.
    """

    size: float = 0.0
    depth: float = 0.0

    def factors(self) -> Floats:
        """The scale along each camera axis."""
        across = math.exp(self.size)
        return np.array([across, across, across * math.exp(self.depth)])


UNSTRETCHED = Stretch()


class Step(NamedTuple):
    """The settings of one step of a fit. Points further than `outlier_mm` from the model count for little."""

    modes: int
    noise_mm: float
    outlier_mm: float


class Fit(NamedTuple):
    """The face model placed on a scan.

    `to_camera` is the rigid 4 × 4 from model axes to camera axes, and `coefficients` weight the model's modes.
    For each model point, `offsets_mm` is how far the scan lies outside it (NaN where nothing was measured), and
    `cosines` is how squarely it faces the scanner.
    """

    to_camera: Floats
    coefficients: Floats
    offsets_mm: Floats
    cosines: Floats
    stretch: Stretch = UNSTRETCHED

    def placed(self, points: Floats) -> Floats:
        """Points (n, 3) in model axes, moved and stretched to camera axes."""
        return points @ (self.to_camera[:3, :3].T * self.stretch.factors()) + self.to_camera[:3, 3]

    def towards_scanner(self) -> tuple[float, float, float]:
        """The unit vector from the face to the scanner, in model axes: left, up and forward."""
        left, up, forward = (self.to_camera[:3, 3] @ self.to_camera[:3, :3]).tolist()
        length = -math.hypot(left, up, forward)
        return left / length, up / length, forward / length


class FaceModel:
    """A linear model of faces.

    `arrays` holds `points` and `normals` (n, 3), `modes` (k, n, 3) for standard normal weights, and `trust` (n,),
    which is 1 on the face and falls to 0 where hair and collars begin.
    """

    def __init__(self, arrays: dict[str, Any]) -> None:
        self.points = arrays["points"]
        self.normals = arrays["normals"]
        self.trust = arrays["trust"]
        # The kernel is vectorised over the points, so it takes all their x, then all their y, then all their z.
        self._points_and_normals = np.ascontiguousarray(np.c_[self.points, self.normals].T)
        self._modes = arrays["modes"].swapaxes(1, 2).reshape(len(arrays["modes"]), -1)
        # The mean face's normals stand in for everyone's, which keeps the Jacobian constant.
        along_normals = np.einsum("knd,nd->nk", arrays["modes"], self.normals)
        self.jacobian = np.ascontiguousarray(np.c_[np.cross(self.points, self.normals), self.normals, along_normals])
        self.prior = np.r_[_POSE_DAMPING, np.ones(len(self._modes))]
        self._size_column = np.sum(self.points * self.normals, axis=1)

    def fit(
        self,
        image: RangeImage,
        to_camera: Floats,
        steps: tuple[Step, ...],
        spread_mm: float = 0,
        stretch: Stretch = UNSTRETCHED,
        stretch_spread: Stretch | None = None,
    ) -> Fit:
        """Fit the model from a first guess at its pose, averaging the image over `spread_mm`.

        The `stretch` stays as given, unless `stretch_spread` gives the standard deviations of its prior.
        """
        fit = self._observed(image, to_camera, _NO_MODES, stretch, 0)
        for step in steps:
            fit = self._observed(image, *self._stepped(fit, step, stretch_spread), spread_mm)
        return fit

    def stretch_columns(self, to_camera: Floats) -> Floats:
        """How far each point moves along its normal for a unit of `Stretch.size` and of `Stretch.depth`, (n, 2)."""
        sight = to_camera[2, :3].astype(np.float32)
        return np.column_stack([self._size_column, (self.points @ sight) * (self.normals @ sight)])

    def _stepped(self, fit: Fit, step: Step, stretch_spread: Stretch | None) -> tuple[Floats, Floats, Stretch]:
        """The pose, coefficients and stretch after one Gauss-Newton step."""
        weights = np.empty_like(self.trust)
        _weigh(fit.offsets_mm, fit.cosines, self.trust, step.noise_mm, step.outlier_mm, weights)
        unknowns = POSE + step.modes
        current = np.zeros(unknowns)
        current[POSE : POSE + len(fit.coefficients)] = fit.coefficients
        if stretch_spread is None:
            equations = normal_equations(self.jacobian, unknowns, fit.offsets_mm, weights)
            values = updated(current, equations, self.prior[:unknowns])
            stretch = fit.stretch
        else:
            columns = self.stretch_columns(fit.to_camera)
            equations = normal_equations(self.jacobian, unknowns, fit.offsets_mm, weights, columns)
            prior = np.concatenate([np.power(stretch_spread, -2.0), self.prior[:unknowns]])
            values = updated(np.concatenate([fit.stretch, current]), equations, prior)
            stretch = Stretch(*values[:2].tolist())
            values = values[2:]
        return fit.to_camera @ _small_move(values[:POSE]), values[POSE:], stretch

    def _observed(
        self, image: RangeImage, to_camera: Floats, coefficients: Floats, stretch: Stretch, spread_mm: float
    ) -> Fit:
        """Compare the image with the model in this pose and shape."""
        shifts = coefficients.astype(np.float32) @ self._modes[: len(coefficients)]
        found = np.empty((2, len(self.points)), np.float32)
        camera = image.camera.as_array()
        _look_up(
            image.depth_mm, camera, spread_mm, to_camera, stretch.factors(), self._points_and_normals, shifts, found
        )
        return Fit(to_camera, coefficients, found[0], found[1], stretch)


@cache
def face_model() -> FaceModel:
    """The shipped model that landmarks, quality and stretch are measured with."""
    return FaceModel(models.load("landmarks"))


def _small_move(pose: Floats) -> Floats:
    """The rigid transform of a small turn (a rotation vector) and a shift."""
    x, y, z, left, up, forward = pose.tolist()
    x, y, z = x / 2, y / 2, z / 2
    scale = 2 / (1 + x * x + y * y + z * z)
    return np.array(
        [
            [1 - scale * (y * y + z * z), scale * (x * y - z), scale * (x * z + y), left],
            [scale * (x * y + z), 1 - scale * (x * x + z * z), scale * (y * z - x), up],
            [scale * (x * z - y), scale * (y * z + x), 1 - scale * (x * x + y * y), forward],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


@kernel(reads(float32), reads(float32), reads(float32), float32, float32, writes(float32))
def _weigh(
    offsets_mm: Floats, cosines: Floats, trust: Floats, noise_mm: float, outlier_mm: float, weights: Floats
) -> None:
    """Each point's precision. It fades past `outlier_mm`, sooner on a slope, and is NaN where nothing was measured."""
    for i in range(len(weights)):
        slant = max(cosines[i], np.float32(STEEPEST_COSINE))
        inlier = 1 / (1 + offsets_mm[i] * offsets_mm[i] / (outlier_mm * outlier_mm * slant))
        weights[i] = trust[i] * slant * inlier * inlier / (noise_mm * noise_mm)


@helper
def _between_pixels(depth: Floats, xs: Floats, ys: Floats, places: Ints, corners: Floats, found: Floats) -> None:
    """Fills `found` with the depth at each point that lies between four measured pixels, and NaN elsewhere.

    There are three plain loops, so that the arithmetic around the look-ups is vectorised.
    """
    rows, columns = depth.shape
    for i in range(len(xs)):
        inside = (xs[i] >= 0) & (xs[i] < np.float32(columns - 1)) & (ys[i] >= 0) & (ys[i] < np.float32(rows - 1))
        places[0, i] = np.int32(ys[i]) if inside else np.int32(-1)
        places[1, i] = np.int32(xs[i]) if inside else np.int32(-1)
    for i in range(len(xs)):
        corners[0, i] = 0
        if places[0, i] >= 0:
            row, column = np.uint32(places[0, i]), np.uint32(places[1, i])
            corners[0, i], corners[1, i] = depth[row, column], depth[row, column + 1]
            corners[2, i], corners[3, i] = depth[row + 1, column], depth[row + 1, column + 1]
    for i in range(len(xs)):
        a, b, c, d = corners[0, i], corners[1, i], corners[2, i], corners[3, i]
        across = xs[i] - np.float32(places[1, i])
        top, bottom = a + (b - a) * across, c + (d - c) * across
        between = top + (bottom - top) * (ys[i] - np.float32(places[0, i]))
        found[i] = between if (a > 0) & (b > 0) & (c > 0) & (d > 0) else _NAN


@helper
def _average_around(
    depth: Floats, xs: Floats, ys: Floats, reaches: Floats, places: Ints, corners: Floats, work: Floats, zs: Floats
) -> None:
    """Averages the depths `zs` with those that lie `reaches` pixels away on the diagonals.

    Samples are taken in opposite pairs so that a slope cancels, and never across a hole or an edge.
    """
    near_xs, near_ys = work[4], work[5]
    for diagonal in range(4):
        across, down = _DIAGONALS[diagonal, 0], _DIAGONALS[diagonal, 1]
        for i in range(len(zs)):
            near_xs[i], near_ys[i] = xs[i] + across * reaches[i], ys[i] + down * reaches[i]
        _between_pixels(depth, near_xs, near_ys, places, corners, work[diagonal])
    for i in range(len(zs)):
        z = zs[i]
        bend = np.float32(0)
        samples = np.float32(1)
        for pair in range(2):
            pair_bend = work[2 * pair, i] - z + (work[2 * pair + 1, i] - z)
            is_smooth = abs(pair_bend) < np.float32(12)
            bend += pair_bend if is_smooth else np.float32(0)
            samples += np.float32(2) if is_smooth else np.float32(0)
        zs[i] = z + bend / samples


@helper
def _fill_row(matrix: Floats, row: int, shift: float, xs: Floats, ys: Floats, zs: Floats, found: Floats) -> None:
    """Fills `found` with one coordinate of the points, turned by `matrix` and then shifted."""
    a, b, c, d = np.float32(matrix[row, 0]), np.float32(matrix[row, 1]), np.float32(matrix[row, 2]), np.float32(shift)
    for i in range(len(found)):
        found[i] = a * xs[i] + b * ys[i] + c * zs[i] + d


@kernel(
    reads(float32, 2),
    reads(float64),
    float32,
    reads(float64, 2),
    reads(float64),
    reads(float32, 2),
    reads(float32),
    writes(float32, 2),
)
def _look_up(
    depth: Floats,
    camera: Floats,
    spread_mm: float,
    move: Floats,
    factors: Floats,
    points_and_normals: Floats,
    shifts: Floats,
    found: Floats,
) -> None:
    """Fills the two rows of `found` with offsets and cosines. Both are measured with the stretch undone."""
    count = found.shape[1]
    fx, fy = np.float32(camera[0] * factors[0] / factors[2]), np.float32(camera[1] * factors[1] / factors[2])
    cx, cy, depth_factor = np.float32(camera[2]), np.float32(camera[3]), np.float32(factors[2])
    offsets, cosines = found[0], found[1]
    work = np.empty((16, count), np.float32)
    shape, placed, corners = work[:3], work[3:6], work[6:10]
    turned, facing, xs, ys, zs, reaches = work[10], work[11], work[12], work[13], work[14], work[15]
    places = np.empty((2, count), np.int32)
    for axis in range(3):
        for i in range(count):
            shape[axis, i] = points_and_normals[axis, i] + shifts[np.uint64(axis * count + i)]
    facing[:] = 0
    for axis in range(3):
        _fill_row(move, axis, move[axis, 3] / factors[axis], shape[0], shape[1], shape[2], placed[axis])
        _fill_row(move, axis, 0, points_and_normals[3], points_and_normals[4], points_and_normals[5], turned)
        for i in range(count):
            facing[i] -= placed[axis, i] * turned[i]
    for i in range(count):
        x, y, z = placed[0, i], placed[1, i], placed[2, i]
        cosines[i] = facing[i] / np.sqrt(x * x + y * y + z * z)
    for i in range(count):
        x, y, z = placed[0, i], placed[1, i], placed[2, i]
        xs[i] = x / z * fx + cx if (cosines[i] > np.float32(STEEPEST_COSINE)) & (z > 0) else _NAN
        ys[i] = y / z * fy + cy
    _between_pixels(depth, xs, ys, places, corners, zs)
    if spread_mm:
        for i in range(count):
            reaches[i] = spread_mm * cosines[i] * fx / placed[2, i]
        _average_around(depth, xs, ys, reaches, places, corners, np.empty((6, count), np.float32), zs)
    for i in range(count):
        offsets[i] = facing[i] * (np.float32(1) - zs[i] / (placed[2, i] * depth_factor))
