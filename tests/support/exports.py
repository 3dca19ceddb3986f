"""Scans as other programs write them, for tests and benchmarks. None of it uses nasion's own writers."""

import gzip
import json
import struct
from io import BytesIO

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
    text = json.dumps(document | changes).encode()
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
