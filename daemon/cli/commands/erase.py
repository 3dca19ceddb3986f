"""`nasion erase`."""

import re

import click

from nasion.daemon.cli.galleries import operator
from nasion.daemon.cli.output import counted, print_lines
from nasion.daemon.cli.station_options import Moment, address_options
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.maintenance.stopped import PATIENCE_S, ask_station
from nasion.daemon.protocol.maintenance import Erase
from nasion.pipeline.errors import NasionError


@click.command()
@click.argument("numbers", required=False, metavar="[N|N-M]")
@click.option("--since", type=Moment(), help="Only events from this time on.")
@click.option("--until", type=Moment(), help="Only events up to this time.")
@address_options
def erase(numbers: str | None, since: float | None, until: float | None, address: Address) -> None:
    """Erase a result, a range of them or a span of time from the journal, with their pictures, for good."""
    span = re.fullmatch(r"([0-9]{1,15})(?:-([0-9]{1,15}))?", numbers or "")
    if numbers is not None and not span:
        raise click.UsageError(f"{numbers!r} is neither a number such as 17 nor a range such as 17-40")
    first, last = (int(span[1]), int(span[2] or span[1])) if span else (None, None)
    request = Erase(first, last, since, until, by=operator())
    if address.key_file:
        with Client(address) as client:
            # A station that cannot be reached is reported after the usual time, and not after the long one.
            client.status()
            reply = client.ask(request, PATIENCE_S)
    elif address.folder.journal.exists():
        reply = ask_station(address.folder, request)
    else:
        raise NasionError(f"no station has run in {address}")
    print_lines([f"Erased {counted(reply.count, 'event')}."])
