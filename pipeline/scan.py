"""What a scanner delivers: a depth image, or points with or without triangles."""

from dataclasses import dataclass, field

import numpy as np

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Mesh:
    """`points` (n, 3) in millimetres, all finite, in the file's own axes. A cloud has no `triangles` (m, 3).

    `units` is what the file was written in, and `view` the way its scanner looked: see `conventions`.
    `warnings` are doubts about how the file was read. `scale_is_guessed` says that nothing stated its units.
    """

    points: Floats
    triangles: Ints = field(default_factory=lambda: np.empty((0, 3), np.int32))
    units: str = "mm"
    view: str = "auto"
    warnings: tuple[str, ...] = ()
    scale_is_guessed: bool = False


Scan = Mesh | RangeImage
