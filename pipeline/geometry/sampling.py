"""Reading an image between its pixels."""

import numpy as np
from numba import float32, uint8, uint16

from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes


def sampled(pixels: Ints, columns: Floats, rows: Floats) -> Ints:
    """A uint8 or uint16 image's values at some places, by bilinear interpolation.

    The result has the shape of `columns`, followed by the image's channels if it has any. A place beyond the image gets
    the value at its edge, and one that is NaN gets 0.
    """
    if not pixels.size or columns.shape != rows.shape:
        raise ValueError("the image is empty, or the places' columns and rows differ in shape")
    image = np.ascontiguousarray(pixels).reshape(*pixels.shape[:2], -1)
    values = np.zeros((columns.size, image.shape[2]), image.dtype)
    places = (np.ascontiguousarray(axis, np.float32).ravel() for axis in (columns, rows))
    (_sample_8_bits if image.dtype == np.uint8 else _sample_16_bits)(image, *places, values)
    return values.reshape(*columns.shape, *pixels.shape[2:])


def _sample(image: Ints, columns: Floats, rows: Floats, values: Ints) -> None:
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    for i in range(len(columns)):
        if np.isnan(columns[i]) or np.isnan(rows[i]):
            continue
        x = min(max(columns[i], 0), last_column)
        y = min(max(rows[i], 0), last_row)
        # Unsigned indices spare numba's test for negative ones.
        left, right = np.uint32(x), np.uint32(min(x + 1, last_column))
        top, bottom = np.uint32(y), np.uint32(min(y + 1, last_row))
        x -= left
        y -= top
        for channel in range(image.shape[2]):
            upper = image[top, left, channel] * (1 - x) + image[top, right, channel] * x
            lower = image[bottom, left, channel] * (1 - x) + image[bottom, right, channel] * x
            values[i, channel] = upper * (1 - y) + lower * y + 0.5


_sample_8_bits = kernel(reads(uint8, 3), reads(float32), reads(float32), writes(uint8, 2))(_sample)
_sample_16_bits = kernel(reads(uint16, 3), reads(float32), reads(float32), writes(uint16, 2))(_sample)
