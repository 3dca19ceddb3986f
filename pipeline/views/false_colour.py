"""Telling a photograph from a rendering of depth in false colours, which viewers save under much the same names."""

import numpy as np

from nasion.pipeline.support.arrays import Floats, Ints

_SAMPLES = 4096
_SAMPLES_PER_BAND = 96
# In a rendering, points at one depth differ by no more than JPEG's noise, in levels out of 255.
_MOST_LEVELS = 6
# They also differ by a small share of what any two points do, which is not so in a dark photograph.
_MOST_SHARE = 0.25
# JPEG's noise is greater among rainbow colours, but no photograph of a person is this saturated at every depth.
_RAINBOW_SATURATION = 100


def is_false_colour(depth_mm: Floats, pixels: Ints) -> bool:
    """Whether a picture's colours follow from the depths alone. It shows the depth image's view, at any size."""
    steps = np.arange(_SAMPLES)
    rows = (steps * 0.7548776662 % 1 * depth_mm.shape[0]).astype(int)
    columns = (steps * 0.5698402910 % 1 * depth_mm.shape[1]).astype(int)
    depths = depth_mm[rows, columns]
    # The sample is in no spatial order, so equal depths that the sort puts together come from all over the image.
    order = np.argsort(depths, kind="stable")[np.count_nonzero(depths == 0) :]
    if not (bands := (len(order) - 1) // _SAMPLES_PER_BAND):
        return False
    picture_rows = ((rows[order] + 0.5) * (pixels.shape[0] / depth_mm.shape[0])).astype(int)
    picture_columns = ((columns[order] + 0.5) * (pixels.shape[1] / depth_mm.shape[1])).astype(int)
    colours = pixels[picture_rows, picture_columns].reshape(len(order), -1).astype(np.float32)
    colours *= 255 / max(colours.max(), 255)
    half = len(colours) // 2
    between_any = np.abs(colours[:half] - colours[half : 2 * half]).mean()
    # A plain wall has one colour at one depth in a photograph too, so every band of depths must pass.
    at_one_depth = _band_medians(np.abs(np.diff(colours, axis=0)).mean(axis=1), bands)
    if _band_medians(np.ptp(colours, axis=1), bands).min() > _RAINBOW_SATURATION:
        return bool(np.median(at_one_depth) < _MOST_SHARE * between_any)
    return bool(at_one_depth.max() < min(_MOST_LEVELS, _MOST_SHARE * between_any))


def _band_medians(values: Floats, bands: int) -> Floats:
    return np.sort(values[: bands * _SAMPLES_PER_BAND].reshape(bands, -1), axis=1)[:, _SAMPLES_PER_BAND // 2]
