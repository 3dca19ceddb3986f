"""What `evaluate` and `calibrate` share."""

from collections.abc import Sequence

import click

from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.cli import options
from nasion.daemon.cli.output import print_lines
from nasion.pipeline.errors import NasionError
from nasion.pipeline.metrics.trials import LabelledScan

MOST_LINES_PRINTED = 10

labelled_options = options.together(
    click.option("--pattern", help="How file names tell the person, and any tags: '{person}_{pose}_*'."),
    click.option(
        "--enrol",
        "--enroll",
        "enrolled_each",
        type=click.IntRange(1),
        default=1,
        show_default=True,
        metavar="N",
        help="Scans to enrol of each person whose scans have no role.",
    ),
    options.rate_option,
    options.reading_options,
    options.many_file_options,
    options.state_option,
    options.gallery_option,
    options.json_option,
)


def warn_of(faults: Sequence[object]) -> None:
    more = len(faults) - MOST_LINES_PRINTED
    if faults:
        print_lines([*map(str, faults[:MOST_LINES_PRINTED]), *([f"and {more:,} more"] if more > 0 else [])], err=True)


def find_in_scans(job: FindFaces, scans: Sequence[LabelledScan], batch: BatchOptions) -> list[FileResult[Found]]:
    outcomes = list(run_files(job, [scan.source for scan in scans], Found, batch, prints=False))
    warn_of([f"{outcome.source}: refused: {outcome.error}" for outcome in outcomes if outcome.error])
    if not any(outcome.value and outcome.value.faces for outcome in outcomes):
        raise NasionError("no face was found in any scan: `nasion inspect FILE` shows how one is read")
    return outcomes
