"""Which files are scans, and which files beside them they need. Cheap to import."""

import json
import os
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from nasion.drivers.formats.parsing import limits

# The module of this package that reads each suffix.
READERS = {
    **dict.fromkeys([".wrl", ".vrml", ".wrz"], "vrml"),
    **dict.fromkeys([".xyz", ".xyzn", ".xyzrgb", ".asc", ".csv", ".tsv", ".pts", ".txt"], "point_list"),
    **dict.fromkeys([".png", ".tif", ".tiff", ".pgm"], "depth_image"),
    **dict.fromkeys([".gltf", ".glb"], "gltf"),
    **dict.fromkeys([".vvd", ".cdm", ".cdk", ".cam"], "minolta"),
    ".ply": "ply",
    ".obj": "obj",
    ".stl": "stl",
    ".off": "off",
    ".pcd": "pcd",
    ".npy": "npy",
    ".abs": "frgc",
    ".bnt": "bosphorus",
}
# A text file is read when it is named, but one found in a folder is far more often a note.
SCAN_SUFFIXES = frozenset(READERS) - {".txt"}


def suffix_of(path: PurePath) -> str:
    """The suffix that tells the format: in lower case, and from before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_scan_file(path: Path | str) -> bool:
    """Whether a file found in a folder is meant as a scan, going by its name. Hidden and lock files are not."""
    path = Path(path)
    return suffix_of(path) in SCAN_SUFFIXES and not path.name.startswith((".", "~"))


def is_texture(path: Path | str) -> bool:
    """Whether a file is a colour or 8-bit picture, such as exporters put beside a mesh. Reads only its header."""
    if READERS.get(suffix_of(Path(path))) != "depth_image":
        return False
    from PIL import Image

    try:
        with Image.open(path) as picture:
            return not holds_depth(picture.mode)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def holds_depth(pillow_mode: str) -> bool:
    return pillow_mode.startswith(("I", "F"))


def sidecars(path: Path | str) -> list[Path]:
    """The files that reading a scan needs and that exist, all in or under its folder."""
    path = Path(path)
    names: list[str] = []
    if READERS.get(suffix_of(path)) in ("depth_image", "npy"):
        return [file for name in camera_names(path) if (file := path.with_name(name)).is_file()]
    # Reading the scan will say what is wrong with a broken one.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if suffix_of(path) == ".gltf" and path.stat().st_size <= limits.FILE_BYTES.most:
            addresses = [buffer["uri"] for buffer in json.loads(path.read_bytes())["buffers"]]
            names = [name for address in addresses if (name := buffer_name(address))]
    return [file for name in names if is_beside(file := path.parent / name, path)]


def camera_names(path: PurePath) -> list[str]:
    """Where a depth image's camera is looked for, in order."""
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return [plain.with_suffix(".json").name, "intrinsics.json"]


def buffer_name(address: str) -> str | None:
    """The file that a glTF address names, unless it leads out of the scan's folder."""
    if ":" in address or "\0" in (name := unquote(address)):
        return None
    relative = PurePosixPath(name)
    return None if relative.is_absolute() or ".." in relative.parts else str(relative)


def is_beside(file: Path, scan: Path) -> bool:
    """Whether a file that a scan names is in or under the scan's folder, also once links are followed."""
    return os.path.isfile(file) and file.resolve().is_relative_to(scan.parent.resolve())  # noqa: PTH113 (never raises)
