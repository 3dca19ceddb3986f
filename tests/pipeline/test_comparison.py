from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rig import laser_scan
from nasion.drivers import read_scan
from nasion.pipeline import Identifier, Mesh, NasionError, enrol
from nasion.pipeline.comparison import compare
from nasion.pipeline.face import Fault, Quality
from nasion.pipeline.morphometry.depth_map import GRID
from nasion.pipeline.morphometry.difference import difference
from nasion.pipeline.support.arrays import rigid, transformed


@pytest.mark.parametrize(("other", "decision"), [(1, "match"), (2, "unknown")])
def test_the_verdict_is_that_of_verify_in_either_order(face_of, gallery, other, decision):
    faces = face_of(1), face_of(other, take=1)
    probe, reference = sorted(faces, key=lambda face: face.quality.score)
    person_id = enrol(gallery, "sim-01", [reference]).person_id
    verified = Identifier(gallery.snapshot()).identify(probe, expected=person_id)
    found = compare(*faces)
    assert found.decision == verified.decision == compare(*faces[::-1]).decision == decision
    assert (found.score, found.threshold) == pytest.approx((verified.candidates[0].score, verified.threshold), rel=0.02)
    assert bool(found) == found.same_person == (decision == "match")


@pytest.mark.parametrize(
    ("people", "reason"), [((), "second scan shows no face"), ((1, 2), "second scan shows 2 faces")]
)
def test_each_scan_needs_one_face(people, reason):
    found = compare(laser_scan(1), laser_scan(*people))
    assert found.decision == "undecided"
    assert reason in found.reason


def test_a_face_with_a_fault_matches_nothing_on_either_side(face_of):
    face = face_of(1)
    faulty = replace(face, quality=Quality(1.0, [], Fault("too_small", "the face is too small")))
    for pair in (face, faulty), (faulty, face):
        assert str(compare(*pair)).endswith("scan, the face is too small")


def test_a_file_name_is_refused_with_the_remedy():
    with pytest.raises(NasionError, match="read_scan"):
        compare("a.wrl", "b.wrl")


def test_pictures_count_when_both_scans_have_one(real_scans):
    a, b = (read_scan(file) for file in sorted((real_scans / "colour-near").glob("p28_*_depth.png"))[:2])
    assert compare(a, b).evidence == ["shape", "picture"]
    assert compare(a, replace(b, picture=None)).evidence == ["shape"]


def test_the_difference_shows_a_swelling_where_it_is_and_not_the_pose(simulator):
    head = simulator.head(2)
    swollen = head.points.copy()
    swollen[:, 2] += 3 * np.exp(-np.sum((head.points[:, :2] - (15, 70)) ** 2, axis=1) / 12**2)
    turn = rigid(np.array([[1, -0.02, 0], [0.02, 1, 0], [0, 0, 1]]), (1, -1, 2))
    found = difference(head, Mesh(transformed(swollen, turn), head.triangles))
    x, y = GRID.positions_mm()
    assert found.distances_mm[(x == 15) & (y == 70)] == pytest.approx(3, abs=0.4)
    assert found.median_mm < 0.1
