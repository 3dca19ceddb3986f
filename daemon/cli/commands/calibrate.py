"""`nasion calibrate`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.runner import BatchOptions, run_files, with_progress
from nasion.daemon.cli import options
from nasion.daemon.cli.evaluation_options import find_in_scans, labelled_options, warn_of
from nasion.daemon.cli.galleries import existing_gallery, gallery_folder, operator
from nasion.daemon.cli.output import REFUSED, counted, print_json, print_lines, print_table
from nasion.daemon.evaluation.labels import read_labels
from nasion.daemon.evaluation.results import rate_percent, rate_table, rates_summary
from nasion.pipeline.calibration import VERIFIERS, Calibration
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import FIT_TO_NAME
from nasion.pipeline.metrics.site_calibration import FEWEST_HELD_OUT, Calibrator, LabelledFace, objection, of_people
from nasion.pipeline.metrics.thresholds import rarest_supported_rate, split_people

NOT_SAVED = 1


@dataclass(frozen=True)
class Findings:
    """How a calibration did on the held-out people, as JSON fields and as a table."""

    fields: dict[str, Any]
    table: list[list[str]]
    objection: str | None


@click.command()
@click.argument("scans", type=click.Path(exists=True, path_type=Path), required=False)
@options.method_option((*VERIFIERS, "colombo"), "What to fit: a verifier and its thresholds, or Colombo's detector.")
@click.option("--equalisation", help="Conde's: linear, exponential, gaussian or sections, as in gaussian:sigma=80.")
@click.option(
    "--hold-out",
    type=click.FloatRange(0.1, 0.9),
    default=0.3,
    show_default=True,
    metavar="SHARE",
    help="The share of the people who are kept from the fit, to check it on.",
)
@click.option("--dry-run", is_flag=True, help="Report, and save nothing.")
@click.option("--force", is_flag=True, help="Save even if the held-out people fare worse, or labels are in doubt.")
@click.option("--reset", is_flag=True, help="Go back to the shipped model.")
@labelled_options
def calibrate(
    scans: Path | None,
    method: str,
    equalisation: str | None,
    hold_out: float,
    dry_run: bool,
    force: bool,
    reset: bool,
    pattern: str | None,
    enrolled_each: int,
    false_accept_rate: float,
    reading: ReadOptions,
    batch: BatchOptions,
    state: Path,
    gallery: Path | None,
    as_json: bool,
) -> None:
    """Fit a method to this site's scanner, from SCANS labelled as for `nasion evaluate`.

    The calibration is kept in the gallery, and a running station takes it up. It is not saved, and the exit status is
    1, if the people who were held out fare worse with it, or if two of those it is fitted to may be one person.
    """
    if reset == (scans is not None) or (reset and dry_run):
        raise click.UsageError("give either SCANS or --reset")
    if scans is None:
        return _reset(method, state, gallery, as_json)
    if equalisation:
        if method != "conde":
            raise click.UsageError("--equalisation goes with --method conde")
        from nasion.pipeline.verification.conde import parse_equalisation

        parse_equalisation(equalisation)
    labelled = read_labels(scans, pattern)
    labelled = labelled if isinstance(labelled, list) else list(labelled.scans)
    outcomes = find_in_scans(FindFaces.of(reading, keep_surfaces=True), labelled, batch)
    faces = [
        (scan, face)
        for scan, outcome in zip(labelled, outcomes, strict=True)
        for face in (outcome.value.faces[:1] if outcome.value else [])
        if face.report.quality.score >= FIT_TO_NAME
    ]
    held_out, fitted = split_people((scan.person for scan, _ in faces), hold_out)
    calibrator = Calibrator(method, enrolled_each, with_progress, batch.cores)
    calibration, threshold_people = calibrator.fit(of_people(faces, fitted), equalisation)
    if len(held_out) < FEWEST_HELD_OUT:
        raise NasionError(f"the fit is checked on at least {FEWEST_HELD_OUT} people: raise --hold-out")
    if method == "colombo":
        findings = _check_detector([s.source for s in labelled if s.person in held_out], calibration, reading, batch)
    else:
        findings = _check_verifier(calibrator, of_people(faces, held_out), calibration, false_accept_rate)
    doubts = calibrator.label_doubts(faces, false_accept_rate)
    if any(fitted.issuperset(doubt.people) for doubt in doubts):
        findings = replace(findings, objection="one person under two labels makes it far too strict, so check those")

    folder, saved = gallery_folder(state, gallery), not dry_run and (force or not findings.objection)
    if saved:
        _save(folder, method, calibration)
    if as_json:
        counts = {"scans": len(labelled), "scans_used": len(faces), "people_fitted": len(fitted)}
        supported = {"rarest_supported_rate": rarest_supported_rate(threshold_people)} if threshold_people else {}
        verdict = {"saved": saved, "objection": findings.objection, "people_held_out": len(held_out)}
        print_json({"method": method} | counts | supported | verdict | {"label_doubts": doubts} | findings.fields)
    else:
        used = f"{len(faces):,} of {counted(len(labelled), 'scan')} show a usable face."
        print_lines([f"{used} Fitted to {len(fitted):,} people, and checked on {len(held_out):,} others:", ""])
        print_table(findings.table)
        why_not = f"{findings.objection} (--force saves it anyway)" if findings.objection else "this is a dry run"
        print_lines(["", *_support(threshold_people), f"Saved in {folder}." if saved else f"Not saved: {why_not}."])
    warn_of(doubts)
    if any(outcome.error for outcome in outcomes):
        raise click.exceptions.Exit(REFUSED)
    if not saved and not dry_run:
        raise click.exceptions.Exit(NOT_SAVED)
    return None


def _check_verifier(
    calibrator: Calibrator, faces: Sequence[LabelledFace], calibration: Calibration, rate: float
) -> Findings:
    checks = {"shipped": calibrator.check(faces, None, rate), "calibrated": calibrator.check(faces, calibration, rate)}
    return Findings(
        {name: rates_summary(check.rates) | {"decisions": asdict(check.decisions)} for name, check in checks.items()},
        rate_table(list(checks), [c.rates for c in checks.values()], [c.decisions for c in checks.values()]),
        objection(checks["shipped"], checks["calibrated"], rate),
    )


def _check_detector(
    sources: list[str], calibration: Calibration, reading: ReadOptions, batch: BatchOptions
) -> Findings:
    """Each scan is labelled with one person, so any further face counts as false."""

    def counts(calibrations: dict[str, Calibration]) -> dict[str, int]:
        outcomes = run_files(FindFaces.of(reading, "colombo", (), calibrations), sources, Found, batch, prints=False)
        faces = [len(outcome.value.faces) if outcome.value else 0 for outcome in outcomes]
        found = sum(map(bool, faces))
        return {"scans": len(faces), "scans_with_face": found, "further_faces": sum(faces) - found}

    before, after = counts({}), counts({"colombo": calibration})
    gain = after["scans_with_face"] - before["scans_with_face"] - (after["further_faces"] - before["further_faces"])
    rows = [[key.replace("_", " ").capitalize(), f"{before[key]:,}", f"{after[key]:,}"] for key in before]
    return Findings(
        {"shipped": before, "calibrated": after},
        [["", "shipped", "calibrated"], *rows],
        "it makes more errors than the shipped model" if gain < 0 else None,
    )


def _support(people: int) -> list[str]:
    if not people:
        return []
    return [
        f"The {people:,} people who set the thresholds support false-accept rates down to "
        f"{rate_percent(rarest_supported_rate(people))} a comparison.",
        "At rarer rates the threshold keeps at least the shipped model's margin over this site's impostors.",
    ]


def _save(folder: Path, method: str, calibration: Calibration) -> None:
    with Gallery(folder) as gallery:
        gallery.set_calibration(method, calibration, operator())
        if method in VERIFIERS:
            # Describing everyone now spares the next scan the wait.
            gallery.snapshot(method)


def _reset(method: str, state: Path, gallery: Path | None, as_json: bool) -> None:
    with existing_gallery(state, gallery) as opened:
        opened.set_calibration(method, None, operator())
    if as_json:
        print_json({"method": method, "reset": True})
    else:
        print_lines([f"The {method} method uses its shipped model."])
