"""The other files that a mesh file names: materials, textures and buffers. Cheap to import."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import unquote

# No scanner writes more materials or textures than this.
MOST_FILES = 64
_LONGEST_NAME = 1024
# The options that may stand before a file's name in an MTL file, such as `-s 1 1 1` and `-clamp on`.
_MAP_OPTIONS = re.compile(rb"(?:-[a-z]+(?:[ \t]+(?:on|off|[-+]?[\d.]+|[rgbmlz])(?=[ \t])){1,3}[ \t]+)*")
_VRML_TEXTURE = re.compile(rb'Texture2?\s*\{[^{}"]{0,200}?(?:filename|url)[\s\[]*"([^"]{1,1024})"')


def contained_name(address: str) -> str | None:
    """The path from the scan's folder that an address gives, or None if the address leads out of that folder."""
    path = PurePosixPath(address.replace("\\", "/"))
    leaves = ":" in address or path.is_absolute() or ".." in path.parts
    return None if leaves or "\0" in address or not path.name or len(address) > _LONGEST_NAME else str(path)


def names_to_try(address: str, folder: str = "") -> list[str]:
    """Where a material or texture is looked for: at its address from `folder`, then by its bare name beside the scan.

    The second serves exporters that write the full path on their own computer.
    """
    bare = address.replace("\\", "/").rpartition("/")[2]
    inside = contained_name(address) and contained_name(str(PurePosixPath(folder, address)))
    return list(dict.fromkeys(filter(None, [inside, contained_name(bare)])))


def as_name(written: bytes) -> str:
    """A file's name as a text format gives it. A name that is not UTF-8 keeps its bytes, as Python's paths do."""
    return written.strip().strip(b'"').decode(errors="surrogateescape")


def statements(text: bytes, keyword: bytes) -> Iterator[tuple[int, bytes]]:
    """The position and the rest of each line that starts with a keyword."""
    pattern = re.compile(rb"[ \t]+([^\r\n]{0,%d})" % _LONGEST_NAME)
    position = text.find(keyword)
    while position >= 0:
        starts_line = text[max(position - 16, 0) : position].rstrip(b" \t")[-1:] in b"\r\n"
        if starts_line and (rest := pattern.match(text, position + len(keyword))):
            yield position, rest[1].strip()
        position = text.find(keyword, position + 1)


def material_files(obj: bytes) -> list[str]:
    """The addresses of an OBJ file's MTL files. A name may hold spaces, so names are parted after each `.mtl`."""
    lines = (line for _, line in statements(obj, b"mtllib"))
    addresses = (as_name(name) for line in lines for name in re.split(rb"(?i)(?<=\.mtl)\s+", line))
    return list(dict.fromkeys(addresses))[:MOST_FILES]


def material_textures(mtl: bytes) -> dict[bytes, str]:
    """The address of each material's colour texture in an MTL file, by the material's name."""
    textures: dict[bytes, str] = {}
    material = b""
    for line in mtl.splitlines():
        keyword, rest = [*line.removeprefix(b"\xef\xbb\xbf").split(None, 1), b"", b""][:2]
        if keyword.lower() == b"newmtl":
            material = rest.strip()
        elif keyword.lower() == b"map_kd" and len(textures) < MOST_FILES:
            textures[material] = as_name(_MAP_OPTIONS.sub(b"", rest[:_LONGEST_NAME], count=1))
    return textures


def ply_textures(content: bytes) -> list[str]:
    """The addresses in a PLY header's `comment TextureFile` lines, which MeshLab writes."""
    header = content[: max(content.find(b"end_header", 0, 2**20), 0)]
    return [as_name(name) for name in re.findall(rb"(?i)comment[ \t]+TextureFile[ \t]+([^\r\n]+)", header)][:MOST_FILES]


def vrml_textures(text: bytes) -> list[str]:
    """The addresses in a VRML file's `Texture2` and `ImageTexture` nodes."""
    return list(dict.fromkeys(map(as_name, _VRML_TEXTURE.findall(text))))[:MOST_FILES]


def gltf_files(content: bytes, kind: str) -> list[str]:
    """The addresses of a glTF or GLB file's "buffers" or "images", apart from those that it holds itself."""
    if content.startswith(b"glTF"):
        content = content[20 : 20 + int.from_bytes(content[12:16], "little")]
    # Reading the scan will say what is wrong with a broken one.
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        addresses = (entry.get("uri", "data:") for entry in json.loads(content)[kind])
        return [unquote(address) for address in addresses if not address.startswith("data:")]
    return []
