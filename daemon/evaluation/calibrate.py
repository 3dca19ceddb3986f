"""Fitting a method to a site's own labelled scans, and checking the fit on people who were kept from it."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files, with_progress
from nasion.daemon.evaluation.labels import read_labels
from nasion.daemon.evaluation.results import rate_table, rates_summary
from nasion.daemon.evaluation.scans import analyse_scans, best_face
from nasion.pipeline.calibration import Calibration
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE, is_fit_to_name
from nasion.pipeline.methods import VERIFICATION
from nasion.pipeline.metrics.label_doubts import LabelDoubt
from nasion.pipeline.metrics.site_calibration import FEWEST_HELD_OUT, Calibrator, LabelledFace, objection, of_people
from nasion.pipeline.metrics.thresholds import rarest_supported_rate, split_people


class HeldOutCheck(NamedTuple):
    """How the shipped and the calibrated model did on the held-out people, as JSON fields and as a table."""

    fields: dict[str, Any]
    table: list[list[str]]
    objection: str | None


@dataclass(frozen=True)
class CalibrationResult:
    """A fitted calibration. `objection` says why it should not be used, if there is a reason."""

    method: str
    calibration: Calibration
    objection: str | None
    held_out: HeldOutCheck
    files: list[FileResult[Found]]
    scans_used: int
    people_fitted: int
    people_held_out: int
    people_for_thresholds: int
    label_doubts: list[LabelDoubt]

    def summary(self) -> dict[str, Any]:
        """The findings as `nasion calibrate --json` prints them."""
        people = self.people_for_thresholds
        return {
            "method": self.method,
            "scans": len(self.files),
            "scans_used": self.scans_used,
            "people_fitted": self.people_fitted,
            **({"rarest_supported_rate": rarest_supported_rate(people)} if people else {}),
            "objection": self.objection,
            "people_held_out": self.people_held_out,
            "label_doubts": [asdict(doubt) for doubt in self.label_doubts],
            **self.held_out.fields,
        }

    def save(self, gallery: Gallery, force: bool = False, by: str = "") -> None:
        """Keep the calibration in a gallery, for commands and a station to use. An objection needs `force`."""
        if self.objection and not force:
            raise NasionError(f"the calibration is not saved: {self.objection}")
        gallery.set_calibration(self.method, self.calibration, by)
        if self.method in VERIFICATION:
            # Describing everyone now spares the next scan the wait.
            gallery.snapshot(self.method)


def calibrate(
    scans: str | os.PathLike[str],
    method: str = "default",
    *,
    equalisation: str | None = None,
    hold_out: float = 0.3,
    pattern: str | None = None,
    enrolled_each: int = 1,
    false_accept_rate: float = FALSE_ACCEPT_RATE,
    reading: ReadOptions | None = None,
    batch: BatchOptions | None = None,
) -> CalibrationResult:
    """Fit a method to scans that are labelled as for `evaluate`. `hold_out` is the share of people to check it on."""
    reading = reading or ReadOptions()
    batch = batch or BatchOptions()
    calibrator = Calibrator(method, enrolled_each, with_progress, batch.cores)
    if equalisation:
        check_option = None if calibrator.is_detector else VERIFICATION[method].check_option
        if check_option is None:
            raise NasionError(f"the {method} method takes no equalisation")
        check_option(equalisation)
    labels = read_labels(Path(scans), pattern)
    labelled = labels if isinstance(labels, list) else list(labels.scans)
    files = analyse_scans(FindFaces.of(reading, keep_surfaces=True), labelled, batch)
    pairs = zip(labelled, map(best_face, files), strict=True)
    faces: list[LabelledFace] = [(scan, face) for scan, face in pairs if face and is_fit_to_name(face.quality)]
    held_out, fitted = split_people((scan.person for scan, _ in faces), hold_out)
    calibration, people_for_thresholds = calibrator.fit(of_people(faces, fitted), equalisation)
    if len(held_out) < FEWEST_HELD_OUT:
        raise NasionError(f"the fit is checked on at least {FEWEST_HELD_OUT} people: hold out a larger share")
    if calibrator.is_detector:
        sources = [scan.source for scan in labelled if scan.person in held_out]
        check = _check_detector(method, sources, calibration, reading, batch)
    else:
        check = _check_verifier(calibrator, of_people(faces, held_out), calibration, false_accept_rate)
    doubts = calibrator.label_doubts(faces, false_accept_rate)
    reason = check.objection
    if any(fitted.issuperset(doubt.people) for doubt in doubts):
        reason = "one person under two labels makes it far too strict, so check those"
    counts = len(faces), len(fitted), len(held_out), people_for_thresholds
    return CalibrationResult(method, calibration, reason, check, files, *counts, doubts)


def _check_verifier(
    calibrator: Calibrator, faces: Sequence[LabelledFace], calibration: Calibration, rate: float
) -> HeldOutCheck:
    checks = {"shipped": calibrator.check(faces, None, rate), "calibrated": calibrator.check(faces, calibration, rate)}
    return HeldOutCheck(
        {name: rates_summary(check.rates) | {"decisions": asdict(check.decisions)} for name, check in checks.items()},
        rate_table(list(checks), [c.rates for c in checks.values()], [c.decisions for c in checks.values()]),
        objection(checks["shipped"], checks["calibrated"], rate),
    )


def _check_detector(
    method: str, sources: list[str], calibration: Calibration, reading: ReadOptions, batch: BatchOptions
) -> HeldOutCheck:
    """Count the faces found. Each scan is labelled with one person, so any further face counts as false."""

    def counts(calibrations: dict[str, Calibration]) -> dict[str, int]:
        files = run_files(FindFaces.of(reading, method, (), calibrations), sources, Found, batch, prints=False)
        faces = [len(file.value.faces) if file.value else 0 for file in files]
        found = sum(map(bool, faces))
        return {"scans": len(faces), "scans_with_face": found, "further_faces": sum(faces) - found}

    before = counts({})
    after = counts({method: calibration})
    gain = after["scans_with_face"] - before["scans_with_face"] - (after["further_faces"] - before["further_faces"])
    rows = [[key.replace("_", " ").capitalize(), f"{before[key]:,}", f"{after[key]:,}"] for key in before]
    return HeldOutCheck(
        {"shipped": before, "calibrated": after},
        [["", "shipped", "calibrated"], *rows],
        "it makes more errors than the shipped model" if gain < 0 else None,
    )
