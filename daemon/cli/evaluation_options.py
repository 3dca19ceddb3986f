"""What `evaluate` and `calibrate` share."""

from collections.abc import Sequence

import click

from nasion.daemon.batch.job import Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.cli import options
from nasion.daemon.cli.output import REFUSED, print_lines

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
    """Print the first few of these on standard error."""
    more = len(faults) - MOST_LINES_PRINTED
    if faults:
        print_lines([*map(str, faults[:MOST_LINES_PRINTED]), *([f"and {more:,} more"] if more > 0 else [])], err=True)


def exit_if_any_was_refused(files: Sequence[FileResult[Found]]) -> None:
    if refused := [f"{file.source}: refused: {file.error}" for file in files if file.error]:
        warn_of(refused)
        raise click.exceptions.Exit(REFUSED)
