"""The one rule for the files that go with a scan: camera files, pictures, materials, textures and buffers.

A companion's name is its path from the scan's folder. A depth image's companions go by convention, and may lie one
folder up or in a parallel folder. A mesh names its own, which must lie in or below its folder. Cheap to import.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from nasion.drivers.formats import references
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
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

Role = Literal["camera", "picture", "material", "texture", "buffer"]

_CAMERA_SUFFIXES = (".json", ".yaml", ".yml", ".xml")
_SHARED_CAMERA_STEMS = (
    "intrinsics",
    "intrinsic",
    "camera_intrinsic",
    "camera_intrinsics",
    "depth_intrinsics",
    "camera_info",
    "depth_camera_info",
    "camera",
    "calibration",
    "calib",
)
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
    stems = _spellings(name.stem, ["camera", "intrinsics", "camera_info"])
    names += [stem + suffix for stem in stems for suffix in _CAMERA_SUFFIXES]
    return list(dict.fromkeys([*names, *_SHARED_CAMERAS, *(f"../{shared}" for shared in _SHARED_CAMERAS)]))


def own_camera_names(image: str) -> list[str]:
    """The camera files that bear a depth image's or a picture's own name."""
    stem = posixpath.splitext(image)[0]
    return [*(stem + suffix for suffix in _CAMERA_SUFFIXES), f"{stem}_metadata.csv"]


def picture_names(scan: PurePath) -> list[str]:
    """Where a depth image's picture is looked for, in order: beside it, then in a parallel folder."""
    name = plain_name(scan)
    stems = _spellings(name.stem, [*COLOUR_WORDS, *INFRARED_WORDS])
    for folder in _PICTURE_FOLDERS:
        stems.append(f"../{folder}/{name.stem}")
        if _DEPTH_WORD.fullmatch(name.stem):
            stems.append(f"../{folder}/{_spellings(name.stem, [folder.lower()])[0]}")
    # `write_scan` uses the scan's full name where another scan has the same stem.
    by_full_name = [f"{name}_color.png", f"{name}_ir.png"]
    return by_full_name + [stem + suffix for stem in stems for suffix in (*PICTURE_SUFFIXES, ".PNG", ".JPG")]


def picture_name(scan: PurePath, word: str) -> str:
    """The usual name of a depth image's picture, with the word "color" or "ir"."""
    return f"{_spellings(plain_name(scan).stem, [word])[0]}.png"


def possible_companions(scan: Path, content: bytes | None = None, pictures: bool = True) -> list[Companion]:
    """Every file that could serve a scan, whether or not it is there. `content` saves reading a mesh to find them."""
    if suffix_of(scan) in DEPTH_SUFFIXES:
        return list(_of_depth_image(scan, pictures))
    reader = READERS.get(suffix_of(scan))
    if reader == "gltf" or (pictures and reader in ("obj", "ply", "vrml")):
        # Reading the scan will say what is wrong with a broken one.
        with suppress(OSError, NasionError):
            return list(_of_mesh(scan, unpacked(load(scan) if content is None else content), pictures))
    return []


def sidecar_files(
    scan: Path, content: bytes | None = None, pictures: bool = True, intrinsics: Path | None = None
) -> dict[str, Path]:
    """The companions that exist, by name. `intrinsics` takes the place of a depth image's camera files."""
    files = CompanionFiles(scan)
    companions = possible_companions(scan, content, pictures)
    found = {each.name: scan.parent / each.name for each in companions if each.name in files}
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


class CompanionFiles:
    """The files on disk that a scan is allowed to use, by companion name."""

    def __init__(self, scan: Path) -> None:
        self._scan = scan
        self._prefix = f"{scan.parent}/"
        self._is_depth_image = suffix_of(scan) in DEPTH_SUFFIXES
        self._looks_up = self._is_depth_image and is_depth_folder(scan.absolute().parent)

    def allows(self, name: str) -> bool:
        """Whether a companion may have this path. Only a depth image in a `depth` folder has any outside its folder."""
        return self._looks_up or not name.startswith("../")

    def __contains__(self, name: str) -> bool:
        # A hundred names are tried for each depth image, and `access` is the quickest way to rule one out.
        if not (self.allows(name) and os.access(self._prefix + name, os.F_OK)):
            return False
        # A mesh chooses its companions' names, so even a link must not lead out of its folder.
        file = self._scan.parent / name
        return file.is_file() and (self._is_depth_image or file.resolve().is_relative_to(self._scan.parent.resolve()))

    def __getitem__(self, name: str) -> bytes:
        with file_errors(f"{name!r} cannot be opened"):
            return load(self._scan.parent / name)


def _spellings(stem: str, words: Iterable[str]) -> list[str]:
    """A stem with each word in place of "depth": in the case of "depth", in lower case, and `IR` or `RGB`."""
    parts = _DEPTH_WORD.fullmatch(stem)
    before, depth, after = parts.groups() if parts else (f"{stem}_", "", "")
    spelled = []
    for word in words:
        same_case = word.upper() if depth.isupper() else word.capitalize() if depth.istitle() else word
        spelled += [same_case, word, word.upper() if word in ("ir", "rgb") else word]
    return [before + word + after for word in dict.fromkeys(spelled)]


def _of_depth_image(scan: Path, pictures: bool) -> Iterator[Companion]:
    files = CompanionFiles(scan)
    for name in filter(files.allows, camera_names(scan)):
        yield Companion(name, "camera", shared=name.removeprefix("../") in _SHARED_CAMERAS)
    for name in filter(files.allows, picture_names(scan) if pictures else ()):
        yield Companion(name, "picture")
        if name in files:
            yield from (Companion(camera, "camera") for camera in own_camera_names(name))


def _of_mesh(scan: Path, content: bytes, pictures: bool) -> Iterator[Companion]:
    files = CompanionFiles(scan)

    def located(address: str, role: Role, folder: str = "") -> list[Companion]:
        names = references.names_to_try(address, folder)
        present = [name for name in names if name in files]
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
                    for texture in _textures_of(material.name, files):
                        yield from located(texture, "texture", posixpath.dirname(material.name))
    for address in textures:
        yield from located(address, "texture")


def _textures_of(material: str, files: CompanionFiles) -> list[str]:
    if material not in files:
        return []
    return list(references.material_textures(files[material][: limits.MATERIAL_BYTES.most]).values())
