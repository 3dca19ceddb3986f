"""Deciding among 100,000 people, beside a full search, on one core: python -m benchmarks.crowd [DATA]

DATA is the folder of real scans, `../shared/data` unless given. The probes and half of their people are real, and
the rest of the gallery is made up to resemble them. Each run makes up another crowd.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.pictures import described, knowing, run_on_real_scans
from benchmarks.reading import Row, usual_ms
from benchmarks.rig import among_a_crowd
from nasion.pipeline import Identifier
from nasion.pipeline.analysis import Analyser, DescribedFace
from nasion.pipeline.verification.picture import embedding

PEOPLE = 100_000
PROBES = 20


def compared(identifier: Identifier, probes: Sequence[DescribedFace], pictures: bool) -> Row:
    times, same = [], []
    for face in probes:
        template = face.templates["default"].copy()
        template[: embedding.LENGTH] *= pictures
        decide = partial(identifier.decide, template, face.quality)
        times.append(usual_ms(decide, 4))
        # Asking for everybody as a candidate scores everybody in full.
        quick, full = decide(), decide(top=PEOPLE)
        quick_ids, full_ids = ([candidate.person_id for candidate in found.candidates[:3]] for found in (quick, full))
        is_same = (quick.decision, quick.person_id) == (full.decision, full.person_id)
        same.append([is_same, quick_ids[0] == full_ids[0], quick_ids == full_ids])
    counts = dict(zip(["same_decision", "same_best", "same_best_three"], np.sum(same, axis=0).tolist(), strict=True))
    return {"nasion_ms": round(median(times), 2), "slowest_ms": max(times), "probes": len(probes), **counts}


def rows(data: Path) -> Iterator[Row]:
    analyser, rng = Analyser(), np.random.default_rng()
    for sets in ["colour-near"], ["infrared-near", "infrared-far"]:
        enrolled = [
            (name + person, *rest) for name in sets for person, *rest in described(analyser, data, name, "enrol")
        ]
        identifier = among_a_crowd(knowing(analyser, enrolled[::2]), PEOPLE, rng)
        probes = [face for name in sets for _, _, face in described(analyser, data, name, "probe")]
        probes = [probes[row] for row in rng.permutation(len(probes))[:PROBES]]
        for evidence in "shape and picture", "shape":
            work = f"decide among {PEOPLE:,} people like those of {' and '.join(sets)}, by {evidence}"
            yield {"work": work, **compared(identifier, probes, evidence != "shape")}


if __name__ == "__main__":
    run_on_real_scans("crowd", rows)
