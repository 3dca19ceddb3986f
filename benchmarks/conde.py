"""Table 1 and the ROC figure of Conde's paper, by its protocol: 51 simulated people, three scans to train, one to test.

One such run has only 51 genuine trials, so each of the four scans takes a turn as the test, in three groups of people.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from nasion.drivers.simulator import Simulator, random_scene
from nasion.pipeline import Detector, models
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE
from nasion.pipeline.geometry.pca import principal_components
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.conde import CondeVerifier, parse_equalisation
from nasion.pipeline.verification.conde.depth_map import DepthMap, depth_map
from nasion.pipeline.verification.conde.equalisation import FUNCTIONS
from nasion.pipeline.verification.conde.subspace import COMPONENTS, equalise, svm_scores

GROUPS, PEOPLE, SCANS = 3, 51, 4
SAME = np.eye(PEOPLE, dtype=bool)


def depth_maps(simulator: Simulator) -> list[DepthMap]:
    """A Vivid 700's scans: nearly frontal, with mild expressions and no glasses. One with no face is retaken."""
    detector, arrays, maps, seconds, retaken = Detector(), models.load("conde"), [], [], 0
    for number in range(GROUPS * PEOPLE * SCANS):
        rng = np.random.default_rng(number)
        while not (faces := detector.detect(simulator.scan(random_scene(rng, [number // SCANS]), number).image)):
            retaken += 1
        start = time.perf_counter()
        maps.append(depth_map(faces[0].surface, arrays))
        seconds.append(time.perf_counter() - start)
    located = round(100 * np.mean([found.located for found in maps]), 2)
    counts = {"scans": len(maps), "retaken": retaken, "located_pct": located}
    print(json.dumps(counts | {"depth_map_ms": round(1000 * median(seconds), 1)}), flush=True)
    return maps


def scores_as_shipped(verifier: CondeVerifier, train: Floats, test: Floats) -> Floats:
    """(test, person): the subspace and each SVM's negatives are the cohort's."""
    return svm_scores(test[:, :COMPONENTS], np.array([verifier.reference(own) for own in train]))


def scores_as_published(train: Floats, test: Floats) -> Floats:
    """(test, person): the PCA is of the training maps, and each SVM's negatives are the other 50 people."""
    from sklearn.svm import SVC

    mean, basis, _ = principal_components(np.concatenate(train))
    known, probes = ((maps - mean) @ basis[:COMPONENTS].T for maps in (np.concatenate(train), test))
    owners = np.arange(PEOPLE).repeat(SCANS - 1)
    svms = (SVC(kernel="linear").fit(known, owners == person) for person in range(PEOPLE))
    return np.stack([svm.decision_function(probes) for svm in svms], axis=1)


def turns(values: Floats) -> list[tuple[Floats, Floats]]:
    """Each split of values by scan into (people, 3, n) to train and (people, n) to test."""
    groups = values.reshape(GROUPS, PEOPLE, SCANS, -1)
    return [(np.delete(group, scan, axis=1), group[:, scan]) for group in groups for scan in range(SCANS)]


def roc(scores: Floats) -> tuple[Floats, Floats]:
    """False positive and false negative rates from scores (runs, test, person)."""
    from sklearn.metrics import det_curve

    return det_curve(np.broadcast_to(SAME, scores.shape).ravel(), scores.ravel())[:2]


def draw_roc(curves: dict[str, tuple[Floats, Floats]], path: Path) -> None:
    axes = Figure(figsize=(4.8, 3.6), layout="tight").add_subplot()
    for name, (false_positives, false_negatives) in curves.items():
        axes.plot(100 * false_positives, 100 * false_negatives, label=name)
    axes.set(xlabel="False positives, %", ylabel="False negatives, %", xlim=(0, 5), ylim=(0, 5))
    axes.grid(alpha=0.3)
    axes.legend()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nasion"}):
        axes.figure.savefig(path, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heads", type=Path, help="ICT-FaceKit's folder; without it, the shipped head model")
    parser.add_argument("--figure", type=Path, help="write the ROC figure here, as SVG")
    arguments = parser.parse_args()
    maps, curves = depth_maps(Simulator(arguments.heads)), {}
    grey = np.array([found.grey for found in maps])
    grey = np.where(np.isnan(grey), np.nanmean(grey, axis=0), grey)
    for name in FUNCTIONS:
        verifier = CondeVerifier(equalisation=name)
        splits = turns(np.array([verifier.template_of(found) for found in maps]))
        shipped = np.array([scores_as_shipped(verifier, *split) for split in splits])
        limits = np.array([[verifier.threshold(t, FALSE_ACCEPT_RATE / PEOPLE) for t in test] for _, test in splits])
        passed = shipped >= limits[..., None]
        equalised = equalise(grey, parse_equalisation(name).table())
        curves[name] = roc(np.array([scores_as_published(*split) for split in turns(equalised)]))
        shares = {
            "eer_as_published_pct": np.maximum(*curves[name]).min(),
            "eer_shipped_pct": np.maximum(*roc(shipped)).min(),
            "own_passed_pct": passed[:, SAME].mean(),
        }
        row = {"table": 1, "equalisation": name} | {key: round(100 * float(share), 2) for key, share in shares.items()}
        print(json.dumps(row | {"strangers_passed": int(passed[:, ~SAME].sum())}), flush=True)
    if arguments.figure:
        draw_roc(curves, arguments.figure)


if __name__ == "__main__":
    main()
