"""Writing the evaluation report: one HTML file that loads nothing and runs nothing, with its scores beside it."""

import base64
import csv
import os
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import jinja2
import numpy as np

from nasion.daemon.evaluation import results as findings
from nasion.daemon.evaluation.report import plots
from nasion.daemon.evaluation.report.worst_cases import picture, worst_cases
from nasion.daemon.evaluation.results import Evaluation
from nasion.daemon.evaluation.scans import failures
from nasion.pipeline.gallery.names import printable, spreadsheet_text
from nasion.pipeline.metrics.rates import RESAMPLES
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_file

MOST_ROWS_LISTED = 500
WORST_CASES_NAMED = 5
_ROWS_PER_WRITE = 100_000


def write_report(evaluation: Evaluation, out: str | os.PathLike[str], worst: int = 0) -> Path:
    """Write the report to `out`, and give the CSV file of its scores. `worst` pictures that many of each error."""
    out = Path(out)
    scores_file = out.with_suffix(".scores.csv")
    html = _render(evaluation, scores_file, worst)
    with file_errors(scores_file, "cannot be written"):
        make_private_file(scores_file)
        _write_scores(evaluation, scores_file)
    with file_errors(out, "cannot be written"):
        make_private_file(out)
        out.write_text(html, "utf-8")
    return scores_file


def _render(evaluation: Evaluation, scores_file: Path, worst: int) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "percent": findings.percent,
        "rate_percent": findings.rate_percent,
        "interval": findings.interval,
        "colour": plots.colour_of,
        "file_name": lambda source: Path(source).name,
    }
    cases = worst_cases(evaluation, worst or WORST_CASES_NAMED)
    pictured = {number for group in cases.values() for case in group for number in case.scans} if worst else set()
    all_rates = [result.rates for result in evaluation.results]
    return environment.get_template("page.html.jinja").render(
        evaluation=evaluation,
        results=evaluation.results,
        now=datetime.now(),
        failures=failures(evaluation.files),
        rate_rows=findings.rate_rows(all_rates),
        curves=plots.curves(all_rates),
        histograms=plots.histograms(evaluation.results),
        cases=cases,
        pictures={number: base64.b64encode(picture(evaluation, number)).decode() for number in pictured},
        scores_name=scores_file.name,
        scores_link=quote(os.fsencode(scores_file.name)),
        why_named_differs=findings.WHY_NAMED_DIFFERS,
        resamples=RESAMPLES,
        most_rows=MOST_ROWS_LISTED,
    )


def _write_scores(evaluation: Evaluation, file: Path) -> None:
    """Write a row a trial and a column a method. A score is empty where either side has no face."""
    trials = evaluation.trials
    scans = [(spreadsheet_text(scan.source), spreadsheet_text(scan.person)) for scan in trials.scans]
    enrolled = [(";".join(scans[n][0] for n in numbers), scans[numbers[0]][1]) for numbers in trials.references]
    tags = [spreadsheet_text(";".join(tags)) for tags in trials.tags]
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        heading = "probe", "probe_person", "enrolled", "enrolled_person", "tags", "same"
        writer.writerow([*heading, *(result.method for result in evaluation.results)])
        for start in range(0, len(trials.probe), _ROWS_PER_WRITE):
            part = np.s_[start : start + _ROWS_PER_WRITE]
            labels = (a[part].tolist() for a in (trials.probe, trials.reference, trials.tagged, trials.genuine))
            columns = (result.scored.scores[part].tolist() for result in evaluation.results)
            scores = (["" if score == -np.inf else f"{score:.6g}" for score in column] for column in columns)
            writer.writerows(
                (*scans[probe], *enrolled[reference], tags[tagged], int(same), *scored)
                for probe, reference, tagged, same, *scored in zip(*labels, *scores, strict=True)
            )
