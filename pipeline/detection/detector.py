"""Faces in a scan of any kind, by any method."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from nasion.pipeline.camera import Camera
from nasion.pipeline.detection.face_crop import with_crop
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import SAME_FACE_MM, Face, Pose
from nasion.pipeline.methods import DETECTION, Arrays
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Scan
from nasion.pipeline.support.allocator import keep_freed_memory
from nasion.pipeline.support.arrays import Point, inverted, rigid, transformed

# This much around a face's last nose tip holds all of its surface, though it has turned or moved a little.
_FOLLOWED_RADIUS_MM = 210.0


class PlacedFace(Protocol):
    """Where a frame showed a face. A `Face` will do."""

    @property
    def nose_tip(self) -> Point: ...

    @property
    def pose(self) -> Pose: ...


class Detector:
    """Finds the faces in scans.

    `arrays` replace the model of a method that a site can fit. With `pictures`, each face's surface carries the
    aligned crop of the scan's picture, if the scan has one.
    """

    def __init__(self, method: str = "default", arrays: Arrays | None = None, pictures: bool = True) -> None:
        keep_freed_memory()
        self.method = method
        self._method = DETECTION[method]
        self._arrays = arrays
        self._pictures = pictures
        # An empty image loads the method's kernels and model now, so that the first scan does not wait for them.
        self._find_faces(RangeImage(np.zeros((8, 8), np.float32), Camera(500, 500, 4, 4)))

    def detect(self, scan: Scan, near: Sequence[PlacedFace] = ()) -> list[Face]:
        """Every face in the scan, best first.

        `near` are the faces of a stream's last frame. If each of them is still there, only their surroundings are
        searched, which is quicker but misses a newcomer: leave it out every few frames.
        """
        if not isinstance(scan, Scan):
            raise NasionError(
                f"a {type(scan).__name__} is not a scan: use nasion.drivers.read_scan for a file, from_open3d for "
                "Open3D geometry, Mesh for points, or RangeImage for depths"
            )
        faces = (
            (self._followed(scan, near) or self._find_faces(scan))
            if isinstance(scan, RangeImage)
            else self._in_mesh(scan)
        )
        if self._pictures:
            faces = [with_crop(face, scan) for face in faces]
        return sorted((replace(face, scan=scan) for face in faces), key=_merit, reverse=True)

    def _find_faces(self, image: RangeImage) -> list[Face]:
        return self._method.find_faces(image, self._arrays)

    def _followed(self, image: RangeImage, earlier: Sequence[PlacedFace]) -> list[Face]:
        """The face near each earlier one, or none at all if any of them has gone or two have met."""
        faces: list[Face] = []
        for last in earlier:
            found = self._faces_around(image, last)
            if len(found) != 1 or not _is_near(found[0], last.nose_tip):
                return []
            if any(_is_near(face, found[0].nose_tip) for face in faces):
                return []
            faces += found
        return faces

    def _faces_around(self, image: RangeImage, last: PlacedFace) -> list[Face]:
        tip = transformed(np.array(last.nose_tip), inverted(image.transform))
        if tip[2] <= 0 or not image.depth_mm.size:
            return []
        follow = self._method.follow_face
        followed = follow(image, rigid(last.pose.rotation(), tip), self._arrays) if follow else []
        return followed or self._find_faces(image.window(tip, _FOLLOWED_RADIUS_MM))

    def _in_mesh(self, mesh: Mesh) -> list[Face]:
        from nasion.pipeline import views
        from nasion.pipeline.detection.overlap import best_apart

        seen = [face for image in views.range_images(mesh) for face in self._find_faces(image)]
        tips = np.array([face.nose_tip for face in seen])
        merits = np.array([_merit(face) for face in seen])
        faces = [seen[row] for row in best_apart(tips, merits, -np.inf, SAME_FACE_MM)]
        is_all_round = bool(faces) and not views.is_single_view(mesh)
        return [self._best_seen(mesh, face, is_all_round) for face in faces]

    def _best_seen(self, mesh: Mesh, face: Face, is_all_round: bool) -> Face:
        """The face as found from straight in front, if the mesh has no line of sight of its own."""
        from nasion.pipeline import views
        from nasion.pipeline.detection import merged

        is_merged = is_all_round or merged.has_hidden_parts(mesh, face)
        if not (is_merged or merged.is_turned_by_axes_alone(mesh, face)):
            return face
        tip = face.nose_tip
        for frontal in self._find_faces(views.view_from(mesh, face.transform)):
            if _is_near(frontal, tip) and (is_merged or merged.is_as_whole(frontal, face)):
                return frontal
        return face


def _is_near(face: Face, tip: Point) -> bool:
    return math.dist(face.nose_tip, tip) < SAME_FACE_MM


def _merit(face: Face) -> float:
    """Among faces that are all but certain, the better seen comes first."""
    return face.score * (1 + face.quality.score)
