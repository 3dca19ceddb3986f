"""The picture beside a depth image, and the one rule for a scan's companions."""

import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps

from nasion.daemon.batch.cache import scan_version
from nasion.daemon.batch.inputs import scan_files
from nasion.drivers import read_scan, write_scan
from nasion.drivers.formats.companions import Companion, as_sidecars, possible_companions
from nasion.drivers.formats.read import read_bytes
from nasion.drivers.scan_files import load_scan_file
from nasion.pipeline import Camera, Picture, RangeImage
from nasion.pipeline.scan import mirror
from nasion.pipeline.support.arrays import rigid
from nasion.pipeline.views import vertex_colours
from tests.support import exports

ROWS, COLUMNS = np.mgrid[:48, :64]
DEPTH = (800 + 0.2 * ((ROWS - 20) ** 2 + (COLUMNS - 30) ** 2)).astype(np.uint16)
CAMERA = {"fx": 500, "fy": 510, "cx": 30.5, "cy": 22.5}
COLOUR = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
INFRARED = np.random.default_rng(1).integers(0, 4096, (48, 64), np.uint16)
IMAGE = RangeImage(DEPTH, Camera(**CAMERA))
OFFSET_PICTURE = Picture(COLOUR[:70], Camera(700, 700, 60, 40), rigid(np.eye(3), (25, 1, 0)))


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            content = exports.npy(content) if name.endswith(".npy") else exports.picture(content, "PNG")
        (folder / name).write_bytes(json.dumps(content).encode() if isinstance(content, dict) else content)
    return folder / next(iter(files))


def as_a_station_reads(path):
    file = load_scan_file(path)
    return read_bytes(path.name, file.data, file.sidecars)


@pytest.mark.parametrize(
    ("depth", "picture", "pixels"),
    [
        ("a_depth.png", "a_color.png", COLOUR),
        ("a_depth.png", "a_RGB.PNG", COLOUR),
        ("a_depth.png", "a_ir.png", INFRARED),
        ("a_depth.png", "a_ir.png", COLOUR[..., 0]),
        ("a_Depth.png", "a_Color.png", COLOUR),
        ("a.png", "a_colour.png", COLOUR),
        ("depth_0007.npy", "rgb_0007.npy", COLOUR),
        ("frame-1.depth.png", "frame-1.color.png", COLOUR),
        ("depth/1.png", "color/1.png", COLOUR),
        ("depth/1.png", "rgb/1.png", COLOUR),
        ("depth/1.png", "ir/1.png", INFRARED),
        ("aligned_depth/depth_1.png", "color/color_1.png", COLOUR),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_picture_comes_with_its_depth_and_is_no_scan(tmp_path, depth, picture, pixels):
    path = save(tmp_path, {depth: DEPTH, picture: pixels, "intrinsics.json": CAMERA})
    factor = len(pixels) / len(DEPTH)
    for scan in read_scan(path), as_a_station_reads(path):
        np.testing.assert_array_equal(scan.picture.pixels, pixels)
        assert (scan.picture.camera, scan.warnings) == (IMAGE.camera.resized(factor, factor), ())
    assert scan_files(tmp_path) == [str(path)]


def test_scans_whose_names_only_resemble_a_pictures_are_found(tmp_path):
    names = ["IR/1.png", "aligned_depth_to_color.png", "ir_front.png", "mir.png", "scan_rgb.ply", "z.fbx"]
    save(tmp_path, dict.fromkeys([*names, "a_Depth_metadata.csv", "a_Color.raw"], DEPTH))
    assert sorted(scan_files(tmp_path)) == [str(tmp_path / name) for name in names]


def test_only_a_depth_folder_has_companions_outside_it(tmp_path):
    save(tmp_path, {"sim-01/1.png": DEPTH, "sim-01/1.json": CAMERA, "color/1.png": COLOUR})
    assert read_scan(tmp_path / "sim-01/1.png").picture is None
    companions = possible_companions(tmp_path / "depth/1.png")
    assert {Companion("../intrinsic.json", "camera", shared=True), Companion("1.json", "camera")} < set(companions)


def test_without_pictures_none_is_opened_or_sent(tmp_path):
    path = save(tmp_path, {"a_depth.png": DEPTH, "a_color.png": b"broken", "intrinsics.json": CAMERA})
    scan = read_scan(path, pictures=False)
    assert (scan.picture, scan.warnings) == (None, ())
    assert list(load_scan_file(path, pictures=False).sidecars) == ["intrinsics.json"]


def rendering(colour_map, format):
    return exports.picture(colormaps[colour_map]((DEPTH - 800) / 400, bytes=True)[..., :3], format)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (rendering("jet", "PNG"), "false colours"),
        (rendering("jet", "JPEG"), "false colours"),
        (rendering("gray", "PNG"), "false colours"),
        (COLOUR[:72], "128 × 72 pixels, which is no multiple of the depth's 64 × 48"),
        (exports.picture(COLOUR, "JPEG")[:2000], "truncated"),
        (b"notes", "not JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_picture_costs_the_scan_nothing_but_a_warning(tmp_path, content, cause):
    scan = read_scan(save(tmp_path, {"a_depth.png": DEPTH, "a_color.png": content, "intrinsics.json": CAMERA}))
    (warning,) = scan.warnings
    assert scan.picture is None and "'a_color.png' is not used" in warning and cause in warning
    np.testing.assert_array_equal(scan.depth_mm, DEPTH)


def test_a_small_face_before_a_plain_wall_is_no_false_colour(tmp_path):
    depth = np.full((480, 640), 2000, np.uint16)
    pixels = np.full((480, 640, 3), 240, np.uint8)
    depth[200:296, 200:328] = DEPTH.repeat(2, 0).repeat(2, 1)
    pixels[200:296, 200:328] = COLOUR // 4 + 100
    assert read_scan(save(tmp_path, {"a.png": depth, "a_color.png": pixels, "a.json": CAMERA})).picture


OWN = {"fx": 350, "fy": 350, "cx": 29.75, "cy": 19.75, "width": 64, "height": 35}


@pytest.mark.parametrize(
    "cameras",
    [
        {"a_depth.json": CAMERA, "a_color.json": OWN | {"from_depth": OFFSET_PICTURE.from_depth.tolist()}},
        {"intrinsics.json": CAMERA | {"color": OWN | {"translation": [25, 1, 0]}}},
        {"intrinsics.json": {"depth": CAMERA, "color": OWN, "extrinsics": {"translation": [0.025, 0.001, 0]}}},
    ],
)
def test_a_picture_with_a_camera_and_offset_of_its_own(tmp_path, cameras):
    scan = as_a_station_reads(save(tmp_path, {"a_depth.png": DEPTH, "a_color.png": COLOUR[:70]} | cameras))
    assert (scan.camera, scan.picture.camera, scan.warnings) == (IMAGE.camera, OFFSET_PICTURE.camera, ())
    np.testing.assert_allclose(scan.picture.from_depth, OFFSET_PICTURE.from_depth)


def test_a_camera_of_its_own_without_an_offset_is_doubted(tmp_path):
    files = {"a_depth.png": DEPTH, "a_color.png": COLOUR[:70], "a_depth.json": CAMERA, "a_color.json": OWN}
    assert "no offset" in read_scan(save(tmp_path, files)).warnings[0]


def test_mirroring_keeps_each_point_with_its_colour(tmp_path):
    scan = replace(IMAGE, picture=OFFSET_PICTURE)
    write_scan(tmp_path / "a.npy", mirror(scan))
    for again in read_scan(tmp_path / "a.npy", mirrored=True), mirror(mirror(scan)):
        np.testing.assert_allclose(again.points(), scan.points())
    flipped = mirror(scan)
    np.testing.assert_allclose(flipped.camera_grid()[:, ::-1] * (-1, 1, 1), scan.camera_grid(), atol=1e-3)
    colours = vertex_colours(flipped).reshape(48, 64, 3)[:, ::-1].reshape(-1, 3)
    np.testing.assert_allclose(colours, vertex_colours(scan), atol=1)


@pytest.mark.parametrize("names", [("k.png", "k.npy"), ("k.npy", "k.png"), ("k_depth.png", "k_depth.npy")])
def test_writing_one_scan_never_spoils_another_of_the_same_stem(tmp_path, names):
    first = replace(IMAGE, picture=OFFSET_PICTURE)
    camera = Camera(300, 300, 31, 23)
    second = RangeImage(DEPTH * 2, camera, picture=Picture.registered(INFRARED, DEPTH.shape, camera))
    scans = dict(zip(names, (first, second), strict=True))
    for name in *names, *names:
        write_scan(tmp_path / name, scans[name])
    for name, scan in scans.items():
        found = read_scan(tmp_path / name)
        np.testing.assert_allclose(found.depth_mm, scan.depth_mm, atol=0.03)
        np.testing.assert_array_equal(found.picture.pixels, scan.picture.pixels)
        assert (found.camera, found.picture.camera) == (scan.camera, scan.picture.camera)
    assert len(scan_files(tmp_path)) == 2


def test_a_replaced_scan_does_not_inherit_the_earlier_picture(tmp_path):
    write_scan(tmp_path / "a.png", replace(IMAGE, picture=OFFSET_PICTURE))
    write_scan(tmp_path / "a.png", IMAGE)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.json", "a.png"]


def test_a_resumed_run_notices_a_new_picture_in_a_parallel_folder(tmp_path):
    path = save(tmp_path, {"depth/1.png": DEPTH, "intrinsic.json": CAMERA})
    before = scan_version(path)
    save(tmp_path, {"rgb/1.png": COLOUR})
    assert scan_version(path) != before


def test_a_chosen_camera_file_comes_before_all_others_whatever_its_name(tmp_path):
    chosen = exports.camera_files(Camera(300, 300, 31, 23), 64, 48, [0] * 5)["camera_info.yaml"].encode()
    path = save(tmp_path, {"a.png": DEPTH, "a.png.json": CAMERA, "a.json": CAMERA, "lab.yaml": chosen})
    file = load_scan_file(path, intrinsics=tmp_path / "lab.yaml")
    for sidecars in file.sidecars, as_sidecars("a.png", {"lab.yaml": chosen}):
        assert read_bytes("a.png", file.data, sidecars).camera.fx == 300
