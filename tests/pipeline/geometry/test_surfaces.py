from dataclasses import replace

import numpy as np
import pytest

from nasion.pipeline import Camera, RangeImage, smoothing
from nasion.pipeline.geometry.orthographic import Grid
from nasion.pipeline.geometry.pca import principal_components


def slope(x, y):
    return 0.4 * x - 0.2 * y


@pytest.mark.parametrize("pitch_mm", [0.4, 1.0, 2.5])
def test_smoothing_has_its_width_in_millimetres(relief, pitch_mm):
    wave = relief(lambda x, y: np.cos(x / 5), pitch_mm)
    middle = len(wave.depth_mm) // 2
    left = smoothing.smooth(wave, 4.0).depth_mm[middle, middle] - 1000
    assert left == pytest.approx(np.exp(-((4 / 5) ** 2) / 2), abs=0.025)


def test_smoothing_keeps_a_slope_in_place_beside_a_wall_and_a_hole(relief):
    image = relief(slope)
    image.depth_mm[:, 60:] += 300
    image.depth_mm[20:30, 20:30] = 0
    assert smoothing.smooth(image, 5.0).depth_mm == pytest.approx(image.depth_mm, abs=0.02)


def test_holes_and_spikes_give_way_to_the_surface_around_them(relief):
    whole = relief(slope)
    depth = whole.depth_mm.copy()
    depth[30:45, 20:50], depth[60, 60] = 0, 970
    mended = smoothing.fill_holes(smoothing.remove_spikes(replace(whole, depth_mm=depth)))
    assert mended.depth_mm == pytest.approx(whole.depth_mm, abs=0.05)


@pytest.mark.parametrize(("columns", "step_mm"), [(np.s_[15:65], 0), (np.s_[38:42], 200)])
def test_the_space_between_two_things_is_not_a_hole(relief, columns, step_mm):
    image = relief(slope)
    image.depth_mm[:, 40:] += step_mm
    image.depth_mm[:, columns] = 0
    assert np.array_equal(smoothing.fill_holes(image).depth_mm, image.depth_mm)


def test_thinning_keeps_points_where_they_were(relief):
    x, y, z = smoothing.thin(relief(slope, 0.45), 2.0).points().T
    assert z == pytest.approx(1000 + slope(x, y), abs=0.01)
    assert len(z) == 45**2


def test_a_depth_cameras_steps_are_rough_and_a_curved_surface_is_not(relief):
    bowl = relief(lambda x, y: (x * x + y * y) / 80, 2.5)
    noisy = bowl.depth_mm + np.random.default_rng(0).normal(0, 1.5, bowl.depth_mm.shape)
    stepped = replace(bowl, depth_mm=(np.round(noisy / 8) * 8).astype(np.float32))
    assert smoothing.roughness_mm(bowl) < smoothing.ROUGH_MM < smoothing.roughness_mm(stepped)


def test_a_grid_takes_each_height_from_the_plane_of_the_highest_facet():
    grid = Grid(left_mm=-20, top_mm=20, columns=9, rows=9, pitch_mm=5)
    corners = np.array([(-100, -100), (12, -100), (12, 300.0)])
    upper = np.c_[corners, slope(*corners.T)]
    heights = grid.heights_mm(np.r_[upper - (0, 0, 30), upper], np.array([(0, 1, 2), (3, 4, 5)]))
    x, y = grid.positions_mm()
    assert heights == pytest.approx(np.where(x < 12, slope(x, y), np.nan), abs=0.03, nan_ok=True)


def test_principal_components_are_the_covariances_eigenvectors():
    vectors = np.random.default_rng(0).normal(size=(12, 40)) * np.linspace(5, 1, 40)
    mean, basis, variances = principal_components(vectors)
    assert mean == pytest.approx(vectors.mean(axis=0), abs=1e-5)
    assert basis @ np.cov(vectors.T, bias=True) @ basis.T == pytest.approx(np.diag(variances), abs=1e-3)
    assert len(basis) == 11 and (np.diff(variances) < 0).all()


def test_holes_do_not_make_a_clean_scan_rough():
    rng = np.random.default_rng(0)
    depth = rng.normal(1200, 0.2, (100, 100))
    whole, holed = (
        smoothing.roughness_mm(RangeImage(depth * (rng.random(depth.shape) >= lost), Camera(600, 600, 50, 50)))
        for lost in (0, 0.15)
    )
    assert holed == pytest.approx(whole, abs=0.05)
