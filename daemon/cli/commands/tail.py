"""`nasion tail`."""

import itertools
import signal
from collections.abc import Iterator

import click

from nasion.daemon.cli.event_lines import event_line
from nasion.daemon.cli.history import is_stopped, search_history, stored_journal
from nasion.daemon.cli.options import json_option
from nasion.daemon.cli.output import print_json, print_lines
from nasion.daemon.cli.station_options import address_options
from nasion.daemon.client.address import Address
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.client.subscriber import subscribe
from nasion.daemon.protocol.events import Event, Left, Result
from nasion.daemon.protocol.naming import named
from nasion.daemon.protocol.requests import History, Page
from nasion.daemon.storage.state_folder import StateFolder

RECENT_RESULTS = 10


@click.command()
@address_options
@click.option("--since", type=click.IntRange(0, 2**53), metavar="N", help="Start after the event numbered N.")
@click.option("--follow/--no-follow", default=True, help="Wait for more, or stop at the newest.")
@click.option("--frames", is_flag=True, help="Print each frame of a stream in place of its visits, as --json does.")
@click.option("--events", "everything", is_flag=True, help="Print every event: also tracks, and edits to people.")
@json_option
def tail(address: Address, since: int | None, follow: bool, frames: bool, everything: bool, as_json: bool) -> None:
    """Print a station's results and visits as they come, starting with the last ten.

    With --no-follow, print all that it has kept; this also works while it is stopped.
    """
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: click.get_current_context().exit())
    shows_visits = not (frames or everything or as_json)
    if is_stopped(address) and not follow:
        events = _stored(address.folder, since or 0)
    elif since is None and follow:
        events = _recent_and_new(address, shows_visits)
    else:
        events = iter(subscribe(since or 0, state=address.state, key_file=address.key_file, follow=follow))
    for event in events:
        if isinstance(event, Gap):
            if since or event.first != 1:
                print_lines([_gap_line(event)], err=True)
        elif everything or (_is_in_overview(event) if shows_visits else isinstance(event, Result)):
            print_json(event) if as_json else print_lines([event_line(event)])


def _is_in_overview(event: Event) -> bool:
    """A visit stands for a stream's frames, except for one that answers a check."""
    if isinstance(event, Result):
        return not event.stream or event.expected is not None
    return isinstance(event, Left) and event.visit is not None


def _recent_and_new(address: Address, shows_visits: bool) -> Iterator[Event | Gap]:
    if is_stopped(address):
        print_lines([f"Waiting for a station in {address}."], err=True)
    start = 0
    if not is_stopped(address) or address.folder.journal.exists():
        results = _newest(address, History(limit=RECENT_RESULTS))
        start = results[-1].seq - 1 if results else 0
        if shows_visits and results:
            # Millions of frames may lie between the last ten visits, so those are looked up and not read through.
            start = results[0].seq
            yield from reversed(_newest(address, History(start + 1, RECENT_RESULTS, show="overview")))
    yield from subscribe(start, state=address.state, key_file=address.key_file)


def _newest(address: Address, wanted: History) -> list[Event]:
    return list(itertools.islice(search_history(address, wanted), wanted.limit))


def _stored(state: StateFolder, since: int) -> Iterator[Event | Gap]:
    with stored_journal(state) as (journal, names):
        follower = JournalFollower(Cursor(min(since, journal.head)))
        while not follower.caught_up:
            request = follower.request()
            events = [named(event, names) for event in journal.read(request.after or 0, request.limit)]
            cursor = events[-1].seq if events else journal.head
            yield from follower.take(Page(events, cursor, journal.journal_id, journal.oldest, journal.head))


def _gap_line(gap: Gap) -> str:
    if gap.reason == "expired":
        return f"Events {gap.first} to {gap.last} have expired."
    return "The station has another journal, or has not reached that number: starting from its oldest event."
