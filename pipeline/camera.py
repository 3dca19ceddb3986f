"""The pinhole camera of a depth image or a picture."""

from dataclasses import dataclass

import numpy as np

from nasion.pipeline.support.arrays import Floats


@dataclass(frozen=True)
class Camera:
    """Pinhole intrinsics in pixels. Camera axes are x right, y down, z forward."""

    fx: float
    fy: float
    cx: float
    cy: float

    def as_array(self) -> Floats:
        """fx, fy, cx and cy, as kernels take them."""
        return np.array([self.fx, self.fy, self.cx, self.cy], np.float64)

    def project(self, points: Floats) -> Floats:
        """Points (..., 3) in camera axes to (..., 2) column and row."""
        return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)

    def resized(self, across: float, down: float) -> "Camera":
        """The camera of the same view with `across` times the columns and `down` times the rows."""
        return Camera(self.fx * across, self.fy * down, (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5)
