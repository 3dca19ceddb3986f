"""Which files are scans, and which files beside them they need. Cheap to import."""

import json
from pathlib import Path
from urllib.parse import unquote

from nasion.drivers.formats import limits

# The module of this package that reads each suffix.
READERS = {
    **dict.fromkeys([".wrl", ".vrml", ".wrz"], "vrml"),
    **dict.fromkeys([".xyz", ".xyzn", ".xyzrgb", ".asc", ".csv", ".tsv", ".pts", ".txt"], "point_list"),
    **dict.fromkeys([".png", ".tif", ".tiff", ".pgm"], "picture"),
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


def suffix_of(path: Path) -> str:
    """The suffix that tells the format: in lower case, and from before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_scan_file(path: Path | str) -> bool:
    """Whether a file found in a folder is meant as a scan, going by its name. Hidden and lock files are not."""
    path = Path(path)
    return suffix_of(path) in SCAN_SUFFIXES and not path.name.startswith((".", "~"))


def is_texture(path: Path | str) -> bool:
    """Whether a file is a colour or 8-bit picture, such as exporters put beside a mesh. Reads only its header."""
    if READERS.get(suffix_of(Path(path))) != "picture":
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
    if READERS.get(suffix_of(path)) in ("picture", "npy"):
        return [camera] if (camera := camera_file(path)) else []
    if suffix_of(path) != ".gltf":
        return []
    try:
        buffers = json.loads(path.read_bytes())["buffers"] if path.stat().st_size <= limits.FILE_BYTES.most else []
        files = [buffer_file(path, buffer["uri"]) for buffer in buffers if not buffer["uri"].startswith("data:")]
        return [file for file in files if file and file.is_file()]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []  # Reading the scan will say what is wrong with it.


def camera_file(path: Path) -> Path | None:
    """The file that gives a depth image its camera."""
    own = (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(".json")
    return next((file for file in (own, path.with_name("intrinsics.json")) if file.is_file()), None)


def buffer_file(path: Path, address: str) -> Path | None:
    """The file that a glTF address names, unless it leads out of the scan's folder."""
    relative = Path(unquote(address))
    return None if relative.is_absolute() or ".." in relative.parts or ":" in address else path.parent / relative
