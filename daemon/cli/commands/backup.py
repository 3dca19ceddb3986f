"""`nasion backup` and `nasion restore`."""

import signal
import sys
from functools import partial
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
    _clean_up_when_terminated()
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
    _clean_up_when_terminated()
    set_aside = backups.restore(folder, file, operator())
    print_lines([f"Restored {file} into {state}."])
    if set_aside:
        heading = "These were damaged and are set aside, until you delete them or somebody is forgotten:"
        print_lines([heading, *(f"  {path}" for path in set_aside)])


def _clean_up_when_terminated() -> None:
    """These signals would otherwise end the process before it removes its working folder."""
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
            click.get_current_context().call_on_close(partial(signal.signal, number, signal.SIG_DFL))
