"""Searching a station's history, whether the station runs or not."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.naming import named
from nasion.daemon.protocol.requests import History
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery

# A local station that is starting may be compiling, and answers only after that.
_START_TIMEOUT_S = 600.0


def is_stopped(address: Address) -> bool:
    """Whether the station is a local one that does not run."""
    return not (address.key_file or address.folder.is_running())


@contextmanager
def stored_journal(state: StateFolder) -> Iterator[tuple[Journal, dict[str, str]]]:
    """A stopped station's journal, and its people's names by id."""
    if not state.journal.exists():
        raise NasionError(f"no station has run in {state.path}")
    with Gallery(state.gallery) as gallery:
        names = gallery.names()
    with Journal(state.journal) as journal:
        yield journal, names


def search_history(address: Address, wanted: History) -> Iterator[Event]:
    """Every event that passes the filters, newest first. `wanted.limit` of them are fetched at a time."""
    if is_stopped(address):
        with stored_journal(address.folder) as (journal, names):
            while events := journal.history(wanted):
                yield from (named(event, names) for event in events)
                wanted = replace(wanted, before=events[-1].seq)
        return
    with Client(address, "subscriber", timeout_s=10 if address.key_file else _START_TIMEOUT_S) as client:
        while wanted.before != 0:
            page = client.ask(wanted)
            yield from page.events
            wanted = replace(wanted, before=page.cursor)
