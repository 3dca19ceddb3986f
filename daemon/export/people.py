"""Whose each exported scan is, and which scans seem to be filed under the wrong person."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from nasion.daemon.export.folder import Record
from nasion.daemon.export.grouping import FaceGroups, is_comparable
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.methods import Verifier

PersonFrom = Literal["sitting", "given", "folder", "gallery", "face", ""]
# Fewer misfilings than this may well be real, even if they are most of a small study.
_FEWEST_TO_DOUBT_FOLDERS = 6


@dataclass(frozen=True)
class Filing:
    """Whose a scan is, and what says so.

    `misfiling` is a sentence if the face does not bear that out, and `beside` names the scans to compare it with.
    """

    person: str = ""
    person_from: PersonFrom = ""
    misfiling: str | None = None
    beside: tuple[str, ...] = ()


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
        below = _own_folder(record.origin.place.parent).parts[len(folder.parts) :]
        name = below[0] if below else _own_folder(folder).name if several else ""
        return Filing(printable(name), "folder") if name and use_folders else Filing()

    return [stated(record, folder) for record, folder in zip(records, folders, strict=True)]


def _own_folder(folder: Path) -> Path:
    """A `depth` folder only parts depth images from their pictures, so its scans belong to the folder above."""
    return folder.parent if folder.name.lower() == "depth" else folder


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
    filings = _Filer(records, faces, stated, enrolled).filings()
    by_folder = [filing for filing in filings if filing.person_from == "folder"]
    misfiled = sum(filing.misfiling is not None for filing in by_folder)
    if misfiled >= _FEWEST_TO_DOUBT_FOLDERS and 2 * misfiled > len(by_folder):
        # The faces contradict most of the folders, so those are named after something else, such as a day.
        stated = [Filing() if filing.person_from == "folder" else filing for filing in stated]
        return _Filer(records, faces, stated, enrolled).filings()
    return filings


class _Filer:
    """Sets the people that scans are said to show against the groups of scans that show one face."""

    def __init__(
        self, records: Sequence[Record], faces: FaceGroups, stated: Sequence[Filing], enrolled: Sequence[str | None]
    ) -> None:
        self._names = [record.name for record in records]
        self._faces = faces
        self._stated = stated
        self._enrolled = enrolled
        # The scans that have a person, by person and then group, and the other way round.
        self._by_person: dict[str, dict[int, list[int]]] = defaultdict(dict)
        self._by_group: dict[int, dict[str, list[int]]] = defaultdict(dict)
        for scan, group in faces.group_of.items():
            if person := stated[scan].person or enrolled[scan]:
                self._by_group[group][person] = self._by_person[person].setdefault(group, [])
                self._by_group[group][person].append(scan)

    def filings(self) -> list[Filing]:
        unnamed: dict[int, str] = {}
        filings = []
        for scan, (filing, enrolled) in enumerate(zip(self._stated, self._enrolled, strict=True)):
            group = self._faces.group_of.get(scan)
            if group is None:
                filings.append(filing)
            elif filing.person:
                filings.append(self._checked(scan, group))
            elif enrolled:
                filings.append(Filing(enrolled, "gallery"))
            elif people := self._by_group[group]:
                filings.append(Filing(max(people, key=lambda person: len(people[person])), "face"))
            else:
                filings.append(Filing(unnamed.setdefault(group, f"unnamed-{len(unnamed) + 1}"), "face"))
        return filings

    def _checked(self, scan: int, group: int) -> Filing:
        """A scan's stated filing, with a `misfiling` if its face speaks against it."""
        filing = self._stated[scan]
        person = filing.person
        in_group = self._by_group[group]
        rivals = [who for who in in_group if who != person and self._claim(who, group) >= self._claim(person, group)]
        others = max((own for other, own in self._by_person[person].items() if other != group), key=len, default=[])
        if rivals:
            misfiling = f"its face matches the scans of {' and '.join(rivals)}"
        elif self._enrolled[scan] not in (None, person) and person in self._enrolled:
            misfiling = f"its face matches {self._enrolled[scan]} in the gallery"
        elif len(others) >= len(in_group[person]) and self._faces.is_unlike(scan, others):
            misfiling = f"its face is unlike {self._names[others[0]]}, which is also filed under {person}"
        else:
            return filing
        beside = [*others[:1], *(in_group[rival][0] for rival in rivals[:1])]
        return replace(filing, misfiling=misfiling, beside=tuple(self._names[other] for other in beside))

    def _claim(self, person: str, group: int) -> tuple[bool, int]:
        """How strong a person's claim to a face is: whether it is their usual one, and how many scans show it."""
        count = len(self._by_group[group][person])
        return count == max(map(len, self._by_person[person].values())), count
