"""Open3D's meshes and clouds as scans. Open3D itself is not imported."""

from dataclasses import replace
from typing import Any

import numpy as np

from nasion.drivers.formats.base import Geometry
from nasion.drivers.formats.colours import as_colours
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.parsing.polygons import checked
from nasion.drivers.formats.read import chosen, chosen_units
from nasion.drivers.formats.units import in_millimetres
from nasion.pipeline.conventions import VIEWS
from nasion.pipeline.scan import Mesh


def from_open3d(geometry: Any, units: str | float | None = None, view: str | None = None) -> Mesh:
    """A copy of a `TriangleMesh` or `PointCloud`, of `open3d.geometry` or `open3d.t.geometry`, in millimetres."""
    if hasattr(geometry, "to_legacy"):
        geometry = geometry.to_legacy()
    if hasattr(geometry, "triangles"):
        points = np.array(geometry.vertices)
        found = Geometry(points, checked(np.array(geometry.triangles), len(points)))
        colours = geometry.vertex_colors
    elif hasattr(geometry, "points"):
        found = Geometry(np.array(geometry.points))
        colours = geometry.colors
    else:
        raise ScanError(f"a {type(geometry).__name__} is no scan; pass a TriangleMesh or a PointCloud")
    if len(colours):
        found = replace(found, colours=as_colours(np.asarray(colours)))
    return in_millimetres(found, chosen_units(units), chosen(view, VIEWS, "view"))
