import numpy as np
import pytest

from benchmarks.export import distances_to
from nasion.drivers import read_scan
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline import Mesh
from nasion.pipeline.geometry.head_model import vertex_normals
from nasion.pipeline.morphometry.merge import merge_views
from nasion.pipeline.morphometry.ray_casting import RayCaster
from nasion.pipeline.morphometry.rigid import align
from nasion.pipeline.support.arrays import inverted, transformed


def gaps_mm(merged, truth):
    """Each merged vertex's distance from the true surface, once the two are laid onto each other."""
    normals = vertex_normals(merged.points, merged.triangles)
    move = align(merged.points[::20], normals[::20], RayCaster(truth.points, truth.triangles))
    return distances_to(truth, transformed(merged.points, move))


@pytest.mark.parametrize("person", ["menpo", "meshmonk"])
def test_three_views_come_close_to_the_mesh_that_they_were_made_from(real_scans, detector, person):
    views = [detector.detect(read_scan(real_scans / f"vivid/{person}_{yaw}.wrl"))[0] for yaw in (0, 20, -30)]
    merged = merge_views([face.aligned_mesh() for face in views])
    source = read_scan(real_scans / f"scanner/{person}.obj")
    truth = Mesh(transformed(source.points, inverted(detector.detect(source)[0].transform)), source.triangles)
    assert merged.used == [0, 1, 2]
    assert np.percentile(gaps_mm(merged.mesh, truth), 95) < 0.5


def test_another_expression_is_left_out_even_if_it_comes_first(simulator, detector):
    subjects = [Subject(4, expression=1.0, hair=False), *(Subject(4, yaw=yaw, hair=False) for yaw in (0, 35, -35))]
    views = [detector.detect(simulator.scan(Scene((subject,)), 3).image)[0].aligned_mesh() for subject in subjects]
    views[2] = Mesh(views[2].points)
    merged = merge_views(views)
    assert merged.used == [1, 2, 3]
    assert np.median(gaps_mm(merged.mesh, simulator.head(4))) < 0.2
