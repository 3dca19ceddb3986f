"""glTF 2 and GLB, through trimesh, which gets only the geometry and no way to the disk or network."""

import base64
import json
import struct
from io import BytesIO
from typing import Any
from urllib.parse import unquote

import numpy as np
from trimesh.exchange.gltf import load_gltf
from trimesh.scene.transforms import SceneGraph

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import IncompleteScanError, ScanError, cut_short, damaged, library_errors
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.parsing.placement import PlacedMesh, assembled
from nasion.drivers.formats.parsing.polygons import checked
from nasion.drivers.formats.references import contained_name

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_PACKINGS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


def read(file: ReaderInput) -> Geometry:
    with library_errors("glTF"):
        document, binary = _chunks(file.content) if b"glTF".startswith(file.content[:4]) else (_json(file.content), b"")
        _check_readable(document)
        _keep_geometry(document)
        _check_counts(document)
        buffers = {}
        for number, buffer in enumerate(document.get("buffers", [])):
            buffers[str(number)], buffer["uri"] = _buffer(file, buffer, binary), str(number)
        loaded = load_gltf(BytesIO(json.dumps(document).encode()), resolver=buffers, skip_materials=True)
        points, triangles = assembled(_parts(loaded))
    return Geometry(points, triangles, likely_units="m")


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


def _keep_geometry(document: Any) -> None:
    """Leaves out all but positions and triangles, and refuses those that trimesh would drop or misread."""
    for key in "images", "textures", "materials", "animations", "skins", "cameras", "extensions":
        document.pop(key, None)
    for node in document.get("nodes", []):
        node.pop("camera", None)
    for mesh in document.get("meshes", []):
        primitives = [each for each in mesh["primitives"] if "POSITION" in each["attributes"]]
        mesh["primitives"] = [
            each for each in primitives if each.get("mode", _TRIANGLES) in (_POINTS, _TRIANGLES, _STRIP, _FAN)
        ]
        for primitive in mesh["primitives"]:
            position = primitive["attributes"]["POSITION"]
            primitive["attributes"] = {"POSITION": position}
            for key in "material", "extensions":
                primitive.pop(key, None)
            accessor = document["accessors"][position]
            if primitive.get("mode") == _FAN or "sparse" in accessor or accessor.get("normalized"):
                raise ScanError("it uses triangle fans, sparse or normalised points; export it as PLY or OBJ")


def _check_counts(document: Any) -> None:
    accessors, nodes = document.get("accessors", []), document.get("nodes", [])
    limits.NODES.check(len(nodes) + len(accessors))
    for accessor in accessors:
        limits.POINTS.check(accessor["count"] // (3 if accessor["type"] == "SCALAR" else 1))
    limits.UNPACKED_BYTES.check(sum(4 * accessor["count"] for accessor in accessors))
    limits.FILE_BYTES.check(sum(view["byteLength"] for view in document.get("bufferViews", [])))
    children = [child for node in nodes for child in node.get("children", [])]
    if len(set(children)) < len(children):
        raise damaged("a node has two parents")
    level, reached = set(range(len(nodes))) - set(children), 0
    for depth in range(len(nodes)):
        if not level:
            break
        limits.NESTING.check(depth)
        level, reached = {child for i in level for child in nodes[i].get("children", [])}, reached + len(level)
    if reached < len(nodes):
        raise damaged("a node holds itself")


def _buffer(file: ReaderInput, buffer: Any, binary: bytes | memoryview) -> bytes | memoryview:
    data: bytes | memoryview | None
    if (address := buffer.get("uri")) is None:
        data = binary
    elif address.startswith("data:"):
        data = base64.b64decode(address.partition(",")[2])
    elif (name := contained_name(unquote(address))) is None:
        raise ScanError(f"its geometry is at {address[:80]!r}, outside its folder; export it as GLB")
    elif (data := file.companion(name)) is None:
        raise IncompleteScanError(f"its geometry is in {name[:80]!r}, which is not beside it; copy that too")
    if len(data) < buffer["byteLength"]:
        raise cut_short(f"a buffer holds {len(data):,} of {buffer['byteLength']:,} bytes")
    return data


def _parts(loaded: Any) -> list[PlacedMesh]:
    graph = SceneGraph(loaded["base_frame"])
    for edge in loaded["graph"]:
        graph.update(**edge)
    parts = []
    for node in graph.nodes_geometry:
        transform, name = graph[node]
        shape = loaded["geometry"][name]
        points = np.asarray(shape["vertices"], np.float64).reshape(-1, 3)
        triangles = checked(np.reshape(shape.get("faces", ()), (-1, 3)), len(points))
        if len(triangles) > 10 and not (triangles[-10:].any() and points[-30:].any()):
            raise cut_short("its buffer ends in zero bytes")
        parts.append(PlacedMesh(points, triangles, transform))
    return parts
