"""Small weighted least-squares problems. numpy's own solver spends longer on its checks than on these systems."""

import numpy as np
from numba import float32, float64

from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import kernel, reads, writes

_NEGLIGIBLE_WEIGHT = 1e-3


def weighted_rows(basis: Floats, columns: int, values: Floats, weights: Floats, extra: Floats | None = None) -> Floats:
    """The equations of a fit, one row for each point whose weight is not negligible.

    A row is the point's `extra` columns, the first `columns` of `basis` and its value, times the root of its weight.
    """
    extra = np.empty((len(basis), 0), np.float32) if extra is None else extra
    if not (len(basis) == len(values) == len(weights) == len(extra) and columns <= basis.shape[1]):
        raise ValueError("a basis, its values and their weights differ in size")
    rows = np.empty((len(basis), extra.shape[1] + columns + 1), np.float32)
    return rows[: _fill_rows(extra, basis, values, weights, rows)]


def updated(current: Floats, rows: Floats, precisions: Floats) -> Floats:
    """The unknowns after one Gauss-Newton step from `current`, under a prior centred on 0 with these precisions."""
    if not len(current) == len(precisions) == rows.shape[1] - 1:
        raise ValueError("the unknowns, their prior and the equations differ in size")
    step = np.empty(len(current))
    _solve(rows.T @ rows, precisions, current, np.empty((len(current), len(current))), step)
    return current + step


@kernel(reads(float32, 2), reads(float32, 2), reads(float32), reads(float32), writes(float32, 2))
def _fill_rows(extra: Floats, basis: Floats, values: Floats, weights: Floats, rows: Floats) -> int:
    count = 0
    first = extra.shape[1]
    last = rows.shape[1] - 1
    for i in range(len(basis)):
        if weights[i] > _NEGLIGIBLE_WEIGHT:
            root = np.sqrt(weights[i])
            for column in range(first):
                rows[np.uint64(count), column] = root * extra[i, column]
            for column in range(last - first):
                rows[np.uint64(count), np.uint64(first + column)] = root * basis[i, column]
            rows[count, last] = root * values[i]
            count += 1
    return count


@kernel(reads(float32, 2), reads(float64), reads(float64), writes(float64, 2), writes(float64), fastmath=True)
def _solve(products: Floats, precisions: Floats, current: Floats, factor: Floats, step: Floats) -> None:
    """Solves the normal equations by Cholesky's method. The last row of `products` is their right-hand side."""
    size = len(step)
    for row in range(size):
        for column in range(row + 1):
            total = np.float64(products[row, column])
            for k in range(column):
                total -= factor[row, k] * factor[column, k]
            # The diagonal is kept as its reciprocal. Rounding may leave `total` just below 0 there.
            if column < row:
                factor[row, column] = total * factor[column, column]
            else:
                factor[row, row] = 1 / np.sqrt(max(total, 0.0) + precisions[row])
        total = products[size, row] - precisions[row] * current[row]
        for k in range(row):
            total -= factor[row, k] * step[k]
        step[row] = total * factor[row, row]
    for row in range(size - 1, -1, -1):
        solved = step[row] * factor[row, row]
        step[row] = solved
        for k in range(row):
            step[k] -= factor[row, k] * solved
