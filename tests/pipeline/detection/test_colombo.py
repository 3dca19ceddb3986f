import math
from dataclasses import replace

import numpy as np
import pytest

from nasion.drivers import read_scan
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline import Camera, Detector, NasionError, RangeImage
from nasion.pipeline.detection import colombo


def assert_found(faces, truths):
    assert len(faces) == len(truths)
    for truth in truths:
        face = min(faces, key=lambda face: math.dist(face.landmarks["nose_tip"], truth.landmarks["nose_tip"]))
        assert list(face.landmarks) == ["nose_tip", "left_eye_inner", "right_eye_inner"]
        assert all(math.dist(point, truth.landmarks[name]) < 9 for name, point in face.landmarks.items())
        assert face.transform[:3, :3] == pytest.approx(truth.transform[:3, :3], abs=0.25)


@pytest.mark.parametrize(
    "subject",
    [
        Subject(1),
        Subject(2, yaw=20, pitch=-10),
        Subject(3, roll=90),
        Subject(4, roll=-160),
        Subject(5, expression=1),
        Subject(6, hat=True, scarf=True),
    ],
)
def test_a_face_is_found(simulator, subject):
    scan = simulator.scan(Scene((subject,)), subject.person)
    assert_found(colombo.find_faces(scan.image), scan.faces)


@pytest.mark.parametrize(("pitch_mm", "distance_mm"), [(0.4, 600), (1.0, 3000), (2.0, 400), (3.0, 1500)])
def test_at_any_pitch_and_distance(simulator, pitch_mm, distance_mm):
    size = int(280 / pitch_mm)
    scan = simulator.scan(Scene((Subject(7, (0, 0, distance_mm)),), "laser", size, size, distance_mm / pitch_mm), 0)
    assert_found(colombo.find_faces(scan.image), scan.faces)


def test_two_people_among_objects_and_figurines(simulator):
    subjects = Subject(8, (-200, 0, 3000)), Subject(9, (200, 30, 2950), roll=25)
    scene = Scene(subjects, "laser", 640, 480, 2000, wall=True, clutter=4, figurines=2)
    scan = simulator.scan(scene, 0)
    assert_found(colombo.find_faces(scan.image), scan.faces)
    assert colombo.find_faces(simulator.scan(replace(scene, subjects=()), 0).image) == []


def test_the_papers_own_thresholds_find_a_whole_face_and_none_at_half_size(simulator):
    scene = Scene((Subject(1),), holes=False)
    scan = simulator.scan(scene, 0)
    assert_found(colombo.find_faces(scan.image, settings=colombo.WITHOUT_REMEDIES)[:1], scan.faces)
    assert colombo.find_faces(simulator.scan(replace(scene, subjects=(Subject(1, size=0.5),)), 0).image) == []


@pytest.mark.parametrize("size", [(0, 0), (1, 1), (2, 500), (120, 120)])
@pytest.mark.parametrize("depths_mm", [(0, 0), (1000, 1000), (980, 1020), (0.001, 5), (1, 1e7)])
def test_no_face_in_nothing_or_in_noise(size, depths_mm):
    depth = np.random.default_rng(0).uniform(*depths_mm, size).astype(np.float32)
    assert colombo.find_faces(RangeImage(depth, Camera(500, 500, 60, 60))) == []


def test_a_face_space_fitted_to_a_sites_scans_finds_other_people(simulator, surface_of, tmp_path):
    np.savez(tmp_path / "site.npz", **colombo.fit(surface_of(person, n) for person in range(20, 32) for n in range(2)))
    detector = Detector("colombo", dict(np.load(tmp_path / "site.npz")))
    scans = [simulator.scan(Scene((Subject(person),)), 0) for person in range(40, 50)]
    assert sum(len(detector.detect(scan.image)) == 1 for scan in scans) >= 8
    with pytest.raises(NasionError, match="needs 20 scans"):
        colombo.fit([surface_of(20)])


def test_real_vivid_scans(real_scans):
    tips = {"0": (12, -8, -1210), "20": (-8, 2, -1170), "-30": (42, -23, -1270)}
    for name in "menpo", "meshmonk":
        for angle, tip in tips.items():
            (face,) = Detector("colombo").detect(read_scan(real_scans / "vivid" / f"{name}_{angle}.wrl"))
            assert math.dist(face.landmarks["nose_tip"], tip) < 8
