"""`nasion visits`."""

import itertools

import click

from nasion.daemon.cli.event_lines import event_line
from nasion.daemon.cli.history import search_history
from nasion.daemon.cli.options import json_option
from nasion.daemon.cli.output import print_json, print_lines
from nasion.daemon.cli.station_options import Moment, address_options, person_id_of, source_option
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.dashboard.csv_export import VISIT_COLUMNS, CsvExport
from nasion.daemon.protocol.requests import History
from nasion.pipeline.gallery.gallery import Gallery


@click.command()
@source_option
@click.option("--person", metavar="NAME", help="Only this person's visits.")
@click.option("--since", type=Moment(), help="Only visits that ended at this time or later.")
@click.option("--until", type=Moment(), help="Only visits that ended at this time or earlier.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a table for a spreadsheet.")
@address_options
@json_option
def visits(
    source_id: str | None,
    person: str | None,
    since: float | None,
    until: float | None,
    as_csv: bool,
    address: Address,
    as_json: bool,
) -> None:
    """List who stood before a stream's camera, when and for how long, newest first.

    This also works while the station is stopped.
    """
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    person_id = None if person is None else _find(address, person)
    wanted = History(limit=1000, person_id=person_id, source_id=source_id, since=since, until=until, show="visits")
    found = search_history(address, wanted)
    # The first visit is fetched before anything is printed, so that a refusal leaves no half-written table.
    first = list(itertools.islice(found, 1))
    table = CsvExport(VISIT_COLUMNS)
    if as_csv:
        click.echo(table.heading().encode(), nl=False)
    for visit in itertools.chain(first, found):
        if as_csv:
            click.echo(table.text([visit]).encode(), nl=False)
        else:
            print_json(visit) if as_json else print_lines([event_line(visit)])
    if not first:
        print_lines(["No visits."], err=True)


def _find(address: Address, name: str) -> str:
    if address.key_file:
        with Client(address) as client:
            return person_id_of(client, name)
    with Gallery(address.folder.gallery) as gallery:
        return gallery.find(name)
