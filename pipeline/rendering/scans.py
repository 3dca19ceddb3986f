"""A whole scan as a shaded picture, with its faces marked."""

from collections.abc import Sequence

import numpy as np

from nasion.pipeline.camera import Camera
from nasion.pipeline.face import Face
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.shading import Rendering, shade
from nasion.pipeline.scan import Scan
from nasion.pipeline.views import range_images


def best_view(scan: Scan, faces: Sequence[Face] = ()) -> RangeImage:
    """The view that the first face looks into most squarely, or else the likeliest. It is empty if the scan is."""
    views = range_images(scan) or [RangeImage(np.zeros((0, 0), np.float32), Camera(1, 1, 0, 0))]
    return min(views, key=lambda view: view.transform[:3, 2] @ faces[0].transform[:3, 2]) if faces else views[0]


def picture_of(scan: Scan, faces: Sequence[Face] = (), longest_px: int = 960) -> Rendering:
    """Shade the scan's best view, and draw a frame and the landmarks on each face."""
    picture = shade(best_view(scan, faces), longest_px)
    for number, face in enumerate(faces, 1):
        picture.draw_face(face.landmarks, f"face {number}" if len(faces) > 1 else "")
    return picture
