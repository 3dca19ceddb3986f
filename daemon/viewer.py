"""A scan with its faces in Open3D's window."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.scans import best_view
from nasion.pipeline.rendering.shading import BACKGROUND, GREEN
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.open3d_loader import load_open3d, open3d_geometry

_LANDMARK_RADIUS_MM = 2.5
_SURFACE_COLOUR = (0.55, 0.54, 0.53)
_INSTEAD = "write a picture with --out FILE.png instead"


def check_screen() -> None:
    """Refuse early if no window can be opened."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise NasionError(f"there is no screen to open a window on: {_INSTEAD}")


def open_viewer(scan: Scan, faces: Sequence[Face], title: str) -> None:
    """Show the scan in a window, and return when the user closes it."""
    window = load_open3d().visualization.Visualizer()
    if not window.create_window(f"{printable(title)} - nasion", 1100, 800):
        raise NasionError(f"Open3D could not open a window, for which it needs OpenGL: {_INSTEAD}")
    camera = best_view(scan, faces).transform
    window.add_geometry(_surface(scan, camera[:3, 3]))
    for face in faces:
        for marker in _markers(face):
            window.add_geometry(marker)
    options = window.get_render_option()
    options.background_color = np.divide(BACKGROUND, 255)
    options.mesh_show_back_face = True
    options.point_size = 2.0
    control = window.get_view_control()
    control.set_front(-camera[:3, 2])
    control.set_up(-camera[:3, 1])
    if faces:
        control.set_lookat(np.mean([face.landmarks["nose_tip"] for face in faces], axis=0))
    window.run()
    window.destroy_window()


def _surface(scan: Scan, scanner_position: Floats) -> Any:
    """The scan as grey Open3D geometry, with the normals that shading needs."""
    points, triangles = (
        (scan.points(), scan.triangles()) if isinstance(scan, RangeImage) else (scan.points, scan.triangles)
    )
    surface = open3d_geometry(points, triangles)
    if len(triangles):
        surface.remove_unreferenced_vertices()
    else:
        surface.estimate_normals()
        surface.orient_normals_towards_camera_location(scanner_position)
    return surface.paint_uniform_color(_SURFACE_COLOUR)


def _markers(face: Face) -> list[Any]:
    """A box around the face and a ball on each landmark."""
    shapes = load_open3d().geometry
    green = np.divide(GREEN, 255)
    box = shapes.AxisAlignedBoundingBox(*face.extent)
    box.color = green
    balls = [shapes.TriangleMesh.create_sphere(_LANDMARK_RADIUS_MM, 8).translate(p) for p in face.landmarks.values()]
    return [box, *(ball.compute_vertex_normals().paint_uniform_color(green) for ball in balls)]
