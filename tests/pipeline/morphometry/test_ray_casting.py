import numpy as np
import pytest

from nasion.pipeline.morphometry.ray_casting import RayCaster


@pytest.mark.parametrize("triangle_mm", [2, 15, 200])
def test_the_nearest_crossing_is_that_of_testing_every_triangle(triangle_mm):
    rng = np.random.default_rng(triangle_mm)
    corners = rng.uniform(-20, 20, (400, 1, 3)) + rng.normal(0, triangle_mm, (400, 3, 3))
    origins = rng.uniform(-30, 30, (300, 3))
    directions = np.r_[rng.normal(size=(294, 3)), np.eye(3), -np.eye(3)]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    expected = []
    for origin, direction in zip(origins, directions, strict=True):
        sides = np.stack(
            [corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], np.tile(-direction, (400, 1))], 2
        )
        u, v, along = np.linalg.solve(sides, (origin - corners[:, 0])[..., None])[..., 0].T
        expected.append(min(along[(u >= 0) & (v >= 0) & (u + v <= 1) & (abs(along) <= 12)], key=abs, default=np.nan))
    caster = RayCaster(corners.reshape(-1, 3), np.arange(1200).reshape(-1, 3))
    assert np.isfinite(expected).sum() > 30
    assert caster.distances_mm(origins, directions, 12) == pytest.approx(expected, abs=0.01, nan_ok=True)


def test_a_ray_without_a_direction_or_origin_meets_nothing():
    caster = RayCaster(np.array([[-9, -9, 1], [9, -9, 1], [0, 9, 1]]), np.array([[0, 1, 2]]))
    origins = np.array([[0, 0, 0], [0, 0, 0], [0, 0, 0], [np.nan, 0, 0]])
    directions = np.array([[0, 0, 1], [0, 0, 0], [np.nan] * 3, [0, 0, 1]])
    assert caster.distances_mm(origins, directions, 5) == pytest.approx([1, np.nan, np.nan, np.nan], nan_ok=True)
