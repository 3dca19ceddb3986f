import numpy as np
import pytest

from nasion.pipeline.geometry.least_squares import integrated_out, normal_equations, updated


@pytest.mark.parametrize("points", [0, 3, 200])
def test_a_step_solves_the_normal_equations_with_their_prior(points):
    rng = np.random.default_rng(points)
    basis, extra = rng.standard_normal((points, 12), np.float32), rng.standard_normal((points, 2), np.float32)
    values, weights = rng.standard_normal(points, np.float32), 0.1 + rng.random(points, np.float32)
    current, precisions = rng.normal(size=10), 0.5 + rng.random(10)
    columns = np.c_[extra, basis[:, :8]]
    normal = columns.T * weights @ columns + np.diag(precisions)
    expected = current + np.linalg.solve(normal, columns.T * weights @ values - precisions * current)
    equations = normal_equations(basis, 8, values, weights, extra)
    assert updated(current, equations, precisions) == pytest.approx(expected, abs=1e-4)


def test_points_without_a_weight_are_left_out():
    ones = np.ones((3, 1), np.float32)
    equations = normal_equations(ones, 1, np.float32([1, np.nan, 3]), np.float32([0, np.nan, 4]))
    assert equations.tolist() == [[4, 12], [12, 36]]


@pytest.mark.parametrize("points", [1, 71, 72, 73, 144, 500])
def test_the_equations_are_right_at_every_size_of_tile_and_block(points):
    rng = np.random.default_rng(points)
    basis, values = rng.standard_normal((points, 100), np.float32), rng.standard_normal(points, np.float32)
    weights = 0.1 + rng.random(points, np.float32)
    for columns in range(101):
        rows = np.c_[basis[:, :columns], values].astype(float)
        np.testing.assert_allclose(
            normal_equations(basis, columns, values, weights), rows.T * weights @ rows, atol=1e-3
        )


def test_sizes_that_differ_are_refused():
    ones = np.ones((3, 2), np.float32)
    with pytest.raises(ValueError, match="differ"):
        normal_equations(ones, 2, ones[0], ones[0])
    with pytest.raises(ValueError, match="differ"):
        updated(np.zeros(2), np.ones((2, 2)), np.ones(2))


@pytest.mark.parametrize(("size", "count"), [(1, 0), (5, 2), (101, 36), (129, 64)])
def test_integrating_out_leaves_the_schur_complement(size, count):
    rng = np.random.default_rng(size)
    rows, precisions = rng.normal(size=(200, size)), 0.5 + rng.random(count)
    equations = rows.T @ rows
    first, shared = equations[:count, :count] + np.diag(precisions), equations[:count, count:]
    left, log_determinant = integrated_out(equations, precisions)
    expected = equations[count:, count:] - shared.T @ np.linalg.solve(first, shared)
    np.testing.assert_allclose(np.tril(left), np.tril(expected), atol=1e-9)
    assert log_determinant == pytest.approx(np.linalg.slogdet(first)[1])
