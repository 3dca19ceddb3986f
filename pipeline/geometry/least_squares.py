"""Small weighted least-squares problems. numpy's own solver spends longer on its checks than on these systems."""

import numpy as np
from numba import float64

from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import kernel, reads, writes
from nasion.pipeline.support.products import weighted_products

_NEGLIGIBLE_WEIGHT = 1e-3


def normal_equations(
    basis: Floats, columns: int, values: Floats, weights: Floats, extra: Floats | None = None
) -> Floats:
    """The symmetric matrix of a fit's normal equations, whose last row and column are their right-hand side.

    The unknowns are the `extra` columns, then the first `columns` of `basis`. Points of negligible weight are left out.
    """
    extra = np.empty((len(basis), 0), np.float32) if extra is None else extra
    if not (len(basis) == len(values) == len(weights) == len(extra) and 0 <= columns <= basis.shape[1]):
        raise ValueError("a basis, its values and their weights differ in size")
    equations = np.empty((extra.shape[1] + columns + 1,) * 2)
    weighted_products(extra, basis, values, weights, _NEGLIGIBLE_WEIGHT, equations)
    return equations


def updated(current: Floats, equations: Floats, precisions: Floats) -> Floats:
    """The unknowns after one Gauss-Newton step from `current`, under a prior centred on 0 with these precisions."""
    if not len(current) == len(precisions) == len(equations) - 1:
        raise ValueError("the unknowns, their prior and the equations differ in size")
    step = np.empty(len(current))
    _solve(equations, precisions, current, np.empty((len(current), len(current))), step)
    return current + step


def integrated_out(equations: Floats, precisions: Floats) -> tuple[Floats, float]:
    """The equations that are left when the first unknowns, whose prior has these precisions, are integrated out.

    Only the lower triangle of the result is filled in. With it comes the log determinant of those unknowns' posterior
    precision.
    """
    count = len(precisions)
    if not count < len(equations) == equations.shape[1]:
        raise ValueError("the prior and the equations differ in size")
    system = np.array(equations, float, order="C")
    log_determinant = _eliminate(system, precisions)
    return system[count:, count:], log_determinant


@kernel(writes(float64, 2), reads(float64), fastmath=True)
def _eliminate(system: Floats, precisions: Floats) -> float:
    """Gaussian elimination on the lower triangle of a symmetric system."""
    size = len(system)
    pivot_column = np.empty(size)
    log_determinant = 0.0
    for unknown in range(len(precisions)):
        pivot = max(system[unknown, unknown], 0.0) + precisions[unknown]
        log_determinant += np.log(pivot)
        first = unknown + 1
        for row in range(first, size):
            pivot_column[row] = system[row, unknown]
        for row in range(first, size):
            share = pivot_column[row] / pivot
            for step in range(row + 1 - first):
                system[np.uint64(row), np.uint64(first + step)] -= share * pivot_column[np.uint64(first + step)]
    return log_determinant


@kernel(reads(float64, 2), reads(float64), reads(float64), writes(float64, 2), writes(float64), fastmath=True)
def _solve(products: Floats, precisions: Floats, current: Floats, factor: Floats, step: Floats) -> None:
    """Solves the normal equations by Cholesky's method. The last row of `products` is their right-hand side."""
    size = len(step)
    for row in range(size):
        for column in range(row + 1):
            total = products[row, column]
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
