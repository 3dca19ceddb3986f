"""Measuring the verification methods' error rates on labelled scans."""

import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.job import FindFaces
from nasion.daemon.batch.runner import BatchOptions, with_progress
from nasion.daemon.evaluation.labels import read_labels
from nasion.daemon.evaluation.results import Evaluation, MethodResult, rate_percent
from nasion.daemon.evaluation.scans import analyse_scans, best_face
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.calibration import Calibration
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE
from nasion.pipeline.methods import VERIFICATION, Verifier
from nasion.pipeline.metrics import trials as protocols
from nasion.pipeline.metrics.label_doubts import label_doubts
from nasion.pipeline.metrics.rates import measure
from nasion.pipeline.metrics.scoring import decide, score
from nasion.pipeline.metrics.trials import Trials
from nasion.pipeline.support.arrays import Floats

MOST_TAGS = 60


def evaluate(
    scans: str | os.PathLike[str],
    methods: Sequence[str] = (),
    *,
    detector: str = "default",
    pattern: str | None = None,
    enrolled_each: int = 1,
    all_pairs: bool = False,
    false_accept_rate: float = FALSE_ACCEPT_RATE,
    calibrations: Mapping[str, Calibration] | None = None,
    reading: ReadOptions | None = None,
    batch: BatchOptions | None = None,
) -> Evaluation:
    """Measure error rates on a folder that holds a folder a person, a folder with a `pattern`, or a CSV manifest.

    Without `methods`, every installed method is measured. `calibrations` are a site's own, as
    `Gallery.calibrations()` gives them. No file is written, unless `batch.resume` names one.
    """
    reading = reading or ReadOptions()
    batch = batch or BatchOptions()
    trials = read_labels(Path(scans), pattern)
    if isinstance(trials, list):
        trials = protocols.all_pairs(trials) if all_pairs else protocols.searches(trials, enrolled_each)
    chosen = list(dict.fromkeys(methods or VERIFICATION.names()))
    # Methods that use a part of another's evidence share its templates, so each scan is described once.
    template_of = {method: VERIFICATION[method].part_of or method for method in chosen}
    job = FindFaces.of(reading, detector, list(dict.fromkeys(template_of.values())), calibrations, keep_surfaces=True)
    files = analyse_scans(job, trials.scans, batch)
    faces = [best_face(file) for file in files]
    if not methods and not any(face and face.surface.picture for face in faces):
        chosen = [method for method in chosen if template_of[method] == method]
    results = []
    for method in chosen:
        templates = [face.templates[template_of[method]] if face else None for face in faces]
        results.append(_measure(method, job.verifier(method), trials, faces, templates, false_accept_rate, batch.cores))
    settings = {
        "Scans": str(Path(scans).absolute()),
        **({"Pattern": pattern} if pattern else {}),
        "Detector": detector,
        **{f"Model of {result.method}": result.scored.verifier.model_id for result in results},
        "Calibrated at this site": ", ".join(calibrations or ()) or "nothing",
        "False-accept rate": rate_percent(false_accept_rate),
        "Units": str(reading.units or "worked out for each file"),
        "View": reading.view or "worked out for each file",
        "Camera of depth images": str(reading.intrinsics or "the file beside each"),
        "Release": f"nasion {version('nasion')}",
    }
    return Evaluation(Path(scans).resolve().name, trials, files, results, false_accept_rate, reading, settings)


def _measure(
    method: str,
    verifier: Verifier,
    trials: Trials,
    faces: Sequence[DescribedFace | None],
    templates: Sequence[Floats | None],
    false_accept_rate: float,
    threads: int,
) -> MethodResult:
    scored = score(trials, verifier, templates, with_progress, threads)
    rates = measure(scored)
    assert rates is not None
    tags = sorted({tag for tags in trials.tags for tag in tags})[:MOST_TAGS]
    measured = ((tag, measure(scored, trials.with_tag(tag))) for tag in with_progress(tags, len(tags), "Tags"))
    by_tag = {tag: found for tag, found in measured if found}
    qualities = [face.quality if face else None for face in faces]
    decisions = decide(scored, qualities, false_accept_rate) if trials.is_search else None
    return MethodResult(method, scored, rates, by_tag, decisions, label_doubts(scored, false_accept_rate))
