"""The matrix products that most time goes into: networks' layers, normal equations and quadratic forms.

Matrices this small spend most of their time in copies and calls when they go through BLAS. Here the inputs are read
in place and summed in vector registers, which `python -m benchmarks.networks` shows to be faster.
"""

from typing import Any, cast

import numpy as np
from llvmlite import binding, ir
from numba import float32, float64, int64, void
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.lib.stride_tricks import as_strided

from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes

# The sums of this many places and output channels are held in registers together. AVX-512 has room for twice as many.
_PLACES = 12 if binding.get_host_cpu_features().get("avx512f") else 6
LANES = 16
# This many places' windows, or a fit's equations, stay in the first-level cache while every panel passes over them.
_BLOCK = 48
_EQUATIONS_AT_ONCE = 72
_NO_FLOOR = np.finfo(np.float32).min
_FUSE = ["contract"]


# numba leaves the first parameter out of calls, which its type hints do not.
@cast(Any, intrinsic)
def _sum_tile(_: Any, arrays: Any, numbers: Any, floor: Any) -> Any:
    """For `_PLACES` rows of `places` from `first`: the window times one panel, plus bias, raised to `floor`.

    A window is `lines` runs of `run` inputs, `line_step` apart. The panel's rows start at `first_weight`, and lie
    `weight_step` apart.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        given = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        images, places, panels, bias, outputs = (context.make_array(t)(context, builder, v).data for t, v in given)
        first, panel, lines, run, line_step, first_weight, weight_step = cgutils.unpack_tuple(builder, values[1])
        vector, index = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64)

        def lanes(array: Any, number: Any) -> Any:
            return builder.gep(builder.bitcast(array, vector.as_pointer()), [number])

        def in_every_lane(value: Any) -> Any:
            one = builder.insert_element(vector(None), value, index(0))
            return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))

        tile = builder.gep(places, [builder.mul(first, index(2))])
        offsets = [builder.load(builder.gep(tile, [index(i)])) for i in range(2 * _PLACES)]
        totals = [cgutils.alloca_once_value(builder, builder.load(lanes(bias, panel), align=4)) for _ in offsets[::2]]
        with cgutils.for_range(builder, lines) as line, cgutils.for_range(builder, run) as along:
            row = builder.add(builder.mul(line.index, run), along.index)
            row_start = builder.gep(panels, [builder.add(first_weight, builder.mul(row, weight_step))])
            weights = builder.load(lanes(row_start, index(0)), align=4)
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
def convolve(
    images: Floats, panels: Floats, bias: Floats, size: int, stride: int, frame: int, floor: float, outputs: Floats
) -> None:
    """Fills `outputs`, inside a border of `frame` cells, with one layer's sums, none of them below `floor`."""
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
                window = size, size * channels, width * channels
                _sum_tile(arrays, (first, panel, *window, panel * panels.shape[1] * LANES, LANES), floor)


@kernel(reads(float32, 2), reads(float32, 2), reads(float32), reads(float32), float32, writes(float64, 2))
def weighted_products(
    extra: Floats, basis: Floats, values: Floats, weights: Floats, least_weight: float, products: Floats
) -> None:
    """Fills `products` with Aᵀ W A over the rows whose weight exceeds `least_weight`.

    A row of A is that row of `extra`, as many of the first columns of `basis` as there is room for, and the value.
    """
    size, extras = len(products), extra.shape[1]
    # The tiles overhang the matrix, so there is room for them.
    width = (size + _PLACES + LANES - 1) // LANES * LANES
    rows = np.zeros((_EQUATIONS_AT_ONCE, width), np.float32)
    sums = np.empty((width, width), np.float32)
    places: Ints = np.empty((width, 2), np.int64)
    for column in range(width):
        places[column, 0], places[column, 1] = column, column * width
    arrays = rows, places, rows, np.zeros(width, np.float32), sums
    products[:] = 0
    used = 0
    for i in range(len(basis)):
        if weights[i] > least_weight:
            root = np.sqrt(weights[i])
            # Unsigned indices spare numba's test for negative ones.
            for column in range(extras):
                rows[np.uint64(used), column] = root * extra[i, column]
            for column in range(size - 1 - extras):
                rows[np.uint64(used), np.uint64(extras + column)] = root * basis[i, column]
            rows[used, size - 1] = root * values[i]
            used += 1
        if used == _EQUATIONS_AT_ONCE or i == len(basis) - 1:
            # The product is symmetric, so only the tiles that reach its lower triangle are summed.
            for first in range(0, size, _PLACES):
                for panel in range((min(first + _PLACES, size) + LANES - 1) // LANES):
                    _sum_tile(arrays, (first, panel, used, 1, width, panel * LANES, width), _NO_FLOOR)
            for row in range(size):
                for column in range(row + 1):
                    products[row, column] += sums[row, column]
            used = 0
    for row in range(size):
        for column in range(row):
            products[column, row] = products[row, column]


def quadratic_forms(rows: Floats, matrix: Floats, linear: Floats) -> Floats:
    """xᵀ `matrix` x + `linear` · x for each row x, which may be a few columns of a much wider table."""
    size = len(linear)
    if size % LANES or matrix.shape != (size, size) or rows.shape[1:] != (size,):
        raise ValueError(f"the rows, the matrix and the vector need one size, which is a multiple of {LANES}")
    if rows.dtype != np.float32 or rows.strides[1] != rows.itemsize or rows.strides[0] <= 0:
        rows = np.ascontiguousarray(rows, np.float32)
    # The kernel gets the rows with whatever lies between them, since it is only vectorised over a plain array.
    step = rows.strides[0] // rows.itemsize
    span = (len(rows) - 1) * step + size if len(rows) else 0
    table = as_strided(rows, (span,), (rows.itemsize,), writeable=False)
    triangle = (np.triu(matrix) + np.triu(matrix.T, 1)).astype(np.float32, order="C")
    values = np.empty(len(rows), np.float32)
    _quadratic_forms(table, step, triangle, linear.astype(np.float32), values)
    return values


@cast(Any, intrinsic)
def _prefetch(_: Any, address: Any) -> Any:
    """Start loading an address into the cache. An address beyond the array does no harm."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        pointer, number = cgutils.voidptr_t, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level, as data.
        builder.call(prefetch, [builder.inttoptr(values[0], pointer), number(0), number(3), number(1)])

    return void(int64), generate


@kernel(reads(float32), int64, reads(float32, 2), reads(float32), writes(float32), fastmath=True)
def _quadratic_forms(table: Floats, step: int, triangle: Floats, linear: Floats, values: Floats) -> None:
    size = len(linear)
    sums = np.empty((_PLACES, size), np.float32)
    places: Ints = np.empty((_PLACES, 2), np.int64)
    arrays = table, places, triangle, linear, sums
    for first in range(0, len(values), _PLACES):
        for place in range(_PLACES):
            places[place, 0], places[place, 1] = min(first + place, len(values) - 1) * step, place * size
            # The processor does not foresee rows that lie pages apart.
            for column in range(0, size + LANES, LANES):
                _prefetch(np.int64(table.ctypes.data) + ((first + place + _PLACES) * step + column) * table.itemsize)
        for panel in range(size // LANES):
            _sum_tile(arrays, (0, panel, 1, (panel + 1) * LANES, 0, panel * LANES, size), _NO_FLOOR)
        for place in range(min(_PLACES, len(values) - first)):
            total = np.float32(0)
            for column in range(size):
                total += sums[place, column] * table[np.uint64((first + place) * step + column)]
            values[first + place] = total
