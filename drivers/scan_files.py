"""A scan file as a capture's content. It is only copied here: workers parse it, since they can be killed."""

from pathlib import Path

from nasion.drivers.capture import ScanFile, Unreadable
from nasion.drivers.formats.companions import sidecar_files
from nasion.drivers.formats.parsing.limits import Limit
from nasion.drivers.formats.parsing.loading import load
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

LARGEST_BYTES = 512 << 20
_STATION_BYTES = Limit(LARGEST_BYTES, "bytes that a station takes in a scan with its companions")


def load_scan_file(
    path: Path,
    units: str | float | None = None,
    view: str | None = None,
    intrinsics: Path | None = None,
    pictures: bool = True,
) -> ScanFile | Unreadable:
    """A scan file with its companions. `intrinsics` takes the place of its camera files."""
    try:
        with file_errors("it cannot be opened"):
            data = load(path, _STATION_BYTES)
            files = sidecar_files(path, data, pictures, intrinsics)
            _STATION_BYTES.check(len(data) + sum(file.stat().st_size for file in files.values()))
            sidecars = {name: load(file) for name, file in files.items()}
    except NasionError as error:
        return Unreadable(str(error))
    return ScanFile(data, sidecars, str(units or "auto"), view or "auto")
