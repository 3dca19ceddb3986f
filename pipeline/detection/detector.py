"""Faces in a scan of any kind, by either method."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nasion.pipeline.detection.overlap import SAME_FACE_MM, best_apart
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Scan


class Detector:
    """`arrays` replace the model of a method that a site can fit."""

    def __init__(self, method: str = "default", arrays: dict[str, Any] | None = None) -> None:
        self.method = method
        self._find_faces: Callable[[RangeImage], list[Face]]
        if method == "default":
            from nasion.pipeline.detection.default import search

            self._find_faces = search.find_faces
        elif method == "colombo":
            from nasion.pipeline.detection import colombo

            self._find_faces = partial(colombo.find_faces, arrays=arrays)
        else:
            raise NasionError(f"there is no detection method {method!r}: choose default or colombo")

    def detect(self, scan: Scan) -> list[Face]:
        """Every face in the scan, best first."""
        if not isinstance(scan, Scan):
            raise NasionError(
                f"a {type(scan).__name__} is not a scan: use nasion.drivers.read_scan for a file, from_open3d for "
                "Open3D geometry, Mesh for points, or RangeImage for depths"
            )
        faces = self._find_faces(scan) if isinstance(scan, RangeImage) else self._in_mesh(scan)
        return sorted(faces, key=_merit, reverse=True)

    def _in_mesh(self, mesh: Mesh) -> list[Face]:
        from nasion.pipeline import views

        seen = [face for image in views.range_images(mesh) for face in self._find_faces(image)]
        tips, merits = np.array([face.landmarks["nose_tip"] for face in seen]), np.array([*map(_merit, seen)])
        faces = [seen[row] for row in best_apart(tips, merits, -np.inf, SAME_FACE_MM)]
        if faces and not views.is_single_view(mesh):
            # A whole head can be looked at from straight in front, wherever it happens to point.
            again = (self._find_faces(views.view_from(mesh, face.transform)) for face in faces)
            return [next((f for f in found if _same(f, face)), face) for face, found in zip(faces, again, strict=True)]
        return faces


def _merit(face: Face) -> float:
    """Among faces that are all but certain, the better seen comes first."""
    return face.score * (1 + face.quality.score)


def _same(face: Face, other: Face) -> bool:
    return math.dist(face.landmarks["nose_tip"], other.landmarks["nose_tip"]) < SAME_FACE_MM
