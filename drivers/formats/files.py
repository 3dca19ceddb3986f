"""Which files are scans, and in which format. Cheap to import."""

import re
from pathlib import Path, PurePath

# The module of this package that reads each suffix.
READERS = {
    **dict.fromkeys([".wrl", ".vrml", ".wrz"], "vrml"),
    **dict.fromkeys([".xyz", ".xyzn", ".xyzrgb", ".asc", ".csv", ".tsv", ".pts", ".txt"], "table"),
    **dict.fromkeys([".png", ".tif", ".tiff", ".pgm"], "depth_image"),
    **dict.fromkeys([".gltf", ".glb"], "gltf"),
    ".ply": "ply",
    ".obj": "obj",
    ".stl": "stl",
    ".off": "off",
    ".3mf": "three_mf",
    ".pcd": "pcd",
    ".npy": "npy",
    ".exr": "exr",
    ".raw": "raw_depth",
    ".abs": "frgc",
    ".bnt": "bosphorus",
}
DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".exr", ".raw", ".npy", ".csv", ".tsv", ".txt")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".webp", ".npy")
COLOUR_WORDS = ("color", "colour", "rgb")
INFRARED_WORDS = ("ir", "infrared")

_MINOLTA = (
    "it is in one of Minolta's own formats, whose layout is not public; "
    "open it in the scanner's software and export it as VRML, OBJ or STL"
)
_UNREAD_FORMATS = {
    "FBX": ".fbx",
    "USD": ".usd .usda .usdc .usdz",
    "E57": ".e57",
    "LAS": ".las .laz",
    "COLLADA": ".dae",
    "X3D": ".x3d .x3db .x3dv .x3dz",
    "3DS": ".3ds",
    "Draco": ".drc",
    "Alembic": ".abc",
    "AMF": ".amf",
    "VTK": ".vtk .vtp .vtu",
    "PTX": ".ptx",
    "STEP": ".step .stp",
    "IGES": ".iges .igs",
    "Blender": ".blend",
    "Rhino": ".3dm",
    "Artec Studio": ".a3d .sproj",
    "3dMD": ".tsb",
    "Zivid": ".zdf",
    "Record3D": ".r3d",
}
_UNREAD_CAUSES = dict.fromkeys([".vvd", ".cdm", ".cdk", ".cam"], _MINOLTA) | {
    suffix: f"it is in the {name} format, which nasion does not read; export it as OBJ, PLY, glTF or STL"
    for name, suffixes in _UNREAD_FORMATS.items()
    for suffix in suffixes.split()
}
# A text file is read when it is named, but one found in a folder is far more often a note.
SCAN_SUFFIXES = frozenset([*READERS, *_UNREAD_CAUSES]) - {".txt"}


def plain_name(path: PurePath) -> PurePath:
    """A file's name without its folder or a final `.gz`."""
    return PurePath(path.name[:-3] if path.name.lower().endswith(".gz") else path.name)


def suffix_of(path: PurePath) -> str:
    """The suffix that tells the format: in lower case, and from before any `.gz`."""
    return plain_name(path).suffix.lower()


def words_of(name: str) -> list[str]:
    """The runs of letters in a name, in lower case."""
    return re.findall(r"[^\W\d_]+", name.lower())


def is_scan_file(path: Path | str) -> bool:
    """Whether a file found in a folder is meant as a scan, going by its name.

    A 3D format that nasion cannot read counts, so that the file is refused and not passed over in silence.
    """
    path = Path(path)
    suffix = suffix_of(path)
    if suffix == ".raw" and "depth" not in words_of(path.name):
        return False
    return suffix in SCAN_SUFFIXES and not path.name.startswith((".", "~")) and not has_companion_name(path)


def unreadable_cause(path: PurePath) -> str | None:
    """Why a file is refused by its suffix alone, if it is."""
    return _UNREAD_CAUSES.get(suffix_of(path))


def is_companion(path: Path | str) -> bool:
    """Whether a file with a scan's suffix only accompanies a scan, going by its name, its folder and its header."""
    path = Path(path)
    if has_companion_name(path):
        return True
    if suffix_of(path) not in PICTURE_SUFFIXES:
        return False
    folder = path.absolute().parent
    in_picture_folder = folder.name.lower() in (*COLOUR_WORDS, *INFRARED_WORDS)
    if in_picture_folder and any(is_depth_folder(other) and other.is_dir() for other in folder.parent.glob("*")):
        return True
    from PIL import Image

    try:
        with Image.open(path) as picture:
            return not holds_depth(picture.mode)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def is_depth_folder(folder: PurePath) -> bool:
    """Whether a folder's name says that it holds a dataset's depth images, as `depth` and `aligned_depth` do."""
    return not {"depth", "depths"}.isdisjoint(words_of(folder.name))


def holds_depth(pillow_mode: str) -> bool:
    """Whether an image in this mode of Pillow's has one channel of more than 8 bits."""
    return pillow_mode.startswith(("I", "F"))


def has_companion_name(path: PurePath) -> bool:
    """Whether a name marks a file as a depth image's picture or metadata, as `a_ir.png` and `a_metadata.csv` do."""
    name = plain_name(path)
    if name.name.lower().endswith("_metadata.csv"):
        return True
    # In `a_depth.npy_ir.png`, what comes before the inner suffix is the scan's name.
    words = words_of(re.split(r"\.(?:png|npy)_", name.stem)[-1])
    is_picture = bool(words) and words[-1] in (*COLOUR_WORDS, *INFRARED_WORDS) and "depth" not in words
    return is_picture and suffix_of(path) in PICTURE_SUFFIXES
