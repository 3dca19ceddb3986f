import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from nasion.drivers import read_scan
from nasion.pipeline import Detector, NasionError, smoothing
from nasion.pipeline.verification import conde, load_verifier

PEOPLE = range(20, 28)


def assert_tells_people_apart(verifier, surface_of, enrolled_scans=1):
    templates = [np.array([verifier.template(surface_of(p, n)) for n in range(enrolled_scans)]) for p in PEOPLE]
    references = np.array([verifier.reference(own) for own in templates])
    for row, person in enumerate(PEOPLE):
        probe = verifier.template(surface_of(person, 3))
        best, scores = verifier.search(probe, references, 2)
        assert best[0] == row
        assert scores[0] > verifier.threshold(probe, 1e-3) > scores[1]
        assert verifier.search(probe, references[row : row + 1], 5)[1] == pytest.approx(scores[:1], abs=1e-5)


@pytest.mark.parametrize("enrolled_scans", [1, 3])
def test_own_scans_pass_and_strangers_do_not(surface_of, enrolled_scans):
    assert_tells_people_apart(load_verifier("conde"), surface_of, enrolled_scans)


def test_another_equalisation_is_another_model(surface_of):
    verifier = conde.CondeVerifier(equalisation="sections:m1=0.4")
    assert verifier.model_id != conde.CondeVerifier(equalisation="gaussian").model_id == load_verifier("conde").model_id
    assert_tells_people_apart(verifier, surface_of)


def test_a_sites_own_subspace_survives_a_file(surface_of, tmp_path):
    scans = [(surface_of(person, n), f"sim-{person}") for person in range(50, 62) for n in range(2)]
    np.savez(tmp_path / "site.npz", **conde.fit(*zip(*scans, strict=True), "linear"))
    arrays = dict(np.load(tmp_path / "site.npz"))
    verifier = load_verifier("conde", arrays)
    assert verifier.equalisation == "linear" and verifier.model_id != load_verifier("conde").model_id
    assert_tells_people_apart(verifier, surface_of)
    with pytest.raises(NasionError, match="fit it again"):
        conde.CondeVerifier(arrays, "gaussian")
    with pytest.raises(NasionError, match="there are 4 of 2"):
        conde.fit(*zip(*scans[:4], strict=True))


def test_the_threshold_tightens_with_the_rate_and_on_a_rough_scan(surface_of):
    verifier, surface = load_verifier("conde"), surface_of(20)
    noise = np.random.default_rng(0).normal(0, 2, surface.depth_mm.shape).astype(np.float32) * (surface.depth_mm > 0)
    smooth, rough = verifier.template(surface), verifier.template(replace(surface, depth_mm=surface.depth_mm + noise))
    assert verifier.threshold(smooth, 1e-3) < verifier.threshold(smooth, 1e-5) < verifier.threshold(rough, 1e-5)
    assert verifier.is_telling(smooth, verifier.threshold(smooth, 1e-4))
    assert not verifier.is_telling(rough, verifier.threshold(rough, 1e-4))


@pytest.mark.parametrize("spoil", [lambda d: 0 * d, lambda d: d[:0], lambda d: d[:70], lambda d: 0 * d + 1225])
def test_a_surface_without_the_three_points_matches_not_even_itself(surface_of, spoil):
    verifier, surface = load_verifier("conde"), surface_of(20)
    spoiled, good = verifier.template(replace(surface, depth_mm=spoil(surface.depth_mm))), verifier.template(surface)
    _, (score,) = verifier.search(spoiled, verifier.reference(spoiled[None])[None], 1)
    threshold = verifier.threshold(spoiled, 0.05)
    assert score < threshold and not verifier.is_telling(spoiled, threshold)
    assert verifier.fuse(np.array([spoiled, good])) == pytest.approx(good)


def test_only_enrolment_needs_scikit_learn():
    script = (
        "import sys, numpy as np; from nasion.pipeline import Camera, RangeImage, verification;"
        "verifier = verification.load_verifier('conde');"
        "template = verifier.template(RangeImage(np.full((50, 50), 9, np.float32), Camera(9, 9, 25, 25)));"
        "verifier.search(template, np.zeros((1, 151)), 1); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_real_strangers_do_not_pass_on_a_depth_camera_that_smooths_its_frames(real_scans):
    verifier, detector = load_verifier("conde"), Detector()
    rows = [row for row in json.loads((real_scans / "truth.json").read_text()) if row["set"] == "kinect-near"]
    found = [(row, face) for row in rows for face in detector.detect(read_scan(real_scans / row["file"]))[:1]]
    templates = [(row, verifier.template(smoothing.smooth(face.surface, 3.0))) for row, face in found]
    enrolled = {row["person"]: verifier.reference(own[None]) for row, own in templates if row.get("role") == "enrol"}
    assert len(enrolled) > 25
    for row, probe in templates:
        strangers = np.array([reference for person, reference in enrolled.items() if person != row.get("person")])
        assert verifier.search(probe, strangers, 1)[1] < verifier.threshold(probe, 1e-3 / len(enrolled))


def test_real_vivid_scans(real_scans):
    verifier, names = load_verifier("conde"), ("menpo", "meshmonk")

    def template(name, angle):
        (face,) = Detector("colombo").detect(read_scan(real_scans / "vivid" / f"{name}_{angle}.wrl"))
        return verifier.template(face.surface)

    references = np.array([verifier.reference(template(name, 0)[None]) for name in names])
    for row, name in enumerate(names):
        for probe in template(name, 20), template(name, -30):
            best, scores = verifier.search(probe, references, 2)
            assert best[0] == row and scores[0] > verifier.threshold(probe, 5e-4) > scores[1]
