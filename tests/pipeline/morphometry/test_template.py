import numpy as np
import pytest

from benchmarks.export import TruePlaces, distances_to
from nasion.drivers import read_scan
from nasion.drivers.simulator import Simulator, Subject
from nasion.pipeline import Mesh
from nasion.pipeline.morphometry.measurements import DISTANCES, distances_mm
from nasion.pipeline.morphometry.template import fit_template
from nasion.pipeline.support.arrays import transformed


def mean_error_mm(truth, detector, subject):
    image, places = truth.scan(subject)
    face = detector.detect(image)[0]
    return np.linalg.norm(transformed(face.template_mesh().points, face.transform) - places, axis=1).mean()


@pytest.mark.parametrize("subject", [{}, {"expression": 1.0}, {"yaw": 30}, {"size": 0.82}, {"hand": True}])
def test_vertices_land_on_their_true_places(real_scans, detector, subject):
    truth = TruePlaces(Simulator(real_scans / "heads"))
    errors = [mean_error_mm(truth, detector, Subject(person, hair=False, **subject)) for person in range(700, 704)]
    assert np.mean(errors) < 1.5


@pytest.mark.parametrize("file", ["scanner/menpo.obj", "scanner/meshmonk.obj", "vivid/menpo_0.wrl"])
def test_the_template_lies_on_real_scans(real_scans, detector, file):
    scan = read_scan(real_scans / file)
    face = detector.detect(scan)[0]
    template = face.template_mesh()
    assert template.measured.mean() > 0.85
    assert np.median(distances_to(scan, transformed(template.points, face.transform))) < 0.3


def test_vertices_over_a_hole_are_marked_and_stay_near_the_skin(simulator):
    head = simulator.head(3)
    hole = np.array([40, -10])
    outside = np.linalg.norm(head.points[:, :2] - hole, axis=1) > 15
    whole = fit_template(head)
    holed = fit_template(Mesh(head.points, head.triangles[outside[head.triangles].all(axis=1)]))
    from_hole = np.linalg.norm(holed.points[:, :2] - hole, axis=1)
    assert not holed.measured[from_hole < 12].any()
    assert holed.measured[from_hole > 25].mean() > 0.97
    assert np.linalg.norm(holed.points - whole.points, axis=1)[from_hole < 12].max() < 1.5
    assert np.array_equal(holed.triangles, whole.triangles)


def test_without_a_surface_nothing_counts_as_measured():
    template = fit_template(Mesh(np.zeros((0, 3), np.float32)))
    assert np.isfinite(template.points).all()
    assert not template.measured.any()


def test_distances_follow_the_size_of_the_face(simulator):
    head = simulator.head(5)
    adult, child = (distances_mm(fit_template(Mesh(head.points * s, head.triangles)).landmarks) for s in (1, 0.85))
    assert list(adult) == list(DISTANCES)
    assert 28 < adult["nose_width"] < 48
    assert 100 < adult["face_height"] < 135
    assert child == pytest.approx({name: 0.85 * length for name, length in adult.items()}, abs=1.5)
