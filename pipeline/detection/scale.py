"""Explains a scan in which no face was found, when the likely cause is its scale or its camera file."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nasion.pipeline.detection.default.search import find_faces
from nasion.pipeline.geometry.stretch import stretched_fit
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Scan
from nasion.pipeline.support.arrays import inverted

# The depth steps that cameras use other than 1 mm: RealSense, Kinect datasets, Orbbec, and centimetres.
_DEPTH_STEPS_MM = (0.25, 0.2, 0.1, 0.125, 0.5, 0.05, 1 / 32, 10.0)
# A mesh is drawn once at this size, and the drawings are tried at each of the sizes from a cropped face to a bust.
_DRAWN_SIZE_MM = 300.0
_TRIED_SIZES_MM = np.geomspace(150, 900, 10)
# The detector is this sure of nearly every real face, and of few other things, though many scales are tried.
_SURE_SCORE = 0.99


def no_face_warnings(scan: Scan) -> list[str]:
    """Sentences that say why a scan shows no face and which setting mends it. Most scans get none.

    Other scales are tried only if nothing stated the scan's own, so an empty frame from a camera costs nothing.
    """
    if isinstance(scan, Mesh):
        return _mesh_scale_warnings(scan) if scan.scale_is_guessed else []
    return _principal_point_warnings(scan) or (_depth_step_warnings(scan) if scan.scale_is_guessed else [])


def _principal_point_warnings(image: RangeImage) -> list[str]:
    """A camera's principal point lies near the middle of its image, unless the image was cropped."""
    rows, columns = image.depth_mm.shape
    camera = image.camera
    if abs(camera.cx - columns / 2) < 0.4 * columns and abs(camera.cy - rows / 2) < 0.4 * rows:
        return []
    return [
        f"the camera file puts the principal point at ({camera.cx:.0f}, {camera.cy:.0f}), far from the middle "
        f"of this {columns} × {rows} image, so it is probably for a larger picture: give the depth camera's own "
        "fx, fy, cx and cy, in its camera file or the source's `intrinsics` setting (or with --intrinsics)"
    ]


def _depth_step_warnings(image: RangeImage) -> list[str]:
    factor = _life_size_factor([image], _DEPTH_STEPS_MM)
    if factor is None:
        return []
    step_mm = min(_DEPTH_STEPS_MM, key=lambda step_mm: abs(math.log(step_mm / factor)))
    return [
        f"nothing states the size of a depth step, and a face appears if depths are {step_mm:g} times what was "
        "assumed: look up the camera's step, and give it in millimetres as mm_per_unit in the camera file "
        "or in the source's `units` setting (or with --units)"
    ]


def _mesh_scale_warnings(mesh: Mesh) -> list[str]:
    # Imported late, so that a depth camera's frames load none of this compiled code.
    from nasion.pipeline.views import range_images, survey

    if not len(mesh.points) or not (size_mm := survey.size_of(survey.sample_of(mesh))):
        return []
    views = range_images(replace(mesh, points=mesh.points * (_DRAWN_SIZE_MM / size_mm)))
    factor = _life_size_factor(views, (_TRIED_SIZES_MM / _DRAWN_SIZE_MM).tolist())
    if factor is None:
        return []
    return [
        f"nothing states its units, and read in {mesh.units} it is {size_mm:,.0f} mm across; a face appears if it is "
        f"about {factor * _DRAWN_SIZE_MM:.0f} mm across: give the true millimetres per unit in the source's "
        "`units` setting (or with --units)"
    ]


def _life_size_factor(images: list[RangeImage], factors: Sequence[float]) -> float | None:
    """The scale that makes a face in the images an adult's size, or None if none of the `factors` shows a face."""
    found = [
        (face, factor)
        for factor in factors
        for image in images
        for face in find_faces(RangeImage(image.depth_mm * np.float32(factor), image.camera))
        if face.score > _SURE_SCORE
    ]
    if not found:
        return None
    face, factor = max(found, key=lambda pair: pair[0].score)
    return factor / math.exp(stretched_fit(face.surface, inverted(face.surface.transform)).stretch.size)
