import numpy as np
import pytest

from nasion.pipeline.geometry.least_squares import updated, weighted_rows


@pytest.mark.parametrize("points", [0, 3, 200])
def test_a_step_solves_the_normal_equations_with_their_prior(points):
    rng = np.random.default_rng(points)
    basis, extra = rng.standard_normal((points, 12), np.float32), rng.standard_normal((points, 2), np.float32)
    values, weights = rng.standard_normal(points, np.float32), 0.1 + rng.random(points, np.float32)
    current, precisions = rng.normal(size=10), 0.5 + rng.random(10)
    columns = np.c_[extra, basis[:, :8]]
    normal = columns.T * weights @ columns + np.diag(precisions)
    expected = current + np.linalg.solve(normal, columns.T * weights @ values - precisions * current)
    rows = weighted_rows(basis, 8, values, weights, extra)
    assert updated(current, rows, precisions) == pytest.approx(expected, abs=1e-4)


def test_points_without_a_weight_give_no_row():
    ones = np.ones((3, 1), np.float32)
    assert weighted_rows(ones, 1, np.float32([1, np.nan, 3]), np.float32([0, np.nan, 4])).tolist() == [[2, 6]]


def test_sizes_that_differ_are_refused():
    ones = np.ones((3, 2), np.float32)
    with pytest.raises(ValueError, match="differ"):
        weighted_rows(ones, 2, ones[0], ones[0])
    with pytest.raises(ValueError, match="differ"):
        updated(np.zeros(2), ones, np.ones(2))
