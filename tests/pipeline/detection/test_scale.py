import re
from dataclasses import replace

import pytest

from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline import Camera, Mesh
from nasion.pipeline.detection.scale import no_face_warnings


@pytest.fixture(scope="module")
def frame(simulator):
    return simulator.scan(Scene((Subject(2, (0, 0, 800)),), "depth-camera", 200, 160, 400, wall=True), 0).image


@pytest.mark.parametrize("step_mm", [0.25, 0.2, 0.1])
def test_a_depth_step_that_shows_a_face_is_named(frame, detector, step_mm):
    misread = replace(frame, depth_mm=frame.depth_mm / step_mm, scale_is_guessed=True)
    assert detector.detect(misread) == []
    (warning,) = no_face_warnings(misread)
    assert f" {step_mm} times" in warning
    assert "mm_per_unit" in warning


def test_a_stated_scale_is_not_doubted(frame):
    assert no_face_warnings(replace(frame, depth_mm=frame.depth_mm * 4)) == []


@pytest.mark.parametrize("seed", range(3))
def test_an_empty_room_gets_no_warning(simulator, seed):
    room = simulator.scan(Scene((), "depth-camera", 320, 240, 300, wall=True, clutter=8), seed).image
    assert no_face_warnings(replace(room, scale_is_guessed=True)) == []


@pytest.mark.parametrize("factor", [0.4, 2, 1000])
def test_a_mesh_at_any_scale_is_told_its_likely_size(simulator, factor):
    head = simulator.head(3)
    (warning,) = no_face_warnings(Mesh(head.points * factor, head.triangles, scale_is_guessed=True))
    read_mm, likely_mm = (float(size.replace(",", "")) for size in re.findall(r"([\d,]+) mm across", warning))
    assert read_mm / likely_mm == pytest.approx(factor, rel=0.1)
    assert "`units`" in warning


def test_the_camera_of_a_larger_picture_is_named(frame):
    (warning,) = no_face_warnings(replace(frame, camera=Camera(1200, 1200, 300, 240)))
    assert "(300, 240)" in warning
