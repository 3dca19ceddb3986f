import json
import subprocess
import sys

import numpy as np

from nasion.drivers import read_scan
from nasion.pipeline.gallery.enrolment import FIT_TO_ENROL


def score(real_scans, *words):
    judge = [
        sys.executable,
        real_scans.parent / "tools" / "score.py",
        "--command",
        f"{sys.executable} -m nasion.daemon",
    ]
    lines = subprocess.run([*judge, *words], check=True, capture_output=True, text=True).stdout.splitlines()
    return {row["set"]: row for row in map(json.loads, lines)}


def test_faces_are_found_in_real_scans(real_scans):
    scores = score(real_scans, "detect")
    least = {"kinect-near": (98.9, 93), "kinect-far": (99, 88), "truedepth": (100, 98)}
    for name, (frontal, turned) in least.items():
        assert scores[name]["frontal_found_pct"] >= frontal
        assert scores[name]["turned_found_pct"] >= turned
    assert [scores[name]["frontal_found_pct"] for name in ("two-people", "scanner", "vivid")] == [100] * 3
    assert sum(row["false_faces"] for row in scores.values()) <= 2
    assert scores["no-face"]["false_faces"] == 0
    assert scores["scanner"]["landmark_mm"] <= 2.5


def test_real_people_are_told_apart(real_scans):
    verified = score(real_scans, "verify")
    near, far = verified["kinect-near"], verified["kinect-far"]
    for scores, (frontal_eer, eer, rank1, named) in (near, (3, 7, 95, 80)), (far, (4, 10, 86, 66.7)):
        assert scores["frontal_eer_pct"] <= frontal_eer
        assert scores["all_eer_pct"] <= eer
        assert scores["all_rank1_pct"] >= rank1
        assert scores["frontal_named_pct"] >= named
    assert near["wrong_names"] == 0
    assert verified["vivid"]["frontal_named_pct"] == 100
    assert not any(row["scores_depend_on_gallery"] for row in verified.values())


def test_no_real_stranger_gets_a_name(real_scans, detector, verifier):
    """Every scan against every scan that is enrolled or fit to be, at the threshold of a gallery of 20."""
    truth = json.loads((real_scans / "truth.json").read_text())
    for name in "kinect-near", "kinect-far":
        found = [(row, detector.detect(read_scan(real_scans / row["file"]))) for row in truth if row["set"] == name]
        templates = [(row, faces[0], verifier.template(faces[0].surface)) for row, faces in found if faces]
        fit = [(row, t) for row, face, t in templates if row["role"] == "enrol" or face.quality.score >= FIT_TO_ENROL]
        people, references = [row["person"] for row, _ in fit], np.array([verifier.reference(t[None]) for _, t in fit])
        passing = set()
        for row, _, template in templates:
            rows, scores = verifier.search(template, references, len(people))
            names = {people[i] for i in rows[scores >= verifier.threshold(template, 0.001 / 20)]}
            passing |= {frozenset((row["person"], other)) for other in names}
        # kinect-far's p06 and p60 show one head, collar and set of shirt creases.
        one_person = {frozenset(("p06", "p60"))} if name == "kinect-far" else set()
        assert {pair for pair in passing if len(pair) == 2} <= one_person
