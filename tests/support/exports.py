"""Scans as other programs write them, for tests and benchmarks. None of it uses nasion's own writers."""

import base64
import gzip
import json
import struct
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

PLY_ENCODINGS = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}


def lines(pattern, rows):
    return (pattern * len(rows)) % tuple(np.ravel(rows).tolist())


def vrml1(points, polygons, number="%.7g"):
    return (
        "#VRML V1.0 ascii\nSeparator {\n ShapeHints { vertexOrdering COUNTERCLOCKWISE faceType CONVEX }\n"
        f" Coordinate3 {{ point [\n{lines(f'{number} {number} {number},' + chr(10), points)}] }}\n"
        f" IndexedFaceSet {{ coordIndex [\n{lines('%d, ' * polygons.shape[1] + '-1,' + chr(10), polygons)}] }}\n}}\n"
    ).encode()


def vrml2(points, polygons, number="%.7g", coloured=True):
    colours = lines("%.3f %.3f %.3f,\n", np.abs(np.sin(points)) if coloured else [])
    text = (
        "#VRML V2.0 utf8\nTransform { children [ Shape {\n appearance Appearance { material Material { } }\n"
        " geometry IndexedFaceSet {\n  solid FALSE\n  coord Coordinate { point [ "
        + lines(f"{number} {number} {number},\n", points)
        + "] }\n"
        + (f"  color Color {{ color [ {colours}] }}\n" if coloured else "")
        + "  coordIndex [ "
        + lines("%d, " * polygons.shape[1] + "-1,\n", polygons)
        + "] } } ] }\n"
    )
    return text.replace("\n", "\r\n").encode()


def obj(points, polygons, number="%.7g"):
    faces = lines("f" + " %d" * polygons.shape[1] + "\n", polygons + 1)
    return ("mtllib absent.mtl\n" + lines(f"v {number} {number} {number}\n", points) + faces).encode()


def off(points, polygons, number="%.7g"):
    faces = lines(str(polygons.shape[1]) + " %d" * polygons.shape[1] + "\n", polygons)
    return (f"OFF\n{len(points)} {len(polygons)} 0\n" + lines(f"{number} {number} {number}\n", points) + faces).encode()


def ply(points, polygons, order="", number="%.7g"):
    header = (
        f"ply\nformat {PLY_ENCODINGS[order]} 1.0\nelement vertex {len(points)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(polygons)}\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    if not order:
        return header + off(points, polygons, number).split(b"\n", 2)[2]
    faces = np.empty(len(polygons), [("count", "u1"), ("corners", order + "i4", polygons.shape[1])])
    faces["count"], faces["corners"] = polygons.shape[1], polygons
    return header + points.astype(order + "f4").tobytes() + faces.tobytes()


def stl(points, triangles):
    facets = np.zeros(len(triangles), "3<f4, 9<f4, <u2")
    facets["f1"] = points[triangles].reshape(-1, 9)
    return b"solid, though binary".ljust(80) + struct.pack("<I", len(facets)) + facets.tobytes()


def text_stl(points, triangles, number="%.7g"):
    facet = "facet normal 0 0 1\n outer loop\n" + f"  vertex {number} {number} {number}\n" * 3 + " endloop\nendfacet\n"
    return f"solid scan\n{lines(facet, points[triangles])}endsolid scan\n".encode()


def gltf_parts(points, triangles):
    positions, corners = points.astype("<f4").tobytes(), triangles.astype("<u4").tobytes()
    document = {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(points), "type": "VEC3"},
            {"bufferView": 1, "componentType": 5125, "count": triangles.size, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": len(positions)},
            {"buffer": 0, "byteOffset": len(positions), "byteLength": len(corners)},
        ],
        "buffers": [{"byteLength": len(positions + corners)}],
    }
    return document, positions + corners


def glb(points, triangles, **changes):
    document, binary = gltf_parts(points, triangles)
    return _glb_of(document | changes, binary)


def _glb_of(document, binary):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def pcd(points, encoding):
    from pypcd4 import Encoding, PointCloud

    stream = BytesIO()
    PointCloud.from_xyz_points(points.astype(np.float32)).save(stream, Encoding(encoding))
    return stream.getvalue()


def xyz(points, number="%.7g"):
    return lines(f"{number} {number} {number}\n", points).encode()


def npy(array):
    stream = BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def picture(pixels, format):
    from PIL import Image

    stream = BytesIO()
    Image.fromarray(pixels).save(stream, format)
    return stream.getvalue()


def frgc(grid):
    """`grid` is (rows, columns, 3), NaN where nothing was measured."""
    flags = lines("%d ", ~np.isnan(grid[..., 2].ravel()))
    planes = [lines("%f ", np.nan_to_num(grid[..., axis].ravel(), nan=-999999)) for axis in range(3)]
    header = [f"{grid.shape[0]} rows", f"{grid.shape[1]} columns", "pixels (flag X Y Z):"]
    return "\r\n".join([*header, flags, *planes, ""]).encode()


def bosphorus(grid):
    planes = np.nan_to_num(np.concatenate([grid, np.full((*grid.shape[:2], 2), 0.5)], axis=2)[::-1], nan=-1e9)
    header = struct.pack("<HHdH5sI", *grid.shape[:2], -1e9, 5, b"a.png", planes.size)
    return header + planes.transpose(2, 0, 1).astype("<f8").tobytes()


def exr(channels):
    import OpenEXR

    stream = BytesIO()
    OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}, channels).write(stream)
    return stream.getvalue()


def three_mf(points, triangles, unit="millimeter"):
    vertices = lines('<vertex x="%.7g" y="%.7g" z="%.7g"/>', points)
    faces = lines('<triangle v1="%d" v2="%d" v3="%d"/>', triangles)
    model = (
        f'<model unit="{unit}" xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02"><resources>'
        f'<object id="1" type="model"><mesh><vertices>{vertices}</vertices><triangles>{faces}</triangles></mesh>'
        '</object></resources><build><item objectid="1"/></build></model>'
    )
    stream = BytesIO()
    with ZipFile(stream, "w", ZIP_DEFLATED) as archive, archive.open("3D/3dmodel.model", "w") as member:
        member.write(model.encode())
    return stream.getvalue()


def camera_files(camera, columns, rows, distortion):
    """One camera as each program saves it, by the name that it has beside a depth image `a.*`."""
    fx, fy, cx, cy = map(float, camera.as_array())
    matrix = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    count = len(distortion)
    return {
        "camera_info.yaml": (
            f"image_width: {columns}\nimage_height: {rows}\ncamera_name: depth\n"
            f"camera_matrix:\n  rows: 3\n  cols: 3\n  data: {matrix}\ndistortion_model: plumb_bob\n"
            f"distortion_coefficients:\n  rows: 1\n  cols: {count}\n  data: {distortion}\n"
        ),
        "a.yaml": (
            f"header:\n  frame_id: depth\nheight: {rows}\nwidth: {columns}\ndistortion_model: plumb_bob\nd:\n"
            + lines("- %r\n", distortion)
            + "k:\n"
            + lines("- %r\n", matrix)
            + "binning_x: 0\nroi:\n  height: 0\n  width: 0\n  do_rectify: false\n---\n"
        ),
        "a_camera.yml": (
            f"%YAML:1.0\n---\ncameraMatrix: !!opencv-matrix\n   rows: 3\n   cols: 3\n   dt: d\n   data: {matrix}\n"
            f"distCoeffs: !!opencv-matrix\n   rows: {count}\n   cols: 1\n   dt: d\n   data: {distortion}\n"
        ),
        "a_camera.xml": (
            '<?xml version="1.0"?>\n<opencv_storage>\n<camera_matrix type_id="opencv-matrix">'
            f"<rows>3</rows><cols>3</cols><dt>d</dt><data>\n{lines('%.16e ', matrix)}</data></camera_matrix>\n"
            f'<distortion_coefficients type_id="opencv-matrix"><rows>{count}</rows><cols>1</cols><dt>d</dt>'
            f"<data>{lines('%r ', distortion)}</data></distortion_coefficients>\n</opencv_storage>\n"
        ),
        "intrinsics.json": json.dumps(
            {"fx": fx, "fy": fy, "ppx": cx, "ppy": cy, "model": "distortion.brown_conrady", "coeffs": distortion}
        ),
        "a.json": json.dumps(
            {"fx": fx, "fy": fy, "cx": cx, "cy": cy}
            | dict(zip(["k1", "k2", "p1", "p2", "k3"], distortion, strict=True))
        ),
    }


def _vrml_image(pixels, alpha=False):
    values = pixels[::-1].reshape(-1, 3)
    words = lines("0x%02X%02X%02X" + "FF" * alpha + "\n", values)
    return f"image {pixels.shape[1]} {pixels.shape[0]} {3 + alpha}\n{words}"


def _vrml_indices(polygons):
    return "[\n" + lines("%d, " * polygons.shape[1] + "-1,\n", polygons) + "]"


def textured_vrml1(points, polygons, places, pixels, inline=True):
    """The texture coordinates are in reverse order, so they need their own indices."""
    image = _vrml_image(pixels) if inline else 'filename "skin.png"'
    text = (
        f"#VRML V1.0 ascii\nSeparator {{ Texture2 {{ {image} wrapS CLAMP }}\n"
        f"TextureCoordinate2 {{ point [ {lines('%.6f %.6f, ', places[::-1])} ] }}\n"
        f"Coordinate3 {{ point [ {lines('%.3f %.3f %.3f, ', points)} ] }}\n"
        f"IndexedFaceSet {{ coordIndex {_vrml_indices(polygons)}\n"
        f"textureCoordIndex {_vrml_indices(len(places) - 1 - polygons)} }} }}\n"
    )
    return {"a.wrl": text.encode()} | ({} if inline else {"skin.png": picture(pixels, "PNG")})


def textured_vrml2(points, polygons, places, pixels, inline=True, number="%.3f"):
    image = f"PixelTexture {{ {_vrml_image(pixels, True)} }}" if inline else 'ImageTexture { url [ "maps/skin.jpg" ] }'
    text = (
        f"#VRML V2.0 utf8\nShape {{ appearance Appearance {{ texture {image} }} geometry IndexedFaceSet {{\n"
        f"coord Coordinate {{ point [ {lines(f'{number} {number} {number},' + chr(10), points)} ] }}\n"
        f"texCoord TextureCoordinate {{ point [ {lines('%.6f %.6f,' + chr(10), places)} ] }}\n"
        f"coordIndex {_vrml_indices(polygons)} texCoordIndex {_vrml_indices(polygons)} }} }}\n"
    )
    return {"a.wrl": text.encode()} | ({} if inline else {"maps/skin.jpg": picture(pixels, "JPEG")})


def textured_obj(points, polygons, places, pixels):
    """Two materials. The second's image is upside down, and its polygons count their coordinates from the end."""
    first, second = np.array_split(polygons, 2)
    face = "f" + " %d/%d/1" * polygons.shape[1] + "\n"
    text = (
        "mtllib my materials.mtl\nvn 0 0 1\n"
        + lines("v %.3f %.3f %.3f\n", points)
        + lines("vt %.6f %.6f 0\n", np.concatenate([places, places * (1, -1) + (0, 1)]))
        + ("usemtl upper\n" + lines(face, np.stack([first + 1, first + 1], axis=2)))
        + ("usemtl lower half\n" + lines(face, np.stack([second + 1, second - len(places)], axis=2)))
    )
    materials = (
        "newmtl lower half\r\n\tmap_Kd C:\\Scans\\lower half.png\r\n"
        "newmtl upper\r\nmap_Bump absent.png\r\nmap_Kd -s 1 1 1 -clamp on maps\\upper.png\r\n"
    )
    images = {"lower half.png": picture(pixels[::-1], "PNG"), "maps/upper.png": picture(pixels, "PNG")}
    return {"a.obj": text.encode(), "my materials.mtl": materials.encode()} | images


def textured_ply(points, triangles, places, pixels, binary=True):
    """As MeshLab writes it."""
    header = (
        f"ply\nformat {PLY_ENCODINGS['<' * binary]} 1.0\ncomment TextureFile skin.png\nelement vertex {len(points)}\n"
        f"property float x\nproperty float y\nproperty float z\nelement face {len(triangles)}\n"
        "property list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header\n"
    )
    corners = places[triangles].reshape(-1, 6)
    faces = np.empty(len(triangles), "u1, 3<i4, u1, 6<f4")
    faces["f0"], faces["f1"], faces["f2"], faces["f3"] = 3, triangles, 6, corners
    text = xyz(points) + lines("3 %d %d %d 6" + " %.6f" * 6 + "\n", np.column_stack([triangles, corners])).encode()
    body = points.astype("<f4").tobytes() + faces.tobytes() if binary else text
    return {"a.ply": header.encode() + body, "skin.png": picture(pixels, "PNG")}


def textured_gltf(points, triangles, places, pixels, image_in="buffer"):
    document, binary = gltf_parts(points, triangles)
    png = picture(pixels, "PNG")
    for block in (places * (1, -1) + (0, 1)).astype("<f4").tobytes(), png + bytes(-len(png) % 4):
        document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(block)})
        binary += block
    document["buffers"] = [{"byteLength": len(binary)}]
    document["accessors"].append({"bufferView": 2, "componentType": 5126, "count": len(places), "type": "VEC2"})
    document["meshes"][0]["primitives"][0] |= {"attributes": {"POSITION": 0, "TEXCOORD_0": 2}, "material": 0}
    document["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}]
    document["textures"] = [{"source": 0}]
    address = "my%20skin.png" if image_in == "file" else "data:image/png;base64," + base64.b64encode(png).decode()
    document["images"] = [{"bufferView": 3} if image_in == "buffer" else {"uri": address}]
    return {"a.glb": _glb_of(document, binary)} | ({"my skin.png": png} if image_in == "file" else {})


# Each takes points, triangles, the points' texture coordinates and a picture, and gives files by name, the scan first.
TEXTURED = {
    "VRML 1.0, inline": textured_vrml1,
    "VRML 1.0, beside": lambda *mesh: textured_vrml1(*mesh, inline=False),
    "VRML 2.0, inline": textured_vrml2,
    "VRML 2.0, beside": lambda *mesh: textured_vrml2(*mesh, inline=False),
    "OBJ": textured_obj,
    "binary PLY": textured_ply,
    "text PLY": lambda *mesh: textured_ply(*mesh, binary=False),
    "GLB": textured_gltf,
    "GLB, address with data": lambda *mesh: textured_gltf(*mesh, image_in="address"),
    "GLB, beside": lambda *mesh: textured_gltf(*mesh, image_in="file"),
}
# By file name; each takes points and triangles.
MESHES = {
    "version1.wrl": vrml1,
    "VERSION2.WRL": vrml2,
    "packed.wrl": lambda points, triangles: gzip.compress(vrml2(points, triangles), 1, mtime=0),
    "scan.obj": obj,
    "scan.off": off,
    "text.ply": ply,
    "little.ply": lambda points, triangles: ply(points, triangles, "<"),
    "big.ply": lambda points, triangles: ply(points, triangles, ">"),
    "binary.stl": stl,
    "text.stl": text_stl,
    "scan.glb": glb,
}
CLOUDS = {
    "text.pcd": lambda points, _: pcd(points, "ascii"),
    "binary.pcd": lambda points, _: pcd(points, "binary"),
    "compressed.pcd": lambda points, _: pcd(points, "binary_compressed"),
    "scan.xyz": lambda points, _: xyz(points),
    "scan.asc": lambda points, _: lines("%.7g\t%.7g\t%.7g\t9\t9\t9\r\n", points).encode(),
    "scan.csv": lambda points, _: b"z,x,y\n" + xyz(points[:, [2, 0, 1]]).replace(b" ", b","),
    "scan.pts": lambda points, _: b"%d\n" % len(points) + lines("%.7g %.7g %.7g -80 9 9 9\n", points).encode(),
    "points.npy": lambda points, _: npy(points),
}
