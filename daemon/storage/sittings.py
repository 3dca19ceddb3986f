"""A station's sittings, and the scans that they have accepted.

A scanner may save every scan under one file name, and the journal's results expire, so a study keeps copies of its
own. Each participant has a folder, named by their id, with a frame's message and a small record for each scan.
"""

import hashlib
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nasion.daemon.protocol.frames import FRAME_DECODER, Frame
from nasion.daemon.protocol.sittings import Shot, StudyScan
from nasion.daemon.protocol.wire import Buffer, decode
from nasion.daemon.storage.frame_names import file_names_in, without_file_names
from nasion.daemon.storage.json_files import read_stored, write_private, write_stored
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.spelling import ForgottenNames
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.storage import DamageError


class Sitting(msgspec.Struct, frozen=True):
    """One sitting. It holds `new_name` only until that participant is enrolled, and `person_id` from then on."""

    source_id: str
    started_at: float
    by: str
    person_id: str | None = None
    new_name: str | None = None
    # The shot that the operator wants again, and when they asked for it.
    retake: str | None = None
    retake_at: float = 0.0
    # Whether the last scan that showed who it was showed the participant.
    is_confirmed: bool = False
    ended_at: float | None = None


class SittingList(msgspec.Struct, frozen=True):
    """The open and the recent sittings, oldest first, and the shot list that the station ran them with."""

    sittings: list[Sitting]
    shots: list[Shot]
    version: int = 1


class _Record(msgspec.Struct):
    scan: StudyScan
    version: int = 1


class SittingStore:
    """The `sittings` folder of a station. Only the holder of the station's lock writes to it.

    A damaged file is passed over, and `damage` then holds a sentence about it.
    """

    def __init__(self, state: StateFolder) -> None:
        self.folder = state.path / "sittings"
        self.damage: dict[Path, str] = {}
        self._list_file = self.folder / "list.json"

    def read_list(self) -> SittingList:
        try:
            if self._list_file.exists():
                return read_stored(self._list_file, SittingList, "a list of sittings")
        except DamageError:
            self.damage[self._list_file] = f"{self._list_file} is damaged, so no sitting is open: start it again"
        return SittingList([], [])

    def write_list(self, listed: SittingList) -> None:
        write_stored(self._list_file, listed)
        self.damage.pop(self._list_file, None)

    def scans(self) -> dict[str, list[StudyScan]]:
        """Each participant's scans, oldest first, by person id."""
        found: dict[str, list[StudyScan]] = {}
        for file in self.folder.glob("*/*.json"):
            try:
                scan = read_stored(file, _Record, "the record of a sitting's scan").scan
            except NasionError as error:
                self.damage[file] = f"{error}; delete the file, and take that shot again"
            else:
                found.setdefault(file.parent.name, []).append(scan)
        return {person_id: oldest_first(own) for person_id, own in found.items()}

    def person_ids(self) -> set[str]:
        """The participants who have a folder of scans."""
        return {folder.name for folder in self.folder.glob("*/")}

    def frame_file(self, person_id: str, scan: StudyScan) -> Path:
        """The file that holds a scan's frame. A frame that is sent again has the same one."""
        digest = hashlib.sha256(f"{scan.source_id}/{scan.frame_id}".encode()).hexdigest()[:32]
        return self.folder / person_id / f"{digest}.frame"

    def keep(self, person_id: str, scan: StudyScan, frame: Buffer) -> None:
        """Store an accepted scan. If a forgetting took the file name off its result, the frame loses it too."""
        # The record goes last, since it is what makes the scan count.
        write_private(self.frame_file(person_id, scan), bytes(frame) if scan.file else without_file_names(frame))
        self._write_record(person_id, scan)

    def discard(self, person_id: str, scan: StudyScan) -> None:
        """Delete one scan. The frame goes first, so that an interrupted erasure still finds the record."""
        file = self.frame_file(person_id, scan)
        with file_errors(file, "cannot be deleted"):
            file.unlink(missing_ok=True)
            file.with_suffix(".json").unlink(missing_ok=True)

    def erase(self, is_erased: Callable[[StudyScan], bool]) -> None:
        for person_id, scans in self.scans().items():
            for scan in filter(is_erased, scans):
                self.discard(person_id, scan)

    def forget(self, person_ids: Collection[str], names: ForgottenNames) -> None:
        """Delete these participants' scans and sittings, and take their names off other participants' scans."""
        for person_id in person_ids:
            if (self.folder / person_id).exists():
                shutil.rmtree(self.folder / person_id)
        # A write that was killed has left a hidden draft.
        for draft in [*self.folder.glob(".*"), *self.folder.glob("*/.*")]:
            draft.unlink()
        if self._list_file.exists():
            listed = self.read_list()
            others = [sitting for sitting in listed.sittings if sitting.person_id not in person_ids]
            others = [one for one in others if not names.include(one.new_name or "")]
            self.write_list(replace(listed, sittings=others))
        for person_id, scans in self.scans().items():
            for scan in scans:
                inside = file_names_in(self.frame_file(person_id, scan))
                # A frame may still have the name that an earlier forgetting took off its record.
                is_left_over = inside and not scan.file
                if is_left_over or any(names.are_in(name, scan.confirmed) for name in {scan.file, *inside}):
                    self._remove_file_name(person_id, scan)

    def _remove_file_name(self, person_id: str, scan: StudyScan) -> None:
        file = self.frame_file(person_id, scan)
        try:
            with file_errors(file):
                nameless = without_file_names(file.read_bytes())
        except NasionError:
            # A frame that cannot be read must neither stop the forgetting nor keep the name.
            self.discard(person_id, scan)
            return
        write_private(file, nameless)
        self._write_record(person_id, replace(scan, file=""))

    def _write_record(self, person_id: str, scan: StudyScan) -> None:
        write_stored(self.frame_file(person_id, scan).with_suffix(".json"), _Record(scan))


def oldest_first(scans: Sequence[StudyScan]) -> list[StudyScan]:
    """In the order in which they were made. A scan that had to wait may get its result after a later one."""
    return sorted(scans, key=lambda scan: (scan.made_at, scan.seq))


def read_frame(file: Path) -> tuple[Frame, list[memoryview]]:
    """The frame and the buffers in a `frame_file`."""
    with file_errors(file):
        return decode(FRAME_DECODER, file.read_bytes())
