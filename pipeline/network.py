"""Runs the small rectified networks that ship as plain arrays."""

from itertools import count, takewhile
from typing import Any

import numpy as np
from numba import float32, int64

from nasion.pipeline.arrays import Floats
from nasion.pipeline.compiled import kernel, reads, writes


class Network:
    """Layer i is `<name>.<i>.weight` and `.bias`. A weight (k, k, in, out) is a convolution and has a `.stride`."""

    def __init__(self, arrays: dict[str, Any], name: str) -> None:
        layers = takewhile(lambda layer: f"{layer}.weight" in arrays, (f"{name}.{i}" for i in count()))
        self._layers = [
            (arrays[f"{layer}.weight"], arrays[f"{layer}.bias"], int(arrays.get(f"{layer}.stride", 0)))
            for layer in layers
        ]

    def __call__(self, batch: Floats) -> Floats:
        """(n, inputs) or (n, side, side, channels) to (n, outputs)."""
        for index, (weight, bias, stride) in enumerate(self._layers):
            if index:
                np.maximum(batch, 0, out=batch)
            matrix = weight.reshape(-1, len(bias))
            shape: tuple[int, ...] = (len(batch),)
            if stride:
                side = (batch.shape[1] + 2 - len(weight)) // stride + 1
                shape += (side, side)
                windows = np.empty((*shape, len(matrix)), np.float32)
                _unfold(batch.reshape(*batch.shape[:2], batch.shape[2] * batch.shape[3]), len(weight), stride, windows)
                batch = windows
            batch = (batch.reshape(-1, len(matrix)) @ matrix).reshape(*shape, len(bias))
            batch += bias
        return batch


@kernel(reads(float32, 3), int64, int64, writes(float32, 4))
def _unfold(images: Floats, size: int, stride: int, windows: Floats) -> None:
    """Lays out each window of the images (n, rows, columns × channels), padded by one, as a row."""
    run = windows.shape[3] // size
    channels, width = run // size, images.shape[2]
    for i in range(len(images)):
        for row in range(windows.shape[1]):
            for column in range(windows.shape[2]):
                window, start = windows[i, row, column], (column * stride - 1) * channels
                for line in range(size):
                    y, first, last = row * stride - 1 + line, max(-start, 0), min(width - start, run)
                    if not 0 <= y < images.shape[1]:
                        first = last = y = 0
                    source = images[i, y]
                    for k in range(first):
                        window[line * run + k] = 0
                    for k in range(first, last):
                        window[np.uint64(line * run + k)] = source[np.uint64(start + k)]
                    for k in range(last, run):
                        window[line * run + k] = 0
