"""Whose each exported scan is, and which scans seem to be filed under the wrong person."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nasion.daemon.export.folder import Record
from nasion.daemon.export.grouping import FaceGroups, is_comparable
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.methods import Verifier

PersonFrom = Literal["sitting", "given", "folder", "gallery", "face", ""]


@dataclass(frozen=True)
class Filing:
    """Whose a scan is, and what says so. `misfiling` is a sentence if the face does not bear that out."""

    person: str = ""
    person_from: PersonFrom = ""
    misfiling: str | None = None


def stated_people(records: Sequence[Record], use_folders: bool) -> list[Filing]:
    """The person that each scan's sitting, caller or folder names.

    Under a folder that was given, a person's folder is the first one down. A folder whose own files were given is a
    person's only if there are several such folders.
    """
    folders = [Path(os.fsdecode(record.origin.folder)) for record in records]
    unnamed = [(r.origin.place, folder) for r, folder in zip(records, folders, strict=True) if not r.origin.person]
    several = len({folder for place, folder in unnamed if place.parent == folder}) > 1

    def stated(record: Record, folder: Path) -> Filing:
        if record.origin.person:
            return Filing(record.origin.person, "given" if record.origin.folder else "sitting")
        below = record.origin.place.parent.relative_to(folder).parts
        name = below[0] if below else folder.name if several else ""
        return Filing(printable(name), "folder") if name and use_folders else Filing()

    return [stated(record, folder) for record, folder in zip(records, folders, strict=True)]


def enrolled_people(records: Sequence[Record], identifier: Identifier, names: Mapping[str, str]) -> list[str | None]:
    """The name that a gallery gives each scan's face, if any."""
    return [
        identifier.decide(record.measured.signature, record.measured.report.quality).named(names).person
        if is_comparable(record, identifier.verifier)
        else None
        for record in records
    ]


def file_scans(
    records: Sequence[Record], stated: Sequence[Filing], enrolled: Sequence[str | None], verifier: Verifier
) -> list[Filing]:
    """Check each stated person against the other scans, and give the remaining scans a person by their faces."""
    faces = FaceGroups(records, verifier)
    people = [filing.person or name or "" for filing, name in zip(stated, enrolled, strict=True)]
    people_in: dict[int, Counter[str]] = defaultdict(Counter)
    scans_of: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for scan, group in faces.group_of.items():
        if people[scan]:
            people_in[group][people[scan]] += 1
            scans_of[people[scan]][group].append(scan)

    def claim(person: str, group: int) -> tuple[bool, int]:
        """How strong a person's claim to a face is: whether it is their usual one, and how many scans show it."""
        count = people_in[group][person]
        return count == max(map(len, scans_of[person].values())), count

    def misfiling(scan: int, group: int) -> str | None:
        person = people[scan]
        rivals = [
            other for other in people_in[group] if other != person and claim(other, group) >= claim(person, group)
        ]
        if rivals:
            return f"its face matches the scans of {' and '.join(rivals)}"
        if enrolled[scan] not in (None, person) and person in enrolled:
            return f"its face matches {enrolled[scan]} in the gallery"
        others = max((scans for other, scans in scans_of[person].items() if other != group), key=len, default=[])
        if len(others) >= people_in[group][person] and faces.is_unlike(scan, others):
            return f"its face is unlike {records[others[0]].name}, which is also filed under {person}"
        return None

    unnamed: dict[int, str] = {}
    filings = []
    for scan, filing in enumerate(stated):
        own_group = faces.group_of.get(scan)
        if own_group is None:
            filings.append(filing)
        elif filing.person:
            filings.append(Filing(filing.person, filing.person_from, misfiling(scan, own_group)))
        elif people[scan]:
            filings.append(Filing(people[scan], "gallery"))
        elif people_in[own_group]:
            filings.append(Filing(people_in[own_group].most_common(1)[0][0], "face"))
        else:
            filings.append(Filing(unnamed.setdefault(own_group, f"unnamed-{len(unnamed) + 1}"), "face"))
    return filings
