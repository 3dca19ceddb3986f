"""`nasion dashboard`: the web server alone, its links and its tokens."""

from pathlib import Path

import click

from nasion.daemon.cli import options
from nasion.daemon.cli.commands import station
from nasion.daemon.cli.galleries import operator
from nasion.daemon.cli.output import print_lines, print_table
from nasion.daemon.dashboard.address import DashboardAddress
from nasion.daemon.dashboard.security.tokens import FIRST_TOKEN, Tokens, link_of
from nasion.daemon.runtime.logs import start_logging
from nasion.daemon.settings.model import load_settings
from nasion.daemon.storage.state_folder import StateFolder


@click.group(invoke_without_command=True)
@station.config_option
@station.state_option
@station.dashboard_options
@click.pass_context
def dashboard(context: click.Context, config: Path | None, state: Path | None, listen: str, port: int) -> None:
    """Run the dashboard alone, or manage its tokens."""
    if context.invoked_subcommand is None:
        from nasion.daemon.dashboard.server import serve

        settings = station.with_dashboard_at(load_settings(config, state), listen, port)
        start_logging("dashboard")
        serve(settings)
    elif listen or port:
        raise click.UsageError("--listen and --port are for running the dashboard")
    elif config or state:
        context.default_map = {context.invoked_subcommand: {"state": load_settings(config, state).state}}


@dashboard.command()
@click.argument("name", default=FIRST_TOKEN)
@options.state_option
def link(name: str, state: Path) -> None:
    """Print the link that signs in with a token: by default the admin token, `operator`."""
    click.echo(link_of(StateFolder(state), name))
    if (address := DashboardAddress.last(StateFolder(state))) and address.fingerprint:
        print_lines([f"Certificate: SHA-256 {address.fingerprint}"], err=True)


@dashboard.command()
@click.argument("name")
@click.option("--admin", is_flag=True, help="Let it enrol, rename and forget.  [default: read only]")
@options.state_option
def grant(name: str, admin: bool, state: Path) -> None:
    """Make a token for a person or a program, and print it."""
    click.echo(Tokens(StateFolder(state)).add(name, "admin" if admin else "read", operator()).text)


@dashboard.command()
@click.argument("name")
@options.state_option
def revoke(name: str, state: Path) -> None:
    """End a token at once, also for pages that are open."""
    Tokens(StateFolder(state)).revoke(name, operator())


@dashboard.command()
@options.state_option
def tokens(state: Path) -> None:
    """List the tokens, without their secrets."""
    rows = [(token.name, token.access, token.created_at) for token in Tokens(StateFolder(state)).all()]
    print_table([("name", "access", "created"), *rows])
