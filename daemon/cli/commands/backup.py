"""`nasion backup` and `nasion restore`."""

import sys
from pathlib import Path

import click

from nasion.daemon.cli.galleries import operator
from nasion.daemon.cli.options import FILE, state_option
from nasion.daemon.cli.output import print_lines
from nasion.daemon.maintenance import backup as backups
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError


@click.command()
@click.argument("file", type=FILE)
@state_option
def backup(file: Path, state: Path) -> None:
    """Copy a station's journal and gallery to FILE, also while it runs. The file holds faces and names."""
    backups.back_up(StateFolder(state), file)
    print_lines([f"Wrote {file}."])


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@state_option
@click.option("--yes", is_flag=True, help="Replace the station's results and people without asking.")
def restore(file: Path, state: Path, yes: bool) -> None:
    """Replace a station's journal and gallery with those of a backup, also while it runs."""
    folder = StateFolder(state)
    if not yes and backups.holds_anything(folder):
        loss = f"this replaces the results and people in {state}"
        if not sys.stdin.isatty():
            raise NasionError(f"{loss}; give --yes to go on")
        click.confirm(f"{loss[0].upper()}{loss[1:]}. Go on?", abort=True)
    backups.restore(folder, file, operator())
    print_lines([f"Restored {file} into {state}."])
