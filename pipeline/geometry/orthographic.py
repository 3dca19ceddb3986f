"""A mesh seen straight down its z axis, on a grid of fixed size in millimetres."""

from dataclasses import dataclass

import numpy as np

from nasion.pipeline.camera import Camera
from nasion.pipeline.geometry.zbuffer import draw_triangles
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints, rigid

# From this far a pinhole camera is orthographic to a tenth of a millimetre, and float32 still resolves a hundredth.
_FAR_MM = 50_000.0


@dataclass(frozen=True)
class Grid:
    """Square pixels, with x to the right and y up. `left_mm` and `top_mm` are the centre of the first pixel."""

    left_mm: float
    top_mm: float
    columns: int
    rows: int
    pitch_mm: float

    def positions_mm(self) -> tuple[Floats, Floats]:
        """x and y of every pixel, each (rows, columns)."""
        rows, columns = np.indices((self.rows, self.columns))
        return self.left_mm + columns * self.pitch_mm, self.top_mm - rows * self.pitch_mm

    def heights_mm(self, points: Floats, triangles: Ints) -> Floats:
        """The z of the highest triangle at each pixel (rows, columns), or NaN where there is none."""
        depth = np.zeros((self.rows, self.columns), np.float32)
        draw_triangles(depth, self._camera(), points * (1, -1, -1) + (0, 0, _FAR_MM), triangles)
        return np.where(depth > 0, np.float32(_FAR_MM) - depth, np.float32(np.nan))

    def range_image(self, heights_mm: Floats) -> RangeImage:
        """Heights (rows, columns) as the depth image of a distant camera, held in the mesh's axes."""
        return RangeImage(_FAR_MM - heights_mm, self._camera(), rigid(np.diag([1.0, -1.0, -1.0]), (0, 0, _FAR_MM)))

    def _camera(self) -> Camera:
        focal_px = _FAR_MM / self.pitch_mm
        return Camera(focal_px, focal_px, -self.left_mm / self.pitch_mm, self.top_mm / self.pitch_mm)
