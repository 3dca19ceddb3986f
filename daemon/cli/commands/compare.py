"""`nasion compare`."""

from pathlib import Path

import click

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import site_calibrations
from nasion.daemon.cli.method_options import detector_option, verifier_option
from nasion.daemon.cli.output import print_json, print_lines, warning_lines
from nasion.daemon.storage.json_files import write_private
from nasion.drivers.formats.companions import sidecars
from nasion.pipeline import comparison
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.report import FaceReport

NOT_ONE_PERSON = 1
_PICTURE_KINDS = ("png", "jpg", "jpeg", "svg", "pdf")


@click.command()
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option("--out", type=options.FILE, help="Draw where the surfaces differ, in this .png, .jpg, .svg or .pdf file.")
@verifier_option
@detector_option("--detector")
@options.rate_option
@options.reading_options
@options.state_option
@options.gallery_option
@options.json_option
def compare(
    a: Path,
    b: Path,
    out: Path | None,
    method: str,
    detector: str,
    false_accept_rate: float,
    reading: ReadOptions,
    state: Path,
    gallery: Path | None,
    as_json: bool,
) -> None:
    """Say whether the scan files A and B show one person. Nobody has to be enrolled.

    The exit status is 0 for one person, 2 if a file is refused, and otherwise 1.
    """
    sources = [str(a), str(b)]
    try:
        scans = reading.read(a), reading.read(b)
        kind = _picture_kind(out, a, b) if out else ""
    except NasionError as error:
        if as_json:
            print_json({"sources": sources, "error": str(error)})
        raise
    calibrations = site_calibrations(state, gallery, method, detector)
    found = comparison.compare(
        *scans,
        false_accept_rate=false_accept_rate,
        method=method,
        detector=detector,
        calibrations=calibrations,
        fetches=True,
    )
    lines = [f"{a} and {b}: {found}"]
    for source, warnings in zip(sources, found.warnings, strict=True):
        lines += [f"  {source}: {line}" for line in warning_lines(warnings)]
    fields = {
        name: getattr(found, name) for name in ("decision", "reason", "score", "threshold", "evidence", "warnings")
    }
    fields["faces"] = [[FaceReport.of(face) for face in faces] for faces in found.faces]
    if out and all(found.faces):
        difference = found.difference()
        write_private(out, difference.picture((printable(a.name), printable(b.name)), kind))
        fields |= {"median_mm": round(difference.median_mm, 3), "p95_mm": round(difference.p95_mm, 3)}
        lines.append(
            f"  {out}: the surfaces are {difference.median_mm:.2f} mm apart at the median, "
            f"and 95% lies within {difference.p95_mm:.2f} mm"
        )
    elif out:
        lines.append(f"  {out} is not written, since it needs a face in each scan")
    if as_json:
        print_json({"sources": sources, "error": None, "same_person": found.same_person, **fields})
    else:
        print_lines(lines)
    if not found.same_person:
        raise click.exceptions.Exit(NOT_ONE_PERSON)


def _picture_kind(out: Path, *scans: Path) -> str:
    kind = out.suffix.lower().removeprefix(".")
    if kind not in _PICTURE_KINDS:
        raise NasionError(f"{out}: the picture's name has to end in .png, .jpg, .svg or .pdf")
    if out.exists() and any(out.samefile(file) for scan in scans for file in (scan, *sidecars(scan))):
        raise NasionError(f"{out}: the picture would replace a file of the scans")
    return kind
