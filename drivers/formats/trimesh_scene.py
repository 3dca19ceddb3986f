"""The meshes in a scene that one of trimesh's loaders has read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from trimesh.scene.transforms import SceneGraph

from nasion.drivers.formats.parsing.placement import PlacedMesh
from nasion.drivers.formats.parsing.polygons import checked


def placed_meshes(loaded: Any) -> Iterator[tuple[PlacedMesh, dict[str, Any]]]:
    """Each use of a mesh in the scene, with all that the loader gave for that mesh."""
    graph = SceneGraph(loaded["base_frame"])
    for edge in loaded["graph"]:
        graph.update(**edge)
    for node in graph.nodes_geometry:
        transform, name = graph[node]
        shape = loaded["geometry"][name]
        points = np.asarray(shape["vertices"], np.float64).reshape(-1, 3)
        triangles = checked(np.reshape(shape.get("faces", ()), (-1, 3)), len(points))
        yield PlacedMesh(points, triangles, transform), shape
