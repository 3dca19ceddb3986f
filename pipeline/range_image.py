"""A depth for each pixel of a pinhole camera: the form in which faces are searched for."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import Picture
from nasion.pipeline.support.arrays import Floats, Ints, transformed
from nasion.pipeline.support.notebook import ShownAsPicture
from nasion.pipeline.support.open3d_loader import open3d_geometry


@dataclass(frozen=True, repr=False)
class RangeImage(ShownAsPicture):
    """A depth image with its camera.

    `depth_mm` is (rows, columns), and 0 where nothing was measured. It is kept as float32; NaN and negatives become 0.
    `transform` is the rigid 4 × 4 from camera axes to the axes of whatever holds the image: a scan's or a face's.
    `picture` is the colour or infrared picture taken with it. `warnings` are doubts about how its file was read.
    `scale_is_guessed` says that nothing stated the size of a depth step.
    """

    depth_mm: Floats
    camera: Camera
    transform: Floats = field(default_factory=lambda: np.eye(4))
    picture: Picture | None = None
    warnings: tuple[str, ...] = ()
    scale_is_guessed: bool = False

    def __post_init__(self) -> None:
        depth = np.ascontiguousarray(self.depth_mm, np.float32)
        if depth.ndim != 2:
            raise NasionError(f"a depth image has rows and columns, but this one has the shape {depth.shape}")
        if not (depth.min(initial=0) >= 0 and depth.max(initial=0) < np.inf):
            depth = np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))
        object.__setattr__(self, "depth_mm", depth)

    def __repr__(self) -> str:
        rows, columns = self.depth_mm.shape
        measured = np.count_nonzero(self.depth_mm) / max(self.depth_mm.size, 1)
        picture = f", with its {self.picture.kind} picture" if self.picture else ""
        return f"RangeImage({columns} × {rows}, {measured:.0%} measured{picture})"

    def to_open3d(self) -> Any:
        """The measured points as an Open3D `TriangleMesh`, with neighbouring pixels joined."""
        return open3d_geometry(self.points(), self.triangles())

    def camera_grid(self) -> Floats:
        """Every pixel as a point in camera axes, (rows, columns, 3); the origin where nothing was measured."""
        rows, columns = self.depth_mm.shape
        across = (np.arange(columns, dtype=np.float32) - np.float32(self.camera.cx)) / np.float32(self.camera.fx)
        down = (np.arange(rows, dtype=np.float32) - np.float32(self.camera.cy)) / np.float32(self.camera.fy)
        return np.stack([across * self.depth_mm, down[:, None] * self.depth_mm, self.depth_mm], axis=-1)

    def points(self) -> Floats:
        """The measured points (n, 3) in the holder's axes, row by row."""
        return transformed(self.camera_grid()[self.depth_mm > 0], self.transform)

    def quads(self, longest_step_mm: float = 15.0) -> Ints:
        """Neighbouring pixels (m, 4) as rows of `points()`, counter-clockwise from the camera, never across a jump."""
        depth = self.depth_mm
        number = np.cumsum(depth > 0, dtype=np.int32).reshape(depth.shape) - 1
        corners = [np.s_[:-1, :-1], np.s_[1:, :-1], np.s_[1:, 1:], np.s_[:-1, 1:]]
        depths = np.stack([depth[corner] for corner in corners])
        joined = (depths.min(axis=0) > 0) & (np.ptp(depths, axis=0) <= longest_step_mm)
        return np.stack([number[corner][joined] for corner in corners], axis=1)

    def triangles(self, longest_step_mm: float = 15.0) -> Ints:
        """The surface as triangles (2m, 3): each of the `quads()`, cut in two."""
        return self.quads(longest_step_mm)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

    def window(self, centre: Floats, radius_mm: float) -> "RangeImage":
        """A copy of the pixels around a point given in camera axes."""
        column, row = self.camera.project(centre)
        across, down = radius_mm * self.camera.fx / centre[2], radius_mm * self.camera.fy / centre[2]
        left, top = max(int(column - across), 0), max(int(row - down), 0)
        depth = self.depth_mm[top : max(int(row + down) + 1, 0), left : max(int(column + across) + 1, 0)].copy()
        camera = replace(self.camera, cx=self.camera.cx - left, cy=self.camera.cy - top)
        return RangeImage(depth, camera, self.transform)
