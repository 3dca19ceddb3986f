import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline import Camera, Detector, Mesh, NasionError, RangeImage
from nasion.pipeline.face import LANDMARKS, SURFACE_RADIUS_MM, Pose


def degrees_apart(face, truth):
    return np.degrees(Rotation.from_matrix(face.transform[:3, :3].T @ truth.transform[:3, :3]).magnitude())


@pytest.mark.parametrize("person", range(30))
def test_a_face_is_found_at_any_roll_with_its_landmarks_and_pose(simulator, detector, person):
    yaw, pitch, roll = np.random.default_rng(person).uniform(-1, 1, 3) * (45, 20, 180)
    scan = simulator.scan(Scene((Subject(person, yaw=yaw, pitch=pitch, roll=roll),)), person)
    (face,), (truth,) = detector.detect(scan.image), scan.faces
    errors = {name: math.dist(face.landmarks[name], truth.landmarks[name]) for name in LANDMARKS}
    assert errors["nose_tip"] < 4
    assert np.mean(list(errors.values())) < 5
    assert degrees_apart(face, truth) < 6
    assert np.all(
        np.clip(list(face.landmarks.values()), *np.add(face.extent, [[-5], [5]])) == list(face.landmarks.values())
    )


@pytest.mark.parametrize("sensor", ["laser", "depth-camera"])
@pytest.mark.parametrize(
    "trouble", [{"yaw": 85}, {"yaw": -85}, {"hat": True}, {"scarf": True}, {"hand": True}, {"glasses": True}], ids=str
)
def test_profiles_and_half_hidden_faces_are_found(simulator, detector, sensor, trouble):
    scan = simulator.scan(Scene((Subject(4, **trouble),), sensor, 240, 240, 600, wall=True), 1)
    (face,) = detector.detect(scan.image)
    assert math.dist(face.landmarks["nose_tip"], (0, 0, 1200)) < 8


def test_ten_people_among_clutter_are_ten_faces(simulator, detector):
    tips = [(330 * x, 480 * y - 240, 1500) for y in (0, 1) for x in range(-2, 3)]
    subjects = tuple(Subject(n, tip, roll=36 * n, shoulders=False) for n, tip in enumerate(tips))
    faces = detector.detect(simulator.scan(Scene(subjects, "depth-camera", 640, 480, 525, True, 20), 0).image)
    assert len(faces) == 10
    assert all(min(math.dist(face.landmarks["nose_tip"], tip) for face in faces) < 8 for tip in tips)


@pytest.mark.parametrize("seed", range(8))
def test_clutter_and_figurines_are_no_faces(simulator, detector, seed):
    scene = Scene((), ["laser", "depth-camera"][seed % 2], 400, 300, 500, wall=True, clutter=8, figurines=2)
    assert detector.detect(simulator.scan(scene, seed).image) == []


def test_a_whole_head_is_one_face_whichever_way_it_points(simulator, detector):
    head, turn = simulator.head(5), Rotation.from_euler("xyz", [130, 40, -75], degrees=True)
    (face,) = detector.detect(Mesh(turn.apply(head.points) + np.array([10, 20, 30]), head.triangles))
    assert math.dist(face.landmarks["nose_tip"], (10, 20, 30)) < 2
    assert face.quality.advice == []


@pytest.mark.parametrize(
    ("subject", "scene", "advice"),
    [
        ({}, {}, []),
        ({"yaw": 45}, {}, ["turn right"]),
        ({"yaw": -45, "roll": 90}, {}, ["turn left"]),
        ({"pitch": 35}, {}, ["chin down"]),
        ({"pitch": -35}, {}, ["chin up"]),
        ({"nose_tip": (0, 0, 3000)}, {"focal_px": 650}, ["move closer"]),
        ({"nose_tip": (135, 0, 1200)}, {}, ["move to the middle of the view"]),
        ({"glasses": True}, {}, ["remove glasses"]),
    ],
    ids=str,
)
def test_advice_says_what_to_change(simulator, detector, subject, scene, advice):
    (face,) = detector.detect(simulator.scan(Scene((Subject(1, **subject),), **scene), 3).image)
    assert face.quality.advice == advice
    assert (face.quality.score > 0.85) == (not advice)


def test_a_head_that_sways_during_the_sweep_is_told_to_hold_still(simulator, detector):
    def told(movement_mm):
        scans = [simulator.scan(Scene((Subject(n),), movement_mm=movement_mm), n) for n in range(20)]
        return sum("hold still" in detector.detect(scan.image)[0].quality.advice for scan in scans)

    # The direction of each movement is random, and only its sideways part shows.
    assert told(14) >= 10
    assert told(0) == 0


def test_a_surface_holds_the_face_and_not_the_room(simulator, detector):
    (face,) = detector.detect(simulator.scan(Scene((Subject(1, yaw=20),), wall=True), 0).image)
    distances = np.linalg.norm(face.surface.points(), axis=1)
    assert distances.min() < 2
    assert distances.max() < SURFACE_RADIUS_MM + 50


@given(st.integers(0, 40), st.integers(0, 40), st.floats(1e-3, 1e7), st.floats(1e-3, 1e9), st.integers(0, 99))
def test_noise_of_any_size_and_scale_is_no_face(detector, rows, columns, focal_px, scale, seed):
    depth = np.random.default_rng(seed).uniform(-0.2, 1, (rows, columns)).clip(0) * scale
    assert detector.detect(RangeImage(depth.astype(np.float32), Camera(focal_px, focal_px, 5, 5))) == []


def test_depths_as_a_camera_library_gives_them_are_taken(simulator, detector):
    image = simulator.scan(Scene((Subject(1),)), 0).image
    whole, with_gaps = np.asfortranarray(image.depth_mm.round().astype(np.uint16)), image.depth_mm.astype(float)
    with_gaps[with_gaps == 0] = np.nan
    with_gaps[:3], with_gaps[-3:] = np.inf, -1
    for depth in whole, with_gaps:
        (face,) = detector.detect(replace(image, depth_mm=depth))
        assert math.dist(face.landmarks["nose_tip"], (0, 0, 1200)) < 3


def test_an_unknown_method_is_named():
    with pytest.raises(NasionError, match="viola"):
        Detector("viola")


@pytest.mark.parametrize("thing", ["scan.wrl", np.zeros((9, 3))], ids=["path", "array"])
def test_what_is_not_a_scan_is_told_how_to_become_one(detector, thing):
    with pytest.raises(NasionError, match="read_scan"):
        detector.detect(thing)


def test_a_search_near_the_last_faces_gives_the_same_faces(simulator, detector):
    tips = [(-300, 0, 900), (300, 0, 950)]
    image = simulator.scan(Scene(tuple(map(Subject, (1, 2), tips)), "depth-camera", 640, 480, 525, True), 0).image

    def found(near):
        earlier = [SimpleNamespace(nose_tip=tip, pose=Pose(0, 0, 0)) for tip in near]
        return np.array(sorted(face.nose_tip for face in detector.detect(image, earlier)))

    whole = found([])
    assert found(np.add(tips, 20).tolist()) == pytest.approx(whole, abs=1)
    assert found(tips[:1]) == pytest.approx(whole[:1], abs=1)
    for lost in [(0, 0, 900)], [(0, 0, -900)], [(9000, 0, 900)], [tips[0], tips[0]]:
        assert found(lost) == pytest.approx(whole)


@pytest.mark.parametrize(("moved_mm", "roll"), [(0, 0), (10, 10), (20, 0), (45, 0), (0, 25), (0, 90), (0, 180)])
def test_a_followed_face_is_placed_as_a_search_would_place_it(simulator, detector, moved_mm, roll):
    def frame(subject):
        return simulator.scan(Scene((subject,), "depth-camera", 640, 480, 525, True), 0).image

    earlier = detector.detect(frame(Subject(3, (0, 0, 800), yaw=20)))
    image = frame(Subject(3, (moved_mm, 0, 800), yaw=25, roll=roll))
    (followed,), (searched,) = detector.detect(image, earlier), detector.detect(image)
    assert followed.nose_tip == pytest.approx(searched.nose_tip, abs=1)
    assert followed.pose.rotation() == pytest.approx(searched.pose.rotation(), abs=0.03)


@pytest.mark.parametrize("focal_px", [1e-3, 1e12, 1e30])
def test_an_absurd_focal_length_shows_no_face(detector, focal_px):
    depth_mm = np.random.default_rng(0).uniform(500, 900, (60, 80))
    assert detector.detect(RangeImage(depth_mm, Camera(focal_px, focal_px, 40, 30))) == []


@pytest.mark.parametrize("distance_mm", [500, 2500, 6000])
def test_a_large_frame_shows_near_and_far_faces(simulator, detector, distance_mm):
    scene = Scene((Subject(1, (0, 0, distance_mm)),), "depth-camera", 900, 700, 1400, wall=True)
    (face,) = detector.detect(simulator.scan(scene, 0).image)
    assert math.dist(face.landmarks["nose_tip"], (0, 0, distance_mm)) < 6
