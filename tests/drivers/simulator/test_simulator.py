from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.drivers.simulator.primitives import Material, rod
from nasion.drivers.simulator.sensors import Sensor
from nasion.pipeline import NasionError
from nasion.pipeline.face import Pose

ONE = Scene((Subject(1),))


def test_a_seed_fixes_the_scan(simulator):
    first, again, other = (simulator.scan(ONE, seed).image.depth_mm for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_people_differ_and_stay_themselves(simulator):
    assert np.array_equal(simulator.head(1).points, Simulator().head(1).points)
    assert np.abs(simulator.head(1).points - simulator.head(2).points).mean() > 1


@pytest.mark.parametrize("distance_mm", [300, 1200, 3000])
def test_the_true_landmarks_lie_on_the_scan(simulator, distance_mm):
    scene = Scene((Subject(3, (5, -8, distance_mm), yaw=10, roll=70),), focal_px=distance_mm / 1.2, faults=0)
    scan = simulator.scan(scene, 0)
    points = scan.image.points()
    for name, landmark in scan.faces[0].landmarks.items():
        assert np.linalg.norm(points - landmark, axis=1).min() < (1.2 if name == "nose_tip" else 4), name


def test_a_laser_loses_hair_brows_and_lenses_but_not_skin(simulator):
    scan = simulator.scan(Scene((Subject(1, glasses=True),)), 0)
    lost = {kind: np.mean(scan.image.depth_mm[scan.materials == kind] == 0) for kind in set(scan.materials.ravel())}
    assert min(lost[Material.HAIR], lost[Material.LENS]) > 0.15 > lost[Material.SKIN]


def test_a_depth_camera_reports_steps(simulator):
    depth = simulator.scan(replace(ONE, sensor="depth-camera"), 0).image.depth_mm
    assert np.diff(np.unique(depth)).min() == 2


def test_timed_light_reads_eyes_slopes_and_one_side_too_deep(simulator):
    bald = replace(ONE, subjects=(Subject(1, hair=False, shoulders=False),), sensor=Sensor(0))
    true = simulator.scan(bald, 0)

    def deeper_mm(**fault):
        scan = simulator.scan(replace(bald, sensor=Sensor(0, **fault)), 0)
        return (scan.image.depth_mm - true.image.depth_mm)[70:110, 70:130]

    eyes, slopes, shade = deeper_mm(eyes_mm=10), deeper_mm(slant_mm=5), deeper_mm(shade_mm=10)
    assert eyes[true.materials[70:110, 70:130] == Material.EYE].mean() > 3 > 10 * eyes[30, 30]
    assert min(slopes[25, 21:25].max(), slopes[25, 36:40].max()) > 2 * slopes[5, 30] > 0
    assert shade[25, 33:45].max() > 5 > 5 * shade[25, 18:28].max()


def test_clutter_never_hides_a_nose(simulator):
    for seed in range(15):
        scan = simulator.scan(replace(ONE, clutter=12, figurines=1, wall=True, faults=0), seed)
        assert scan.image.depth_mm[100, 100] == pytest.approx(1200, abs=2)


def test_a_rod_shorter_than_it_is_thick_has_a_shape():
    assert np.isfinite(rod(np.zeros(3), np.ones(3), 25, Material.OBJECT).points).all()


def test_a_wrong_heads_folder_is_named(tmp_path):
    with pytest.raises(NasionError, match=r"ict_facekit\.npz"):
        Simulator(tmp_path)


def test_the_heads_folder_gives_other_people(real_scans, simulator):
    assert len(Simulator(real_scans / "heads").head(1).points) != len(simulator.head(1).points)


@given(st.floats(-179, 179), st.floats(-89, 89), st.floats(-179, 179))
def test_a_pose_survives_being_a_rotation(yaw, pitch, roll):
    pose = Pose.of(Pose(yaw, pitch, roll).rotation())
    assert (pose.yaw, pose.pitch, pose.roll) == pytest.approx((yaw, pitch, roll), abs=1e-6)


def test_a_stereo_cameras_noise_grows_with_the_square_of_distance(simulator):
    def noise_mm(distance_mm):
        scene = Scene((Subject(1, (0, 0, distance_mm)),), "stereo", focal_px=640)
        first, perfect = (simulator.scan(replace(scene, faults=faults), 0) for faults in (1, 0))
        skin = (first.materials == Material.SKIN) & (first.image.depth_mm > 0)
        return np.median(np.abs(first.image.depth_mm - perfect.image.depth_mm)[skin])

    assert noise_mm(2000) / noise_mm(1000) == pytest.approx(4, rel=0.2)
