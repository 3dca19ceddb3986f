"""Joining several views of one face into one mesh, with Open3D's registration and reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.morphometry.aligned import part_of
from nasion.pipeline.morphometry.depth_map import in_oval
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.open3d_loader import load_open3d

# Nearly all of a face's skin faces away from this point, in face axes.
_HEAD_CENTRE = np.array([0, 20, -110.0])
_POINT_SPACING_MM = 1.0
# Each round of ICP: the farthest pair of points, and the distance at which a pair stops pulling.
_ICP_ROUNDS_MM = ((6.0, 4.0), (3.0, 1.0))
_OVERLAP_MM = 8.0
# Two views show different expressions if a tenth of their overlap is this far apart, and more than noise explains.
_CHANGED_MM = 1.2
_CHANGED_OVER_MEDIAN = 3.2
# A view with this many points is fine enough for cells of about 1 mm, a 256th of the face. Others get cells of 2 mm.
_FINE_VIEW_POINTS = 20_000


@dataclass(frozen=True)
class Merged:
    """A `mesh` in the face axes of the first view that was `used`. Views are counted in the order given."""

    mesh: Mesh
    used: list[int]


def merge_views(views: Sequence[Mesh]) -> Merged:
    """Join aligned meshes of one person, the best first.

    Views with different expressions cannot form one surface, so only the largest group that agrees is used.
    """
    if not views:
        raise NasionError("there are no views to merge")
    open3d = load_open3d()
    groups: list[tuple[Any, list[int]]] = []
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        for number, view in enumerate(views):
            cloud = _oriented_cloud(view)
            for joined, members in groups:
                if (moved := _registered(cloud, joined)) is not None:
                    joined += moved
                    members.append(number)
                    break
            else:
                groups.append((cloud, [number]))
        joined, used = max(groups, key=lambda group: len(group[1]))
        is_fine = any(len(views[number].points) >= _FINE_VIEW_POINTS for number in used)
        return Merged(_reconstructed(joined, 8 if is_fine else 7), used)


def _oriented_cloud(view: Mesh) -> Any:
    """A view's points, at most one a millimetre, with outward normals."""
    open3d = load_open3d()
    geometry = view.to_open3d()
    if len(view.triangles):
        geometry.remove_unreferenced_vertices()
        cloud = open3d.geometry.PointCloud(geometry.vertices)
        cloud.normals = geometry.vertex_normals
        cloud.colors = geometry.vertex_colors
        cloud = cloud.voxel_down_sample(_POINT_SPACING_MM).normalize_normals()
    else:
        cloud = geometry.voxel_down_sample(_POINT_SPACING_MM)
        cloud.estimate_normals()
    normals = np.asarray(cloud.normals)
    is_inward = np.einsum("nd,nd->n", normals, np.asarray(cloud.points) - _HEAD_CENTRE) < 0
    # A mesh's triangles all wind one way, while a cloud's normals each have a sign of their own.
    normals[np.full(len(normals), is_inward.mean() > 0.5) if len(view.triangles) else is_inward] *= -1
    return cloud


def _registered(cloud: Any, target: Any) -> Any | None:
    """A copy of the cloud laid onto the target by point-to-plane ICP, or None if the two faces differ in shape."""
    open3d = load_open3d()
    registration = open3d.pipelines.registration
    face = cloud.select_by_index(np.flatnonzero(in_oval(np.asarray(cloud.points)))).voxel_down_sample(2.0)
    move = np.eye(4)
    for farthest_mm, outlier_mm in _ICP_ROUNDS_MM:
        estimation = registration.TransformationEstimationPointToPlane(registration.TukeyLoss(outlier_mm))
        move = registration.registration_icp(face, target, farthest_mm, move, estimation).transformation
    pairs = np.asarray(registration.evaluate_registration(face.transform(move), target, _OVERLAP_MM).correspondence_set)
    if not len(pairs):
        return None
    gaps = np.asarray(face.points)[pairs[:, 0]] - np.asarray(target.points)[pairs[:, 1]]
    median_mm, p90_mm = np.percentile(np.abs((gaps * np.asarray(target.normals)[pairs[:, 1]]).sum(axis=1)), (50, 90))
    if p90_mm > max(_CHANGED_MM, _CHANGED_OVER_MEDIAN * median_mm):
        return None
    return open3d.geometry.PointCloud(cloud).transform(move)


def _reconstructed(cloud: Any, octree_depth: int) -> Mesh:
    """The Poisson surface through a cloud, without the parts that it invents where nothing was measured."""
    shapes = load_open3d().geometry
    # With more than one thread, Open3D's reconstruction now and then crashes the process.
    surface, _ = shapes.TriangleMesh.create_from_point_cloud_poisson(cloud, octree_depth, n_threads=1)
    spacing_mm = np.percentile(cloud.compute_nearest_neighbor_distance(), 95)
    gaps_mm = np.asarray(shapes.PointCloud(surface.vertices).compute_point_cloud_distance(cloud))
    colours = (
        (255 * np.asarray(surface.vertex_colors).clip(0, 1)).round().astype(np.uint8) if cloud.has_colors() else None
    )
    whole = Mesh(np.asarray(surface.vertices, np.float32), np.asarray(surface.triangles), colours=colours)
    return part_of(whole, gaps_mm < max(1.3 * spacing_mm, 1.5 * _POINT_SPACING_MM))
