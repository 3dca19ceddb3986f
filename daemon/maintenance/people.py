"""Forgetting a person in a gallery and at every station that uses it."""

import os
from dataclasses import dataclass

from nasion.daemon.maintenance.stopped import ask_station
from nasion.daemon.protocol.maintenance import Copies, FollowGallery
from nasion.daemon.storage.copies import noted_copies
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.names import clean_name


@dataclass(frozen=True)
class Forgotten:
    """What may still hold a forgotten person's data."""

    # Backups, recordings, exports, calibrations and unknown participants' scans, a line for each.
    out_of_reach: list[str]
    # How many scans of anybody have their only copy in a spool, until they get their results.
    waiting_scans: int


def being_forgotten(gallery: Gallery, name: str) -> str | None:
    """The id of somebody of that name who has left the gallery, and whose data a station may still hold.

    Either a restore dropped them, or their forgetting was interrupted.
    """
    unfinished = gallery.unfinished_forgettings().items()
    interrupted = [person_id for person_id, spellings in unfinished if spellings.include(name)]
    return next(iter(gallery.dropped_ids(clean_name(name)) + interrupted), None)


def forget(gallery: Gallery, person_id: str, by: str, state: StateFolder) -> Forgotten:
    """Forget a person, or finish forgetting them, at `state` and at the other stations that use the gallery."""
    # A gallery knows only the stations that have opened it since it was upgraded to format 2.
    guessed = [folder for folder in (state.path, gallery.folder.parent) if os.access(folder, os.X_OK)]
    folders = sorted({folder.resolve() for folder in [*gallery.stations(), *guessed]})
    stations = [station for folder in folders if (station := StateFolder(folder)).has_run_with(gallery.folder)]
    if stations or gallery.stations():
        gallery.set_stations([station.path for station in stations])
    while True:
        gallery.adopt_forgotten({person_id: by})
        replies: list[Copies] = [ask_station(station, FollowGallery()) for station in stations]
        # A restore that was under way has not heard of this forgetting, and may have brought the person back.
        if person_id in gallery.forgotten():
            break
    gallery.wipe()
    copies = [copy for reply in replies for copy in reply.copies]
    copies += noted_copies(state) if state.path in guessed else []
    out_of_reach = _fitted_models(gallery) + list(dict.fromkeys(copies))
    return Forgotten(out_of_reach, sum(reply.waiting_scans for reply in replies))


def _fitted_models(gallery: Gallery) -> list[str]:
    return [
        f"the calibration, if it was fitted to their scans: `nasion calibrate --method {method} --reset` erases it"
        for method, calibration in gallery.calibrations().items()
        if calibration.arrays
    ]
