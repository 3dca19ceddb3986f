"""Tables 2 and 3 of Colombo's paper, on 140 simulated acquisitions made as its section 3 describes."""

import argparse
import json
import math
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from nasion.drivers.simulator import Scene, SimulatedScan, Simulator, Subject
from nasion.pipeline import models
from nasion.pipeline.detection import colombo
from nasion.pipeline.detection.colombo import search
from nasion.pipeline.detection.colombo.face_space import error_rates
from nasion.pipeline.detection.colombo.fitting import label_triangles
from nasion.pipeline.detection.colombo.settings import DEFAULT, WITHOUT_REMEDIES, Settings
from nasion.pipeline.support.arrays import Floats, inverted, transformed

ACQUISITIONS, SUBJECTS = 140, 55
WITH_TWO, WITH_OBJECTS, WITH_DISGUISE = range(10), range(10, 34), range(34, 54)
DISGUISES = ({"hat": True}, {"scarf": True}, {"expression": 1.0}, {"hand": True}, {"hat": True, "scarf": True})
FOUND_WITHIN_MM = 25


def acquisition(number: int) -> Scene:
    """A Vivid 900's 640 × 480 points, with the subjects 3 m away and every seventh not upright."""
    rng = np.random.default_rng([number, 1])
    places = (-190, 190) if number in WITH_TWO else (rng.normal(0, 60),)
    subjects = tuple(
        Subject(
            (number + 27 * place) % SUBJECTS,
            (x, rng.normal(0, 30), rng.normal(3000, 40)),
            *rng.normal(0, (8, 6, 5 if number % 7 else 50)).tolist(),
            **(DISGUISES[number % len(DISGUISES)] if number in WITH_DISGUISE else {}),
        )
        for place, x in enumerate(places)
    )
    objects = number in WITH_OBJECTS
    return Scene(subjects, "laser", 640, 480, 2000, clutter=4 * objects, figurines=int(objects and number % 2))


def table_2(scans: list[SimulatedScan]) -> None:
    """Faces are the best triangle on each true face; non-faces the most face-like other triangle of each scan."""
    arrays = models.load("colombo")
    space = search.face_space(arrays)
    measures = {
        "epsilon": lambda vectors: np.where(
            np.isfinite(space.face_error_mm(vectors)),
            space.reconstruction_error_mm(vectors, space.project(vectors)),
            np.inf,
        ),
        "shipped": space.face_error_mm,
    }
    faces, others = [], []
    for scan in scans:
        triangles, vectors = search.gather(search.find_candidates(scan.image))
        labels = [label_triangles(transformed(triangles, inverted(face.transform))) for face in scan.faces]
        faces += [vectors[best] for best, _ in labels if best is not None]
        others.append(vectors[np.all([elsewhere for _, elsewhere in labels], axis=0)])
    for name, measure in measures.items():
        other_errors = np.array([measure(vectors).min() for vectors in others if len(vectors)])
        shipped = {"shipped": float(arrays["threshold_mm"])} if name == "shipped" else {}
        print_thresholds(name, measure(np.array(faces)), other_errors, shipped)


def print_thresholds(error: str, face_errors: Floats, other_errors: Floats, marked: dict[str, float]) -> None:
    every = np.unique(np.r_[face_errors, other_errors])
    every = every[np.isfinite(every)]
    positives, negatives = error_rates(face_errors, other_errors, every)
    marked |= {"EER": every[np.maximum(positives, negatives).argmin()], "OPT": every[(positives + negatives).argmin()]}
    rows = [*((mm, mark) for mark, mm in marked.items()), *((mm, "") for mm in (0.6, 1.0, 1.25, 2.0, 2.5))]
    for threshold_mm, mark in sorted(rows):
        positive, negative = (100 * float(rate) for rate in error_rates(face_errors, other_errors, threshold_mm))
        row = {"table": 2, "error": error, "faces": len(face_errors), "non_faces": len(other_errors)}
        rates = {"false_positives_pct": positive, "false_negatives_pct": negative, "sum_pct": positive + negative}
        print(json.dumps(row | rounded({"threshold_mm": threshold_mm} | rates) | {"mark": mark}), flush=True)


def table_3(name: str, settings: Settings, with_holes: list[SimulatedScan], whole: list[SimulatedScan]) -> None:
    """An error is a missed face, or a further face that is reported. It is due to holes if it goes when they do."""
    seconds, offsets_mm = [], []

    def errors(scan: SimulatedScan) -> tuple[int, int]:
        start = time.perf_counter()
        found = colombo.find_faces(scan.image, settings=settings)
        seconds.append(time.perf_counter() - start)
        tips = [face.landmarks["nose_tip"] for face in found]
        nearest = (
            min((math.dist(t, face.landmarks["nose_tip"]) for t in tips), default=math.inf) for face in scan.faces
        )
        hits = [offset for offset in nearest if offset <= FOUND_WITHIN_MM]
        offsets_mm.extend(hits)
        return len(scan.faces) - len(hits), len(found) - len(hits)

    holed, clean = np.array([errors(scan) for scan in with_holes]), np.array([errors(scan) for scan in whole])
    faces, total = sum(len(scan.faces) for scan in whole), int(holed.sum())
    due_to_holes = int((holed.sum(axis=1) - clean.sum(axis=1)).clip(0).sum())
    counts = {"acquisitions": len(whole), "subjects": SUBJECTS, "faces": faces, "errors_due_to_holes": due_to_holes}
    counts |= {"other_errors": total - due_to_holes, "total_errors": total, "further_faces": int(holed[:, 1].sum())}
    shares = {"successes_pct": 100 * (1 - total / faces), "without_holes_pct": 100 * (1 - clean.sum() / faces)}
    shares |= {"nose_tip_mm": np.mean(offsets_mm), "ms": 1000 * median(seconds)}
    print(json.dumps({"table": 3, "settings": name} | counts | rounded(shares)), flush=True)


def rounded(numbers: dict[str, float]) -> dict[str, float]:
    return {key: round(float(number), 2) for key, number in numbers.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heads", type=Path, help="ICT-FaceKit's folder; without it, the shipped head model")
    simulator, scenes = Simulator(parser.parse_args().heads), [acquisition(n) for n in range(ACQUISITIONS)]
    with_holes = [simulator.scan(scene, seed) for seed, scene in enumerate(scenes)]
    whole = [simulator.scan(replace(scene, holes=False), seed) for seed, scene in enumerate(scenes)]
    table_2(with_holes)
    table_3("without remedies", WITHOUT_REMEDIES, with_holes, whole)
    table_3("shipped", DEFAULT, with_holes, whole)


if __name__ == "__main__":
    main()
