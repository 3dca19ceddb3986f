"""`nasion tail`."""

import signal
from collections.abc import Iterator
from datetime import datetime

import click

from nasion.daemon.cli.options import json_option
from nasion.daemon.cli.output import counted, face_lines, print_json, print_lines
from nasion.daemon.cli.station_options import address_options
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.client.follower import PAGE_EVENTS
from nasion.daemon.client.subscriber import subscribe
from nasion.daemon.protocol.events import Erased, Event, PersonChanged, Result
from nasion.daemon.protocol.naming import named
from nasion.daemon.protocol.requests import History, Page
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery

RECENT_RESULTS = 10


@click.command()
@address_options
@click.option("--since", type=click.IntRange(0, 2**53), metavar="N", help="Start after the event numbered N.")
@click.option("--follow/--no-follow", default=True, help="Wait for more, or stop at the newest.")
@click.option("--events", "everything", is_flag=True, help="Also print track events, and edits to people.")
@json_option
def tail(address: Address, since: int | None, follow: bool, everything: bool, as_json: bool) -> None:
    """Print a station's results as they come, starting with the last ten.

    With --no-follow, print all that it has kept; this also works while it is stopped.
    """
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: click.get_current_context().exit())
    stopped = not (address.key_file or address.folder.is_running())
    if stopped and not follow:
        events = _stored(address.folder, since or 0)
    else:
        start = _before_recent(address, stopped) if since is None and follow else since or 0
        events = iter(subscribe(start, state=address.state, key_file=address.key_file, follow=follow))
    for event in events:
        if isinstance(event, Gap):
            if since or event.first != 1:
                print_lines([_gap_line(event)], err=True)
        elif everything or isinstance(event, Result):
            print_json(event) if as_json else print_lines([_line(event)])


def _before_recent(address: Address, stopped: bool) -> int:
    recent = History(limit=RECENT_RESULTS)
    if stopped:
        print_lines([f"Waiting for a station in {address}."], err=True)
        if not address.folder.journal.exists():
            return 0
        with Journal(address.folder.journal) as journal:
            results = journal.history(recent)
    else:
        with Client(address, "subscriber", timeout_s=10 if address.key_file else 600) as client:
            results = client.ask(recent).events
    return results[-1].seq - 1 if results else 0


def _stored(state: StateFolder, since: int) -> Iterator[Event | Gap]:
    if not state.journal.exists():
        raise NasionError(f"no station has run in {state.path}")
    with Gallery(state.gallery) as gallery:
        names = gallery.names()
    with Journal(state.journal) as journal:
        position = Cursor(min(since, journal.head))
        while events := [named(event, names) for event in journal.read(position.after or 0, PAGE_EVENTS)]:
            page = Page(events, events[-1].seq, journal.journal_id, journal.oldest, events[-1].seq)
            steps, position = position.steps(page)
            yield from (event for event, _ in steps)


def _gap_line(gap: Gap) -> str:
    if gap.reason == "expired":
        return f"Events {gap.first} to {gap.last} have expired."
    return "The station has another journal, or has not reached that number: starting from its oldest event."


def _line(event: Event) -> str:
    start = f"{event.seq:>6}  {datetime.fromtimestamp(event.time):%Y-%m-%d %H:%M:%S}"
    if isinstance(event, Result):
        return f"{start}  {event.source_id}{'/' if event.source else ''}{event.source}: {_verdict(event)}"
    if isinstance(event, Erased):
        return f"{start}  {counted(event.count, 'event')} erased by {event.by}"
    if isinstance(event, PersonChanged):
        return f"{start}  {event.person or event.person_id}: {event.change.replace('_', ' ')} by {event.by}"
    who = f" ({event.person})" if event.person else ""
    return f"{start}  {event.source_id}: track {event.track}{who} {event.__struct_config__.tag}"


def _verdict(result: Result) -> str:
    words = [face_lines(result.faces)[0] if result.error is None else f"rejected: {result.error}"]
    if advice := [a for face in result.faces[:1] if not result.person_id for a in face.quality.advice]:
        words.append(f"(scan again: {', '.join(advice)})")
    if check := result.expected:
        words.append(f"[{'is' if check.passed else 'is NOT'} the expected {check.person}]")
    return " ".join(words if result.origin == "live" else [*words, f"[{result.origin}]"])
