"""Forgetting a person in a gallery and at every station that uses it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nasion.daemon.maintenance.stopped import ask_station
from nasion.daemon.protocol.maintenance import Copies, FollowGallery
from nasion.daemon.storage.copies import noted_copies
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.gallery.gallery import Gallery


@dataclass(frozen=True)
class Forgotten:
    """What may still hold a forgotten person's data."""

    # Backups, recordings, exports and calibrations, a line for each.
    out_of_reach: list[str]
    # How many scans of anybody have their only copy in a spool, until they get their results.
    waiting_scans: int


def being_forgotten(gallery: Gallery, name: str) -> str | None:
    """The id of the person of that name whose forgetting was interrupted, if there is one."""
    unfinished = gallery.unfinished_forgettings().items()
    return next((person_id for person_id, spellings in unfinished if spellings.include(name)), None)


def forget(gallery: Gallery, person_id: str, by: str = "", likely_stations: Iterable[Path] = ()) -> Forgotten:
    """Forget a person, or finish forgetting them. The gallery adds the stations that it knows of."""
    folders = {folder.resolve() for folder in [*gallery.stations(), *likely_stations, gallery.folder.parent]}
    states = [StateFolder(folder) for folder in sorted(folders) if _uses(StateFolder(folder), gallery)]
    stations = [state for state in states if state.journal.exists()]
    if stations or gallery.stations():
        gallery.set_stations([state.path for state in stations])
    replies: list[Copies] = []
    # A restore that was under way has not heard of this forgetting, and brings the person back.
    while not replies or person_id not in gallery.forgotten():
        gallery.adopt_forgotten({person_id: by})
        replies = [
            ask_station(state, FollowGallery()) if state in stations else Copies(noted_copies(state))
            for state in states
        ] or [Copies([])]
    gallery.wipe()
    copies = [copy for reply in replies for copy in reply.copies]
    return Forgotten(_fitted_models(gallery) + copies, sum(reply.waiting_scans for reply in replies))


def _uses(state: StateFolder, gallery: Gallery) -> bool:
    try:
        return state.gallery.resolve() == gallery.folder.resolve()
    except OSError:
        # It may be another user's station. If it is, asking it gives the error.
        return state.path in gallery.stations()


def _fitted_models(gallery: Gallery) -> list[str]:
    return [
        f"the calibration, if it was fitted to their scans: `nasion calibrate --method {method} --reset` erases it"
        for method, calibration in gallery.calibrations().items()
        if calibration.arrays
    ]
