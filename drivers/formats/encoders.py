"""Scans as the bytes of each format that nasion writes."""

from io import BytesIO
from typing import Any

import numpy as np

from nasion.drivers.formats.errors import ScanError, library_errors
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Scan, Texture
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.images import opened_image
from nasion.pipeline.views import vertex_colours

_VIVID_START = """#VRML V1.0 ascii
# VIVID-S
# Written by nasion in the layout of a Vivid export
Separator {
  Transform { translation 0 0 0 scaleFactor 0.5 0.5 0.5 }
  Group { Group { Separator {
"""


def mesh_files(name: str, scan: Scan, format: str, axes: Floats) -> dict[str, bytes]:
    """A scan in a mesh format, with any companions, by file name. A depth image's points are multiplied by `axes`."""
    if isinstance(scan, RangeImage):
        points: Floats = scan.points() * axes
        polygons = scan.quads() if format == "vivid" else scan.triangles()
    else:
        points = scan.points
        polygons = scan.triangles
    match format:
        case "vivid":
            return {name: _vivid(points, polygons, scan)}
        case "vrml2":
            return {name: _vrml2(points, polygons, scan)}
        case "obj":
            return _obj_files(name, points, polygons, scan)
        case "ply":
            return {name: ply_bytes(points, polygons, vertex_colours(scan))}
        case "stl":
            return {name: _stl(points, polygons)}
    return {name: _lines("%.3f %.3f %.3f\n", points).encode()}


def ply_bytes(points: Floats, triangles: Ints, colours: Ints | None = None, **vertex_properties: Any) -> bytes:
    """A binary PLY file in millimetres. `colours` are (n, 3), and each further property (n,) uint8."""
    columns = {} if colours is None else dict(zip(("red", "green", "blue"), colours.T, strict=True))
    columns |= vertex_properties
    vertices = np.empty(len(points), [("position", "<f4", 3), *((name, "u1") for name in columns)])
    vertices["position"] = points
    for name, values in columns.items():
        vertices[name] = values
    faces = np.empty(len(triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"] = 3
    faces["corners"] = triangles
    header = [
        "ply\nformat binary_little_endian 1.0\ncomment units: mm",
        f"element vertex {len(points)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {name}" for name in columns),
        f"element face {len(triangles)}\nproperty list uchar int vertex_indices\nend_header\n",
    ]
    return "\n".join(header).encode() + vertices.tobytes() + faces.tobytes()


def png_bytes(pixels: Ints) -> bytes:
    """A PNG file of 8-bit colour, or of 8-bit or 16-bit grey."""
    from PIL import Image

    file = BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=3)
    return file.getvalue()


def npy_bytes(array: Floats) -> bytes:
    file = BytesIO()
    np.save(file, array)
    return file.getvalue()


def _lines(pattern: str, rows: Any) -> str:
    return (pattern * len(rows)) % tuple(rows.ravel().tolist())


def _picture_as_texture(scan: Scan) -> tuple[Ints, Floats] | None:
    """A depth image's picture as 8-bit colour, and each point's texture coordinates in it."""
    if not (isinstance(scan, RangeImage) and scan.picture):
        return None
    from nasion.pipeline.views.colouring import as_colour, places_in_picture

    return as_colour(scan.picture.pixels), places_in_picture(scan, scan.picture).clip(0, 1)


def _vrml_image(pixels: Ints) -> str:
    """A picture as VRML's `image` field holds it: a number for each pixel, bottom row first."""
    rows, columns = pixels.shape[:2]
    return f"image {columns} {rows} 3\n" + _lines("0x%06X " * columns + "\n", pixels[::-1] @ [1 << 16, 1 << 8, 1])


def _vrml_corners(polygons: Ints) -> str:
    return _lines("%d, " * polygons.shape[1] + "-1,\n", polygons)


def _vrml_list(rows: Floats, number: str) -> str:
    return "[\n" + _lines(" ".join([number] * rows.shape[1]) + ",\n", rows) + "    ]"


def _vivid(points: Floats, polygons: Ints, scan: Scan) -> bytes:
    corners = _vrml_corners(polygons)
    nodes = [f"Coordinate3 {{ point {_vrml_list(points, '%.2f')} }}"]
    fields = f"coordIndex [\n{corners}    ]"
    if corners and (texture := _picture_as_texture(scan)):
        nodes.append(f"Texture2 {{ {_vrml_image(texture[0])} }}")
        nodes.append(f"TextureCoordinate2 {{ point {_vrml_list(texture[1], '%.5f')} }}")
        fields += f" textureCoordIndex [\n{corners}    ]"
    elif (colours := vertex_colours(scan)) is not None:
        nodes.append(f"Material {{ diffuseColor {_vrml_list(colours / 255, '%.3f')} }}")
        nodes.append("MaterialBinding { value PER_VERTEX_INDEXED }")
        fields += f" materialIndex [\n{corners}    ]"
    nodes.append(f"IndexedFaceSet {{ {fields} }}" if corners else "PointSet { }")
    return (_VIVID_START + "".join(f"    {node}\n" for node in nodes) + "  } } }\n}\n").encode()


def _vrml2(points: Floats, polygons: Ints, scan: Scan) -> bytes:
    fields = [f"coord Coordinate {{ point {_vrml_list(points, '%.2f')} }}"]
    appearance = ""
    if len(polygons):
        fields.append(f"coordIndex [\n{_vrml_corners(polygons)}  ]")
    if len(polygons) and (texture := _picture_as_texture(scan)):
        appearance = f"appearance Appearance {{ texture PixelTexture {{ {_vrml_image(texture[0])} }} }} "
        fields.append(f"texCoord TextureCoordinate {{ point {_vrml_list(texture[1], '%.5f')} }}")
    elif (colours := vertex_colours(scan)) is not None:
        fields.append(f"color Color {{ color {_vrml_list(colours / 255, '%.3f')} }}")
    kind = "IndexedFaceSet" if len(polygons) else "PointSet"
    body = "".join(f"  {field}\n" for field in fields)
    return f"#VRML V2.0 utf8\n# units: mm\nShape {{ {appearance}geometry {kind} {{\n{body}}} }}\n".encode()


def _obj_files(name: str, points: Floats, triangles: Ints, scan: Scan) -> dict[str, bytes]:
    header = f"# units: mm\n# Vertices: {len(points)}\n# Faces: {len(triangles)}\n"
    texture = scan.texture if isinstance(scan, Mesh) else None
    if len(triangles) and (picture := _picture_as_texture(scan)):
        texture = Texture((png_bytes(picture[0]),), picture[1], triangles, np.zeros(len(triangles), np.int32))
    if texture is None:
        colours = vertex_colours(scan)
        rows = points if colours is None else np.column_stack([points, colours / 255])
        vertices = _lines("v" + " %.3f" * rows.shape[1] + "\n", rows)
        return {name: (header + vertices + _lines("f %d %d %d\n", triangles + 1)).encode()}
    files = {}
    materials = "newmtl plain\n"
    text = [header, f"mtllib {name}.mtl\n", _lines("v %.3f %.3f %.3f\n", points)]
    text.append(_lines("vt %.6f %.6f\n", texture.coordinates))
    text.append("usemtl plain\n" + _lines("f %d %d %d\n", triangles[texture.image_numbers < 0] + 1))
    for number, image in enumerate(texture.images):
        is_jpeg = image.startswith(b"\xff\xd8")
        image_name = f"{name}_{number}.{'jpg' if is_jpeg else 'png'}"
        files[image_name] = image if is_jpeg or image.startswith(b"\x89PNG") else _as_png(image)
        materials += f"newmtl texture_{number}\nKd 1 1 1\nmap_Kd {image_name}\n"
        corners = np.stack([triangles, texture.corners], axis=2)[texture.image_numbers == number] + 1
        text.append(f"usemtl texture_{number}\n" + _lines("f %d/%d %d/%d %d/%d\n", corners))
    files[f"{name}.mtl"] = materials.encode(errors="surrogateescape")
    return files | {name: "".join(text).encode(errors="surrogateescape")}


def _as_png(content: bytes) -> bytes:
    with library_errors("a texture"), opened_image(content) as image:
        return png_bytes(np.asarray(image.convert("RGB")))


def _stl(points: Floats, triangles: Ints) -> bytes:
    from nasion.drivers.formats.stl import FACET

    if not len(triangles):
        raise ScanError("STL cannot hold points without triangles; write PLY or XYZ")
    facets = np.zeros(len(triangles), FACET)
    facets["corners"] = points[triangles].reshape(-1, 9)
    return b"units: mm".ljust(80) + len(facets).to_bytes(4, "little") + facets.tobytes()
