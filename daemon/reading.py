"""Which scan files a command was given, and how it was told to read them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from nasion import drivers
from nasion.drivers.formats.files import is_scan_file, is_texture
from nasion.pipeline.errors import NasionError

if TYPE_CHECKING:
    from nasion.pipeline.scan import Scan


@dataclass(frozen=True)
class Reading:
    """What is None is worked out for each file. The camera file's time tells a resumed run that it was edited."""

    units: str | None = None
    view: str | None = None
    intrinsics: Path | None = None
    intrinsics_changed_ns: int = 0

    @classmethod
    def of(cls, units: str | None, view: str | None, intrinsics: Path | None) -> Self:
        if intrinsics is None:
            return cls(units, view)
        return cls(units, view, intrinsics.absolute(), intrinsics.stat().st_mtime_ns)

    def read(self, path: Path) -> "Scan":
        scan: Scan = drivers.read_scan(path, units=self.units, view=self.view, intrinsics=self.intrinsics)
        return scan


def scan_files(folder: str | Path) -> list[str]:
    """The scans in and under a folder, by name, without textures or anything hidden."""

    def refuse(error: OSError) -> None:
        raise NasionError(f"{error.filename}: {error.strerror}")

    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX", "@eaDir")))
        paths = (Path(parent, name) for name in sorted(names))
        found += [str(path) for path in paths if is_scan_file(path) and not is_texture(path)]
    return found


def expanded(sources: Iterable[str]) -> list[str]:
    """Files as they were given, with each folder replaced by its scans."""
    files = []
    for source in sources:
        found = scan_files(source) if Path(source).is_dir() else [source]
        if not found:
            raise NasionError(f"{source} holds no scan files")
        files += found
    return files


def person_of(source: str, folder: Path) -> str:
    """Whose scan this is, in a folder that holds a folder for each person."""
    person, *rest = Path(source).relative_to(folder).parts
    if not rest:
        raise NasionError(f"it is in no person's folder: move it to {folder / 'NAME'}")
    return person
