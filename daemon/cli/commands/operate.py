"""`nasion expect` and `nasion retry`."""

import time
import uuid
from contextlib import suppress

import click

from nasion.daemon.cli.galleries import operator
from nasion.daemon.cli.options import json_option
from nasion.daemon.cli.output import print_json, print_lines
from nasion.daemon.cli.station_options import (
    address_options,
    only_source,
    person_id_of,
    running_station,
    source_option,
    unwinding_on_signals,
)
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.requests import Expect, RenewCheck, Retry
from nasion.pipeline.errors import NasionError

# A check ends this long after its command has gone silent, as when the command is killed.
_LEASE_S = 3.0
_RENEW_EVERY_S = 0.25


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
        source_id = source_id or only_source(client)
        person_id = None if name is None else person_id_of(client, name)
        if not (wait and person_id):
            client.ask(Expect(source_id, person_id, seconds, by=operator()))
            print_lines([f"{source_id} expects {'nobody' if cancel else f'{name} for {seconds:g} s'}."], err=as_json)
            return
        result = _wait_for_check(
            client, Expect(source_id, person_id, seconds, uuid.uuid4().hex, _LEASE_S, by=operator())
        )
    check = result.expected if result else None
    if as_json:
        print_json(result)
    elif check is None:
        print_lines(["No scan decided it in time, or the check was cancelled."])
    else:
        instead = f" The scan shows {check.seen_person}." if check.seen_person else ""
        print_lines([f"It is {name}." if check.passed else f"It is not {name}.{instead}"])
    if not (check and check.passed):
        raise click.exceptions.Exit(1)


@click.command()
@source_option
@address_options
def retry(source_id: str | None, address: Address) -> None:
    """Run rejected scans again, as after mending a source's settings or adding a camera file."""
    with running_station(address) as client:
        client.ask(Retry(source_id))
    print_lines([f"{source_id or 'Each source'} will send its rejected scans again; `nasion tail` shows the results."])


def _wait_for_check(client: Client, request: Expect) -> Result | None:
    """Begin a check, and give the result that answers it or None. The check ends with this call."""
    follower = JournalFollower.from_now(client)
    deadline = time.monotonic() + request.seconds
    with unwinding_on_signals():
        try:
            client.ask(request)
            while True:
                try:
                    is_pending = client.ask(RenewCheck(request.source_id, request.check_id)).pending
                    for event in follower.read(client, _RENEW_EVERY_S if is_pending else 0.0):
                        if isinstance(event, Result) and event.expected and event.expected.check_id == request.check_id:
                            return event
                except UnreachableError:
                    # The check outlasts a restart of the bus, so the wait does too.
                    if time.monotonic() > deadline:
                        raise
                    continue
                if follower.caught_up and not is_pending:
                    return None
        finally:
            with suppress(NasionError):
                client.ask(Expect(request.source_id, None, check_id=request.check_id, by=request.by), timeout_s=1)
