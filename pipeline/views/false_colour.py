"""Telling a photograph from a rendering of depth in false colours, which viewers save under much the same names."""

import numpy as np

from nasion.pipeline.support.arrays import Floats, Ints

_SAMPLES = 2000
# Points at one depth differ in colour by less than this share of what any two points do, if the colour shows depth.
_MOST_SPREAD = 0.2


def is_false_colour(depth_mm: Floats, pixels: Ints) -> bool:
    """Whether a picture's colours follow from the depths alone. It shows the depth image's view, at any size."""
    return colour_spread(depth_mm, pixels) < _MOST_SPREAD


def colour_spread(depth_mm: Floats, pixels: Ints) -> float:
    """How much points at the same depth differ in colour, as a share of how much any two points do."""
    steps = np.arange(_SAMPLES)
    down, across = (steps * 0.7548776662) % 1, (steps * 0.5698402910) % 1
    rows, columns = (down * depth_mm.shape[0]).astype(int), (across * depth_mm.shape[1]).astype(int)
    depths = depth_mm[rows, columns]
    # The sample is in no spatial order, so equal depths that the sort puts together come from all over the image.
    order = np.argsort(depths, kind="stable")[np.count_nonzero(depths == 0) :]
    if len(order) < 100:
        return 1.0
    picture_rows = ((rows[order] + 0.5) * (pixels.shape[0] / depth_mm.shape[0])).astype(int)
    picture_columns = ((columns[order] + 0.5) * (pixels.shape[1] / depth_mm.shape[1])).astype(int)
    colours = pixels[picture_rows, picture_columns].reshape(len(order), -1).astype(np.float32)
    # A plain wall has one colour at one depth in a photograph too, so the nearest part must follow the depth as well.
    nearest = colours[: len(colours) // 4]
    half = len(colours) // 2
    between_any = np.abs(colours[:half] - colours[half : 2 * half]).sum(axis=1).mean()
    at_one_depth = max(np.quantile(np.abs(np.diff(part, axis=0)).sum(axis=1), 0.75) for part in (colours, nearest))
    return float(at_one_depth / between_any) if between_any else 1.0
