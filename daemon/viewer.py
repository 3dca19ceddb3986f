"""A scan with its faces, in Open3D's window or as a picture."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.shading import BACKGROUND, GREEN, Rendering, shade
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Floats, Ints, transformed
from nasion.pipeline.views import range_images

_PICTURE_PX = 960
_LANDMARK_MM = 2.5
_LONGEST_EDGE_MM = 30.0
_INSTEAD = "write a picture with --out FILE.png instead"


def picture_of(scan: Scan, faces: Sequence[Face]) -> Rendering:
    picture = shade(_best_view(scan, faces), _PICTURE_PX)
    for number, face in enumerate(faces, 1):
        picture.draw_face(face.landmarks, f"face {number}" if len(faces) > 1 else "")
    return picture


def check_screen() -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise NasionError(f"there is no screen to open a window on: {_INSTEAD}")


def open_viewer(scan: Scan, faces: Sequence[Face], title: str) -> None:
    """Returns when the window is closed."""
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise NasionError(f"Open3D does not load ({error}): install libusb, libGL and libEGL, or {_INSTEAD}") from error
    window = open3d.visualization.Visualizer()
    if not window.create_window(f"{printable(title)} - nasion", 1100, 800):
        raise NasionError(f"Open3D could not open a window, for which it needs OpenGL: {_INSTEAD}")
    for geometry in _geometries(open3d, scan, faces):
        window.add_geometry(geometry)
    look = window.get_render_option()
    look.background_color, look.mesh_show_back_face, look.point_size = np.divide(BACKGROUND, 255), True, 2.0
    camera, control = _best_view(scan, faces).transform, window.get_view_control()
    control.set_front(-camera[:3, 2])
    control.set_up(-camera[:3, 1])
    if faces:
        control.set_lookat(np.mean([face.landmarks["nose_tip"] for face in faces], axis=0))
    window.run()
    window.destroy_window()


def _best_view(scan: Scan, faces: Sequence[Face]) -> RangeImage:
    """The one that the best face looks into most squarely."""
    views = range_images(scan)
    return min(views, key=lambda view: view.transform[:3, 2] @ faces[0].transform[:3, 2]) if faces else views[0]


def _geometries(open3d: Any, scan: Scan, faces: Sequence[Face]) -> list[Any]:
    shapes, vectors, green = open3d.geometry, open3d.utility, np.divide(GREEN, 255)
    points, triangles = _meshed(scan) if isinstance(scan, RangeImage) else (scan.points, scan.triangles)
    corners = vectors.Vector3dVector(np.array(points, np.float64))
    if len(triangles):
        surface = shapes.TriangleMesh(corners, vectors.Vector3iVector(np.array(triangles, np.int32)))
        surface.remove_unreferenced_vertices().compute_vertex_normals()
    else:
        surface = shapes.PointCloud(corners)
        surface.estimate_normals()
        surface.orient_normals_towards_camera_location(_best_view(scan, faces).transform[:3, 3])
    found = [surface.paint_uniform_color((0.55, 0.54, 0.53))]
    for face in faces:
        for point in face.landmarks.values():
            ball = shapes.TriangleMesh.create_sphere(_LANDMARK_MM, 8).translate(point)
            found.append(ball.compute_vertex_normals().paint_uniform_color(green))
        box = shapes.AxisAlignedBoundingBox(*face.extent)
        box.color = green
        found.append(box)
    return found


def _meshed(image: RangeImage) -> tuple[Floats, Ints]:
    """Two triangles for each square of pixels, but none across a hole or an edge."""
    index = np.arange(image.depth_mm.size).reshape(image.depth_mm.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    triangles = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in ((a, c, b), (b, c, d))])
    depths = image.depth_mm.ravel()[triangles]
    whole = (depths.min(axis=1) > 0) & (np.ptp(depths, axis=1) < _LONGEST_EDGE_MM)
    return transformed(image.camera_grid().reshape(-1, 3), image.transform), triangles[whole]
