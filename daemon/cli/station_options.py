"""What the commands that talk to a station share."""

import functools
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from nasion.daemon.cli.options import FILE, Command, state_option
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError

key_option = click.option("--key", type=FILE, help="Reach a station on another host with this key file.")


def address_options(command: Command) -> Command:
    """Gives the command `address`, an `Address`."""

    @state_option
    @key_option
    @functools.wraps(command)
    def gathered(state: Path, key: Path | None, **others: Any) -> Any:
        return command(address=Address(state, key), **others)

    return gathered


def running_station(address: Address, role: Any = "operator") -> Client:
    """Refuses at once where it is plain that nothing will answer."""
    if not address.key_file and not address.folder.is_running():
        raise UnreachableError(f"no station is running in {address}: start one with `nasion run`")
    return Client(address, role)


class Moment(click.ParamType):
    """An ISO date or time as seconds since 1970. Without a zone it is local."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return max(datetime.fromisoformat(value).timestamp(), 0.0)
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a time such as 2027-03-01 or 2027-03-01T14:30", param, ctx)
