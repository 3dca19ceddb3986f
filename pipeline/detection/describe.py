"""Turns what a method found in camera axes into a `Face`."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from numba import float32, float64

from nasion.pipeline.detection.landmarks import fit_face
from nasion.pipeline.detection.quality import assess
from nasion.pipeline.face import FACE_MIDDLE, SURFACE_RADIUS_MM, Face, Pose, Quality
from nasion.pipeline.geometry.resolution import resolution
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Point, inverted, transformed
from nasion.pipeline.support.compiled import kernel, reads, writes

# The corners of the box from forehead to chin, in face axes.
_CORNERS = np.array(list(product((-75, 75), (-90, 100), (-90, 0))), float)


def describe_face(
    image: RangeImage,
    to_camera: Floats,
    landmarks: Mapping[str, Point | Floats],
    score: float,
    quality: Quality | None = None,
) -> Face:
    """The `Face` that a method found. Its quality is measured here, unless the method gives it.

    `to_camera` is the 4 × 4 from face axes to camera axes, in which the landmarks are given.
    """
    transform = image.transform @ to_camera
    points = transformed(np.array(list(landmarks.values()), float), image.transform).tolist()
    corners = transformed(_CORNERS, transform)
    return Face(
        score=float(score),
        landmarks=dict(zip(landmarks, map(tuple, points), strict=True)),
        pose=Pose.of(to_camera[:3, :3]),
        quality=quality or assess(image, fit_face(image, to_camera), resolution(image, to_camera), glasses=False),
        extent=(tuple(corners.min(axis=0).tolist()), tuple(corners.max(axis=0).tolist())),
        transform=transform,
        surface=face_surface(image, to_camera),
    )


def face_surface(image: RangeImage, to_camera: Floats) -> RangeImage:
    """The part of an image that shows one face, in face axes.

    Only the face is kept, so that enrolling one person stores nothing of the room or of the next person.
    """
    middle = transformed(FACE_MIDDLE, to_camera)
    window = image.window(middle, SURFACE_RADIUS_MM)
    _clear_outside_ball(window.depth_mm, window.camera.as_array(), middle, SURFACE_RADIUS_MM)
    return RangeImage(window.depth_mm, window.camera, inverted(to_camera))


@kernel(writes(float32, 2), reads(float64), reads(float64), float32, fastmath=True)
def _clear_outside_ball(depth: Floats, camera: Floats, centre: Floats, radius_mm: float) -> None:
    x, y, z = np.float32(centre[0]), np.float32(centre[1]), np.float32(centre[2])
    per_column = np.float32(1 / camera[0])
    cx = np.float32(camera[2])
    for row in range(depth.shape[0]):
        down = np.float32((row - camera[3]) / camera[1])
        for column in range(depth.shape[1]):
            here = depth[row, column]
            dx, dy, dz = (np.float32(column) - cx) * per_column * here - x, down * here - y, here - z
            depth[row, column] = here if dx * dx + dy * dy + dz * dz < radius_mm * radius_mm else np.float32(0)
