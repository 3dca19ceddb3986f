"""Fits the face model to a range image: projective point-to-plane fitting of pose, identity and expression."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64

from nasion.pipeline import models
from nasion.pipeline.geometry.least_squares import updated, weighted_rows
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

# The number of unknowns in a pose: three angles and three shifts.
POSE = 6
# A point turned further from the scanner than this cosine is not looked up.
STEEPEST_COSINE = 0.25
# A step of the pose is damped beyond about this size: radians, then millimetres.
_POSE_DAMPING = np.array([0.3, 0.3, 0.3, 20, 20, 20]) ** -2.0
_NO_MODES = np.zeros(0)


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


@dataclass(frozen=True)
class Fit:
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
        self._modes = arrays["modes"].reshape(len(arrays["modes"]), -1)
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
            rows = weighted_rows(self.jacobian, unknowns, fit.offsets_mm, weights)
            values = updated(current, rows, self.prior[:unknowns])
            stretch = fit.stretch
        else:
            rows = weighted_rows(self.jacobian, unknowns, fit.offsets_mm, weights, self.stretch_columns(fit.to_camera))
            prior = np.concatenate([np.power(stretch_spread, -2.0), self.prior[:unknowns]])
            values = updated(np.concatenate([fit.stretch, current]), rows, prior)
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
            image.depth_mm, camera, spread_mm, to_camera, stretch.factors(), self.points, shifts, self.normals, found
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
def _between_pixels(depth: Floats, x: float, y: float) -> float:
    """The depth at a point between four measured pixels, or NaN."""
    if 0 <= x < depth.shape[1] - 1 and 0 <= y < depth.shape[0] - 1:
        column, row = np.uint32(x), np.uint32(y)
        a, b, c, d = depth[row, column], depth[row, column + 1], depth[row + 1, column], depth[row + 1, column + 1]
        if (a > 0) & (b > 0) & (c > 0) & (d > 0):
            top = a + (b - a) * (x - column)
            bottom = c + (d - c) * (x - column)
            return top + (bottom - top) * (y - row)
    return np.nan


@helper
def _row_times(matrix: Floats, row: int, x: float, y: float, z: float) -> float:
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z


@kernel(
    reads(float32, 2),
    reads(float64),
    float64,
    reads(float64, 2),
    reads(float64),
    reads(float32, 2),
    reads(float32),
    reads(float32, 2),
    writes(float32, 2),
)
def _look_up(
    depth: Floats,
    camera: Floats,
    spread_mm: float,
    move: Floats,
    factors: Floats,
    points: Floats,
    shifts: Floats,
    normals: Floats,
    found: Floats,
) -> None:
    """Fills the two rows of `found` with offsets and cosines. Both are measured with the stretch undone."""
    fx, fy = camera[0] * factors[0] / factors[2], camera[1] * factors[1] / factors[2]
    tip_x, tip_y, tip_z = move[0, 3] / factors[0], move[1, 3] / factors[1], move[2, 3] / factors[2]
    for i in range(len(points)):
        a, b, c = points[i, 0] + shifts[3 * i], points[i, 1] + shifts[3 * i + 1], points[i, 2] + shifts[3 * i + 2]
        px = _row_times(move, 0, a, b, c) + tip_x
        py = _row_times(move, 1, a, b, c) + tip_y
        pz = _row_times(move, 2, a, b, c) + tip_z
        a, b, c = normals[i, 0], normals[i, 1], normals[i, 2]
        facing = -(px * _row_times(move, 0, a, b, c) + py * _row_times(move, 1, a, b, c))
        facing -= pz * _row_times(move, 2, a, b, c)
        cosine = facing / np.sqrt(px * px + py * py + pz * pz)
        found[0, i] = np.nan
        found[1, i] = cosine
        if cosine > STEEPEST_COSINE and pz > 0:
            nearness = 1 / pz
            x, y = px * nearness * fx + camera[2], py * nearness * fy + camera[3]
            z = _between_pixels(depth, x, y)
            if spread_mm:
                reach = spread_mm * cosine * fx * nearness
                total = z
                count = 1
                # Samples are taken in opposite pairs so that a slope cancels, and never across a hole or an edge.
                for side in range(2):
                    rise = reach if side else -reach
                    pair = _between_pixels(depth, x + reach, y + rise) + _between_pixels(depth, x - reach, y - rise)
                    if abs(pair - 2 * z) < 12:
                        total += pair
                        count += 2
                z = total / count
            found[0, i] = facing * (1 - z * nearness / factors[2])
