import math
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator import Scene, Subject
from nasion.drivers.simulator.sensors import Sensor
from nasion.pipeline import Camera, Mesh, RangeImage
from nasion.pipeline.face import Quality


@pytest.fixture(scope="module")
def quality(simulator, detector):
    def of(person=1, scene=None, **subject):
        (face,) = detector.detect(simulator.scan(Scene((Subject(person, **subject),), **scene or {}), person).image)
        return face.quality

    return of


@pytest.mark.parametrize("size", [0.82, 1, 1.12])
def test_children_and_adults_have_no_fault(quality, size):
    assert [quality(person, size=size).fault for person in range(8)] == [None] * 8


def test_an_infants_face_is_a_fault_and_its_landmarks_are_in_place(simulator, detector):
    scans = [simulator.scan(Scene((Subject(person, size=0.68),)), person) for person in range(10)]
    found = [(face, scan.faces[0]) for scan in scans for face in detector.detect(scan.image)]
    assert len(found) >= 4
    for face, truth in found:
        assert face.quality.fault.kind == "too_small"
        assert "scale" in face.quality.fitness.defects
        assert np.mean([math.dist(face.landmarks[name], point) for name, point in truth.landmarks.items()]) < 5


@pytest.mark.parametrize(("focal", "depth", "kinds"), [(1.44, 1, {"too_small", "distorted"}), (1, 1.38, {"too_large"})])
def test_a_wrong_camera_file_is_named_as_the_cause(simulator, detector, focal, depth, kinds):
    faults = []
    for person in range(10):
        image = simulator.scan(Scene((Subject(person),), "depth-camera", 160, 160, 600), person).image
        misread = RangeImage(image.depth_mm * depth, Camera(*image.camera.as_array() * (focal, focal, 1, 1)))
        faults += [face.quality.fault for face in detector.detect(misread)]
    assert len(faults) >= 3
    assert all(fault and fault.kind in kinds and "camera file" in fault.message for fault in faults)


def test_enlarged_frames_are_judged_by_their_real_detail(simulator, detector):
    image = simulator.scan(Scene((Subject(1),), "depth-camera", 80, 80, 260, wall=True), 0).image
    depth = ndimage.zoom(image.depth_mm, 2, order=1, grid_mode=True, mode="nearest")
    for scan in image, RangeImage(depth, image.camera.resized(2, 2)):
        assert detector.detect(scan)[0].quality.advice == ["move closer"]


def test_noise_gives_the_advice_to_move_closer(quality):
    assert quality(scene={"sensor": Sensor(1.5)}).advice == []
    assert "move closer" in quality(scene={"sensor": Sensor(4)}).advice


@pytest.mark.parametrize("subject", [{}, {"yaw": 45}, {"yaw": -66}, {"pitch": 25}, {"expression": 1}], ids=str)
def test_a_pose_or_an_expression_is_fit_for_study(quality, subject):
    assert quality(**subject).fitness.defects == []


@pytest.mark.parametrize("person", [2, 5, 8])
def test_a_hand_on_the_cheek_is_unfit_for_study(quality, person):
    assert quality(person).fitness.fit
    fitness = quality(person, hand=True).fitness
    assert not fitness.fit
    assert "cover" in fitness.defects


def test_holes_and_movement_are_unfit_for_study(quality):
    assert quality(scene={"sensor": Sensor(0.2, dropouts=0.25)}).fitness.defects == ["holes"]
    assert sum("movement" in quality(person, {"movement_mm": 14}).fitness.defects for person in range(8)) >= 4


def test_a_quality_is_plain_json_and_an_old_one_still_decodes(quality):
    measured = quality(2, hand=True)
    assert msgspec.json.decode(msgspec.json.encode(measured), type=Quality) == measured
    assert msgspec.json.decode(b'{"score": 1, "advice": []}', type=Quality) == Quality(1, [])


@pytest.mark.parametrize("angles", [(28, 0, 0), (-40, 0, 0), (0, 28, 0), (0, -28, 0), (35, 30, 50)], ids=str)
def test_a_merged_mesh_is_judged_by_what_it_covers(simulator, detector, angles):
    head = simulator.head(2)
    in_front = head.points[:, 2] > -80
    points = Rotation.from_euler("yxz", angles, degrees=True).apply(head.points)
    (face,) = detector.detect(Mesh(points, head.triangles[in_front[head.triangles].all(axis=1)]))
    assert face.quality.advice == []
    assert face.quality.score > 0.95


def test_a_mesh_of_one_turned_view_keeps_its_pose(simulator, detector):
    image = simulator.scan(Scene((Subject(1, yaw=35),)), 0).image
    points = replace(image, transform=np.diag([1.0, -1, -1, 1])).points()
    (face,) = detector.detect(Mesh(points - points.mean(axis=0), image.triangles()))
    assert face.pose.yaw == pytest.approx(35, abs=4)
    assert "turn right" in face.quality.advice
