import numpy as np
import pytest

from nasion.pipeline.detection.colombo import curvature, registration, search, triangles
from nasion.pipeline.detection.colombo.curvature import Shape
from nasion.pipeline.detection.colombo.face_space import FaceSpace, error_rates
from nasion.pipeline.detection.colombo.fitting import optimal_threshold_mm
from nasion.pipeline.detection.colombo.settings import FINE
from nasion.pipeline.face import Pose
from nasion.pipeline.support.arrays import inverted, rigid, transformed

# In face axes, leaning back by exactly 45 degrees.
TRIANGLE = np.array([(0, 0, 0), (17, 35, -35), (-17, 35, -35.0)])


def curvatures(image):
    derivatives = curvature.fit_biquadratic(image)
    return curvature.mean_curvature_per_mm(derivatives), curvature.gaussian_curvature_per_mm2(derivatives)


def posed(yaw=0, pitch=0, roll=0):
    return rigid(Pose(yaw, pitch, roll).rotation(), (0, 0, 1000))


def test_the_biquadratic_fit_recovers_a_quadrics_derivatives(relief):
    image = relief(lambda x, y: 0.3 * x - 0.2 * y + 0.01 * x * y + 0.02 * x * x - 0.015 * y * y, half_mm=10)
    assert curvature.fit_biquadratic(image)[:, 10, 10] == pytest.approx((0.3, -0.2, 0.01, 0.04, -0.03), abs=1e-4)


@pytest.mark.parametrize("pitch_mm", [0.5, 1.5, 3.0])
def test_a_spheres_curvature_is_the_same_all_over(relief, pitch_mm):
    mean, gaussian = curvatures(relief(lambda x, y: 50 - np.sqrt(50**2 - x * x - y * y), pitch_mm, half_mm=24))
    fitted = mean != 0
    assert fitted.mean() > 0.7
    assert mean[fitted] == pytest.approx(1 / 50, rel=0.01)
    assert gaussian[fitted] == pytest.approx(1 / 50**2, rel=0.02)


@pytest.mark.parametrize(
    ("k1", "k2", "shape"),
    [
        (0.1, 0.05, Shape.ELLIPTICAL_CONVEX),
        (-0.1, -0.05, Shape.ELLIPTICAL_CONCAVE),
        (0.15, -0.03, Shape.HYPERBOLIC_CONVEX),
        (-0.15, 0.03, Shape.HYPERBOLIC_CONCAVE),
        (0.2, 0.0, Shape.NONE),
        (0.03, 0.03, Shape.NONE),
    ],
)
def test_thresholded_hk_classes(relief, k1, k2, shape):
    mean, gaussian = curvatures(relief(lambda x, y: (k1 * x * x + k2 * y * y) / 2, half_mm=8))
    high = curvature.threshold_curvature(mean, 0.04), curvature.threshold_curvature(gaussian, 0.0005)
    assert curvature.classify_hk(*high)[8, 8] == shape


def bump(x, y, at, widths, height):
    return -height * np.exp(-((x - at[0]) ** 2) / (2 * widths[0] ** 2) - (y - at[1]) ** 2 / (2 * widths[1] ** 2))


@pytest.mark.parametrize("degrees", [0, 50, 110])
def test_a_ridge_gives_a_nose_tip_and_its_direction(relief, degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    image = relief(lambda x, y: bump(c * x + s * y, c * y - s * x, (0, 0), (16, 7), 12))
    mean, gaussian = curvatures(image)
    noses = triangles.nose_regions(image, curvature.threshold_curvature(mean, 0.04), FINE)
    tips, owners = triangles.feature_points(noses, gaussian, FINE.tip_gaussian_per_mm2)
    assert tips == pytest.approx(np.array([(0, 0, 988)]), abs=1)
    assert abs(triangles.principal_directions(noses, tips, owners)[0] @ (c, s)) > 0.999


def test_only_a_deep_pit_is_an_eye(relief):
    image = relief(lambda x, y: bump(x, y, (-20, 5), (7, 7), -5) + bump(x, y, (20, 0), (7, 7), -2.4))
    mean, gaussian = curvatures(image)
    shapes = curvature.classify_hk(curvature.threshold_curvature(mean, 0.02), gaussian)
    assert shapes[40, 60] == Shape.ELLIPTICAL_CONCAVE
    corners, _ = triangles.feature_points(triangles.eye_regions(image, shapes, gaussian, FINE), gaussian, 0)
    assert corners == pytest.approx(np.array([(-20, 5, 1005)]), abs=1)


@pytest.mark.parametrize("roll", [0, 90, 180, -130])
def test_the_facing_test_tells_left_from_right_at_any_roll(roll):
    to_camera = posed(15, -10, roll)
    face = transformed(TRIANGLE, to_camera)
    for sign in 1, -1:
        found = triangles.face_triangles(face[:1], sign * to_camera[None, :2, 1], face[1:])
        assert found == pytest.approx(face[None])


def test_no_triangle_has_both_eyes_on_one_side_or_the_wrong_size():
    face, along, across = transformed(TRIANGLE, posed()), np.array([(0, 1.0)]), np.array([(1.0, 0)])
    assert not len(triangles.face_triangles(face[:1], across, face[1:]))
    for size in 0.5, 1.6:
        other = transformed(TRIANGLE * size, posed())
        assert not len(triangles.face_triangles(other[:1], along, other[1:]))


def test_the_reference_system_is_the_faces_own():
    to_camera = posed(25, 10, -70)
    (system,) = registration.reference_systems(transformed(TRIANGLE, to_camera)[None])
    assert system == pytest.approx(to_camera)


def test_registration_gives_heights_in_face_axes(relief):
    image, to_camera = relief(lambda x, y: 0.3 * x + 10, 1.5, half_mm=100), posed(20, -10, 40)
    (registered,) = registration.register(image, transformed(TRIANGLE, to_camera)[None])
    x, y = registration.GRID.positions_mm()
    back = transformed(np.stack([x, y, registered], axis=-1), to_camera)[registration.MASK]
    assert back[:, 2] == pytest.approx(1010 + 0.3 * back[:, 0], abs=0.05)
    assert transformed(back, inverted(to_camera))[:, 2] == pytest.approx(
        registration.crop_with_mask(registered[None])[0]
    )


def test_the_reconstruction_error_is_what_lies_outside_the_face_space():
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(400, 4)))[0].T
    faces = (rng.normal(size=(300, 3)) * (30, 20, 1)) @ directions[:3]
    assert len(FaceSpace.of(faces, 0.9999).basis) == 3
    space = FaceSpace.of(faces, 0.9)
    assert len(space.basis) == 2
    probes = space.mean + np.array([25 * directions[0], 25 * directions[0] + 40 * directions[3]])
    probes[0, :40] = np.nan
    assert space.reconstruction_error_mm(probes, space.project(probes)) == pytest.approx((0, 40 / 20), abs=0.01)
    probes[0, :200] = np.nan
    assert space.face_error_mm(probes)[0] == np.inf


def test_error_rates_and_the_optimal_threshold():
    faces, others = np.array([1, 1.2, 1.4, 5]), np.array([1.3, 3, 4, 4.5])
    assert np.array(error_rates(faces, others, np.array([1.2, 2, 6]))).tolist() == [[0, 0.25, 1], [0.5, 0.25, 0]]
    assert 1.4 < optimal_threshold_mm(faces, others) < 3


def test_of_overlapping_triangles_the_best_is_kept():
    found = TRIANGLE + np.array([(0, 0, 0), (4, 2, 0), (200, 0, 0), (400, 0, 0)])[:, None]
    accepted = search.classify(np.array([1.0, 0.8, 1.2, 3.0]), 1.5)
    assert search.drop_overlapping(found, accepted).tolist() == [1, 2]
