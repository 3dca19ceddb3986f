"""`nasion expect`, `nasion retry` and `nasion erase`."""

import re

import click

from nasion.daemon.cli.galleries import operator
from nasion.daemon.cli.options import json_option
from nasion.daemon.cli.output import counted, print_json, print_lines
from nasion.daemon.cli.station_options import Moment, address_options, running_station
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.maintenance import erasure
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.requests import Counted, Erase, Expect, ListPeople, Retry
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import clean_name, name_key

source_option = click.option(
    "--source", "source_id", metavar="SOURCE", help="The scanner, as `nasion status` names it."
)


@click.command()
@click.argument("name", required=False)
@source_option
@click.option("--seconds", type=click.FloatRange(0.1, 86400), default=60, show_default=True, help="How long to expect.")
@click.option("--wait", is_flag=True, help="Wait for the scan. The exit status is 0 only if it shows that person.")
@click.option("--cancel", is_flag=True, help="Expect nobody.")
@address_options
@json_option
def expect(
    name: str | None, source_id: str | None, seconds: float, wait: bool, cancel: bool, address: Address, as_json: bool
) -> None:
    """Check a source's next live scan against one person, instead of searching everybody."""
    if cancel == (name is not None):
        raise click.UsageError("give a NAME, or --cancel")
    with running_station(address) as client:
        health = client.status()
        sources = [source.source_id for source in health.sources]
        if source_id is None and len(sources) != 1:
            raise NasionError(f"say which scanner with --source; the station has: {', '.join(sources) or 'none'}")
        source_id = source_id or sources[0]
        person_id = None if name is None else _person_id(client, name)
        client.ask(Expect(source_id, person_id, seconds, by=operator()))
        if not (wait and person_id):
            print_lines([f"{source_id} expects {'nobody' if cancel else f'{name} for {seconds:g} s'}."], err=as_json)
            return
        result = _checked_scan(client, health.head, source_id, person_id)
    passed = bool(result and result.expected and result.expected.passed)
    if as_json:
        print_json(result)
    else:
        print_lines([f"It is {'' if passed else 'not '}{name}." if result else "No scan decided it in time."])
    if not passed:
        raise click.exceptions.Exit(1)


@click.command()
@source_option
@address_options
def retry(source_id: str | None, address: Address) -> None:
    """Run rejected scans again, as after mending a source's settings or adding a camera file."""
    with running_station(address) as client:
        client.ask(Retry(source_id))
    print_lines([f"{source_id or 'Each source'} will send its rejected scans again; `nasion tail` shows the results."])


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

    def directly(journal: Journal) -> Counted:
        record = erasure.erase(address.folder, journal, request)
        return Counted(record.count if record else 0)

    if address.key_file:
        with Client(address) as client:
            client.status()
            reply = client.ask(request, erasure.PATIENCE_S)
    elif address.folder.journal.exists():
        reply = erasure.at_station(address.folder, request, directly)
    else:
        raise NasionError(f"no station has run in {address}")
    print_lines([f"Erased {counted(reply.count, 'event')}."])


def _person_id(client: Client, name: str) -> str:
    key = name_key(clean_name(name))
    for person in client.ask(ListPeople()).people:
        if name_key(person.name) == key:
            return str(person.person_id)
    raise NasionError(f'nobody is enrolled as "{clean_name(name)}": `nasion people list` shows who is')


def _checked_scan(client: Client, after: int, source_id: str, person_id: str) -> Result | None:
    """None once the source no longer expects that person, and has no scan of theirs under way."""
    while True:
        source = next((source for source in client.status().sources if source.source_id == source_id), None)
        page = client.read(after, limit=1000, wait=0.5)
        for event in page.events:
            checked = isinstance(event, Result) and event.source_id == source_id and event.expected
            if checked and checked.person_id == person_id and isinstance(event, Result):
                return event
        if page.cursor >= page.head and not (source and source.expecting == person_id):
            return None
        after = page.cursor
