"""A study as its sittings have left it: the table of participants by shots, and the scans to export."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nasion.daemon.protocol.frames import scan_of
from nasion.daemon.protocol.sittings import OpenSitting, Participant, Shot, Study, StudyScan
from nasion.daemon.storage.sittings import Sitting, SittingStore, read_frame
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.names import name_key, spreadsheet_text
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.files import natural_key
from nasion.pipeline.support.storage import DamageError


@dataclass(frozen=True)
class KeptScan:
    """A scan of the study. `file` is the name that it came under, and `path` the station's copy."""

    participant: str
    shot: str | None
    seq: int
    file: str
    path: Path


def current_scans(scans: Sequence[StudyScan]) -> list[StudyScan]:
    """Of one participant's scans, oldest first, those that no retake has replaced."""
    newest = {scan.shot: scan for scan in scans}
    return [scan for scan in scans if scan.shot is None or newest[scan.shot] is scan]


def missing_shots(shots: Sequence[Shot], scans: Sequence[StudyScan]) -> list[str]:
    taken = {scan.shot for scan in scans}
    return [shot.name for shot in shots if shot.name not in taken]


def next_shot(shots: Sequence[Shot], retake: str | None, scans: Sequence[StudyScan]) -> Shot | None:
    """The shot that is to be taken again, or else the first that is missing."""
    by_name = {shot.name: shot for shot in shots}
    return next((by_name[name] for name in (retake, *missing_shots(shots, scans)) if name in by_name), None)


def make_study(
    shots: Sequence[Shot],
    names: Mapping[str, str],
    sittings: Sequence[Sitting],
    scans: Mapping[str, Sequence[StudyScan]],
) -> Study:
    """Join the open sittings and the scans, by person id, with the gallery's names."""
    open_sittings = []
    sittings = [sitting for sitting in sittings if sitting.ended_at is None]
    for sitting in sittings:
        name = names.get(sitting.person_id or "", sitting.new_name or "")
        shot = next_shot(shots, sitting.retake, scans.get(sitting.person_id or "", []))
        due = shot.name if shot else None
        open_sittings.append(OpenSitting(sitting.source_id, name, sitting.person_id, sitting.started_at, due))
    scans = {**{sitting.person_id: () for sitting in sittings if sitting.person_id}, **scans}
    participants = [
        Participant(person_id, names[person_id], current_scans(own), missing_shots(shots, own))
        for person_id, own in scans.items()
        if person_id in names
    ]
    participants.sort(key=lambda participant: natural_key(name_key(participant.name)))
    return Study(list(shots), open_sittings, participants)


def stored_study(state: StateFolder, shots: Sequence[Shot]) -> Study:
    """The study in a state folder, whether or not its station is running. Without `shots` it has those last used."""
    store = SittingStore(state)
    scans = store.scans()
    if store.damage:
        raise DamageError(min(store.damage.values()))
    listed = store.read_list()
    names: dict[str, str] = {}
    if scans or listed.sittings:
        with Gallery(state.gallery) as gallery:
            names = gallery.names()
    return make_study(shots or listed.shots, names, listed.sittings, scans)


def study_table(study: Study) -> list[list[str]]:
    """A heading, then a row a participant. A shot's cell is "taken", "unconfirmed" or "missing"."""
    rows = [["participant", *(shot.name for shot in study.shots), "other scans"]]
    for participant in study.participants:
        cells = {scan.shot: "taken" if scan.confirmed else "unconfirmed" for scan in participant.scans}
        others = len(participant.scans) - (len(study.shots) - len(participant.missing))
        rows.append([participant.name, *(cells.get(shot.name, "missing") for shot in study.shots), str(others)])
    return rows


def study_csv(study: Study) -> str:
    """The table of participants by shots, safe to open in a spreadsheet."""
    text = io.StringIO()
    csv.writer(text).writerows(map(spreadsheet_text, row) for row in study_table(study))
    return text.getvalue()


def study_scans(state: StateFolder) -> list[KeptScan]:
    """The scans to export, by participant."""
    store = SittingStore(state)
    return [
        KeptScan(participant.name, scan.shot, scan.seq, scan.file, store.frame_file(participant.person_id, scan))
        for participant in stored_study(state, ()).participants
        for scan in participant.scans
    ]


def read_kept_scan(path: Path) -> Scan:
    """Read a `KeptScan.path` as the station's worker read it."""
    return scan_of(*read_frame(path))
