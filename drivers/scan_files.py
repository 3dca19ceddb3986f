"""A scan file as a capture's content. It is only copied here: workers read it, since they can be killed."""

from pathlib import Path

from nasion.drivers.capture import ScanFile, Unreadable
from nasion.drivers.formats.files import camera_names, sidecars

LARGEST_BYTES = 512 << 20


def load_scan_file(
    path: Path, units: str | None = None, view: str | None = None, intrinsics: Path | None = None
) -> ScanFile | Unreadable:
    """The file with those beside it that it needs. `intrinsics` takes the place of a camera file there."""
    try:
        beside = {str(file.relative_to(path.parent)): file for file in sidecars(path)}
        if intrinsics:
            beside[camera_names(path)[0]] = intrinsics
        files = [path, *beside.values()]
        if sum(file.stat().st_size for file in files) > LARGEST_BYTES:
            return Unreadable(f"a station takes files of up to {LARGEST_BYTES >> 20} MB; crop or thin the scan")
        if not all(file.is_file() for file in files):
            return Unreadable("it is not an ordinary file")
        data, *others = (file.read_bytes() for file in files)
    except OSError as error:
        return Unreadable(f"it cannot be opened: {error.strerror}")
    return ScanFile(data, dict(zip(beside, others, strict=True)), units or "auto", view or "auto")
