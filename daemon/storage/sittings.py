"""The open sittings, and the scans that sittings have accepted.

A scanner may save every scan under one file name, and the journal's results expire, so a study keeps copies of its
own. Each participant has a folder, named by their id, with a frame's message and a small record for each scan.
"""

import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from nasion.daemon.protocol.sittings import StudyScan
from nasion.daemon.protocol.wire import Buffer
from nasion.daemon.storage.json_files import read_stored, write_private, write_stored
from nasion.daemon.storage.state_folder import StateFolder


class Sitting(msgspec.Struct, frozen=True):
    """An open sitting. It holds `new_name` only until that participant is enrolled, and `person_id` from then on."""

    started_at: float
    by: str
    person_id: str | None = None
    new_name: str | None = None
    retake: str | None = None


class _OpenSittings(msgspec.Struct):
    by_source: dict[str, Sitting]
    version: int = 1


class _Record(msgspec.Struct):
    scan: StudyScan
    version: int = 1


class SittingStore:
    """The `sittings` folder of a station. Only the holder of the station's lock writes to it."""

    def __init__(self, state: StateFolder) -> None:
        self._folder = state.path / "sittings"
        self._open_file = self._folder / "open.json"

    def open_sittings(self) -> dict[str, Sitting]:
        """The open sittings by source."""
        if not self._open_file.exists():
            return {}
        return read_stored(self._open_file, _OpenSittings, "a list of open sittings").by_source

    def set_sitting(self, source_id: str, sitting: Sitting | None) -> None:
        """Start or change the sitting at a source. None ends it."""
        others = {source: other for source, other in self.open_sittings().items() if source != source_id}
        write_stored(self._open_file, _OpenSittings(others | ({source_id: sitting} if sitting else {})))

    def keep(self, person_id: str, key: str, scan: StudyScan, frame: Buffer) -> None:
        """Store an accepted scan. Storing the same `key` again replaces it."""
        # The record goes last, since it is what makes the scan count.
        write_private(self._folder / person_id / f"{key}.frame", bytes(frame))
        write_stored(self._folder / person_id / f"{key}.json", _Record(scan))

    def discard(self, person_id: str, key: str) -> None:
        for suffix in ".json", ".frame":
            (self._folder / person_id / f"{key}{suffix}").unlink(missing_ok=True)

    def person_ids(self) -> list[str]:
        return [folder.name for folder in self._folder.glob("*/")]

    def scans(self, person_id: str) -> list[tuple[StudyScan, Path]]:
        """A participant's scans, oldest first, each with the file that holds its frame's message."""
        found = [(scan, file.with_suffix(".frame")) for scan, file in self._records(f"{person_id}/*.json")]
        return sorted(found, key=lambda pair: pair[0].seq)

    def forget(self, person_id: str) -> None:
        """Delete a participant's scans, and end their sittings."""
        for source_id, sitting in self.open_sittings().items():
            if sitting.person_id == person_id:
                self.set_sitting(source_id, None)
        if (self._folder / person_id).exists():
            shutil.rmtree(self._folder / person_id)

    def erase(self, seqs: Collection[int]) -> None:
        """Delete the scans of these results."""
        for scan, file in self._records("*/*.json"):
            if scan.seq in seqs:
                self.discard(file.parent.name, file.stem)

    def _records(self, pattern: str) -> Iterator[tuple[StudyScan, Path]]:
        for file in sorted(self._folder.glob(pattern)):
            yield read_stored(file, _Record, "the record of a sitting's scan").scan, file
