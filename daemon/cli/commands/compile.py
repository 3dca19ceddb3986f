"""`nasion compile`."""

from importlib import import_module

import click

from nasion.daemon.batch.runner import with_progress
from nasion.daemon.cli.output import print_lines
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.compiled import cache_folder, modules_with_kernels


@click.command()
def compile() -> None:
    """Compile nasion's inner loops now, so that no later command waits for that. Run it once after installing."""
    folder = cache_folder()
    if folder is None:
        raise NasionError("there is no private folder to keep compiled code in: set XDG_CACHE_HOME to one of your own")
    names = modules_with_kernels("nasion.pipeline") + modules_with_kernels("nasion.drivers")
    for name in with_progress(names, len(names), "Compiling", False):
        import_module(name)
    print_lines([f"The compiled code is in {folder}"])
