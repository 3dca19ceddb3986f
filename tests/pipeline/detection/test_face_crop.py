from dataclasses import replace

import numpy as np
import pytest

from nasion.pipeline import Camera, Detector, Picture
from nasion.pipeline.detection.face_crop import with_crop
from nasion.pipeline.face import Pose
from nasion.pipeline.support.arrays import inverted, rigid, transformed

MARKED = ("nose_tip", "left_mouth", "right_eye_outer")


@pytest.fixture(scope="module")
def face(scanned, detector):
    return detector.detect(scanned.image)[0]


def marked_picture(face, scale=1.0, from_depth=None):
    """A grey picture with a red, a green and a blue dot on the `MARKED` landmarks."""
    from_depth = np.eye(4) if from_depth is None else from_depth
    camera = Camera(700 * scale, 700 * scale, 150 * scale, 150 * scale)
    rows, columns = np.mgrid[: int(300 * scale), : int(300 * scale)]
    pixels = np.full((*rows.shape, 3), 90, np.uint8)
    for channel, name in enumerate(MARKED):
        column, row = camera.project(transformed(in_depth_axes(face, name), from_depth))
        pixels[np.hypot(columns - column, rows - row) < 3 * scale, channel] = 255
    return Picture(pixels, camera, from_depth)


def in_depth_axes(face, name):
    return transformed(np.array(face.landmarks[name]), inverted(face.transform @ face.surface.transform))


def crop_of(face, scanned, picture):
    return with_crop(face, replace(scanned.image, picture=picture)).surface.picture


@pytest.mark.parametrize(("scale", "roll", "offset_mm"), [(1, 0, 0), (0.6, 0, 25), (4, 90, -50), (2, 180, 0)])
def test_any_camera_gives_an_upright_crop_whose_own_camera_is_true(face, scanned, scale, roll, offset_mm):
    turn = Pose(0, 0, roll).rotation() @ Pose(0, 0, 0).rotation()
    crop = crop_of(face, scanned, marked_picture(face, scale, rigid(turn, (offset_mm, 0, 0))))
    dots = np.array([np.argwhere(crop.pixels[..., channel] > 170).mean(axis=0)[::-1] for channel in range(3)])
    points = np.array([in_depth_axes(face, name) for name in MARKED])
    assert dots == pytest.approx(crop.camera.project(transformed(points, crop.from_depth)), abs=0.7)
    assert dots == pytest.approx(np.array([(56, 72), (71, 92), (30, 52)]), abs=7)


def test_infrared_of_any_gain_gives_one_crop(face, scanned):
    colour = marked_picture(face)
    levels = colour.pixels.max(axis=2)
    crops = [crop_of(face, scanned, replace(colour, pixels=pixels)) for pixels in (levels, levels * np.uint16(200))]
    assert [(crop.kind, crop.pixels.dtype) for crop in crops] == [("infrared", np.uint8)] * 2
    assert np.abs(crops[0].pixels.astype(int) - crops[1].pixels).max() <= 1


def test_black_holes_in_a_colour_picture_are_filled(face, scanned):
    picture = replace(marked_picture(face), pixels=np.full((300, 300, 3), 120, np.uint8))
    picture.pixels[np.random.default_rng(0).random((300, 300)) < 0.1] = 0
    assert np.abs(crop_of(face, scanned, picture).pixels.astype(int) - 120).max() < 20


@pytest.mark.parametrize("shift", [(2000, 0, 0), (0, 0, -2000)])
def test_a_picture_that_misses_the_face_gives_no_crop(face, scanned, shift):
    assert crop_of(face, scanned, replace(marked_picture(face), from_depth=rigid(np.eye(3), shift))) is None


@pytest.mark.parametrize("method", ["default", "colombo"])
def test_every_detector_crops_unless_told_not_to(face, scanned, method):
    scan = replace(scanned.image, picture=marked_picture(face))
    assert Detector(method).detect(scan)[0].surface.picture.pixels.shape == (112, 112, 3)
    assert Detector(method, pictures=False).detect(scan)[0].surface.picture is None
