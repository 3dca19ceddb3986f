import json
import subprocess
import sys
from dataclasses import replace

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
    scores = score(
        real_scans, "detect", "kinect-near", "kinect-far", "truedepth", "two-people", "scanner", "vivid", "no-face"
    )
    least = {"kinect-near": (98.9, 93), "kinect-far": (99, 88), "truedepth": (100, 98)}
    for name, (frontal, turned) in least.items():
        assert scores[name]["frontal_found_pct"] >= frontal
        assert scores[name]["turned_found_pct"] >= turned
    assert [scores[name]["frontal_found_pct"] for name in ("two-people", "scanner", "vivid")] == [100] * 3
    assert sum(row["false_faces"] for row in scores.values()) <= 2
    assert scores["no-face"]["false_faces"] == 0
    assert scores["scanner"]["landmark_mm"] <= 2.0


def test_real_people_are_told_apart_by_shape(real_scans):
    verified = score(real_scans, "verify", "kinect-near", "kinect-far", "other-day-depth", "vivid")
    near, far = verified["kinect-near"], verified["kinect-far"]
    for scores, (frontal_eer, eer, rank1, named) in (near, (3, 7, 95, 80)), (far, (4, 10, 86, 72)):
        assert scores["frontal_eer_pct"] <= frontal_eer
        assert scores["all_eer_pct"] <= eer
        assert scores["all_rank1_pct"] >= rank1
        assert scores["frontal_named_pct"] >= named
        assert scores["known_called_unknown_pct"] <= 5
    assert near["frontal_strangers_called_unknown_pct"] >= 58
    assert far["frontal_strangers_called_unknown_pct"] >= 34
    assert verified["other-day-depth"]["all_rank1_pct"] >= 70
    assert verified["other-day-depth"]["all_eer_pct"] <= 10
    assert verified["vivid"]["frontal_named_pct"] == 100
    assert not any(row["wrong_names"] or row["scores_depend_on_gallery"] for row in verified.values())


def test_a_colour_cameras_focal_length_names_no_real_stranger(real_scans, detector, verifier):
    faces = []
    for name in "p28_0", "p02_2":
        scan = read_scan(real_scans / "kinect-near" / f"{name}.png")
        faces += detector.detect(replace(scan, camera=replace(scan.camera, fx=525, fy=525)))
    enrolled, probe = (verifier.template(face.surface) for face in faces)
    assert verifier.search(probe, verifier.reference(enrolled[None])[None], 1)[1][0] < 4
    assert all("camera file" in face.quality.fault.message for face in faces)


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
        assert {pair for pair in passing if len(pair) == 2} == set()
