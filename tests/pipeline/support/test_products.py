import numpy as np
import pytest

from nasion.pipeline.support.products import quadratic_forms


@pytest.mark.parametrize("count", [0, 1, 11, 12, 13, 100])
@pytest.mark.parametrize("view", [np.s_[:, 3:35], np.s_[::-1, :32], np.s_[:, :64:2], np.s_[::2, -32:]])
def test_quadratic_forms_are_right_for_any_view_of_a_table(count, view):
    rng = np.random.default_rng(count)
    rows = rng.standard_normal((count, 70), np.float32)[view]
    matrix, linear = rng.normal(size=(32, 32)), rng.normal(size=32)
    expected = np.einsum("ni,ij,nj->n", rows, matrix, rows) + rows @ linear
    assert quadratic_forms(rows, matrix, linear) == pytest.approx(expected, abs=1e-3)


def test_sizes_that_do_not_fit_the_vector_registers_are_refused():
    with pytest.raises(ValueError, match="multiple of 16"):
        quadratic_forms(np.ones((2, 5), np.float32), np.eye(5), np.ones(5))
