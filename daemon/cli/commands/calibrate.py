"""`nasion calibrate`."""

from pathlib import Path
from typing import Any

import click

from nasion.daemon.cli.evaluation_options import exit_if_any_was_refused, labelled_options, warn_of
from nasion.daemon.cli.galleries import existing_gallery, gallery_folder, operator
from nasion.daemon.cli.method_options import MethodName
from nasion.daemon.cli.output import counted, print_json, print_lines, print_table
from nasion.daemon.evaluation.calibrate import CalibrationResult
from nasion.daemon.evaluation.calibrate import calibrate as calibrate_to_scans
from nasion.daemon.evaluation.results import rate_percent
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.methods import DETECTION, VERIFICATION
from nasion.pipeline.metrics.thresholds import rarest_supported_rate

NOT_SAVED = 1


@click.command()
@click.argument("scans", type=click.Path(exists=True, path_type=Path), required=False)
@click.option(
    "--method",
    type=MethodName(VERIFICATION, DETECTION),
    default="default",
    show_default=True,
    help="What to fit: a verifier and its thresholds, or a detector.",
)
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
    dry_run: bool,
    force: bool,
    reset: bool,
    state: Path,
    gallery: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit a method to this site's scanner, from SCANS labelled as for `nasion evaluate`.

    The calibration is kept in the gallery, and a running station takes it up. It is not saved, and the exit status is
    1, if the people who were held out fare worse with it, or if two of those it is fitted to may be one person.
    """
    if reset == (scans is not None) or (reset and dry_run):
        raise click.UsageError("give either SCANS or --reset")
    if scans is None:
        _reset(method, state, gallery, as_json)
        return
    result = calibrate_to_scans(scans, method, **settings)
    folder = gallery_folder(state, gallery)
    saved = not dry_run and (force or not result.objection)
    if saved:
        with Gallery(folder) as opened:
            result.save(opened, force, operator())
    if as_json:
        print_json(result.summary() | {"saved": saved})
    else:
        _print_findings(result)
        why_not = f"{result.objection} (--force saves it anyway)" if result.objection else "this is a dry run"
        print_lines([f"Saved in {folder}." if saved else f"Not saved: {why_not}."])
    warn_of(result.label_doubts)
    exit_if_any_was_refused(result.files)
    if not saved and not dry_run:
        raise click.exceptions.Exit(NOT_SAVED)


def _print_findings(result: CalibrationResult) -> None:
    used = f"{result.scans_used:,} of {counted(len(result.files), 'scan')} show a usable face."
    fitted = f"Fitted to {result.people_fitted:,} people, and checked on {result.people_held_out:,} others:"
    print_lines([f"{used} {fitted}", ""])
    print_table(result.held_out.table)
    click.echo()
    if people := result.people_for_thresholds:
        rarest = rate_percent(rarest_supported_rate(people))
        support = (
            f"The {people:,} people who set the thresholds support false-accept rates down to {rarest} a comparison."
        )
        margin = "At rarer rates the threshold keeps at least the shipped model's margin over this site's impostors."
        print_lines([support, margin])


def _reset(method: str, state: Path, gallery: Path | None, as_json: bool) -> None:
    with existing_gallery(state, gallery) as opened:
        opened.set_calibration(method, None, operator())
    if as_json:
        print_json({"method": method, "reset": True})
    else:
        print_lines([f"The {method} method uses its shipped model."])
