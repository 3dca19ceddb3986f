"""`nasion evaluate`."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import click

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.job import FindFaces
from nasion.daemon.batch.runner import BatchOptions
from nasion.daemon.cli import options
from nasion.daemon.cli.evaluation_options import find_in_scans, labelled_options, warn_of
from nasion.daemon.cli.galleries import site_calibrations
from nasion.daemon.cli.output import REFUSED, counted, print_json, print_lines, print_table
from nasion.daemon.evaluation.labels import read_labels
from nasion.daemon.evaluation.report import page
from nasion.daemon.evaluation.report.worst_cases import picture, worst_cases
from nasion.daemon.evaluation.results import doubts_of, failures, judge, rate_percent, rate_table, write_scores
from nasion.pipeline.calibration import DETECTORS, VERIFIERS
from nasion.pipeline.errors import NasionError
from nasion.pipeline.metrics import trials as protocols


@click.command()
@click.argument("scans", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=options.FILE, default="evaluation.html", show_default=True, help="The report.")
@click.option("--method", "methods", type=click.Choice(VERIFIERS), multiple=True, help="May repeat.  [default: all]")
@click.option("--all-pairs", is_flag=True, help="Compare every scan with every other, whatever their roles.")
@click.option("--worst", type=click.IntRange(0, 200), default=0, metavar="N", help="Picture the N worst of each error.")
@click.option("--shipped", is_flag=True, help="Leave out the gallery's calibration.")
@options.method_option(DETECTORS, "How faces are found.", "--detector")
@labelled_options
def evaluate(
    scans: Path,
    out: Path,
    methods: tuple[str, ...],
    all_pairs: bool,
    worst: int,
    shipped: bool,
    detector: str,
    pattern: str | None,
    enrolled_each: int,
    false_accept_rate: float,
    reading: ReadOptions,
    batch: BatchOptions,
    state: Path,
    gallery: Path | None,
    as_json: bool,
) -> None:
    """Measure error rates on SCANS: a folder that holds a folder a person, a folder with --pattern, or a CSV manifest.

    A manifest has the columns file and person, with role (enrol or probe) and tags if you like; or it lists pairs, as
    file1, file2 and same. Beside the report go its scores (.scores.csv) and the templates (.cache) that make the next
    run quick.
    """
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name ends in .html", param_hint="--out")
    trials = read_labels(scans, pattern)
    if isinstance(trials, list):
        trials = protocols.all_pairs(trials) if all_pairs else protocols.searches(trials, enrolled_each)
    methods = tuple(dict.fromkeys(methods)) or VERIFIERS
    calibrations = {} if shipped else site_calibrations(state, gallery, *methods, detector)
    job = FindFaces.of(reading, detector, methods, calibrations, keep_surfaces=True)
    outcomes = find_in_scans(job, trials.scans, replace(batch, resume=batch.resume or out.with_suffix(".cache")))
    results = [judge(m, job.verifier(m), trials, outcomes, false_accept_rate, batch.cores) for m in methods]

    settings = {
        "Scans": str(scans.absolute()),
        **({"Pattern": pattern} if pattern else {}),
        "Detector": detector,
        **{f"Model of {method}": model_id for method, model_id in job.model_ids},
        "Calibrated at this site": ", ".join(calibrations) or "nothing",
        "False-accept rate": rate_percent(false_accept_rate),
        "Units": reading.units or "worked out for each file",
        "View": reading.view or "worked out for each file",
        "Camera of depth images": str(reading.intrinsics or "the file beside each"),
        "Release": f"nasion {version('nasion')}",
    }
    cases = worst_cases(results, outcomes, worst)
    pictured = {number for group in cases.values() for case in group for number in case.scans}
    pictures = {number: picture(outcomes[number], reading) for number in pictured}
    failed, scores_file = failures(outcomes), out.with_suffix(".scores.csv")
    html = page.render(scans.resolve().name, results, failed, cases, pictures, settings, false_accept_rate, scores_file)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_scores(scores_file, trials, results)
        out.write_text(html, "utf-8")
    except OSError as error:
        raise NasionError(f"{error.filename or out} cannot be written: {error.strerror}") from error

    people = len({scan.person for scan in trials.scans})
    if as_json:
        counts = {"people": people, "scans": len(outcomes), "scans_without_face": len(failed)}
        for result in results:
            print_json(result.summary() | counts | {"report": str(out), "scores": str(scores_file)})
    else:
        print_lines([f"{counted(len(outcomes), 'scan')} of {people:,} people, {len(failed):,} without a face", ""])
        print_table(rate_table(methods, [r.rates for r in results], [r.decisions for r in results if r.decisions]))
        print_lines(["", f"Report: {out}", f"Scores: {scores_file}"])
    warn_of(doubts_of(results))
    if any(outcome.error for outcome in outcomes):
        raise click.exceptions.Exit(REFUSED)
