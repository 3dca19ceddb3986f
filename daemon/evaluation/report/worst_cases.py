"""The trials that went worst, as pictures: the first place to look for wrong labels and bad scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.job import Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.evaluation.results import MethodResult
from nasion.pipeline.rendering.shading import shade

PICTURE_PX = 240


@dataclass(frozen=True)
class Case:
    """`scans` are numbers: the probe and the enrolled scan, or a single scan without a face."""

    scans: tuple[int, ...]
    score: float | None = None


def worst_cases(
    results: Sequence[MethodResult], outcomes: Sequence[FileResult[Found]], count: int
) -> dict[str, list[Case]]:
    """Up to `count` cases under each title."""
    groups = {}
    for result in results:
        trials, scores = result.scored.trials, result.scored.scores
        kinds = ("One person, scored lowest", trials.genuine, 1), ("Two people, scored highest", ~trials.genuine, -1)
        for title, kind, sign in kinds:
            among = np.flatnonzero(kind & np.isfinite(scores))
            groups[f"{title} ({result.method})"] = [
                Case((int(trials.probe[trial]), trials.references[trials.reference[trial]][0]), float(scores[trial]))
                for trial in among[np.argsort(sign * scores[among])[:count]]
            ]
    faceless = [Case((number,)) for number, o in enumerate(outcomes) if o.value and not o.value.faces]
    return {title: cases for title, cases in (groups | {"No face found": faceless[:count]}).items() if cases}


def picture(outcome: FileResult[Found], reading: ReadOptions) -> bytes:
    """A JPEG of the best face, or else of the whole scan."""
    if outcome.value and outcome.value.faces:
        return shade(outcome.value.faces[0].surface, PICTURE_PX).jpeg()
    from nasion.pipeline.views import range_images

    return shade(next(iter(range_images(reading.read(Path(outcome.source))))), PICTURE_PX).jpeg()
