"""3MF, through trimesh. The format states its units."""

from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

from trimesh.exchange.threemf import load_3MF

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import cut_short, damaged, library_errors
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.parsing.placement import assembled
from nasion.drivers.formats.trimesh_scene import placed_meshes

_END_OF_ZIP = b"PK\5\6"
_UNITS = {"micron": "0.001", "millimeter": "mm", "centimeter": "cm", "inch": "in", "foot": "304.8", "meter": "m"}


def read(file: ReaderInput) -> Geometry:
    if not b"PK".startswith(file.content[:2]):
        raise damaged("it is not a ZIP archive, as 3MF is")
    end = file.content.rfind(_END_OF_ZIP)
    if end < 0 or len(file.content) < end + 22:
        raise cut_short("its ZIP archive has no end")
    with library_errors("3MF"):
        with ZipFile(BytesIO(file.content)) as archive:
            limits.check_unpacking(len(file.content), sum(member.file_size for member in archive.infolist()))
        loaded = load_3MF(BytesIO(file.content), postprocess=False)
        geometry = assembled([part for part, _ in placed_meshes(loaded)])
    units = _UNITS.get(loaded["metadata"].get("units"), "mm")
    # Millimetres are the default, which exporters write whatever the data.
    return replace(geometry, units=None if units == "mm" else units, likely_units="mm")
