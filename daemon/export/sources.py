"""The scans to export, whose they are said to be, and the names that their files get."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nasion.daemon.batch.inputs import expanded, scans_of_people
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import name_key, printable

_LONGEST_NAME_BYTES = 150
# Exports are often handed to Windows users, whose file names cannot hold these.
_UNSAFE_IN_NAMES = re.compile(r'[<>:"/\\|?*]|^[. ]|[. ]$')


@dataclass(frozen=True)
class ExportInput:
    """A scan file to export. Pass these to `export` to name the `person` and the `shot` yourself.

    The other fields are filled in by `export`. `folder` is the folder that the scan was found under, or lies in.
    `original` is set for a station's copy of a sitting's scan: it is the name of the file that the scan came from.
    """

    path: str | Path
    person: str | None = None
    shot: str | None = None
    folder: Path | None = None
    original: str | None = None

    @property
    def place(self) -> Path:
        """The absolute path, by which an export knows the scan from one run to the next."""
        return Path(os.path.abspath(self.path))  # noqa: PTH100 (a link keeps its own name and folder)

    @property
    def shown(self) -> str:
        """The file's name as its user knows it."""
        return self.original or str(self.path)


def file_sources(files: Iterable[str | Path | ExportInput], left_out: Collection[Path]) -> list[ExportInput]:
    """Each scan file once, with folders replaced by their scans. Nothing in the `left_out` paths is taken."""
    real_left_out = {path.resolve() for path in left_out}
    found: dict[Path, ExportInput] = {}
    for given in files:
        source = given if isinstance(given, ExportInput) else ExportInput(given)
        folder = source.place if source.place.is_dir() else source.place.parent
        for path in _scans_in(Path(source.path)) if source.place.is_dir() else expanded([str(source.path)]):
            scan = ExportInput(path, source.person, source.shot, folder)
            real = Path(os.path.realpath(path))
            if real_left_out.isdisjoint((real, *real.parents)):
                found.setdefault(real, scan)
    return list(found.values())


def sitting_sources(state: StateFolder) -> list[ExportInput]:
    """The scans that a station's sittings accepted."""
    from nasion.daemon.study import study_scans

    scans = study_scans(state)
    if not scans:
        raise NasionError(f"the station in {state.path} has no scans from sittings: name its folder with --state")
    return [ExportInput(scan.path, scan.participant, scan.shot, original=scan.file) for scan in scans]


def new_names(sources: Sequence[ExportInput], taken: Iterable[str]) -> list[str]:
    """A name for each scan's files that no other has, even where case does not count.

    It is the file's own name. Scans that share one get their person's or folder's name in front, and then a number.
    """
    used = set(map(name_key, taken))
    plain = [_plain_name(source) for source in sources]
    uses = Counter(map(name_key, plain)) + Counter(used)
    names = []
    for source, name in zip(sources, plain, strict=True):
        if uses[name_key(name)] > 1 and source.original is None:
            name = safe_name(f"{source.person or source.place.parent.name}_{name}")
        names.append(claim_name(name, used))
    return names


def claim_name(name: str, used: set[str]) -> str:
    """The name, with a number added if its `name_key` is in `used`, to which the result is added."""
    numbered = (f"{name}-{number}" if number > 1 else name for number in count(1))
    free = next(candidate for candidate in numbered if name_key(candidate) not in used)
    used.add(name_key(free))
    return free


def safe_name(text: str) -> str:
    """Text as a file name that is visible, stays in its folder and is valid on any system."""
    short = printable(text).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return _UNSAFE_IN_NAMES.sub("_", short) or "scan"


def stamp_of(file: Path) -> tuple[int, int]:
    """A file's size and time, which moving it leaves alone, or zeros if it cannot be looked at."""
    try:
        status = file.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def _scans_in(folder: Path) -> list[str]:
    """Beside people's folders, a table is a list of the people and no point cloud."""
    scans = expanded([str(folder)])
    return scans if all(Path(scan).parent == folder for scan in scans) else scans_of_people(folder)


def _plain_name(source: ExportInput) -> str:
    if source.original is not None:
        return safe_name(f"{source.person}_{source.shot or Path(source.original).stem}")
    return safe_name(Path(source.place.name.removesuffix(".gz")).stem)
