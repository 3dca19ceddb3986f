"""The one place that imports Open3D, which takes a second and needs libraries of the system."""

import re
from typing import Any

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.arrays import Floats, Ints

DEBIAN_PACKAGES = {
    "libusb-1.0": "libusb-1.0-0",
    "libGL": "libgl1",
    "libEGL": "libegl1",
    "libX11": "libx11-6",
    "libgomp": "libgomp1",
    "libidn2": "libidn2-0",
    "libudev": "libudev1",
}


def load_open3d() -> Any:
    """Import Open3D. If a library of the system is missing, say which Debian package holds it."""
    try:
        import open3d
    except (ImportError, OSError) as error:
        missing = re.search(r"(lib[\w.+-]+?)\.so", str(error))
        if missing and missing[1] in DEBIAN_PACKAGES:
            # The loader stops at the first missing library, so the others are named too.
            first = DEBIAN_PACKAGES[missing[1]]
            others = " ".join(package for package in DEBIAN_PACKAGES.values() if package != first)
            raise NasionError(
                f"Open3D needs the library {missing[1]}: on Debian or Ubuntu, run `sudo apt install {first}`. "
                f"Its other libraries are in {others}"
            ) from error
        raise NasionError(f"Open3D does not load: {error}") from error
    return open3d


def open3d_geometry(points: Floats, triangles: Ints, colours: Ints | None = None) -> Any:
    """Copy arrays into an Open3D `TriangleMesh`, or a `PointCloud` if there are no triangles. Colours are 0 to 255."""
    open3d = load_open3d()
    vectors = open3d.utility.Vector3dVector
    if not len(triangles):
        cloud = open3d.geometry.PointCloud(vectors(np.array(points, np.float64)))
        if colours is not None:
            cloud.colors = vectors(colours / 255)
        return cloud
    corners = open3d.utility.Vector3iVector(np.array(triangles, np.int32))
    mesh = open3d.geometry.TriangleMesh(vectors(np.array(points, np.float64)), corners)
    if colours is not None:
        mesh.vertex_colors = vectors(colours / 255)
    return mesh.compute_vertex_normals()
