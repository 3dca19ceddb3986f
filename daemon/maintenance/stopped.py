"""Opening a station's files, and having maintenance done whether the station runs or not."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.maintenance.restoring import Progress, finish_restore
from nasion.daemon.maintenance.station import Maintenance
from nasion.daemon.protocol.maintenance import FollowGallery, MaintenanceRequest, Restore
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.removals import read_removals
from nasion.daemon.storage.state_folder import InUseError, StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.database import FILE_NAME
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.support.storage import DamageError, Database, set_aside

# Erasing millions of events takes minutes.
PATIENCE_S = 3600.0
_RETRY_S = 0.05

Opened = TypeVar("Opened", bound=Database)


@contextmanager
def open_station(state: StateFolder, progress: Progress = lambda: None) -> Iterator[tuple[Journal, Gallery]]:
    """Open the journal and the gallery, and finish a restore that was cut off. The caller holds the station's lock."""
    with Journal(state.journal) as journal, Gallery(state.gallery) as gallery:
        finish_restore(state, journal, gallery, progress)
        if journal.bookkeeping.gallery_number is None:
            # A new journal has nothing of earlier edits and erasures to catch up with.
            erased_until = max((erasure.at for erasure in read_removals(state.removals).erasures), default=0.0)
            journal.note(gallery_number=gallery.number, erased_until=erased_until)
        if state.path.resolve() not in (known := gallery.stations()):
            gallery.set_stations([*known, state.path])
        yield journal, gallery


def ask_station(state: StateFolder, request: MaintenanceRequest) -> Any:
    """Have the bus carry out a request, or carry it out here if the station is stopped. Gives the reply."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(InUseError), state.locked():
            return _carry_out(state, request, deadline)
        # The lock may also be another command's, or that of a station that is starting or stopping.
        with Client(Address(state.path), timeout_s=PATIENCE_S) as client:
            try:
                if client.is_connected(timeout_s=1.0):
                    return client.ask(request)
            except UnreachableError as error:
                if not isinstance(request, FollowGallery):
                    raise UnreachableError(f"{error}; it may have begun, so run the command again") from error
    raise UnreachableError(f"the station in {state.path} is locked, and does not answer")


def _carry_out(state: StateFolder, request: MaintenanceRequest, deadline: float) -> Any:
    with ExitStack() as stack:
        if isinstance(request, Restore):
            journal = stack.enter_context(_open_or_set_aside(state.journal, lambda: Journal(state.journal)))
            gallery = stack.enter_context(_open_or_set_aside(state.gallery / FILE_NAME, lambda: Gallery(state.gallery)))
            with suppress(DamageError):
                finish_restore(state, journal, gallery, lambda: None)
        else:
            journal, gallery = stack.enter_context(open_station(state))
        maintenance = Maintenance(state, journal, gallery)
        reply = maintenance.begin(request)
        for worked in maintenance.steps():
            if not worked:
                if time.monotonic() > deadline:
                    raise NasionError(f"another process keeps {state.journal} open, so it cannot be wiped")
                time.sleep(_RETRY_S)
        return reply()


def _open_or_set_aside(file: Path, open_file: Callable[[], Opened]) -> Opened:
    try:
        return open_file()
    except DamageError:
        set_aside(file)
        return open_file()
