"""Bends the face model onto a range image: projective point-to-plane fitting of pose, identity and expression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32, float64

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

POSE = 6
_NEGLIGIBLE_WEIGHT = 1e-3
# A point turned further from the scanner than this cosine is not looked up.
STEEPEST_COSINE = 0.25
# The pose may move this far in one step before its damping tells: radians, then millimetres.
_POSE_DAMPING = np.array([0.3, 0.3, 0.3, 20, 20, 20]) ** -2.0


@dataclass(frozen=True)
class Fit:
    """`to_camera` takes model axes to camera axes. The other arrays have a value for each model point.

    `offsets_mm` is how far the scan lies outside the model, NaN where it has nothing. `cosines` is how squarely
    the point faces the scanner.
    """

    to_camera: Floats
    coefficients: Floats
    offsets_mm: Floats
    cosines: Floats

    def towards_scanner(self) -> list[float]:
        """The unit vector from the face to the scanner, in model axes: left, up and forward."""
        tip = self.to_camera[:3, 3]
        return (-tip @ self.to_camera[:3, :3] / np.linalg.norm(tip)).tolist()


class FaceModel:
    """`points` and `normals` (n, 3), `modes` (k, n, 3) for standard normal weights, and each point's `trust` (n,)."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self.points, self.normals, self.trust = arrays["points"], arrays["normals"], arrays["trust"]
        self._modes = arrays["modes"].reshape(len(arrays["modes"]), -1)
        # The mean face's normals stand in for everyone's, which keeps this constant.
        along_normals = np.einsum("knd,nd->nk", arrays["modes"], self.normals)
        self.jacobian = np.ascontiguousarray(np.c_[np.cross(self.points, self.normals), self.normals, along_normals])
        self.prior = np.r_[_POSE_DAMPING, np.ones(len(self._modes))]

    def observe(self, image: RangeImage, to_camera: Floats, coefficients: Floats, spread_mm: float = 0) -> Fit:
        """Compare the image, averaged over `spread_mm`, with a pose and the shape of the first few modes."""
        shape = (coefficients.astype(np.float32) @ self._modes[: len(coefficients)]).reshape(-1, 3)
        shape += self.points
        found = np.empty((2, len(shape)), np.float32)
        _look_up(image.depth_mm, image.camera.as_array(), float(spread_mm), to_camera, shape, self.normals, found)
        return Fit(to_camera, coefficients, *found)

    def weights(self, fit: Fit, noise_mm: float, outlier_mm: float) -> Floats:
        """Each point's precision, fading out past `outlier_mm`, and sooner where the scan is seen aslant."""
        slant = np.maximum(fit.cosines, np.float32(STEEPEST_COSINE))
        inlier = 1 / (1 + np.square(fit.offsets_mm / (np.float32(outlier_mm) * np.sqrt(slant))))
        return np.fmax(self.trust * slant * np.square(inlier / np.float32(noise_mm)), 0)

    def step(self, image: RangeImage, fit: Fit, weights: Floats, modes: int, spread_mm: float = 0) -> Fit:
        """One Gauss-Newton step on the pose and the first `modes` modes."""
        unknowns = POSE + modes
        rows = weighted_rows(self.jacobian, unknowns, fit.offsets_mm, weights)
        gram = (rows.T @ rows).astype(np.float64)
        gram.reshape(-1)[: -1 : unknowns + 2] += self.prior[:unknowns]
        values = np.zeros(unknowns)
        values[POSE : POSE + len(fit.coefficients)] = fit.coefficients
        values += np.linalg.solve(gram[:-1, :-1], gram[-1, :-1] - values)
        return self.observe(image, fit.to_camera @ _small_move(values[:POSE]), values[POSE:], spread_mm)


def weighted_rows(basis: Floats, columns: int, values: Floats, weights: Floats) -> Floats:
    """The first `columns` of `basis`, then `values`, times the root of each weight that is worth a row."""
    if not (len(basis) == len(values) == len(weights) and columns <= basis.shape[1]):
        raise ValueError("a basis, its values and their weights differ in size")
    rows = np.empty((len(basis), columns + 1), np.float32)
    return rows[: _weigh(basis, values, weights, rows)]


@kernel(reads(float32, 2), reads(float32), reads(float32), writes(float32, 2))
def _weigh(basis: Floats, values: Floats, weights: Floats, rows: Floats) -> int:
    count, last = 0, rows.shape[1] - 1
    for i in range(len(basis)):
        if weights[i] > _NEGLIGIBLE_WEIGHT:
            root = np.sqrt(weights[i])
            for column in range(last):
                rows[np.uint64(count), column] = root * basis[i, column]
            rows[count, last] = root * values[i]
            count += 1
    return count


def _small_move(pose: Floats) -> Floats:
    """The rigid transform of a small turn (a rotation vector) and a shift."""
    x, y, z = (pose[:3] / 2).tolist()
    scale = 2 / (1 + x * x + y * y + z * z)
    return np.array(
        [
            [1 - scale * (y * y + z * z), scale * (x * y - z), scale * (x * z + y), pose[3]],
            [scale * (x * y + z), 1 - scale * (x * x + z * z), scale * (y * z - x), pose[4]],
            [scale * (x * z - y), scale * (y * z + x), 1 - scale * (x * x + y * y), pose[5]],
            [0, 0, 0, 1],
        ]
    )


@helper
def _between_pixels(depth: Floats, x: float, y: float) -> float:
    if 0 <= x < depth.shape[1] - 1 and 0 <= y < depth.shape[0] - 1:
        column, row = int(x), int(y)
        a, b, c, d = depth[row, column], depth[row, column + 1], depth[row + 1, column], depth[row + 1, column + 1]
        if min(a, b, c, d) > 0:
            top, bottom = a + (b - a) * (x - column), c + (d - c) * (x - column)
            return top + (bottom - top) * (y - row)
    return np.nan


@kernel(
    reads(float32, 2),
    reads(float64),
    float64,
    reads(float64, 2),
    reads(float32, 2),
    reads(float32, 2),
    writes(float32, 2),
)
def _look_up(
    depth: Floats, camera: Floats, spread_mm: float, move: Floats, points: Floats, normals: Floats, found: Floats
) -> None:
    """Fills the two rows of `found` with offsets and cosines."""
    p, n = np.empty(3), np.empty(3)
    for i in range(len(points)):
        for k in range(3):
            p[k] = move[k, 0] * points[i, 0] + move[k, 1] * points[i, 1] + move[k, 2] * points[i, 2] + move[k, 3]
            n[k] = move[k, 0] * normals[i, 0] + move[k, 1] * normals[i, 1] + move[k, 2] * normals[i, 2]
        facing = -(p[0] * n[0] + p[1] * n[1] + p[2] * n[2])
        found[0, i], found[1, i] = np.nan, facing / np.sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2])
        if found[1, i] > STEEPEST_COSINE and p[2] > 0:
            x, y = p[0] / p[2] * camera[0] + camera[2], p[1] / p[2] * camera[1] + camera[3]
            z = _between_pixels(depth, x, y)
            if spread_mm:
                reach, total, count = spread_mm * found[1, i] * camera[0] / p[2], z, 1
                # Opposite pairs, so that a slope cancels; none across a hole or an edge.
                for rise in -reach, reach:
                    pair = _between_pixels(depth, x + reach, y + rise) + _between_pixels(depth, x - reach, y - rise)
                    if abs(pair - 2 * z) < 12:
                        total, count = total + pair, count + 2
                z = total / count
            found[0, i] = facing * (1 - z / p[2])
