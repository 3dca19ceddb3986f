"""From a file to a scan in millimetres."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path, PurePath

import numpy as np
from isal import isal_zlib

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import DamagedScanError, IncompleteScanError, ScanError, cut_short, damaged
from nasion.drivers.formats.files import READERS, camera_names, is_beside, suffix_of
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.conventions import UNITS, VIEWS
from nasion.pipeline.scan import Scan

_GZIP = b"\x1f\x8b\x08"
_SIGNATURES = {
    b"#VRML": "vrml",
    b"ply\n": "ply",
    b"ply\r": "ply",
    b"# .PCD": "pcd",
    b"glTF": "gltf",
    b"\x89PNG": "depth_image",
    b"\x93NUMPY": "npy",
}


def read_scan(
    path: Path | str, units: str | None = None, view: str | None = None, intrinsics: Path | str | None = None
) -> Scan:
    """Read a scan file, or raise a `ScanError` that names the cause.

    `units` and `view` are worked out unless given. `intrinsics` is a depth image's camera file, if not beside it.
    """
    file = Path(path)
    with _naming(path):
        camera = None if intrinsics is None else partial(_load_camera, Path(intrinsics))
        return _read(file, _load(file), partial(_load_beside, file), units, view, camera)


def read_bytes(
    name: str,
    content: bytes,
    sidecars: Mapping[str, bytes] | None = None,
    units: str | None = None,
    view: str | None = None,
    intrinsics: bytes | None = None,
) -> Scan:
    """`read_scan` for a file in memory. `sidecars` go by their paths from the scan's folder."""
    with _naming(name):
        limits.FILE_BYTES.check(len(content))
        camera = None if intrinsics is None else lambda: intrinsics
        return _read(PurePath(name), bytes(content), (sidecars or {}).get, units, view, camera)


def warm_up() -> None:
    """Compile or load every reader's loops now, so that no scan waits for them. glTF's library is left for later."""
    for reader in {*READERS.values(), "units"} - {"gltf"}:
        import_module(f"{__package__}.{reader}")
    import_module("nasion.pipeline.views.cloud_surface")


def _read(
    name: PurePath,
    content: bytes,
    beside: Callable[[str], bytes | None],
    units: str | None,
    view: str | None,
    load_camera: Callable[[], bytes] | None,
) -> Scan:
    units, view = chosen(units, UNITS, "units"), chosen(view, VIEWS, "view")
    try:
        unpacked = _unpacked(content) if content.startswith(_GZIP) else content
        reader = _reader_of(name, unpacked)
        camera = load_camera() if load_camera and reader in ("depth_image", "npy") else None
        # Non-finite numbers are expected in files, and dropped.
        with np.errstate(all="ignore"):
            found = import_module(f"{__package__}.{reader}").read(ReaderInput(name, unpacked, beside, units, camera))
            if not isinstance(found, Geometry):
                return found
            from nasion.drivers.formats.units import in_millimetres

            return in_millimetres(found, units, view)
    except DamagedScanError as error:
        # Windows gives a copy its full size first, and fills it in afterwards.
        if content.endswith(bytes(64)):
            raise cut_short("it ends in zero bytes") from error
        raise


def chosen(value: str | None, choices: tuple[str, ...], what: str) -> str | None:
    """A checked setting; None if it is to be worked out."""
    if value is not None and value not in choices:
        raise ScanError(f"the {what} must be one of {', '.join(choices)}, not {value!r}")
    return None if value == "auto" else value


def _reader_of(name: PurePath, content: bytes) -> str:
    if len(content) < 4096 and not content.strip():
        raise IncompleteScanError("the file is empty; export or copy it again")
    signed = (reader for signature, reader in _SIGNATURES.items() if content.startswith(signature))
    if reader := next(signed, READERS.get(suffix_of(name))):
        return reader
    if content.startswith(b"\xff\xd8\xff"):
        return "depth_image"
    raise ScanError("it is in no format that nasion reads; export it as VRML, PLY, OBJ or STL")


def _unpacked(packed: bytes) -> bytes:
    pieces, size, step = [], 0, 2**14
    stream = isal_zlib.decompressobj(isal_zlib.MAX_WBITS | 16)
    try:
        for start in range(0, len(packed), step):
            chunk = packed[start : start + step]
            while chunk and not (stream.eof and not chunk.strip(b"\0")):
                if stream.eof:
                    stream = isal_zlib.decompressobj(isal_zlib.MAX_WBITS | 16)
                pieces.append(stream.decompress(chunk))
                chunk, size = stream.unused_data, size + len(pieces[-1])
            limits.UNPACKED_BYTES.check(size)
            if size > limits.FREELY_UNPACKED_BYTES:
                limits.PACKING_RATIO.check(size // (start + step))
    except isal_zlib.error as error:  # type: ignore[misc]
        raise damaged("its gzip packing is broken") from error
    if not stream.eof:
        raise cut_short("its gzip packing has no end")
    return b"".join(pieces)


def _load(path: Path, limit: limits.Limit = limits.FILE_BYTES) -> bytes:
    # Opening a pipe would otherwise wait for ever.
    with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ScanError("it is not an ordinary file")
        limit.check(status.st_size)
        return file.readall()


def _load_camera(path: Path) -> bytes:
    try:
        return _load(path, limits.CAMERA_BYTES)
    except OSError as error:
        raise ScanError(f"its camera file {path} cannot be opened: {error.strerror}") from error


def _load_beside(scan: Path, name: str) -> bytes | None:
    file = scan.parent / name
    if name in camera_names(scan):
        return _load_camera(file) if file.is_file() else None
    return _load(file) if is_beside(file, scan) else None


@contextmanager
def _naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except ScanError as error:
        error.path = path
        raise
    except OSError as error:
        raise ScanError(f"it cannot be opened: {error.strerror or error}", path) from error
    except MemoryError as error:
        raise ScanError("there is too little memory to read it; crop or thin the scan", path) from error
