"""What the commands that talk to a station share."""

import functools
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from nasion.daemon.cli.options import FILE, Command, state_option
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, ClientRole, UnreachableError
from nasion.daemon.protocol.requests import ListPeople
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import clean_name, name_key

key_option = click.option("--key", type=FILE, help="Reach a station on another host with this key file.")
source_option = click.option(
    "--source", "source_id", metavar="SOURCE", help="The scanner, as `nasion status` names it."
)


def address_options(command: Command) -> Command:
    """Add `--state` and `--key`. The command receives them as `address`, an `Address`."""

    @state_option
    @key_option
    @functools.wraps(command)
    def gathered(state: Path, key: Path | None, **others: Any) -> Any:
        return command(address=Address(state, key), **others)

    return gathered


def running_station(address: Address, role: ClientRole = "operator") -> Client:
    """A client of the station. It is refused at once if no station runs in a local folder."""
    if not address.key_file and not address.folder.is_running():
        raise UnreachableError(f"no station is running in {address}: start one with `nasion run`")
    return Client(address, role)


def only_source(client: Client) -> str:
    """The station's one source, for a command that was given no `--source`."""
    sources = [source.source_id for source in client.status().sources]
    if len(sources) != 1:
        raise NasionError(f"say which scanner with --source; the station has: {', '.join(sources) or 'none'}")
    return sources[0]


def person_id_of(client: Client, name: str) -> str:
    """The id of somebody who has to be enrolled at the station."""
    key = name_key(clean_name(name))
    for person in client.ask(ListPeople()).people:
        if name_key(person.name) == key:
            return person.person_id
    raise NasionError(f'nobody is enrolled as "{clean_name(name)}": `nasion people list` shows who is')


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that a command can withdraw what it asked of the station."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class Moment(click.ParamType):
    """An ISO date or time as seconds since 1970. Without a zone it is local."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return max(datetime.fromisoformat(value).timestamp(), 0.0)
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a time such as 2027-03-01 or 2027-03-01T14:30", param, ctx)
