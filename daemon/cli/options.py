"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nasion.pipeline.conventions import UNITS, VIEWS, mm_per_unit
from nasion.pipeline.errors import NasionError

Command = Callable[..., Any]
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)


def _state_or_default(_context: click.Context, _option: click.Parameter, state: Path | None) -> Path:
    from nasion.daemon.storage.state_folder import default_state

    return state or default_state()


state_option = click.option(
    "--state",
    type=FOLDER,
    callback=_state_or_default,
    help="The station's folder.  [default: $XDG_STATE_HOME/nasion]",
)
gallery_option = click.option("--gallery", type=FOLDER, help="The gallery's folder.  [default: the station's]")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
files_argument = click.argument("files", nargs=-1, required=True, metavar="FILE...")


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one, listed in this order."""
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def rate_option(command: Command) -> Command:
    """Add `--false-accept-rate`, which the command receives as `false_accept_rate`."""
    from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE

    return click.option(
        "--false-accept-rate",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=FALSE_ACCEPT_RATE,
        show_default=True,
        metavar="RATE",
        help="The share of strangers' scans that may get a name.",
    )(command)


def _checked_units(_context: click.Context, _option: click.Parameter, units: str | None) -> str | None:
    try:
        if units is not None and units != "auto":
            mm_per_unit(units)
    except NasionError as error:
        raise click.BadParameter(str(error)) from error
    return units


def reading_options(command: Command) -> Command:
    """Add the options that say how scans are read. The command receives them as `reading`, a `ReadOptions`."""

    @click.option(
        "--units",
        metavar=f"[{'|'.join(UNITS)}|NUMBER]",
        callback=_checked_units,
        help="The files' unit of length, by name or as millimetres in one unit.  [default: worked out]",
    )
    @click.option("--view", type=click.Choice([*VIEWS]), help="Where the scanner looked.  [default: worked out]")
    @click.option(
        "--intrinsics",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The camera of depth images.  [default: the camera file beside each]",
    )
    @click.option("--no-pictures", is_flag=True, help="Read shape alone: no picture, texture or colours.")
    @click.option("--mirrored", is_flag=True, help="The scans were saved as mirror images; turn them back.")
    @functools.wraps(command)
    def gathered(
        units: str | None, view: str | None, intrinsics: Path | None, no_pictures: bool, mirrored: bool, **others: Any
    ) -> Any:
        from nasion.daemon.batch.inputs import ReadOptions

        return command(reading=ReadOptions.of(units, view, intrinsics, not no_pictures, mirrored), **others)

    return gathered


def many_file_options(command: Command) -> Command:
    """Add `--jobs`, `--scheduler` and `--resume`. The command receives them as `batch`, a `BatchOptions`."""

    @click.option("--jobs", "-j", type=click.IntRange(1, 1024), metavar="N", help="Cores to use.  [default: all]")
    @click.option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")
    @click.option("--resume", type=FILE, help="Keep finished work in this file, and skip what it already holds.")
    @functools.wraps(command)
    def gathered(jobs: int | None, scheduler: str | None, resume: Path | None, **others: Any) -> Any:
        from nasion.daemon.batch.runner import BatchOptions

        return command(batch=BatchOptions(jobs, scheduler, resume), **others)

    return gathered
