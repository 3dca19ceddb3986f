"""From a file to a scan in millimetres."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePath

import numpy as np

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.companions import CompanionFiles
from nasion.drivers.formats.errors import DamagedScanError, IncompleteScanError, ScanError, cut_short
from nasion.drivers.formats.files import READERS, suffix_of, unreadable_cause
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.parsing.loading import load, unpacked
from nasion.pipeline.conventions import MM_PER_UNIT, VIEWS, mm_per_unit
from nasion.pipeline.errors import NasionError
from nasion.pipeline.scan import Scan, mirror
from nasion.pipeline.support.allocator import keep_freed_memory
from nasion.pipeline.support.files import file_errors

_SIGNATURES = {
    b"#VRML": "vrml",
    b"ply\n": "ply",
    b"ply\r": "ply",
    b"# .PCD": "pcd",
    b"glTF": "gltf",
    b"\x89PNG": "depth_image",
    b"\x93NUMPY": "npy",
    b"v/1\x01": "exr",
}
# These readers compile nothing, and import large libraries that few stations need.
_LEFT_FOR_LATER = {"gltf", "three_mf", "exr"}


def read_scan(
    path: Path | str,
    units: str | float | None = None,
    view: str | None = None,
    intrinsics: Path | str | None = None,
    *,
    pictures: bool = True,
    mirrored: bool = False,
) -> Scan:
    """Read a scan file with its picture or colours, or raise a `ScanError` that names the cause.

    `units` (a name, or the millimetres in one unit) and `view` are worked out unless given.
    `intrinsics` is a depth image's camera file, if that is not beside it.
    With `pictures=False` no picture, texture or colour is read. `mirrored` undoes a scanner's mirroring.
    """
    file = Path(path)
    with _naming(path):
        with file_errors("it cannot be opened"):
            content = load(file)
        camera = None if intrinsics is None else partial(_load_camera, Path(intrinsics))
        companions = CompanionFiles(file)
        return _read(ReaderInput(file, content, companions, chosen_units(units), camera, pictures), view, mirrored)


def read_bytes(
    name: str,
    content: bytes,
    sidecars: Mapping[str, bytes] | None = None,
    units: str | float | None = None,
    view: str | None = None,
    intrinsics: bytes | None = None,
    *,
    pictures: bool = True,
    mirrored: bool = False,
) -> Scan:
    """Read a scan file that is in memory. `sidecars` are its companions, by their paths from the scan's folder."""
    with _naming(name):
        limits.FILE_BYTES.check(len(content))
        camera = None if intrinsics is None else lambda: intrinsics
        file = ReaderInput(PurePath(name), bytes(content), sidecars or {}, chosen_units(units), camera, pictures)
        return _read(file, view, mirrored)


def warm_up() -> None:
    """Compile or load the readers' loops now, so that no scan waits for them."""
    for reader in {*READERS.values(), "units"} - _LEFT_FOR_LATER:
        import_module(f"{__package__}.{reader}")
    import_module("nasion.pipeline.views.cloud_surface")
    import_module("nasion.pipeline.views.colouring")


def chosen(value: str | None, choices: tuple[str, ...], what: str) -> str | None:
    """A checked setting, or None if it is to be worked out."""
    if value is not None and value not in choices:
        raise ScanError(f"the {what} must be one of {', '.join(choices)}, not {value!r}")
    return None if value == "auto" else value


def chosen_units(units: str | float | None) -> str | None:
    """Checked units, as a name or a number in text, or None if they are to be worked out."""
    if units is None or units == "auto":
        return None
    return str(units) if units in MM_PER_UNIT else f"{mm_per_unit(units):.12g}"


def _read(packed: ReaderInput, view: str | None, mirrored: bool) -> Scan:
    view = chosen(view, VIEWS, "view")
    keep_freed_memory()
    try:
        file = replace(packed, content=unpacked(packed.content))
        # Numbers that are not finite are expected in files, and are dropped.
        with np.errstate(all="ignore"):
            scan = import_module(f"{__package__}.{_reader_of(file)}").read(file)
            if isinstance(scan, Geometry):
                from nasion.drivers.formats.units import in_millimetres

                scan = in_millimetres(scan, file.units, view)
    except DamagedScanError as error:
        # Windows gives a copy its full size first, and fills it in afterwards.
        if packed.content.endswith(bytes(64)):
            raise cut_short("it ends in zero bytes") from error
        raise
    if file.warnings:
        scan = replace(scan, warnings=tuple(dict.fromkeys(file.warnings)))
    return mirror(scan) if mirrored else scan


def _reader_of(file: ReaderInput) -> str:
    """The format that the content's first bytes show, or else the one that the suffix gives."""
    content = file.content
    if len(content) < 4096 and not content.strip():
        raise IncompleteScanError("the file is empty; export or copy it again")
    signed = (reader for signature, reader in _SIGNATURES.items() if content.startswith(signature))
    if reader := next(signed, READERS.get(suffix_of(file.name))):
        return reader
    if content.startswith(b"\xff\xd8\xff"):
        return "depth_image"
    raise ScanError(
        unreadable_cause(file.name) or "it is in no format that nasion reads; export it as VRML, PLY, OBJ or STL"
    )


def _load_camera(path: Path) -> bytes:
    with file_errors(f"its camera file {path} cannot be opened"):
        return load(path, limits.CAMERA_BYTES)


@contextmanager
def _naming(path: Path | str) -> Iterator[None]:
    """Makes every refusal a `ScanError` that names the scan."""
    try:
        yield
    except ScanError as error:
        error.path = path
        raise
    except NasionError as error:
        raise ScanError(str(error), path) from error
    except MemoryError as error:
        raise ScanError("there is too little memory to read it; crop or thin the scan", path) from error
