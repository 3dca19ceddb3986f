"""Runs the small rectified networks that ship as plain arrays.

Layers this small spend most of their time in copies and calls when they go through BLAS. Here a convolution reads its
windows in place and sums them in vector registers, which `python -m benchmarks.networks` shows to be faster.
"""

from itertools import count, takewhile
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import binding, ir
from numba import float32, int64, void
from numba.core import cgutils
from numba.extending import intrinsic

from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes

# The sums of this many places and output channels are held in registers together. AVX-512 has room for twice as many.
_PLACES = 12 if binding.get_host_cpu_features().get("avx512f") else 6
_LANES = 16
# This many places' windows stay in the first-level cache while every panel passes over them.
_BLOCK = 48
_FUSE = ["contract"]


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
            spare = -len(bias) % _LANES
            if weight.ndim == 4 and self._layers:
                weight = np.pad(weight, [(0, 0), (0, 0), (0, -weight.shape[2] % _LANES), (0, 0)])
            matrix = np.pad(weight.reshape(-1, len(bias)), [(0, 0), (0, spare)])
            panels = np.ascontiguousarray(matrix.reshape(len(matrix), -1, _LANES).swapaxes(0, 1))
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
            outputs = np.zeros((len(batch), side, side, len(layer.bias)), np.float32)
            _convolve(batch, *layer, frame, 0.0 if following else -np.inf, outputs)
            batch = outputs
        return batch[..., : self._outputs] if self._layers[-1].stride else batch[:, 0, 0, : self._outputs]


# numba leaves the first parameter out of calls, which its type hints do not.
@cast(Any, intrinsic)
def _sum_tile(_: Any, arrays: Any, numbers: Any, floor: Any) -> Any:
    """For `_PLACES` rows of `places` from `first`: the window times one panel, plus bias, raised to `floor`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        given = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        images, places, panels, bias, outputs = (context.make_array(t)(context, builder, v).data for t, v in given)
        first, panel, lines, run, line_step = cgutils.unpack_tuple(builder, values[1])
        vector, index = ir.VectorType(ir.FloatType(), _LANES), ir.IntType(64)

        def lanes(array: Any, number: Any) -> Any:
            return builder.gep(builder.bitcast(array, vector.as_pointer()), [number])

        def in_every_lane(value: Any) -> Any:
            one = builder.insert_element(vector(None), value, index(0))
            return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None))

        tile = builder.gep(places, [builder.mul(first, index(2))])
        offsets = [builder.load(builder.gep(tile, [index(i)])) for i in range(2 * _PLACES)]
        totals = [cgutils.alloca_once_value(builder, builder.load(lanes(bias, panel), align=4)) for _ in offsets[::2]]
        with cgutils.for_range(builder, lines) as line, cgutils.for_range(builder, run) as along:
            row = builder.add(builder.mul(builder.add(builder.mul(panel, lines), line.index), run), along.index)
            weights = builder.load(lanes(panels, row), align=4)
            inputs = builder.gep(images, [builder.add(builder.mul(line.index, line_step), along.index)])
            for start, total in zip(offsets[::2], totals, strict=True):
                product = builder.fmul(in_every_lane(builder.load(builder.gep(inputs, [start]))), weights, flags=_FUSE)
                builder.store(builder.fadd(builder.load(total), product, flags=_FUSE), total)
        for end, total in zip(offsets[1::2], map(builder.load, totals), strict=True):
            least = in_every_lane(values[2])
            raised = builder.select(builder.fcmp_ordered(">", total, least), total, least)
            builder.store(raised, lanes(builder.gep(outputs, [end]), panel), align=4)

    return void(arrays, numbers, floor), generate


@kernel(reads(float32, 4), reads(float32, 3), reads(float32), int64, int64, int64, float32, writes(float32, 4))
def _convolve(
    images: Floats, panels: Floats, bias: Floats, size: int, stride: int, frame: int, floor: float, outputs: Floats
) -> None:
    width, channels, framed = images.shape[2], images.shape[3], outputs.shape[1]
    side = framed - 2 * frame
    # Where each window starts and its sums go. The last tile is filled up with repeats of the last place.
    places: Ints = np.empty((len(images) * side * side + _PLACES, 2), np.int64)
    used = 0
    for image in range(len(images)):
        for row in range(side):
            for column in range(side):
                places[used, 0] = ((image * width + row * stride) * width + column * stride) * channels
                places[used, 1] = ((image * framed + row + frame) * framed + column + frame) * len(bias)
                used += 1
    for spare in range(used, len(places)):
        places[spare, 0], places[spare, 1] = places[used - 1, 0], places[used - 1, 1]
    arrays = images, places, panels, bias, outputs
    for block in range(0, used, _BLOCK):
        for panel in range(len(panels)):
            for first in range(block, min(block + _BLOCK, used), _PLACES):
                _sum_tile(arrays, (first, panel, size, size * channels, width * channels), floor)
