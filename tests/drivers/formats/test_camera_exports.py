"""Depth and camera files as depth cameras' own software saves them."""

import json

import numpy as np
import pytest

from nasion.drivers import IncompleteScanError, ScanError, read_scan
from nasion.drivers.formats.lens import Lens, undistorted
from nasion.drivers.formats.read import read_bytes
from nasion.pipeline import Camera, RangeImage
from tests.support import exports

CAMERA = Camera(50, 52, 31.5, 22.5)
ROWS, COLUMNS = np.mgrid[:48, :64]
DEPTH = np.where((ROWS > 1) & (COLUMNS % 60 > 2), 800 + 3 * ROWS + COLUMNS, 0).astype(np.uint16)
METRES = DEPTH / np.float32(1000)
PNG = exports.picture(DEPTH, "PNG")
JSON = {"intrinsics.json": json.dumps(vars(CAMERA)).encode()}
METADATA = (
    "Frame Info: \r\nType,Depth\r\nFormat,Z16\r\nFrame Number,7\r\nTimestamp (ms),1.50\r\nResolution x,64\r\n"
    "Resolution y,48\r\nBytes per pixel,2\r\n\r\nIntrinsic:,\r\nFx,50.000000\r\nFy,52.000000\r\nPPx,31.500000\r\n"
    "PPy,22.500000\r\nDistorsion,Brown Conrady\r\n"
)


def grid(cell, delimiter, values=METRES, end="\n"):
    return exports.lines(delimiter.join([cell] * values.shape[1]) + end, values).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("red.exr", exports.exr({"R": METRES})),
        ("grey.exr", exports.exr({"R": METRES, "G": METRES, "B": METRES})),
        ("render.exr", exports.exr({"R": METRES * 0 + 1, "G": METRES * 0, "Z": np.where(DEPTH, METRES, np.inf)})),
        ("metres.csv", grid("%.3f", ",")),
        ("trailing.csv", grid("%d", ", ", DEPTH, ",\r\n")),
        ("numpy.txt", grid("%.18e", " ")),
        ("german.csv", b"Tiefe (m)\n\n" + grid("%.3f", ";").replace(b".", b",") + b";" * 63 + b"\n"),
        ("quoted.csv", grid('"%.3f"', ",").replace(b".", b",")),
        ("empty cells.csv", grid("%.3f", ",").replace(b"0.000", b"")),
        (
            "pandas.csv",
            b"," + grid("%d", ",", COLUMNS[:1]) + grid("%d", ",", np.column_stack([ROWS[:, 0], DEPTH])),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_depth_files(name, content):
    image = read_bytes(name, content, JSON)
    np.testing.assert_allclose(image.depth_mm, DEPTH, atol=1e-3)
    assert image.camera == CAMERA


def test_realsense_viewers_raw_file():
    raw, sidecars = DEPTH.tobytes(), {"a_Depth_metadata.csv": METADATA.encode()}
    image = read_bytes("a_Depth.raw", raw, sidecars)
    assert (image.camera, image.depth_mm.tolist()) == (CAMERA, DEPTH.tolist())
    for content, files in (raw[:-2], sidecars), (raw, {}):
        with pytest.raises(IncompleteScanError):
            read_bytes("a_Depth.raw", content, files)
    with pytest.raises(ScanError, match="'RGB8', not a depth image"):
        read_bytes("a_Depth.raw", raw, {"a_Depth_metadata.csv": METADATA.replace("Z16", "RGB8").encode()})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.exr", exports.exr({"R": METRES, "G": METRES / 2, "B": METRES}), "colour picture"),
        ("a.csv", grid("%.3f", ",")[:-30], "half a line"),
        ("a.csv", grid("%.3f", ",").replace(b"0.900,", b"", 1), "has 63 depths, and the first has 64"),
        ("a.csv", b"title\n" + grid("%.3f", ",").replace(b"0.809", b"n/a", 1), "line 4 has 'n/a'"),
        ("a.csv", grid("%.3f", ",", METRES[5:8]), "a point on each line"),
        ("a.csv", grid("%.3f", ",").replace(b"0.000", b"#N/A", 1), "line 1 has"),
        ("a_ir.png", PNG, "picture of a depth image"),
        ("a.npy", exports.npy(np.zeros(9, [("u", "f4"), ("v", "f4")])), "no fields x, y and z"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(name, content, cause):
    with pytest.raises(ScanError, match=cause):
        read_bytes(name, content, JSON)


@pytest.mark.parametrize("names", [("f0", "f1", "f2"), ("X", "Y", "Z")])
def test_structured_vertices(patch, names):
    records = np.rec.fromarrays([*patch[0].T, patch[0][:, 0].astype("u1")], names=[*names, "label"])
    np.testing.assert_array_equal(read_bytes("a.npy", exports.npy(records), units="mm").points, patch[0])


@pytest.mark.parametrize(("unit", "millimetres"), [("millimeter", 1), ("micron", 0.001), ("inch", 25.4)])
def test_3mf_in_the_units_that_it_states(scanned, unit, millimetres):
    points, triangles = scanned.image.points()[:2000], np.arange(1998).reshape(-1, 3)
    mesh = read_bytes("a.3mf", exports.three_mf(points / millimetres, triangles, unit))
    np.testing.assert_allclose(mesh.points, points, atol=0.01)
    np.testing.assert_array_equal(mesh.triangles, triangles)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *exports.camera_files(CAMERA, 64, 48, [0] * 5).items(),
        ("../intrinsic.json", '{"width": 64, "height": 48, "intrinsic_matrix": [50, 0, 0, 0, 52, 0, 31.5, 22.5, 1]}'),
        ("../metadata.json", '{"w": 256, "h": 192, "dw": 64, "dh": 48, "K": [200, 0, 0, 0, 208, 0, 127.5, 91.5, 1]}'),
        ("a.json", '{"K": [[50, 0, 31.5], [0, 52, 22.5], [0, 0, 1]]}'),
        ("a.json", "50 0 31.5\n0 52 22.5\n0 0 1\n"),
        ("a_metadata.csv", METADATA),
    ],
    ids=lambda value: value[:16],
)
def test_each_makers_camera_file(tmp_path, name, text):
    (folder := tmp_path / "depth").mkdir()
    (folder / "a.png").write_bytes(PNG)
    (folder / "a.png.json").write_text('{"label": "sim-01", "w": 1, "width": 2}')
    (folder / name).write_text(text)
    assert read_scan(folder / "a.png").camera == CAMERA


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"w": 256, "h": 192, "K": [200, 0, 0, 0, 208, 0, 127.5, 91.5, 1]}', "another size, 256 × 192"),
        ('{"K": [50, 0, 31.5]}', "camera_matrix as 9 plain numbers"),
        ("K: [50, 0, 31.5, 0, 52, 22.5, 0, 0, 1]\nD: [1, 0, 0, 0, 0]\ndistortion_model: ftheta", "model 'ftheta'"),
        ("K: [50, 0, 31.5,", "valid YAML"),
        ("<opencv_storage><K>", "valid XML"),
    ],
)
def test_bad_camera_files(text, cause):
    with pytest.raises(ScanError, match=cause):
        read_bytes("a.png", PNG, intrinsics=text.encode())


def slanted_wall(x, y):
    """The depth of a flat wall along the rays with these slopes."""
    return 1000 / (1 - 0.3 * x - 0.1 * y)


def error_mm(image):
    x, y, z = image.points().T
    return np.quantile(np.abs(z - slanted_wall(x / z, y / z)), 0.9)


@pytest.mark.parametrize("name", exports.camera_files(CAMERA, 64, 48, [0] * 5))
def test_distortion_is_taken_out_of_depth_and_picture(name):
    k1, k2, p1, p2, k3 = coefficients = [-0.15, 0.02, 0.01, -0.02, 0.001]
    seen_x, seen_y = x, y = (COLUMNS - CAMERA.cx) / CAMERA.fx, (ROWS - CAMERA.cy) / CAMERA.fy
    for _ in range(30):
        r2 = x * x + y * y
        radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
        x, y = (
            (seen_x - 2 * p1 * x * y - p2 * (r2 + 2 * x * x)) / radial,
            (seen_y - 2 * p2 * x * y - p1 * (r2 + 2 * y * y)) / radial,
        )
    depth = slanted_wall(x, y)
    sidecars = {
        name: exports.camera_files(CAMERA, 64, 48, coefficients)[name].encode(),
        "a_ir.png": exports.picture((30_000 + 20_000 * y).astype(np.uint16), "PNG"),
    }
    image = read_bytes("a.npy", exports.npy(depth), sidecars)
    assert error_mm(RangeImage(depth, CAMERA)) > 10 and error_mm(image) < 1.5
    # Nothing at the edges is lost, and the picture still shows what the depth does.
    assert np.count_nonzero(image.depth_mm) > depth.size
    _, down, forward = image.points().T
    assert np.median(np.abs(image.picture.pixels[image.depth_mm > 0] - 30_000.0 - 20_000 * down / forward)) < 10


def test_a_fisheye_lens():
    x, y = (COLUMNS - CAMERA.cx) / CAMERA.fx, (ROWS - CAMERA.cy) / CAMERA.fy
    angle = np.hypot(x, y)
    image = RangeImage(slanted_wall(x * np.tan(angle) / angle, y * np.tan(angle) / angle), CAMERA)
    assert error_mm(image) > 10 and error_mm(undistorted(image, Lens("equidistant", (0, 0, 0, 0)))) < 5


def test_undistorting_invents_no_depth_between_two_surfaces():
    image = undistorted(RangeImage(np.where(COLUMNS < 20, 800, 2000), CAMERA), Lens("plumb_bob", (0.2,)))
    assert set(np.unique(image.depth_mm.round())) <= {0, 800, 2000}


def test_a_scale_may_be_a_number_and_a_guess_is_marked(patch):
    stated = {"a.json": json.dumps(vars(CAMERA) | {"mm_per_unit": 0.5}).encode()}
    scans = read_bytes("a.png", PNG, JSON), read_bytes("a.png", PNG, JSON, "0.25"), read_bytes("a.png", PNG, stated)
    assert [(scan.depth_mm[2, 3], scan.scale_is_guessed) for scan in scans] == [(809, 1), (202.25, 0), (404.5, 0)]
    mesh = read_bytes("a.xyz", exports.xyz(patch[0] * 1000), units=0.001)
    np.testing.assert_allclose(mesh.points, patch[0], rtol=1e-5, atol=1e-5)
    assert (mesh.units, mesh.scale_is_guessed) == ("0.001", False)
    for units in "0", "-1", "nan", "feet":
        with pytest.raises(ScanError, match="millimetres in one unit"):
            read_bytes("a.png", PNG, JSON, units)
