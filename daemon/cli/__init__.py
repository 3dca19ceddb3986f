"""The `nasion` command. A subcommand's module is imported only when it runs, so that `--help` is instant."""

import atexit
import gc
import os
from importlib import import_module
from typing import Any

import click

from nasion.daemon.cli.commands import COMMANDS
from nasion.daemon.runtime.process import NUMPY_SETTINGS
from nasion.pipeline.errors import NasionError


class Refusal(click.ClickException):
    """Prints a `NasionError` as click prints its own errors, and exits with status 2."""

    exit_code = 2


class LazyCommands(click.Group):
    """The subcommands in `COMMANDS`, each imported when it is asked for."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Sets the process up before a subcommand's module, and with it numpy, is imported."""
        # Face data is sensitive, so whatever a command writes is private.
        os.umask(0o077)
        os.environ.update(NUMPY_SETTINGS | os.environ)
        # Searching numba's long-lived objects for cycles, on import and at exit, would take a quarter of a short run.
        gc.set_threshold(150_000)
        atexit.register(gc.freeze)
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, summary = COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f"{__name__}.commands.{module}"), cmd_name)
        command.help = command.help or summary
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NasionError as error:
            raise Refusal(str(error)) from error


@click.group(cls=LazyCommands, name="nasion", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nasion")
def main() -> None:
    """Turn a 3D scanner's output into face events: where each face is, how it is posed, and who it is."""
