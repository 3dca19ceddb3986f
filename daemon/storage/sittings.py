"""The open sittings, and the scans that sittings have accepted.

A scanner may save every scan under one file name, and the journal's results expire, so a study keeps copies of its
own. Each participant has a folder, named by their id, with a frame's message and a small record for each scan.
"""

import hashlib
import shutil
from collections.abc import Collection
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

    def scans(self) -> dict[str, list[StudyScan]]:
        """Each participant's scans, oldest first, by person id."""
        found: dict[str, list[StudyScan]] = {}
        for file in self._folder.glob("*/*.json"):
            scan = read_stored(file, _Record, "the record of a sitting's scan").scan
            found.setdefault(file.parent.name, []).append(scan)
        return {person_id: sorted(own, key=lambda scan: scan.seq) for person_id, own in found.items()}

    def frame_file(self, person_id: str, scan: StudyScan) -> Path:
        """The file that holds a scan's frame. A frame that is sent again has the same one."""
        digest = hashlib.sha256(f"{scan.source_id}/{scan.frame_id}".encode()).hexdigest()[:32]
        return self._folder / person_id / f"{digest}.frame"

    def keep(self, person_id: str, scan: StudyScan, frame: Buffer) -> None:
        """Store an accepted scan."""
        file = self.frame_file(person_id, scan)
        # The record goes last, since it is what makes the scan count.
        write_private(file, bytes(frame))
        write_stored(file.with_suffix(".json"), _Record(scan))

    def discard(self, person_id: str, scan: StudyScan) -> None:
        """Delete one scan. The frame goes first, so that an interrupted erasure still finds the record."""
        file = self.frame_file(person_id, scan)
        file.unlink(missing_ok=True)
        file.with_suffix(".json").unlink(missing_ok=True)

    def forget(self, person_id: str) -> None:
        """Delete a participant's scans, and end their sittings."""
        for source_id, sitting in self.open_sittings().items():
            if sitting.person_id == person_id:
                self.set_sitting(source_id, None)
        if (self._folder / person_id).exists():
            shutil.rmtree(self._folder / person_id)

    def erase(self, seqs: Collection[int]) -> None:
        """Delete the scans of these results."""
        for person_id, scans in self.scans().items():
            for scan in scans:
                if scan.seq in seqs:
                    self.discard(person_id, scan)
