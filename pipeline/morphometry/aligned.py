"""A face cut out of its scan and turned into face axes."""

from dataclasses import replace

import numpy as np

from nasion.pipeline import views
from nasion.pipeline.face import Face
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Flags, inverted, transformed

# The ball that is kept, in face axes. It reaches from the hairline to under the chin, and back to the ears.
CROP_CENTRE = np.array([0, 10, -45], np.float32)
CROP_RADIUS_MM = 115.0


def aligned_mesh(face: Face, colours: bool = True) -> Mesh:
    """The scan's own vertices and triangles around a face, in face axes. A cloud stays a cloud."""
    scan = face.scan or replace(face.surface, transform=face.transform @ face.surface.transform)
    if isinstance(scan, RangeImage):
        centre = transformed(CROP_CENTRE, inverted(scan.transform) @ face.transform)
        scan = replace(scan.window(centre, CROP_RADIUS_MM + 20), picture=scan.picture)
        points, triangles = scan.points(), scan.triangles()
    else:
        points, triangles = scan.points, scan.triangles
    points = transformed(points, inverted(face.transform)).astype(np.float32)
    from_centre = points - CROP_CENTRE
    whole = Mesh(points, triangles, colours=views.vertex_colours(scan) if colours else None)
    return part_of(whole, np.einsum("nd,nd->n", from_centre, from_centre) < CROP_RADIUS_MM**2)


def aligned_surface(face: Face, aligned: Mesh | None = None) -> Mesh:
    """The aligned mesh, with triangles even if the scan is a cloud. Pass `aligned` if it is already at hand."""
    mesh = aligned or aligned_mesh(face, colours=False)
    return mesh if len(mesh.triangles) else aligned_mesh(replace(face, scan=None), colours=False)


def part_of(mesh: Mesh, kept: Flags) -> Mesh:
    """The `kept` vertices (n,) in their order, with the triangles that join only them."""
    corners = kept[mesh.triangles]
    triangles = np.compress(corners[:, 0] & corners[:, 1] & corners[:, 2], mesh.triangles, axis=0)
    new_numbers = np.cumsum(kept, dtype=np.int32) - 1
    colours = None if mesh.colours is None else mesh.colours[kept]
    return Mesh(np.compress(kept, mesh.points, axis=0), new_numbers[triangles], view="-z", colours=colours)
