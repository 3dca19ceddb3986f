"""The one rule for the files that go with a scan: camera files, pictures, materials, textures and buffers.

A companion's name is its path from the scan's folder. A depth image's companions go by convention, and may lie one
folder up or in a parallel folder. A mesh names its own, which must lie in or below its folder. Cheap to import.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from nasion.drivers.formats import references
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.files import (
    COLOUR_WORDS,
    DEPTH_SUFFIXES,
    INFRARED_WORDS,
    PICTURE_SUFFIXES,
    READERS,
    is_depth_folder,
    plain_name,
    suffix_of,
)
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.parsing.loading import load, unpacked

Role = Literal["camera", "picture", "material", "texture", "buffer"]

_CAMERA_SUFFIXES = (".json", ".yaml", ".yml", ".xml")
_SHARED_CAMERA_STEMS = ("intrinsics", "intrinsic", "camera_intrinsic", "camera_info", "camera", "calibration")
_SHARED_CAMERAS = (
    *(stem + suffix for stem in _SHARED_CAMERA_STEMS for suffix in _CAMERA_SUFFIXES),
    "metadata.json",  # Record3D
    "ost.yaml",  # ROS's calibration tool
)
_PICTURE_FOLDERS = ("color", "Color", "colour", "rgb", "RGB", "image", "images", "ir", "IR", "infrared", "Infrared")
# The last "depth" that stands as a word of its own in a name.
_DEPTH_WORD = re.compile(r"(.*)(?<![^\W\d_])(depth)(?![^\W\d_])(.*)", re.IGNORECASE | re.DOTALL)


class Companion(NamedTuple):
    """A file that serves a scan if it is there.

    A `shared` one serves every scan in the folder. A `named` one is asked for by the scan or its material file.
    """

    name: str
    role: Role
    shared: bool = False
    named: bool = False


def camera_names(scan: PurePath) -> list[str]:
    """Where a depth image's camera is looked for, in order: files of its own, the folder's, then one folder up."""
    name = plain_name(scan)
    names = [f"{name}.json", *own_camera_names(name.name)]
    # `0001_depth.png` goes with `0001_camera.xml`.
    stems = [_with_word(name.stem, word) for word in ("camera", "intrinsics", "camera_info")]
    names += [stem + suffix for stem in stems for suffix in _CAMERA_SUFFIXES]
    return list(dict.fromkeys([*names, *_SHARED_CAMERAS, *(f"../{shared}" for shared in _SHARED_CAMERAS)]))


def own_camera_names(image: str) -> list[str]:
    """The camera files that bear a depth image's or a picture's own name."""
    stem = posixpath.splitext(image)[0]
    return [*(stem + suffix for suffix in _CAMERA_SUFFIXES), f"{stem}_metadata.csv"]


def picture_names(scan: PurePath) -> list[str]:
    """Where a depth image's picture is looked for, in order: beside it, then in a parallel folder."""
    name = plain_name(scan)
    stems = [_with_word(name.stem, word) for word in (*COLOUR_WORDS, *INFRARED_WORDS)]
    for folder in _PICTURE_FOLDERS:
        stems.append(f"../{folder}/{name.stem}")
        if _DEPTH_WORD.fullmatch(name.stem):
            stems.append(f"../{folder}/{_with_word(name.stem, folder.lower())}")
    beside_twin = [f"{name}_color.png", f"{name}_ir.png"]
    return beside_twin + [stem + suffix for stem in stems for suffix in (*PICTURE_SUFFIXES, ".PNG", ".JPG")]


def picture_name(scan: PurePath, word: str) -> str:
    """The usual name of a depth image's picture, with the word "color" or "ir"."""
    return f"{_with_word(plain_name(scan).stem, word)}.png"


def possible_companions(scan: Path, content: bytes | None = None, pictures: bool = True) -> list[Companion]:
    """Every file that could serve a scan, whether or not it is there. `content` saves reading a mesh to find them."""
    if suffix_of(scan) in DEPTH_SUFFIXES:
        return list(_of_depth_image(scan, pictures))
    reader = READERS.get(suffix_of(scan))
    if reader == "gltf" or (pictures and reader in ("obj", "ply", "vrml")):
        # Reading the scan will say what is wrong with a broken one.
        with suppress(OSError, ScanError):
            return list(_of_mesh(scan, unpacked(load(scan) if content is None else content), pictures))
    return []


def sidecar_files(
    scan: Path, content: bytes | None = None, pictures: bool = True, intrinsics: Path | None = None
) -> dict[str, Path]:
    """The companions that exist, by name. `intrinsics` takes the place of a depth image's camera files."""
    companions = possible_companions(scan, content, pictures)
    found = {each.name: scan.parent / each.name for each in companions if is_present(scan, each.name, each.named)}
    if intrinsics and suffix_of(scan) in DEPTH_SUFFIXES:
        # RealSense's metadata stays, since it also gives the size of a raw image.
        replaced = {name for name in camera_names(scan) if not name.endswith(".csv")}
        found = {name: file for name, file in found.items() if name not in replaced}
        found[own_camera_names(plain_name(scan).name)[0]] = intrinsics
    return found


def sidecars(path: Path | str) -> list[Path]:
    """The other files that reading a scan uses and that exist."""
    return list(sidecar_files(Path(path)).values())


def as_sidecars(scan: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Files that were handed over with a scan, as its sidecars. A lone camera file serves whatever its name."""
    cameras = [name for name in files if name.lower().endswith(_CAMERA_SUFFIXES)]
    if len(cameras) != 1 or cameras[0] in camera_names(PurePath(scan)):
        return dict(files)
    return {"intrinsics.json" if name == cameras[0] else name: content for name, content in files.items()}


def is_present(scan: Path, name: str, named: bool) -> bool:
    """Whether a companion is there. One that the scan `named` must be within its folder once links are followed."""
    if name.startswith("../") and not is_depth_folder(scan.absolute().parent):
        return False
    # These two work on text and never raise, which counts when a hundred names are tried for each scan.
    file = os.path.join(os.path.dirname(scan), name)  # noqa: PTH118, PTH120
    if not os.path.isfile(file):  # noqa: PTH113
        return False
    return not named or Path(file).resolve().is_relative_to(scan.parent.resolve())


def _with_word(stem: str, word: str) -> str:
    """A stem with another word in place of "depth", in the same case; or with that word added, if it has none."""
    if not (parts := _DEPTH_WORD.fullmatch(stem)):
        return f"{stem}_{word}"
    before, depth, after = parts.groups()
    if depth.isupper() or (depth.istitle() and word in ("rgb", "ir")):
        word = word.upper()
    elif depth.istitle():
        word = word.capitalize()
    return before + word + after


def _of_depth_image(scan: Path, pictures: bool) -> Iterator[Companion]:
    looks_up = is_depth_folder(scan.absolute().parent)
    for name in camera_names(scan):
        if looks_up or not name.startswith("../"):
            yield Companion(name, "camera", shared=name.removeprefix("../") in _SHARED_CAMERAS)
    for name in picture_names(scan) if pictures else ():
        if looks_up or not name.startswith("../"):
            yield Companion(name, "picture")
            if is_present(scan, name, named=False):
                yield from (Companion(camera, "camera") for camera in own_camera_names(name))


def _of_mesh(scan: Path, content: bytes, pictures: bool) -> Iterator[Companion]:
    def located(address: str, role: Role, folder: str = "") -> list[Companion]:
        names = references.names_to_try(address, folder)
        present = [name for name in names if is_present(scan, name, named=True)]
        return [Companion(name, role, named=True) for name in (present or names)[:1]]

    textures = []
    match READERS[suffix_of(scan)]:
        case "gltf":
            names = map(references.contained_name, references.gltf_files(content, "buffers"))
            yield from (Companion(name, "buffer", named=True) for name in names if name)
            textures = references.gltf_files(content, "images") if pictures else []
        case "ply":
            textures = references.ply_textures(content)
        case "vrml":
            textures = references.vrml_textures(content)
        case "obj":
            for address in references.material_files(content):
                for material in located(address, "material"):
                    yield material
                    for texture in _textures_of(scan, material.name):
                        yield from located(texture, "texture", posixpath.dirname(material.name))
    for address in textures:
        yield from located(address, "texture")


def _textures_of(scan: Path, material: str) -> list[str]:
    if not is_present(scan, material, named=True):
        return []
    return list(references.material_textures(load(scan.parent / material, limits.MATERIAL_BYTES)).values())
