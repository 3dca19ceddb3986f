import numpy as np
import pytest

from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline import NasionError, RangeImage, models
from nasion.pipeline.face import Pose
from nasion.pipeline.support.arrays import inverted, rigid, transformed
from nasion.pipeline.verification.conde import candidates, depth_map, equalisation, feature_points, spin_images
from nasion.pipeline.verification.conde.candidates import TYPICAL_MM, FaceMesh
from nasion.pipeline.verification.conde.equalisation import parse_equalisation
from nasion.pipeline.verification.conde.subspace import svm_scores, train_person_svm

MOVE = rigid(Pose(30, -20, 100).rotation(), (40, -5, 70))


@pytest.mark.parametrize(
    ("height", "expected"),
    [
        (lambda x, y: 0.5 * x, 0),
        (lambda x, y: 40 - np.sqrt(40**2 - x * x - y * y), 1 / 40),
        (lambda x, y: np.sqrt(40**2 - x * x) - 40, -1 / 80),
    ],
)
def test_discrete_mean_curvature_of_a_plane_a_ball_and_a_trough(relief, height, expected):
    image = relief(height, 2.0, half_mm=20)
    found = candidates.discrete_mean_curvature_per_mm(FaceMesh.of(image.points(), image.triangles())).reshape(21, 21)
    assert found[1:-1, 1:-1] == pytest.approx(expected, abs=5e-4)
    assert not found[0].any()


def test_three_clusters_follow_the_points():
    points = (TYPICAL_MM * 1.2 + (3, -4, 2)).repeat(30, axis=0) + np.random.default_rng(0).normal(0, 3, (90, 3))
    assert candidates.three_clusters(points).tolist() == [0] * 30 + [1] * 30 + [2] * 30


def test_a_spin_image_puts_a_point_at_its_alpha_and_beta():
    points, normals = np.array([(1.0, 2, 3), (1 + 12, 2 + 16, 3 - 7.5)]), np.array([(0, 0, 1.0)] * 2)
    (image,) = spin_images.spin_images(FaceMesh(points, None, normals, np.array([0, 1.0])), np.array([0]))
    betas, alphas = np.nonzero(image)
    assert (alphas * spin_images.BIN_MM).tolist() == [20, 20]
    assert (betas * spin_images.BIN_MM + spin_images.LOWEST_BETA_MM).tolist() == [-10, -5]
    assert image[betas[0], alphas[0]] == image[betas[1], alphas[1]]


def test_spin_images_depend_on_neither_pose_nor_pitch(relief):
    def at_middle(pitch_mm, move):
        image = relief(lambda x, y: x * x / 90 + y * y / 200, pitch_mm, half_mm=50)
        mesh = FaceMesh.of(transformed(image.points(), move), image.triangles())
        return spin_images.spin_images(mesh, np.array([len(mesh.points) // 2]))

    coarse, fine = at_middle(2.0, np.eye(4)), at_middle(1.0, np.eye(4))
    assert at_middle(2.0, MOVE) == pytest.approx(coarse, abs=1e-4)
    # The bins on the axis hold only a handful of the coarse mesh's points.
    assert coarse[..., 1:] == pytest.approx(fine[..., 1:], abs=0.02)


def test_candidates_are_tried_in_turn():
    places = np.array([(0, 0, 0), (50, 0, 0), (52, 0, 0), (100, 0, 0.0)])
    assert feature_points.select_point(places, np.array([-1, 1, 1, 9.0])) == pytest.approx((51, 0, 0), abs=0.01)
    assert feature_points.select_point(places, -np.ones(4)) is None


def test_a_point_svm_decides_from_its_arrays_alone():
    rng = np.random.default_rng(0)
    known, fresh = rng.normal(size=(2, 400, 3))
    svm = feature_points.PointSvm.train(known, np.linalg.norm(known, axis=1) < 1.5)
    assert np.mean((svm.decide(fresh) > 0) == (np.linalg.norm(fresh, axis=1) < 1.5)) > 0.93


@pytest.mark.parametrize("person", range(4))
def test_the_three_points_are_located_although_the_given_axes_are_off(simulator, person):
    scan = simulator.scan(Scene((Subject(person, yaw=8 * person - 12),)), person)
    to_face = rigid(np.eye(3), (6, -6, 3)) @ inverted(scan.faces[0].transform)
    truth = np.array([scan.faces[0].landmarks[name] for name in ("nose_tip", "left_eye_inner", "right_eye_inner")])
    cleaned = candidates.clean(RangeImage(scan.image.depth_mm, scan.image.camera, to_face))
    points, complete = feature_points.locate_feature_points(cleaned, models.load("conde"))
    assert complete
    assert np.linalg.norm((points - transformed(truth, to_face))[:, :2], axis=1).max() < 5


def test_only_eyes_that_are_far_askew_are_squared():
    slightly, badly = TYPICAL_MM.copy(), TYPICAL_MM.copy()
    slightly[1, 2] += 3
    badly[1:, 2] += (5, -5)
    assert feature_points.square_eyes(slightly) == pytest.approx(slightly)
    assert feature_points.square_eyes(badly) == pytest.approx(TYPICAL_MM, abs=1)


def test_normalisation_undoes_pose_and_size():
    moved = transformed(TYPICAL_MM * 1.15, MOVE)
    assert transformed(moved, depth_map.normalise(moved)) == pytest.approx(TYPICAL_MM, abs=1e-6)


def test_one_large_facet_fills_its_pixels_and_their_mirror_images():
    corners = np.array([(-1, -500), (500, 0), (-1, 500.0)])
    heights = depth_map.interpolate_facets(np.c_[corners, -0.5 * corners[:, 0]], np.array([(0, 1, 2)]))
    assert heights == pytest.approx(-0.5 * np.abs(depth_map.GRID.positions_mm()[0]), abs=0.2)


def test_grey_levels():
    assert depth_map.grey_levels(np.array([-200, -80, -35, 0, 10, 50.0])).tolist() == [0, 0, 127, 226, 255, 255]


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("linear", {0: 0, 77: 77, 255: 255}),
        ("exponential:a=1.02,b=3", {0: 4, 100: 1.02**100 + 3}),
        (" Gaussian: mu = 200, sigma=50 ", {200: 255, 150: 255 * np.exp(-0.5), 250: 255 * np.exp(-0.5)}),
        ("sections:m1=1,c1=1,m2=0.5,c2=2,m3=2,c3=-300", {119: 120, 120: 62, 200: 102, 201: 102, 255: 210}),
        ("sections", {0: 0, 120: 60, 200: 200, 255: 255}),
    ],
)
def test_equalisations(text, levels):
    chosen = parse_equalisation(text)
    assert chosen.table()[list(levels)] == pytest.approx(list(levels.values()), abs=1e-3)
    assert parse_equalisation(str(chosen)) == chosen


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cubic", ", ".join(equalisation.FUNCTIONS)),
        ("gaussian:width=3", "it has mu, sigma"),
        ("linear:a=1", "it has none"),
        ("gaussian:sigma", "must be a number"),
        ("gaussian:sigma=0", "does not spread"),
        ("gaussian:mu=nan", "does not spread"),
        ("exponential:a=2", "does not spread"),
    ],
)
def test_a_bad_equalisation_is_refused_with_its_cause(text, cause):
    with pytest.raises(NasionError, match=cause):
        parse_equalisation(text)


def test_a_persons_svm_is_the_plane_of_widest_margin():
    strangers = np.array([(0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1), (-1, 0, 0.0)]) + np.array((0.2, 0, 0))
    hyperplane = train_person_svm(np.array([(1.0, 0, 0)]), strangers)
    assert hyperplane == pytest.approx((1, 0, 0, -0.2), abs=0.01)
    assert svm_scores(np.array([0.9, 0.3, 0]), hyperplane[None]) == pytest.approx([0.7], abs=0.01)
