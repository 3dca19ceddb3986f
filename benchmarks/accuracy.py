"""The default methods on simulated laser scans of people that no model has seen: python -m benchmarks.accuracy [HEADS]

HEADS is the ICT-FaceKit folder; without it, people come from the shipped head model.
"""

import json
import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator import Scene, Simulator, Subject, random_scene
from nasion.pipeline import Detector
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE
from nasion.pipeline.verification import load_verifier

SCANS, PEOPLE, PROBES_EACH = 1000, 400, 3


def detection(simulator: Simulator, detector: Detector) -> dict[str, object]:
    """Any roll, turned up to 60°, with expressions, holes, and one of glasses, a hat, a scarf or a hand in 40%."""
    rng, tips_mm, turns, false = np.random.default_rng(1), [], [], 0
    for number in range(SCANS):
        worn = {name: True for name in [rng.choice(["glasses", "hat", "scarf", "hand"])] if rng.random() < 0.4}
        angles = rng.uniform((-60, -25, -180), (60, 25, 180))
        subject = Subject(number, (0, 0, rng.uniform(1100, 1700)), *angles, expression=rng.random(), **worn)
        scan = simulator.scan(Scene((subject,), wall=number % 2 == 0, clutter=number % 3), number)
        truth = scan.faces[0]
        for face in detector.detect(scan.image):
            if (off_mm := math.dist(face.landmarks["nose_tip"], truth.landmarks["nose_tip"])) > 25:
                false += 1
                continue
            tips_mm.append(off_mm)
            turns.append(Rotation.from_matrix(face.transform[:3, :3].T @ truth.transform[:3, :3]).magnitude())
    found = {"scans": SCANS, "found_pct": 100 * len(tips_mm) / SCANS, "false_faces": false}
    return found | {"nose_tip_mm": round(np.mean(tips_mm), 2), "pose_degrees": round(np.degrees(np.mean(turns)), 2)}


def verification(simulator: Simulator, detector: Detector) -> dict[str, object]:
    """One neutral scan is enrolled; the probes have expressions from slight to full. A face not found is an error."""
    rng, verifier = np.random.default_rng(2), load_verifier()

    def template(person: int, expression: float) -> np.ndarray | None:
        scene = random_scene(rng, [person])
        scene = replace(scene, subjects=(replace(scene.subjects[0], expression=expression),))
        faces = detector.detect(simulator.scan(scene, int(rng.integers(2**32))).image)
        return verifier.template(faces[0].surface) if faces else None

    enrolled = {person: found for person in range(PEOPLE) if (found := template(person, 0)) is not None}
    references, people = np.array([verifier.reference(t[None]) for t in enrolled.values()]), np.array(list(enrolled))
    scores, owners = np.full((PEOPLE * PROBES_EACH, PEOPLE), -np.inf), np.arange(PEOPLE).repeat(PROBES_EACH)
    thresholds = np.full((len(owners), 1), np.inf)
    for row, threshold, person in zip(scores, thresholds, owners, strict=True):
        if (probe := template(person, rng.uniform(0.2, 1))) is not None:
            ranked, row_scores = verifier.search(probe, references, PEOPLE)
            row[people[ranked]], threshold[0] = row_scores, verifier.threshold(probe, FALSE_ACCEPT_RATE / PEOPLE)
    same = owners[:, None] == np.arange(PEOPLE)
    genuine, impostor = np.sort(scores[same]), np.sort(scores[~same])
    accepted = 1 - np.searchsorted(impostor, genuine) / len(impostor)
    passing = scores >= thresholds
    return {
        "people": PEOPLE,
        "probes": len(owners),
        "eer_pct": round(100 * np.maximum(np.arange(len(genuine)) / len(genuine), accepted).min(), 3),
        "named_pct": round(100 * np.mean(passing[same]), 1),
        "strangers_passing": int(np.sum(passing[~same])),
    }


if __name__ == "__main__":
    heads = Simulator(Path(sys.argv[1]) if sys.argv[1:] else None)
    for part in detection, verification:
        print(json.dumps({"benchmark": f"accuracy.{part.__name__}", **part(heads, Detector())}), flush=True)
