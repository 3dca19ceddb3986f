import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasion.drivers import IncompleteScanError, ScanError, from_open3d, is_scan_file, read_scan, sidecars, write_scan
from nasion.drivers.formats.parsing import numbers
from nasion.drivers.formats.read import read_bytes
from nasion.pipeline import Mesh
from tests.drivers.formats.measures import area, box
from tests.support import exports

SQUARE = "v 0 0 0\nv 2 0 0\nv 2 1 0\nv 0 1 0\n"


@pytest.mark.parametrize("name", exports.MESHES)
def test_mesh_formats(read, patch, name):
    points, triangles = patch
    mesh = read(name, exports.MESHES[name](points, triangles))
    np.testing.assert_allclose(mesh.points[mesh.triangles], points[triangles], atol=1e-3)


@pytest.mark.parametrize("name", exports.CLOUDS)
def test_clouds_lose_only_points_that_are_not_finite(read, patch, name):
    spoilt = np.insert(patch[0], [0, 9, 9], [[np.nan] * 3, [1, np.inf, 1], [1, 1, -np.inf]], axis=0)
    np.testing.assert_allclose(read(name, exports.CLOUDS[name](spoilt, None)).points, patch[0], atol=1e-3)


@pytest.mark.parametrize("format", ["vivid", "vrml2", "obj", "ply", "stl", "xyz"])
def test_what_is_written_is_read_back(tmp_path, patch, format):
    path = tmp_path / f"a.{'wrl' if format[0] == 'v' else format}"
    write_scan(path, Mesh(*patch), format)
    mesh = read_scan(path, "mm")
    assert box(mesh) == pytest.approx(box(Mesh(*patch)), abs=1e-3)
    assert len(mesh.triangles) == (0 if format == "xyz" else len(patch[1]))


@given(st.floats(-1e30, 1e30), st.sampled_from(["%r", "%f", "%+.3f", "%e", "%.20G", "%.40f"]))
def test_numbers_are_read_as_python_reads_them(value, pattern):
    text = pattern % value
    assert numbers.floats(text.encode()).tolist() == pytest.approx([float(text)], rel=1e-14, abs=1e-290)


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + "f 1 2 3 4",
        SQUARE + "vt 0 0\nvn 0 0 1\nusemtl skin\ng a\nf -4/1/1 -3/1/1 -2/1/1 -1/1/1 # a quad\nl 1 2\n",
        SQUARE + "f 1//1 2//1 \\\r\n 3//1 4//1\r\n",
        "\ufeff" + SQUARE.replace("\n", " 0.5 0.5 0.5\r").replace(" ", "\t") + "  f 1 2 3\rf 1 3 4\r\x1a",
        SQUARE.replace("2", "2,000") + "f 1 2 3 4\n",
        "v 0 0 0\nv 2 0 0\nv 2 1 0\nf -3 -2 -1\nv 0 1 0\nf 1 -2 -1\n",
    ],
)
def test_obj(read, text):
    mesh = read("a.obj", text)
    assert (area(mesh), box(mesh)) == (2, [0, 0, 0, 2, 1, 0])


@pytest.mark.parametrize("order", ["", "<", ">"])
@pytest.mark.parametrize(
    ("element", "rows", "true_area"),
    [
        ("face", [[0, 1, 2, 3], [0, 1, 2]], 3),
        ("tristrips", [[0, 1, 3, 2, -1, 0, 1, 2]], 3),
        ("range_grid", [[0], [], [1], [3], [], [2]], 0),
    ],
)
def test_ply_with_other_properties_and_elements(read, order, element, rows, true_area):
    def row(kinds, *values):
        return struct.pack(order + kinds, *values) if order else " ".join(map(str, values)).encode() + b"\n"

    header = (
        f"ply\nformat {exports.PLY_ENCODINGS[order]} 1.0\n"
        "obj_info num_cols 3\nelement camera 1\nproperty float view\nelement vertex 4\nproperty uchar red\n"
        f"property double z\nproperty short x\nproperty float32 y\nelement {element} {len(rows)}\nproperty char flag\n"
        "property list uchar float texcoord\nproperty list ushort int vertex_index\nend_header\n"
    )
    body = row("f", 1.5) + b"".join(row("Bdhf", 9, -1.0, x, y) for x, y in [(0, 0), (2, 0), (2, 1), (0, 1)])
    body += b"".join(row(f"bBffH{len(each)}i", -1, 2, 0.5, 0.5, len(each), *each) for each in rows)
    mesh = read("a.ply", header.replace("\n", "\r\n").encode() + body)
    assert (area(mesh), box(mesh)) == (true_area, [0, 0, -1, 2, 1, -1])


@pytest.mark.parametrize("header", ["OFF\n4 1 0", "COFF # colours\n\n4 1 4", "OFF4 1 0", "4 1 0"])
def test_off(read, header):
    assert area(read("a.off", f"{header}\n{SQUARE.replace('v ', '')}4 0 1 2 3 0.5 0.5 0.5 1\n")) == 2


@pytest.mark.parametrize("name", ["scan.obj", "scan.off", "text.ply", "little.ply", "big.ply", "scan.glb"])
@pytest.mark.parametrize("index", [144, -1, 2**31 - 2])
def test_an_index_out_of_range_is_refused(read, patch, name, index):
    triangles = patch[1].copy()
    triangles[5, 1] = index
    with pytest.raises(ScanError, match="out of range"):
        read(name, exports.MESHES[name](patch[0], triangles))


def test_range_grids_of_the_face_databases(read, patch):
    grid = patch[0].reshape(12, 12, 3).copy()
    grid[0, :5] = np.nan
    for name, content in ("a.abs", exports.frgc(grid)), ("a.bnt", exports.bosphorus(grid)):
        mesh = read(name, content, units=None)
        np.testing.assert_allclose(np.unique(mesh.points, axis=0), np.unique(patch[0][5:], axis=0))
    assert len(read("a.abs", exports.frgc(grid).replace(b"-999999", b"5")).points) == 139


def test_pcd_padded_to_a_page_at_either_end(read, patch):
    header, mark, data = exports.pcd(patch[0], "binary").partition(b"DATA binary\n")
    padding = bytes(4096 - len(header + mark))
    for body in padding + data, data + padding:
        np.testing.assert_allclose(read("a.pcd", header + mark + body).points, patch[0], atol=1e-3)


def test_gltf_strips_and_points(read):
    points, corners = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [2, 1, 0]]), np.arange(4)[None]
    for mode, true_area in (5, 2), (0, 0):
        meshes = [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "mode": mode}]}]
        mesh = read("a.glb", exports.glb(points, corners, meshes=meshes))
        assert (area(mesh), box(mesh)) == (true_area, [0, 0, 0, 2, 1, 0])


def test_gltf_places_its_nodes(read, patch):
    nodes = [{"translation": [0, 0, 100], "children": [1]}, {"mesh": 0, "scale": [2, 2, 2]}]
    np.testing.assert_allclose(read("a.glb", exports.glb(*patch, nodes=nodes)).points, patch[0] * 2 + (0, 0, 100), 1e-6)


def test_a_gltf_buffer_is_taken_from_its_own_folder_only(tmp_path, patch):
    document, binary = exports.gltf_parts(*patch)
    (tmp_path / "scans").mkdir()
    (tmp_path / "outside.bin").write_bytes(binary)
    (tmp_path / "scans/link.bin").symlink_to(tmp_path / "outside.bin")
    path = tmp_path / "scans/a.gltf"
    for address in "../outside.bin", "%2e%2e/outside.bin", str(tmp_path / "outside.bin"), "link.bin", "my%20own.bin":
        document["buffers"][0]["uri"] = address
        path.write_text(json.dumps(document))
        assert sidecars(path) == []
        with pytest.raises(ScanError, match=r"outside its folder|not beside it") as refusal:
            read_scan(path, "mm")
    assert isinstance(refusal.value, IncompleteScanError)
    (tmp_path / "scans/my own.bin").write_bytes(binary)
    assert sidecars(path) == [tmp_path / "scans/my own.bin"]
    assert (
        area(read_scan(path, "mm")) == area(read_bytes("a.gltf", path.read_bytes(), {"my own.bin": binary}, "mm")) > 0
    )


def test_which_names_are_scans():
    assert all(map(is_scan_file, ["a.WRL", "b/02463d452.abs.gz", "a.b.Ply", "a.vvd"]))
    assert not any(
        map(is_scan_file, ["a.mtl", "a.jpg", "a.json", "notes.txt", ".a.wrl", "~$a.csv", "a.wrl.part", "a.gz"])
    )


def test_open3d_geometry(scanned):
    import open3d

    points, triangles = scanned.image.points(), scanned.image.triangles()
    metres = open3d.utility.Vector3dVector(points / 1000)
    legacy = open3d.geometry.TriangleMesh(metres, open3d.utility.Vector3iVector(triangles))
    for geometry in legacy, open3d.t.geometry.TriangleMesh.from_legacy(legacy), open3d.geometry.PointCloud(metres):
        mesh = from_open3d(geometry)
        np.testing.assert_allclose(mesh.points, points, atol=1e-3)
        assert len(mesh.triangles) == (0 if isinstance(geometry, open3d.geometry.PointCloud) else len(triangles))


def test_files_from_other_exporters(real_scans):
    # The reference for this L-shaped polygon sums a fan whose triangles overlap.
    corrected = {"castle/vrml_1_concave.wrl": 2.5 * 0.35 + 0.35 * 1.7}
    for row in json.loads((real_scans / "formats/expected.json").read_text()):
        mesh = read_scan(real_scans / "formats" / row["file"], "mm")
        assert area(mesh) == pytest.approx(corrected.get(row["file"], row["area"]), rel=2e-3), row["file"]
        assert box(mesh) == pytest.approx(np.ravel(row["bbox"]), rel=1e-6, abs=1e-3), row["file"]
