"""Turns what a method found in camera axes into a `Face`."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from nasion.pipeline.detection.landmarks import fit_face
from nasion.pipeline.detection.quality import assess
from nasion.pipeline.face import FACE_MIDDLE, SURFACE_RADIUS_MM, Face, Pose, Quality
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Point, inverted, transformed

# The corners of the box from forehead to chin, in face axes.
_CORNERS = np.array(list(product((-75, 75), (-90, 100), (-90, 0))), float)


def describe_face(
    image: RangeImage,
    to_camera: Floats,
    landmarks: Mapping[str, Point | Floats],
    score: float,
    quality: Quality | None = None,
) -> Face:
    """`to_camera` is the 4 × 4 from face axes to camera axes, in which the landmarks are given."""
    transform = image.transform @ to_camera
    points = transformed(np.array(list(landmarks.values()), float), image.transform).tolist()
    corners = transformed(_CORNERS, transform)
    return Face(
        score=float(score),
        landmarks=dict(zip(landmarks, map(tuple, points), strict=True)),
        pose=Pose.of(to_camera[:3, :3]),
        quality=quality or assess(image, fit_face(image, to_camera), glasses=False),
        extent=(tuple(corners.min(axis=0).tolist()), tuple(corners.max(axis=0).tolist())),
        transform=transform,
        surface=face_surface(image, to_camera),
    )


def face_surface(image: RangeImage, to_camera: Floats) -> RangeImage:
    """Only the face is kept, so that enrolling one person stores nothing of the room or of the next person."""
    middle = transformed(FACE_MIDDLE, to_camera)
    window = image.window(middle, SURFACE_RADIUS_MM)
    depth, camera = window.depth_mm, window.camera
    across = ((np.arange(depth.shape[1]) - camera.cx) / camera.fx).astype(np.float32)
    down = ((np.arange(depth.shape[0]) - camera.cy) / camera.fy).astype(np.float32)[:, None]
    x, y, z = middle.tolist()
    depth *= (across * depth - x) ** 2 + (down * depth - y) ** 2 + (depth - z) ** 2 < SURFACE_RADIUS_MM**2
    return replace(window, transform=inverted(to_camera))
