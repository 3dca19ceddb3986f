import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

from nasion.pipeline import Mesh, Picture
from nasion.pipeline.morphometry.depth_map import GRID
from nasion.pipeline.support.arrays import transformed


@pytest.mark.parametrize("with_triangles", [True, False])
def test_the_aligned_mesh_has_the_scans_own_vertices_and_colours(scanned, detector, with_triangles):
    points = scanned.image.points()
    colours = np.random.default_rng(0).integers(0, 256, points.shape, np.uint8)
    triangles = scanned.image.triangles()[: None if with_triangles else 0]
    face = detector.detect(Mesh(points, triangles, colours=colours))[0]
    aligned = face.aligned_mesh()
    gaps, rows = KDTree(points).query(transformed(aligned.points, face.transform))
    assert gaps.max() < 1e-3
    assert np.array_equal(aligned.colours, colours[rows])
    assert len(aligned.points) < len(points)
    assert bool(len(aligned.triangles)) == with_triangles
    assert (
        np.asarray(getattr(aligned.to_open3d(), "vertices" if with_triangles else "points")).shape
        == aligned.points.shape
    )
    assert face.template_mesh().measured.mean() > 0.7


def test_a_depth_image_takes_its_colours_from_its_picture(scanned, detector):
    image = scanned.image
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[:, :212, 0] = 255
    picture = Picture.registered(pixels, image.depth_mm.shape, image.camera)
    aligned = detector.detect(replace(image, picture=picture))[0].aligned_mesh()
    assert (aligned.colours[aligned.points[:, 0] < -20, 0] == 255).all()
    assert (aligned.colours[aligned.points[:, 0] > 20, 0] == 0).all()


def test_the_depth_map_has_the_nose_tip_at_the_origin(face_of):
    heights = face_of(7).depth_map()
    x, y = GRID.positions_mm()
    assert heights.shape == (226, 181)
    assert heights[(x == 0) & (y == 0)] == pytest.approx(0, abs=1)
    assert np.nanmedian(heights[(abs(x) == 32) & (abs(y - 30) < 9)]) < -20
    assert np.isnan(heights[0, 0])


def test_scans_and_faces_show_as_pictures_with_a_short_repr(scanned, face_of):
    face = face_of(7)
    for shown in scanned.image, face, face.aligned_mesh(), face.template_mesh():
        assert len(repr(shown)) < 120
        assert np.asarray(Image.open(io.BytesIO(shown._repr_png_())).convert("L")).std() > 30
