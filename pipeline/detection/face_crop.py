"""Cuts a face out of the scan's picture, aligned by the landmarks that geometry found.

The crop is what a second camera would see that stood where the picture's camera did, aimed at the face and upright.
So it is a `Picture` like any other, and the face's surface can be projected into it.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nasion.pipeline.camera import Camera
from nasion.pipeline.face import Face
from nasion.pipeline.picture import CROP_PX, Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Floats, Ints, inverted, rigid, transformed

if TYPE_CHECKING:
    from PIL.Image import Image

Complex = NDArray[np.complex128]

# Where ArcFace puts the eyes, the nose tip and the mouth's corners in a crop, as column + row × i. In each pair the
# subject's right comes first.
_CROP_POINTS = np.array([38.29 + 51.70j, 73.53 + 51.50j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.20j])
# The network learned from crops that a 2D detector aligned, which marks a turned face's points a little off their true
# places. These make up for that, at a full profile and at a head that is bowed right down.
_PROFILE_ROLL_DEGREES = 3.2
_PROFILE_DOWN_PX = 2.2
_BOWED_UP_PX = 4.5
_BOWED_ZOOM = 0.065
# The same five points on the average face, in face axes, and the landmarks whose mean each one is.
_AVERAGE_POINTS_MM = np.array([(-31, 33, -42), (31, 33, -42), (0, 0, 0), (-25, -36, -29), (25, -36, -29)], float)
_LANDMARKS = (
    ("right_eye_inner", "right_eye_outer"),
    ("left_eye_inner", "left_eye_outer"),
    ("nose_tip",),
    ("right_mouth",),
    ("left_mouth",),
)
# An infrared camera's gain is arbitrary, so the bright parts of the face are brought to this level.
_INFRARED_LEVEL = 210
_HOLE_BLUR_PX = 4


def with_crop(face: Face, scan: Scan) -> Face:
    """The face with the aligned crop on its surface, if the scan has a picture that shows it."""
    if isinstance(scan, RangeImage):
        picture = scan.picture
    else:
        from nasion.pipeline.views import face_picture

        picture = face_picture(scan, face)
    if picture is None:
        return face
    points = transformed(_five_points(face), inverted(face.surface.transform))
    return replace(face, surface=replace(face.surface, picture=_aligned_crop(picture, points, _places_in_crop(face))))


def _aligned_crop(picture: Picture, points: Floats, places: Complex) -> Picture | None:
    """The crop with five points (5, 3) of the depth camera's axes near their `places`, or None if they are unseen."""
    points = transformed(points, picture.from_depth)
    if points[:, 2].min() <= 0:
        return None
    middle = picture.camera.project(points.mean(axis=0))
    if not ((middle >= 0) & (middle < picture.pixels.shape[1::-1])).all():
        return None
    rotation, camera = _aimed_camera(points, places)
    homography = _matrix(picture.camera) @ rotation.T @ np.linalg.inv(_matrix(camera))
    pixels = _warped(picture.pixels, homography, picture.camera.project(points))
    return None if pixels is None else Picture(pixels, camera, rigid(rotation, (0, 0, 0)) @ picture.from_depth)


def _five_points(face: Face) -> Floats:
    """The five points (5, 3) in face axes: half way from the average face's to the landmarks, which are noisy."""
    if not all(name in face.landmarks for names in _LANDMARKS for name in names):
        return _AVERAGE_POINTS_MM
    found = np.array([np.mean([face.landmarks[name] for name in names], axis=0) for names in _LANDMARKS])
    return (transformed(found, inverted(face.transform)) + _AVERAGE_POINTS_MM) / 2


def _places_in_crop(face: Face) -> Complex:
    """Where the five points belong in the crop, given how the face is turned."""
    viewpoint = face.surface.transform[:3, 3]
    left, up, _ = viewpoint / np.linalg.norm(viewpoint)
    bowed = max(up, 0)
    turn_and_zoom = np.exp(1j * math.radians(_PROFILE_ROLL_DEGREES) * left + _BOWED_ZOOM * bowed)
    down_px = _PROFILE_DOWN_PX * left**2 - _BOWED_UP_PX * bowed
    nose = _CROP_POINTS[2]
    return nose + turn_and_zoom * (_CROP_POINTS - nose) + 1j * down_px


def _aimed_camera(points: Floats, places: Complex) -> tuple[Floats, Camera]:
    """The rotation and camera that bring the five points closest to their places in the crop."""
    forward = points.mean(axis=0) / np.linalg.norm(points.mean(axis=0))
    x, y, z = forward
    # The shortest turn from the camera's axis to the face. The fit below adds the roll.
    aim = np.array([(1 - x * x / (1 + z), -x * y / (1 + z), -x), (-x * y / (1 + z), 1 - y * y / (1 + z), -y), forward])
    aimed = points @ aim.T
    seen = (aimed[:, 0] + 1j * aimed[:, 1]) / aimed[:, 2]
    # With points as complex numbers, a straight-line fit is a similarity: its slope is a zoom and a roll.
    spread = seen - seen.mean()
    slope = np.vdot(spread, places) / np.vdot(spread, spread)
    centre = places.mean() - slope * seen.mean()
    zoom = float(abs(slope))
    roll = np.array([(slope.real, -slope.imag, 0), (slope.imag, slope.real, 0), (0, 0, zoom)]) / zoom
    return roll @ aim, Camera(zoom, zoom, float(centre.real), float(centre.imag))


def _matrix(camera: Camera) -> Floats:
    """The camera matrix for Pillow, which counts from the first pixel's corner and not from its middle."""
    return np.array([[camera.fx, 0, camera.cx + 0.5], [0, camera.fy, camera.cy + 0.5], [0, 0, 1]])


def _warped(pixels: Ints, homography: Floats, face_px: Floats) -> Ints | None:
    """The crop's uint8 pixels. `homography` leads from the crop to the picture, where the five points are `face_px`."""
    from PIL import Image

    corners = np.array([(0, 0, 1), (CROP_PX, 0, 1), (0, CROP_PX, 1), (CROP_PX, CROP_PX, 1)]) @ homography.T
    if corners[:, 2].min() <= 0:
        return None
    corners = corners[:, :2] / corners[:, 2:]
    left, top = np.maximum(corners.min(axis=0) - 2, 0).astype(int)
    right, bottom = (corners.max(axis=0) + 3).astype(int)
    window = pixels[top:bottom, left:right]
    # Interpolation alone would alias a picture that is much finer than the crop.
    shrink = max(round(math.dist(corners[0], corners[1]) / CROP_PX), 1)
    if window.ndim == 2:
        image = Image.fromarray(_levelled(window, face_px - (left, top))).reduce(shrink)
    else:
        image = _without_holes(window, shrink)
    to_window = np.array([[1, 0, -left], [0, 1, -top], [0, 0, shrink]]) @ homography
    coefficients = (to_window / to_window[2, 2]).ravel()[:8].tolist()
    crop = image.transform((CROP_PX, CROP_PX), Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC)
    return np.asarray(crop)


def _levelled(infrared: Ints, face_px: Floats) -> Ints:
    """An infrared picture as uint8, scaled by the brightness between the five points."""
    left, top = np.maximum(face_px.min(axis=0), 0).astype(int)
    right, bottom = face_px.max(axis=0).astype(int) + 1
    bright = max(float(np.quantile(infrared[top:bottom, left:right], 0.95)), 1)
    return np.minimum(infrared * np.float32(_INFRARED_LEVEL / bright), 255).astype(np.uint8)


def _without_holes(colour: Ints, shrink: int) -> "Image":
    """A colour picture made `shrink` times smaller, with its holes filled from their surroundings.

    A camera that registers colour to depth leaves pure black where it found none. Far from any colour it stays black.
    """
    from PIL import Image

    image = Image.fromarray(colour).reduce(shrink)
    has_colour = (colour[..., 0] | colour[..., 1] | colour[..., 2]) > 0
    if has_colour.all():
        return image
    coverage = Image.fromarray(has_colour * np.uint8(255)).reduce(shrink)
    pixels = np.array(image)
    holes = np.nonzero(np.asarray(coverage) < 255)

    def around_holes(layer: Image.Image) -> Ints:
        return np.asarray(layer.reduce(_HOLE_BLUR_PX).resize(layer.size, Image.Resampling.BILINEAR))[holes]

    missing = (255 - np.asarray(coverage)[holes]) / np.maximum(around_holes(coverage), 64)
    pixels[holes] = np.minimum(pixels[holes] + missing[:, None] * around_holes(image), 255)
    return Image.fromarray(pixels)
