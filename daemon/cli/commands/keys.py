"""`nasion keys`."""

import socket
from pathlib import Path
from typing import get_args

import click

from nasion.daemon.cli.commands.station import config_option, state_option
from nasion.daemon.cli.options import FILE
from nasion.daemon.cli.output import print_lines, print_table
from nasion.daemon.protocol.wire import Role
from nasion.daemon.settings.model import load_settings
from nasion.daemon.storage.keys import Keyring
from nasion.pipeline.errors import NasionError

_EVERY_ADDRESS = "*", "0.0.0.0", "[::]"


@click.group()
def keys() -> None:
    """Give other hosts a way in. Run these on the station's own host."""


@keys.command()
@click.argument("role", type=click.Choice(get_args(Role)))
@click.argument("name")
@click.option("--out", type=FILE, help="The key file to write.  [default: NAME.key]")
@click.option("--host", help="The station's address as the other host sees it.  [default: from the settings]")
@click.option("--source", "sources", multiple=True, help="A source that a source's key may send as.  [default: NAME]")
@config_option
@state_option
def add(
    role: Role,
    name: str,
    out: Path | None,
    host: str | None,
    sources: tuple[str, ...],
    config: Path | None,
    state: Path | None,
) -> None:
    """Write a key file to carry to another host. A running station accepts it at once."""
    settings, out = load_settings(config, state), out or Path(f"{name}.key")
    if role not in settings.listen:
        raise NasionError(
            f'the station does not listen for this role: add {role} = "tcp://0.0.0.0:PORT" under [listen] in '
            f"{config or settings.folder.settings}, and restart it"
        )
    listening, _, port = settings.listen[role].removeprefix("tcp://").rpartition(":")
    host = host or (socket.gethostname() if listening in _EVERY_ADDRESS else listening)
    endpoint = f"tcp://[{host}]:{port}" if ":" in host and "[" not in host else f"tcp://{host}:{port}"
    Keyring(settings.folder).grant(name, role, list(sources or [name]) if role == "source" else [], endpoint, out)
    print_lines([f"Wrote {out}, for {endpoint}. It is a secret: move it to the other host, and use it with --key."])


@keys.command("list")
@config_option
@state_option
def list_keys(config: Path | None, state: Path | None) -> None:
    """Show the keys that the station accepts."""
    grants = Keyring(load_settings(config, state).folder).grants()
    print_table([("name", "role", "sources"), *((g.name, g.role, ", ".join(g.sources)) for g in grants)])


@keys.command()
@click.argument("name")
@config_option
@state_option
def revoke(name: str, config: Path | None, state: Path | None) -> None:
    """Stop accepting a key. Connections that use it are shut out within a second."""
    Keyring(load_settings(config, state).folder).revoke(name)
    print_lines([f"Revoked {name}."])
