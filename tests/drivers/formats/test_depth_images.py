import json

import numpy as np
import pytest

from nasion.drivers import IncompleteScanError, ScanError, read_scan, sidecars, write_scan
from nasion.drivers.formats.files import is_companion
from nasion.pipeline import Camera
from tests.support import exports

DEPTH = np.arange(800, 848, dtype=np.uint16).reshape(6, 8)
CAMERA = {"fx": 500, "fy": 510, "cx": 3.5, "cy": 2.5}
PNG = exports.picture(DEPTH, "PNG")


@pytest.fixture
def camera(tmp_path):
    def save(fields=CAMERA, name="intrinsics.json"):
        (tmp_path / name).write_text(fields if isinstance(fields, str) else json.dumps(fields))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.PNG", PNG),
        ("a.tif", exports.picture(DEPTH, "TIFF")),
        ("metres.tiff", exports.picture(DEPTH / np.float32(1000), "TIFF")),
        ("a.pgm", b"P5\n8 6\n65535\n" + DEPTH.astype(">u2").tobytes()),
        ("12-bit.pgm", b"P5\n# a comment\n8 6\n4095\n" + DEPTH.astype(">u2").tobytes()),
        ("text.pgm", b"P2 8 6 900 " + exports.lines("%d ", DEPTH.ravel()).encode()),
        ("a.npy", exports.npy(np.asfortranarray(DEPTH.astype(">i4")))),
        ("metres.npy", exports.npy(DEPTH[..., None] / 1000)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formats(read, camera, name, content):
    camera()
    image = read(name, content, units=None)
    np.testing.assert_allclose(image.depth_mm, DEPTH, rtol=1e-6)
    assert image.camera == Camera(**CAMERA) and image.depth_mm.dtype == np.float32 and image.depth_mm.flags.c_contiguous


def test_missing_depths_become_zero(read, camera):
    camera()
    assert read("a.npy", exports.npy([[np.nan, np.inf], [-1.0, 900]])).depth_mm.tolist() == [[0, 0], [0, 900]]
    assert read("a.npy", exports.npy(np.array([[0, 65535], [1, 900]], "u2"))).depth_mm.tolist() == [[0, 0], [1, 900]]


@pytest.mark.parametrize(
    ("fields", "scale"),
    [
        (CAMERA | {"mm_per_unit": 0.25}, 0.25),
        ({key.upper(): str(value) for key, value in CAMERA.items()}, 1),
        ({"width": 8, "height": 6, "intrinsic_matrix": [500, 0, 0, 0, 510, 0, 3.5, 2.5, 1]}, 1),
        ({"intrinsic_matrix": [500, 0, 3.5, 0, 510, 2.5, 0, 0, 1], "depth_scale": 4000}, 0.25),
        ({"intrinsic": {"intrinsic_matrix": [500, 0, 0, 0, 510, 0, 3.5, 2.5, 1]}}, 1),
        ({"fx": 500, "fy": 510, "ppx": 3.5, "ppy": 2.5, "depth_scale": 0.00025}, 0.25),
        ("\ufeff" + json.dumps(CAMERA), 1),
    ],
)
def test_camera_files(read, camera, fields, scale):
    camera(fields)
    image = read("a.png", PNG, units=None)
    assert (image.camera, image.depth_mm[0, 0]) == (Camera(**CAMERA), 800 * scale)


def test_which_camera_is_taken(read, camera, tmp_path):
    shared = camera(CAMERA | {"fx": 100})
    labels = camera({"person": "sim-01"}, "a.json")
    assert (read("a.png", PNG).camera.fx, sidecars(tmp_path / "a.png")) == (100, [labels, shared])
    camera(CAMERA | {"fx": 200}, "a.json")
    assert read("a.png", PNG).camera.fx == 200
    assert read("a.png", PNG, intrinsics=camera(CAMERA | {"fx": 300}, "other.json")).camera.fx == 300


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"fx": 500, "fy": 500, "cx": 3}, "has no cy"),
        (CAMERA | {"fx": 0}, "fx as 0"),
        (CAMERA | {"fy": "1,5"}, "fy as '1,5'"),
        (CAMERA | {"mm_per_unit": None}, "mm_per_unit as None"),
        (CAMERA | {"mm_per_units": 0.1}, "'mm_per_units'"),
        (CAMERA | {"width": 640, "height": 480}, "another size"),
        ('{"fx": 500, "fx": 600}', "two values"),
        ("{fx: 500}", "valid JSON"),
    ],
)
def test_bad_camera_files(read, camera, fields, cause):
    camera(fields)
    with pytest.raises(ScanError, match=cause):
        read("a.png", PNG)


def test_depth_without_a_camera_may_still_get_one(read):
    with pytest.raises(IncompleteScanError, match="--intrinsics"):
        read("a.png", PNG)


def test_depths_of_unknown_scale_are_refused(read, camera):
    camera()
    with pytest.raises(ScanError, match="mm_per_unit"):
        read("a.png", exports.picture(DEPTH * 10, "PNG"), units=None)


@pytest.mark.parametrize(("shape", "cause"), [((6, 8), "8-bit"), ((6, 8, 3), "colour")])
def test_pictures_that_are_not_depth(read, camera, tmp_path, shape, cause):
    camera()
    with pytest.raises(ScanError, match=f"{cause} picture.*16 bits"):
        read("a.png", exports.picture(np.zeros(shape, np.uint8), "PNG"))
    read("b.png", PNG)
    assert is_companion(tmp_path / "a.png") and not is_companion(tmp_path / "b.png")


@pytest.mark.parametrize("name", ["a.png", "a.npy"])
def test_what_is_written_is_read_back(tmp_path, scanned, name):
    write_scan(tmp_path / name, scanned.image)
    image = read_scan(tmp_path / name)
    np.testing.assert_allclose(image.depth_mm, scanned.image.depth_mm, atol=0.03)
    assert image.camera == scanned.image.camera


def test_advice_spells_a_file_name_as_it_is(read):
    with pytest.raises(IncompleteScanError, match=r"put 'Zoë\.json'"):
        read("Zoë.png", PNG)
