"""The trials that went worst: the first place to look for wrong labels and bad scans."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nasion.daemon.evaluation.results import Evaluation
from nasion.daemon.evaluation.scans import best_face
from nasion.pipeline.rendering.shading import shade

PICTURE_PX = 240


@dataclass(frozen=True)
class Case:
    """One trial, by the numbers of its probe and its enrolled scan. A scan without a face stands alone."""

    scans: tuple[int, ...]
    score: float | None = None


def worst_cases(evaluation: Evaluation, count: int) -> dict[str, list[Case]]:
    """Up to `count` cases under each title."""
    groups = {}
    trials = evaluation.trials
    kinds = ("One person, scored lowest", trials.genuine, 1), ("Two people, scored highest", ~trials.genuine, -1)
    for result in evaluation.results:
        scores = result.scored.scores
        for title, kind, sign in kinds:
            among = np.flatnonzero(kind & np.isfinite(scores))
            groups[f"{title} ({result.method})"] = [
                Case((int(trials.probe[trial]), trials.references[trials.reference[trial]][0]), float(scores[trial]))
                for trial in among[np.argsort(sign * scores[among])[:count]]
            ]
    faceless = [Case((number,)) for number, file in enumerate(evaluation.files) if file.value and not file.value.faces]
    return {title: cases for title, cases in (groups | {"No face found": faceless[:count]}).items() if cases}


def picture(evaluation: Evaluation, number: int) -> bytes:
    """A JPEG of a scan's best face, or else of the whole scan."""
    file = evaluation.files[number]
    if face := best_face(file):
        return shade(face.surface, PICTURE_PX).jpeg()
    from nasion.pipeline.views import range_images

    return shade(range_images(evaluation.reading.read(Path(file.source)))[0], PICTURE_PX).jpeg()
