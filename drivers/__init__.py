"""Where scans come from."""

from typing import TYPE_CHECKING

from nasion.pipeline.lazy import lazy_names

if TYPE_CHECKING:
    from nasion.drivers.formats.errors import IncompleteScanError as IncompleteScanError
    from nasion.drivers.formats.errors import ScanError as ScanError
    from nasion.drivers.formats.files import is_scan_file as is_scan_file
    from nasion.drivers.formats.files import sidecars as sidecars
    from nasion.drivers.formats.open3d_geometry import from_open3d as from_open3d
    from nasion.drivers.formats.read import read_scan as read_scan
    from nasion.drivers.formats.write import write_scan as write_scan

__getattr__ = lazy_names(
    __name__,
    {
        "IncompleteScanError": "formats.errors",
        "ScanError": "formats.errors",
        "from_open3d": "formats.open3d_geometry",
        "is_scan_file": "formats.files",
        "read_scan": "formats.read",
        "sidecars": "formats.files",
        "write_scan": "formats.write",
    },
)
