import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline import Camera, Detector, Mesh, RangeImage
from nasion.pipeline.support.arrays import inverted, rigid, transformed
from nasion.pipeline.verification import load_verifier
from nasion.pipeline.views import is_single_view, range_images, view_from
from nasion.pipeline.views.viewpoints import direction_of

RADIUS_MM = 90.0
Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def ball(count, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return RADIUS_MM * points / np.linalg.norm(points, axis=1, keepdims=True)


def depth_at(image, points):
    """What a view holds where some points fall, less their own depth; NaN where it holds nothing."""
    seen = transformed(points, inverted(image.transform))
    depth = np.where(image.depth_mm > 0, image.depth_mm, np.nan)
    return map_coordinates(depth, image.camera.project(seen).T[::-1], order=1, cval=np.nan) - seen[:, 2]


def face_points(scanned, within_mm=50):
    points = scanned.image.points()
    return points[np.linalg.norm(points - scanned.faces[0].landmarks["nose_tip"], axis=1) < within_mm]


def test_a_depth_image_is_its_own_view(scanned):
    assert range_images(scanned.image)[0] is scanned.image and is_single_view(scanned.image)


@pytest.mark.parametrize("turn", [np.eye(3), np.diag([1, -1, -1]), Z_UP @ np.diag([1, -1, -1])])
def test_points_on_a_cameras_rays_come_back_without_resampling(scanned, turn):
    points = np.random.default_rng(0).permutation(scanned.image.points()) @ turn.T
    (image,) = range_images(Mesh(np.vstack([points.round(2), np.zeros((9000, 3))])))
    assert image.camera.fx == pytest.approx(scanned.image.camera.fx, rel=1e-4)
    assert len(image.points()) == len(points) and KDTree(points).query(image.points())[0].max() < 0.02
    assert np.linalg.det(image.transform) == pytest.approx(1)


@pytest.mark.parametrize("count", [3000, 20_000, 400_000])
@pytest.mark.parametrize("whole", [False, True])
def test_a_cloud_becomes_a_closed_surface_in_the_right_place(count, whole):
    points = ball(count)
    views = range_images(Mesh(points if whole else points[points[:, 2] > 0]))
    assert [direction_of(view) for view in views] == (["-z", "+y", "+z", "-y", "-x", "+x"] if whole else ["-z", "+z"])
    probes = ball(5000, seed=1)
    assert np.mean(np.abs(depth_at(views[0], probes[probes[:, 2] > 50])) < 2) > 0.99
    drawn = views[0].points()
    errors = np.linalg.norm(drawn[drawn[:, 2] > 50], axis=1) - RADIUS_MM
    # Flat triangles between points on a ball lie inside it by about a quarter of their area over the radius.
    assert abs(errors.mean()) < 0.005 + np.pi * RADIUS_MM / count * 1.5


def test_noise_does_not_pull_a_dense_cloud_forward():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform(-80, 80, (300_000, 2)), rng.normal(0, 0.5, 300_000)])
    for view in range_images(Mesh(points)):
        assert abs(view.points()[:, 2].mean()) < 0.02


def test_real_holes_stay_holes():
    points = ball(40_000)
    points = points[points[:, 2] > 0]
    across = np.hypot(points[:, 0] - 20, points[:, 1])
    view = range_images(Mesh(points[across > 8]))[0]
    assert np.isnan(depth_at(view, points[across < 5])).all()


@pytest.mark.parametrize("share", [0.8, 0.15])
def test_a_thinned_scan_is_joined_up_again(scanned, share):
    points = scanned.image.points()
    (view,) = range_images(Mesh(points[np.random.default_rng(0).random(len(points)) < share]))
    misses = np.abs(depth_at(view, face_points(scanned)))
    assert np.isnan(misses).mean() < 0.03 and np.nanmedian(misses) < 0.6


@pytest.mark.parametrize("shift", [(0, 0, 0), (0, 0, -1250), (4e8, 5e9, 300)])
@pytest.mark.parametrize("meshed", [False, True])
def test_stray_fragments_neither_shrink_nor_hide_the_subject(scanned, shift, meshed):
    points, triangles = scanned.image.points(), scanned.image.triangles()
    strays = [points[:900] * 0.3 + place for place in [(3000, 0, 0), (0, 0, -9000), (-700, 900, 2500)]]
    mesh = Mesh(np.vstack([points, *strays, [[1e9, 0, 0]]]) + shift, triangles if meshed else triangles[:0])
    view = range_images(mesh)[0]
    misses = np.abs(depth_at(view, face_points(scanned) + shift))
    assert direction_of(view) == "+z" and np.mean(misses < 1) > 0.8
    assert view.camera.fx > 600 and view.depth_mm.size < 500**2


@pytest.mark.parametrize("recentred", [False, True])
def test_a_room(simulator, recentred):
    subjects = Subject(1, (-500.0, 0.0, 1500.0)), Subject(2, (700.0, 100.0, 2600.0))
    scan = simulator.scan(Scene(subjects, "depth-camera", 640, 480, 525, wall=True, clutter=5), seed=2)
    points = scan.image.points()
    shift = -points.mean(axis=0) * recentred
    views = range_images(Mesh(points + np.random.default_rng(0).normal(0, 0.7, points.shape) + shift))
    for face in scan.faces:
        nose = np.add(face.landmarks["nose_tip"], shift)
        found = [
            np.sum(np.linalg.norm(view.points() - nose, axis=1) < 60) for view in views if direction_of(view) == "+z"
        ]
        assert max(found) > 0.7 * np.sum(np.linalg.norm(points + shift - nose, axis=1) < 60)


@pytest.mark.parametrize("meshed", [False, True])
def test_a_whole_head_is_seen_from_six_sides_and_then_from_the_front(simulator, meshed):
    head = simulator.head(3)
    place = rigid(Z_UP @ np.array([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]]), (30, 40, -1200))
    mesh = Mesh(transformed(head.points, place), head.triangles if meshed else head.triangles[:0])
    views = range_images(mesh)
    assert len(views) == 6 and not is_single_view(mesh)
    assert [np.linalg.det(view.transform) for view in views] == pytest.approx([1] * 6)
    front = view_from(mesh, place)
    assert abs(depth_at(front, mesh.points[None, head.points[:, 2].argmax()])[0]) < 0.5
    rows, columns = front.depth_mm.shape
    middle = front.depth_mm[rows * 3 // 8 : rows * 5 // 8, columns * 3 // 8 : columns * 5 // 8]
    assert np.mean((middle > 1190) & (middle < 1270)) > 0.97


def test_a_given_view_is_obeyed(scanned):
    points = scanned.image.points() - (0, 0, 1250)
    assert [direction_of(view) for view in range_images(Mesh(points, view="-y"))] == ["-y"]
    assert len(range_images(Mesh(points, view="all"))) == 6


def test_a_fine_scan_is_drawn_no_finer_than_needed():
    y, x = np.mgrid[-300:300, -300:300]
    fine = RangeImage((1200 + (x**2 + y**2) / 2000).astype(np.float32), Camera(4000, 4000, 300, 300))
    view = range_images(Mesh(fine.points() - (0, 0, 1200), fine.triangles()))[0]
    assert view.depth_mm[view.depth_mm > 0].min() / view.camera.fx == pytest.approx(1.2, abs=0.02)


@pytest.mark.parametrize(
    "points", [np.zeros((0, 3)), np.zeros((500, 3)), np.ones((1, 3)), np.arange(900.0).reshape(-1, 3)]
)
def test_next_to_nothing(points):
    assert all(np.count_nonzero(view.depth_mm) < 50 for view in range_images(Mesh(points)))


@pytest.mark.parametrize("is_cloud", [False, True])
def test_a_coarse_frame_is_judged_as_warily_once_exported_and_recentred(simulator, is_cloud):
    scene = Scene((Subject(3, (0.0, 0.0, 1200.0)),), "depth-camera", 120, 150, 365)
    frame = simulator.scan(scene, seed=1).image
    points = frame.points() - frame.points().mean(axis=0)
    verifier = load_verifier("default")
    own, exported = (
        verifier.threshold(verifier.template(Detector().detect(scan)[0].surface), 1e-4)
        for scan in (frame, Mesh(points) if is_cloud else Mesh(points, frame.triangles(30.0)))
    )
    assert exported == pytest.approx(own, abs=1)
