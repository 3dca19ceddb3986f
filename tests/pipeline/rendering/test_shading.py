import io

import numpy as np
import pytest
from PIL import Image

from nasion.pipeline.camera import Camera
from nasion.pipeline.face import Pose
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.shading import BACKGROUND, GREEN, shade
from nasion.pipeline.support.arrays import rigid, transformed

TO_SCAN = rigid(Pose(20, -10, 70).rotation(), (5.0, -40.0, 300.0))


def square(rows, columns):
    """A patch at one metre, off centre, and its middle in the scan's axes."""
    depth = np.zeros((rows, columns), np.float32)
    patch = np.s_[rows // 4 : rows // 2, columns // 2 : columns * 3 // 4]
    depth[patch] = 1000
    image = RangeImage(depth, Camera(2.0 * columns, 2.1 * columns, columns / 2, rows / 2), TO_SCAN)
    return image, transformed(image.camera_grid()[patch].astype(float).mean(axis=(0, 1)), TO_SCAN)


@pytest.mark.parametrize("size", [(40, 60), (200, 200), (480, 640), (1000, 700), (1500, 2100)])
def test_points_fall_where_the_surface_is_drawn(size):
    image, middle = square(*size)
    picture = shade(image)
    rows, columns = np.nonzero(np.asarray(picture.canvas)[..., 0] > 100)
    assert max(picture.canvas.size) <= 640
    assert picture.pixels(middle) == pytest.approx((columns.mean() + 0.5, rows.mean() + 0.5), abs=1)


def test_light_comes_from_above():
    ridge = 1000 + np.abs(np.arange(100, dtype=np.float32) - 50)[:, None].repeat(100, axis=1)
    canvas = shade(RangeImage(ridge, Camera(1000, 1000, 50, 50)), 100).canvas
    assert canvas.getpixel((50, 25))[0] > canvas.getpixel((50, 75))[0] + 50


def test_a_face_is_drawn_on_its_landmarks():
    image, middle = square(200, 200)
    picture = shade(image)
    picture.draw_face({"nose_tip": tuple(middle)})
    x, y = picture.pixels(middle).astype(int).tolist()
    assert Image.open(io.BytesIO(picture.png())).getpixel((x, y)) == GREEN
    assert Image.open(io.BytesIO(picture.jpeg())).size == picture.canvas.size


@pytest.mark.parametrize("size", [(0, 0), (1, 1), (2, 3000), (50, 50)])
def test_an_empty_scan_is_a_blank_picture(size):
    picture = shade(RangeImage(np.zeros(size, np.float32), Camera(500, 500, 0, 0)))
    picture.draw_face({"nose_tip": (0, 0, -5)}, "behind the camera")
    assert shade(RangeImage(np.zeros(size, np.float32), picture.camera)).canvas.getpixel((0, 0)) == BACKGROUND
