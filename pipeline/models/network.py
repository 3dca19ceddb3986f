"""Runs the small rectified networks that ship as plain arrays."""

from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.products import LANES, convolve


class _Layer(NamedTuple):
    """One layer, with its weights in `panels` (outputs / lanes, inputs, lanes).

    A dense layer has a stride of 0, and runs as a convolution whose window is its whole input.
    """

    panels: Floats
    bias: Floats
    size: int
    stride: int


class Network:
    """One network of a shipped model.

    Layer i is the arrays `<name>.<i>.weight` and `.bias`. A weight (k, k, in, out) is a convolution, with a `.stride`.
    """

    def __init__(self, arrays: dict[str, Any], name: str) -> None:
        self._layers: list[_Layer] = []
        for layer in takewhile(lambda layer: f"{layer}.weight" in arrays, (f"{name}.{i}" for i in count())):
            weight, bias = arrays[f"{layer}.weight"], arrays[f"{layer}.bias"]
            spare = -len(bias) % LANES
            if weight.ndim == 4 and self._layers:
                weight = np.pad(weight, [(0, 0), (0, 0), (0, -weight.shape[2] % LANES), (0, 0)])
            matrix = np.pad(weight.reshape(-1, len(bias)), [(0, 0), (0, spare)])
            panels = np.ascontiguousarray(matrix.reshape(len(matrix), -1, LANES).swapaxes(0, 1))
            size, stride = (len(weight), int(arrays[f"{layer}.stride"])) if weight.ndim == 4 else (1, 0)
            self._layers.append(_Layer(panels, np.pad(bias, (0, spare)), size, stride))
            self._outputs = len(bias)

    def __call__(self, batch: Floats) -> Floats:
        """Run it on rows (n, inputs), or on images (n, side + 2, side + 2, channels) with a border of zeros."""
        for layer, following in zip(self._layers, [*self._layers[1:], None], strict=True):
            if not layer.stride:
                batch = batch.reshape(len(batch), 1, 1, layer.panels.shape[1])
            if layer.size**2 * batch.shape[3] != layer.panels.shape[1] or batch.shape[1] != batch.shape[2]:
                raise ValueError(f"a layer of {layer.panels.shape[1]} inputs cannot take {batch.shape}")
            frame = int(bool(following and following.stride))
            side = (batch.shape[1] - layer.size) // (layer.stride or 1) + 1 + 2 * frame
            outputs = (np.zeros if frame else np.empty)((len(batch), side, side, len(layer.bias)), np.float32)
            convolve(batch, *layer, frame, 0.0 if following else -np.inf, outputs)
            batch = outputs
        return batch[..., : self._outputs] if self._layers[-1].stride else batch[:, 0, 0, : self._outputs]
