"""The companion files that lie beside a watched scan at one moment, and which of them belong to an earlier scan."""

from dataclasses import dataclass, field
from pathlib import Path

from nasion.drivers.formats.companions import Companion, CompanionFiles, possible_companions, sidecar_files
from nasion.drivers.scan_files import LARGEST_BYTES
from nasion.drivers.watch.clock import LIVE_FOR_S
from nasion.drivers.watch.listing import Listing
from nasion.drivers.watch.seen import Record
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.snapshot import NotReadyError, read_version
from nasion.drivers.watch.version import Version, digest

PICTURE_ROLES = ("picture", "texture")


@dataclass
class Companions:
    """What `look_beside` found.

    A companion is stale if it was there for an earlier scan of the same name, and has not been written since.
    A stale camera or material file is still used, since software may write it only once. A stale picture never is.

    usable: The files to send with the scan, by name.
    roles: The role of each of those.
    fresh: The names of those that are the scan's own and not stale.
    marks, stale: Digests of all of the scan's own companions, and of the stale ones.
    lacks_named: The scan names a file that is missing or, if it is a picture, stale.
    lacks_camera: The scan may be a depth image, and has no camera file.
    listing: Tells when any possible companion has appeared, changed or gone.
    """

    usable: dict[str, tuple[Path, Version]] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    fresh: set[str] = field(default_factory=set)
    marks: set[str] = field(default_factory=set)
    stale: set[str] = field(default_factory=set)
    lacks_named: bool = False
    lacks_camera: bool = False
    listing: Listing = field(default_factory=Listing)

    @property
    def fresh_roles(self) -> frozenset[str]:
        return frozenset(self.roles[name] for name in self.fresh)

    def noted_in(self, record: Record) -> Record:
        """Put the marks in the scan's record, from which the next scan of its name learns what is stale."""
        record.details.companions = frozenset(self.marks)
        record.details.stale = frozenset(self.stale)
        return record

    def read(self, scan_size: int, patient: bool = True) -> dict[str, bytes]:
        """The bytes of the usable files. Raises `NotReadyError` for one that cannot be read, if `patient`.

        Otherwise that one is left out, and the scan's result says what is missing.
        """
        room = LARGEST_BYTES - scan_size
        sidecars = {}
        for name, (path, version) in self.usable.items():
            try:
                sidecars[name] = read_version(path, version, room, even_if_open=not patient)
                room -= version.size
            except NotReadyError as error:
                if patient and not error.lasting:
                    raise
        return sidecars


def look_beside(
    settings: WatchSettings, name: str, data: bytes, version: Version, left_over: frozenset[str]
) -> Companions:
    """Find the companions of a scan with these bytes. `left_over` marks those that an earlier scan had."""
    scan = settings.folder / name
    possible = {each.name: each for each in possible_companions(scan, data, settings.pictures)}
    if not possible:
        return Companions()
    allowed: CompanionFiles | dict[str, Path] = CompanionFiles(scan)
    folder = str(scan.parent)
    paths = {own_name: f"{folder}/{own_name}" for own_name in possible}
    if settings.intrinsics:
        # The setting takes the place of the camera files, under the name that the reader looks for first.
        chosen = sidecar_files(scan, data, settings.pictures, settings.intrinsics)
        allowed = chosen
        for own_name in (own_name for own_name, path in chosen.items() if path == settings.intrinsics):
            possible[own_name] = Companion(own_name, "camera", shared=True)
            paths[own_name] = str(settings.intrinsics)
    found = Companions(listing=Listing(paths.values()))
    for own_name, companion in possible.items():
        current = found.listing.present.get(paths[own_name])
        if current is None or own_name not in allowed:
            continue
        if not companion.shared:
            mark = digest(own_name, current.size, current.modified_ns)
            found.marks.add(mark)
            if mark in left_over or (not companion.named and _is_much_older(current, version)):
                found.stale.add(mark)
                if companion.role in PICTURE_ROLES:
                    continue
            else:
                found.fresh.add(own_name)
        found.usable[own_name] = (Path(paths[own_name]), current)
        found.roles[own_name] = companion.role
    found.lacks_named = any(each.named and each.name not in found.usable for each in possible.values())
    found.lacks_camera = "camera" in {each.role for each in possible.values()} - set(found.roles.values())
    return found


def _is_much_older(companion: Version, scan: Version) -> bool:
    """Whether a companion was both made and put here long before the scan, as one is from a scan never seen."""
    return min(scan.date - companion.date, scan.touched_at - companion.touched_at) > LIVE_FOR_S
