"""Where scans come from: files, watched folders, cameras and the simulator."""

from typing import TYPE_CHECKING

from nasion.pipeline.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nasion.drivers.formats.companions import sidecars
    from nasion.drivers.formats.errors import IncompleteScanError, ScanError
    from nasion.drivers.formats.files import is_scan_file
    from nasion.drivers.formats.open3d_geometry import from_open3d
    from nasion.drivers.formats.read import read_scan
    from nasion.drivers.formats.write import write_scan

__all__ = ["IncompleteScanError", "ScanError", "from_open3d", "is_scan_file", "read_scan", "sidecars", "write_scan"]
__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "formats.errors": ["IncompleteScanError", "ScanError"],
        "formats.companions": ["sidecars"],
        "formats.files": ["is_scan_file"],
        "formats.open3d_geometry": ["from_open3d"],
        "formats.read": ["read_scan"],
        "formats.write": ["write_scan"],
    },
)
