"""glTF 2 and GLB, through trimesh, which is given no way to the disk or network."""

import base64
import json
import struct
from dataclasses import replace
from io import BytesIO
from typing import Any
from urllib.parse import unquote

import numpy as np
from trimesh.exchange.gltf import load_gltf

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.colours import as_colours, texture_image, texture_of
from nasion.drivers.formats.errors import (
    IncompleteScanError,
    ScanError,
    cut_short,
    damaged,
    library_errors,
    moved_texture,
)
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.parsing.placement import PlacedMesh, assembled
from nasion.drivers.formats.references import MOST_FILES, contained_name
from nasion.drivers.formats.trimesh_scene import placed_meshes

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_PACKINGS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


def read(file: ReaderInput) -> Geometry:
    with library_errors("glTF"):
        document, binary = _chunks(file.content) if b"glTF".startswith(file.content[:4]) else (_json(file.content), b"")
        _check_readable(document)
        textures = _simplify(document, file)
        _check_counts(document)
        buffers = {}
        for number, buffer in enumerate(document.get("buffers", [])):
            buffers[str(number)] = _buffer(file, buffer, binary)
            buffer["uri"] = str(number)
        loaded = load_gltf(BytesIO(json.dumps(document).encode()), resolver=buffers, skip_materials=True)
        images = {number: _image(file, document, buffers, image) for number, image in textures.items()}
        return replace(assembled(_parts(loaded, images)), likely_units="m")


def _json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        if error.pos >= len(error.doc) - 8 or error.msg.startswith("Unterminated"):
            raise cut_short("its JSON has no end") from error
        raise


def _chunks(content: bytes) -> tuple[Any, memoryview]:
    if len(content) < 20 or len(content) < struct.unpack_from("<I", content, 8)[0]:
        raise cut_short("it is smaller than its header says")
    json_end = 20 + struct.unpack_from("<I", content, 12)[0]
    return json.loads(content[20:json_end]), memoryview(content)[json_end + 8 :]


def _check_readable(document: Any) -> None:
    if not str(document["asset"].get("version", "2")).startswith("2"):
        raise ScanError("it is not glTF version 2; export it as glTF 2, PLY or OBJ")
    if packings := _PACKINGS.intersection(document.get("extensionsRequired", [])):
        raise ScanError(f"its geometry is packed with {packings.pop()}; export it without compression")


def _simplify(document: Any, file: ReaderInput) -> dict[str, Any]:
    """Leaves out what a scan does not need, and refuses geometry that trimesh would drop or misread.

    Texture coordinates become custom attributes, which trimesh passes through. Returns each such attribute's image.
    """
    textures: dict[str, Any] = {}
    for node in document.get("nodes", []):
        node.pop("camera", None)
    for mesh in document.get("meshes", []):
        primitives = [each for each in mesh["primitives"] if "POSITION" in each["attributes"]]
        mesh["primitives"] = [
            each for each in primitives if each.get("mode", _TRIANGLES) in (_POINTS, _TRIANGLES, _STRIP, _FAN)
        ]
        for primitive in mesh["primitives"]:
            position = primitive["attributes"]["POSITION"]
            kept = {"POSITION": position}
            if file.pictures and "COLOR_0" in primitive["attributes"]:
                kept["COLOR_0"] = primitive["attributes"]["COLOR_0"]
            if file.pictures and "material" in primitive and len(textures) < MOST_FILES:
                with file.optional("its texture"), library_errors("a material"):
                    kept |= _texture_attribute(document, primitive, textures)
            primitive["attributes"] = kept
            for key in "material", "extensions":
                primitive.pop(key, None)
            accessor = document["accessors"][position]
            if primitive.get("mode") == _FAN or "sparse" in accessor or accessor.get("normalized"):
                raise ScanError("it uses triangle fans, sparse or normalised points; export it as PLY or OBJ")
    for key in "images", "textures", "materials", "animations", "skins", "cameras", "extensions":
        document.pop(key, None)
    return textures


def _texture_attribute(document: Any, primitive: Any, textures: dict[str, Any]) -> dict[str, int]:
    """A primitive's texture coordinates under a name that tells their image, which is added to `textures`."""
    material = document["materials"][primitive["material"]]
    older_form = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {}).get("diffuseTexture")
    use = material.get("pbrMetallicRoughness", {}).get("baseColorTexture") or older_form
    if not (use := use or material.get("emissiveTexture")):
        return {}
    moved = use.get("extensions", {}).get("KHR_texture_transform", {})
    if moved.get("rotation") or any(moved.get("offset", ())) or set(moved.get("scale", [1])) != {1}:
        raise moved_texture()
    texture = document["textures"][use["index"]]
    source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
    accessor = primitive["attributes"][f"TEXCOORD_{use.get('texCoord', 0)}"]
    textures[f"_IMAGE_{source}"] = document["images"][source]
    return {f"_IMAGE_{source}": accessor}


def _image(file: ReaderInput, document: Any, buffers: dict[str, Any], image: Any) -> bytes | None:
    with file.optional("its texture"), library_errors("a picture"):
        if "bufferView" in image:
            view = document["bufferViews"][image["bufferView"]]
            start = view.get("byteOffset", 0)
            return texture_image(file, bytes(buffers[str(view["buffer"])][start : start + view["byteLength"]]))
        address = image["uri"]
        is_inline = address.startswith("data:")
        return texture_image(file, base64.b64decode(address.partition(",")[2]) if is_inline else unquote(address))
    return None


def _check_counts(document: Any) -> None:
    accessors = document.get("accessors", [])
    nodes = document.get("nodes", [])
    limits.NODES.check(len(nodes) + len(accessors))
    for accessor in accessors:
        limits.POINTS.check(accessor["count"] // (3 if accessor["type"] == "SCALAR" else 1))
    limits.UNPACKED_BYTES.check(sum(4 * accessor["count"] for accessor in accessors))
    limits.FILE_BYTES.check(sum(view["byteLength"] for view in document.get("bufferViews", [])))
    children = [child for node in nodes for child in node.get("children", [])]
    if len(set(children)) < len(children):
        raise damaged("a node has two parents")
    level = set(range(len(nodes))) - set(children)
    reached = 0
    for depth in range(len(nodes)):
        if not level:
            break
        limits.NESTING.check(depth)
        reached += len(level)
        level = {child for i in level for child in nodes[i].get("children", [])}
    if reached < len(nodes):
        raise damaged("a node holds itself")


def _buffer(file: ReaderInput, buffer: Any, binary: bytes | memoryview) -> bytes | memoryview:
    data: bytes | memoryview
    if (address := buffer.get("uri")) is None:
        data = binary
    elif address.startswith("data:"):
        data = base64.b64decode(address.partition(",")[2])
    elif (name := contained_name(unquote(address))) is None:
        raise ScanError(f"its geometry is at {address[:80]!r}, outside its folder; export it as GLB")
    elif name not in file.companions:
        raise IncompleteScanError(f"its geometry is in {name[:80]!r}, which is not beside it; copy that too")
    else:
        data = file.companions[name]
    if len(data) < buffer["byteLength"]:
        raise cut_short(f"a buffer holds {len(data):,} of {buffer['byteLength']:,} bytes")
    return data


def _parts(loaded: Any, images: dict[str, bytes | None]) -> list[PlacedMesh]:
    parts = []
    for part, shape in placed_meshes(loaded):
        if len(part.triangles) > 10 and not (part.triangles[-10:].any() and part.points[-30:].any()):
            raise cut_short("its buffer ends in zero bytes")
        colours = np.asarray(shape.get("vertex_colors", ()))
        if colours.shape in ((len(part.points), 3), (len(part.points), 4)):
            part = part._replace(colours=as_colours(colours[:, :3]))
        for name, values in shape.get("vertex_attributes", {}).items():
            if name in images and values.shape[1:] == (2,):
                # glTF counts from an image's top, and may write 1 as the largest value of a whole-number type.
                one = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
                coordinates = values / (one, -one) + (0, 1)
                part = part._replace(texture=texture_of([images[name]], coordinates, part.triangles))
        parts.append(part)
    return parts
