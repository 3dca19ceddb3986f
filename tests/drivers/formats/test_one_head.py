"""One head, however it is saved, has its nose in one place."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nasion.drivers.formats.read import read_bytes
from nasion.pipeline import Detector
from nasion.pipeline.conventions import MM_PER_UNIT
from tests.support import exports

# From camera axes to a file's.
AXES = {
    "down +z": np.eye(3),
    "down -z": np.diag([1.0, -1.0, -1.0]),
    "z up": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "z up, down +x": np.array([[0, 0, 1.0], [-1, 0, 0], [0, -1, 0]]),
}
FORMATS = exports.MESHES | exports.CLOUDS


def nose_of(scan):
    (face,) = Detector().detect(scan)
    return face.landmarks["nose_tip"]


@pytest.fixture(scope="module")
def nose(scanned):
    found = nose_of(scanned.image)
    assert math.dist(found, scanned.faces[0].landmarks["nose_tip"]) < 5
    return np.array(found)


@pytest.mark.parametrize("units", MM_PER_UNIT)
@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=3)
@given(axes=st.sampled_from(list(AXES)), recentred=st.booleans(), either_way=st.sampled_from([1, -1]))
def test_every_format_and_unit(scanned, nose, name, units, axes, recentred, either_way):
    points = scanned.image.points()
    shift = points.mean(axis=0) * recentred
    content = FORMATS[name](
        (points - shift) @ AXES[axes].T / MM_PER_UNIT[units], scanned.image.triangles()[:, ::either_way]
    )
    scan = read_bytes(name, content)
    assert scan.units == units
    assert math.dist(nose_of(scan), AXES[axes] @ (nose - shift)) < 2


@pytest.mark.parametrize("units", MM_PER_UNIT)
@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("name", ["little.ply", "binary.pcd"])
def test_every_axis_convention_of_a_whole_head(simulator, name, axes, units):
    head, turn = simulator.head(7), AXES[axes] @ AXES["down -z"]
    scan = read_bytes(name, FORMATS[name]((head.points + 50) @ turn.T / MM_PER_UNIT[units], head.triangles))
    assert math.dist(nose_of(scan), turn @ np.add(nose_of(head), 50)) < 2


def test_grids_and_depth_images(scanned, nose):
    depth = scanned.image.depth_mm
    grid = np.where(depth[..., None] > 0, scanned.image.camera_grid(), np.nan)
    for name, export in ("a.abs", exports.frgc), ("a.bnt", exports.bosphorus):
        assert math.dist(nose_of(read_bytes(name, export(grid * (1, -1, -1)))), nose * (1, -1, -1)) < 2
    camera = json.dumps(vars(scanned.image.camera) | {"mm_per_unit": 0.1}).encode()
    tenths = np.rint(depth * 10).astype(np.uint16)
    files = {
        f"a.{suffix}": exports.picture(tenths, kind)
        for suffix, kind in [("png", "PNG"), ("tif", "TIFF"), ("pgm", "PPM")]
    }
    for name, content in (files | {"a.npy": exports.npy(tenths)}).items():
        assert math.dist(nose_of(read_bytes(name, content, intrinsics=camera)), nose) < 2
