"""Which scan files a command was given, and how it was told to read them."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from nasion import drivers
from nasion.drivers.formats.companions import sidecars
from nasion.drivers.formats.files import is_companion, is_scan_file
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.support.files import file_errors

if TYPE_CHECKING:
    from nasion.pipeline.scan import Scan

# Hidden folders, and those that macOS archives and Synology drives add.
_HIDDEN = (".", "__MACOSX", "@eaDir")


@dataclass(frozen=True)
class ReadOptions:
    """How a command was told to read scans: the arguments of `read_scan`. What is None is worked out for each file.

    `intrinsics_changed_ns` is the camera file's time, which tells a resumed run that the file was edited.
    """

    units: str | None = None
    view: str | None = None
    intrinsics: Path | None = None
    intrinsics_changed_ns: int = 0
    pictures: bool = True
    mirrored: bool = False

    @classmethod
    def of(
        cls, units: str | None, view: str | None, intrinsics: Path | None, pictures: bool = True, mirrored: bool = False
    ) -> Self:
        changed_ns = intrinsics.stat().st_mtime_ns if intrinsics else 0
        return cls(units, view, intrinsics and intrinsics.absolute(), changed_ns, pictures, mirrored)

    def read(self, path: Path) -> "Scan":
        scan: Scan = drivers.read_scan(
            path, self.units, self.view, self.intrinsics, pictures=self.pictures, mirrored=self.mirrored
        )
        return scan


def scan_files(folder: str | Path) -> list[str]:
    """The scans in and under a folder, by name, without their companions or anything hidden."""

    def refuse(error: OSError) -> None:
        with file_errors(error.filename):
            raise error

    found = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        paths = (Path(parent, name) for name in sorted(names))
        found += [str(path) for path in paths if is_scan_file(path) and not is_companion(path)]
    return found


def expanded(sources: Iterable[str]) -> list[str]:
    """Files as they were given, with each folder replaced by its scans, and without the companions of those scans."""
    files = []
    named = []
    for source in sources:
        found = scan_files(source) if Path(source).is_dir() else [source]
        if not found:
            raise NasionError(f"{source} holds no scan files")
        files += found
        if found == [source]:
            named.append(source)
    # A pattern such as `frames/*` also matches the scans' pictures and camera files.
    doubtful = {file for file in named if len(files) > 1 and (not is_scan_file(file) or is_companion(file))}
    scans = (file for file in files if doubtful and file not in doubtful)
    companions = {os.path.realpath(companion) for scan in scans for companion in sidecars(scan)}
    return [file for file in files if file not in doubtful or os.path.realpath(file) not in companions]


def scans_of_people(folder: Path) -> list[str]:
    """The scans in a folder that holds a folder for each person. A table at its top is left out, as a list."""
    scans = [s for s in expanded([str(folder)]) if Path(s).parent != folder or not s.lower().endswith((".csv", ".tsv"))]
    with_scans = {Path(scan).relative_to(folder).parts[0] for scan in scans}
    for person in sorted(folder.iterdir()):
        if person.is_dir() and person.name not in with_scans and not person.name.startswith(_HIDDEN):
            print(f"Left out: {printable(str(person))} holds no scan files.", file=sys.stderr)
    if not scans:
        raise NasionError(f"{folder} holds no scan files")
    return scans


def person_of(source: str, folder: Path) -> str:
    """The name of the person whose scan this is, in a folder that holds a folder for each person."""
    person, *rest = Path(source).relative_to(folder).parts
    if not rest:
        raise NasionError(f"it is in no person's folder: move it to {folder / 'NAME'}")
    return person
