"""`nasion evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nasion.daemon.batch.runner import BatchOptions
from nasion.daemon.cli import options
from nasion.daemon.cli.evaluation_options import exit_if_any_was_refused, labelled_options, warn_of
from nasion.daemon.cli.galleries import site_calibrations
from nasion.daemon.cli.method_options import MethodName, detector_option
from nasion.daemon.cli.output import counted, print_json, print_lines, print_table
from nasion.daemon.evaluation.evaluate import evaluate as evaluate_scans
from nasion.daemon.evaluation.report.page import write_report
from nasion.daemon.evaluation.results import WHY_NAMED_DIFFERS, Evaluation, rate_table
from nasion.daemon.evaluation.scans import failures
from nasion.pipeline.methods import VERIFICATION


@click.command()
@click.argument("scans", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=options.FILE, default="evaluation.html", show_default=True, help="The report.")
@click.option("--method", "methods", type=MethodName(VERIFICATION), multiple=True, help="May repeat.  [default: all]")
@click.option("--all-pairs", is_flag=True, help="Compare every scan with every other, whatever their roles.")
@click.option("--worst", type=click.IntRange(0, 200), default=0, metavar="N", help="Picture the N worst of each error.")
@click.option("--shipped", is_flag=True, help="Leave out the gallery's calibration.")
@detector_option("--detector")
@labelled_options
def evaluate(
    scans: Path,
    out: Path,
    methods: tuple[str, ...],
    worst: int,
    shipped: bool,
    detector: str,
    batch: BatchOptions,
    state: Path,
    gallery: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Measure error rates on SCANS: a folder that holds a folder a person, a folder with --pattern, or a CSV manifest.

    A manifest has the columns file and person, with role (enrol or probe) and tags if you like; or it lists pairs, as
    file1, file2 and same. Beside the report go its scores (.scores.csv) and the templates (.cache) that make the next
    run quick.
    """
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name ends in .html", param_hint="--out")
    calibrations = {} if shipped else site_calibrations(state, gallery, *(methods or VERIFICATION.names()), detector)
    batch = replace(batch, resume=batch.resume or out.with_suffix(".cache"))
    evaluation = evaluate_scans(scans, methods, detector=detector, calibrations=calibrations, batch=batch, **settings)
    scores_file = write_report(evaluation, out, worst)
    if as_json:
        for summary in evaluation.summaries():
            print_json(summary | {"report": str(out), "scores": str(scores_file)})
    else:
        _print_findings(evaluation)
        print_lines(["", f"Report: {out}", f"Scores: {scores_file}"])
    for result in evaluation.results:
        warn_of([f"{result.method}: {wrong}" for wrong in result.decisions.wrong_names] if result.decisions else [])
    warn_of(evaluation.label_doubts)
    exit_if_any_was_refused(evaluation.files)


def _print_findings(evaluation: Evaluation) -> None:
    results = evaluation.results
    faceless = len(failures(evaluation.files))
    scans = counted(len(evaluation.files), "scan")
    print_lines([f"{scans} of {evaluation.people:,} people, {faceless:,} without a face", ""])
    decisions = [result.decisions for result in results if result.decisions]
    print_table(rate_table([result.method for result in results], [result.rates for result in results], decisions))
    if decisions:
        click.echo("\n" + click.wrap_text(WHY_NAMED_DIFFERS, 100))
