"""A result's faces as Foxglove's `ImageAnnotations`: a box, the landmarks and a name for each, over the depth image."""

import numpy as np
from msgspec import Struct

from nasion.pipeline.camera import Camera
from nasion.pipeline.report import FaceReport
from nasion.pipeline.support.arrays import Floats

SCHEMA_NAME = "foxglove.ImageAnnotations"
# Two values of Foxglove's `PointsAnnotationType`.
_POINTS = 1
_LINE_LOOP = 2
# The box reaches this share of the landmarks' spread beyond them.
_MARGIN = 0.4


# The structs below have the names and fields of Foxglove's own schemas.
class Time(Struct):
    sec: int
    nsec: int


class Point2(Struct):
    x: float
    y: float


class Color(Struct):
    r: float
    g: float
    b: float
    a: float = 1.0


class PointsAnnotation(Struct):
    timestamp: Time
    type: int
    points: list[Point2]
    outline_color: Color
    outline_colors: list[Color]
    fill_color: Color
    thickness: float


class TextAnnotation(Struct):
    timestamp: Time
    position: Point2
    text: str
    font_size: float
    text_color: Color
    background_color: Color


class ImageAnnotations(Struct):
    points: list[PointsAnnotation]
    texts: list[TextAnnotation]
    circles: list[Point2] = []


_COLOURS = {"match": Color(0.2, 0.85, 0.3), "unknown": Color(1, 0.6, 0.1), "undecided": Color(0.8, 0.8, 0.8)}


def annotations_of(faces: list[FaceReport], camera: Camera, to_scan: Floats, time: Time) -> ImageAnnotations:
    """The annotations that show faces over their depth image.

    `to_scan` is the 4 × 4 from the image's camera to the axes that the landmarks are in.
    """
    found = ImageAnnotations([], [])
    for face in faces:
        in_camera = (np.array([*face.landmarks.values()]) - to_scan[:3, 3]) @ to_scan[:3, :3]
        # The viewers put a pixel's centre at 0.5.
        pixels = camera.project(in_camera) + 0.5
        margin = _MARGIN * np.ptp(pixels, axis=0).max()
        left, top = (pixels.min(axis=0) - margin).tolist()
        right, bottom = (pixels.max(axis=0) + margin).tolist()
        box = [Point2(left, top), Point2(right, top), Point2(right, bottom), Point2(left, bottom)]
        landmarks = [Point2(*pixel) for pixel in pixels.round(2).tolist()]
        decision = face.identity.decision if face.identity else "undecided"
        colour = _COLOURS[decision]
        label = (face.identity and face.identity.person) or decision
        found.points.append(PointsAnnotation(time, _LINE_LOOP, box, colour, [], Color(0, 0, 0, 0), 1.5))
        found.points.append(PointsAnnotation(time, _POINTS, landmarks, colour, [], colour, 2.0))
        found.texts.append(TextAnnotation(time, box[0], label, 14.0, colour, Color(0, 0, 0, 0.6)))
    return found
