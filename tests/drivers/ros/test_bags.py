"""ROS bags in the layouts that cameras' nodes publish, read as `nasion replay` reads them."""

import struct
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.recording.playlist import Playlist, Selection
from nasion.daemon.recording.scans import read_recording
from nasion.drivers.formats.lens import Lens, undistorted
from nasion.pipeline import Camera, NasionError, RangeImage
from tests.support.ros_bags import START_S, BagWriter

CAMERA = Camera(50, 51, 31.5, 23)
COLOUR_CAMERA = Camera(90, 90, 40, 30)
DEPTH = np.arange(800, 800 + 48 * 64, dtype=np.uint16).reshape(48, 64)
ORANGE = np.full((48, 64, 3), (200, 100, 50), np.uint8)


def encoded(pixels, kind="PNG"):
    Image.fromarray(pixels).save(content := BytesIO(), kind)
    return content.getvalue()


@pytest.fixture
def bag(tmp_path):
    return BagWriter(tmp_path / "bag")


def scans_of(bag):
    return [recorded.scan for recorded in read_recording(bag.writer.path)]


def playlist(path, **reading):
    return Playlist([path], Selection(), ReadOptions(**reading))


@pytest.mark.parametrize("kind", ["mcap", "db3", "bag"])
def test_each_depth_image_gets_the_picture_of_its_moment(tmp_path, kind):
    path = tmp_path / ("robot.bag" if kind == "bag" else "robot")
    with BagWriter(path, kind) as bag:
        bag.camera_info("/camera/depth/camera_info", CAMERA, (48, 64))
        for number in range(4):
            bag.image("/camera/depth/image_raw", DEPTH + number, "16UC1", number / 10)
            if number != 2:
                bag.image("/camera/rgb/image_raw", ORANGE + number, "rgb8", number / 10 + 0.02)
    recorded = list(read_recording(path))
    assert [(r.source_id, r.captured_at - START_S, r.scan.depth_mm[0, 0], r.scan.camera) for r in recorded] == [
        ("camera", pytest.approx(number / 10, abs=1e-3), 800 + number, CAMERA) for number in range(4)
    ]
    assert [r.scan.picture and r.scan.picture.pixels[0, 0, 0] for r in recorded] == [200, 201, None, 203]
    assert all(item.capture.content.picture is None for item in playlist(path, pictures=False).items())


@pytest.mark.parametrize("layout", ["metres", "big-endian", "padded", "png", "inverse png"])
def test_depth_is_read_in_every_encoding(bag, layout):
    topic = "/depth/image_raw"
    metres = (DEPTH / 1000).astype(np.float32)
    with bag:
        bag.camera_info("/depth/camera_info", CAMERA, (48, 64))
        if layout == "png":
            bag.compressed(f"{topic}/compressedDepth", bytes(12) + encoded(DEPTH), "16UC1; compressedDepth png")
        elif layout == "inverse png":
            content = struct.pack("<iff", 0, 40000, -999) + encoded((40000 / metres - 999).round().astype(np.uint16))
            bag.compressed(f"{topic}/compressedDepth", content, "32FC1; compressedDepth")
        elif layout == "metres":
            bag.image(topic, np.where(DEPTH == 800, np.nan, metres).astype(np.float32), "32FC1")
        else:
            bag.image(topic, DEPTH.astype(">u2" if layout == "big-endian" else "<u2"), "16UC1", padding=6)
    (scan,) = scans_of(bag)
    assert scan.depth_mm.ravel()[1:] == pytest.approx(DEPTH.ravel()[1:], abs=0.5)
    assert scan.depth_mm[0, 0] == pytest.approx(0 if layout == "metres" else 800, abs=0.5)


@pytest.mark.parametrize("encoding", ["bgr8", "bgra8", "yuv422_yuy2", "jpeg"])
def test_colour_is_read_in_every_encoding(bag, encoding):
    y, u, v = Image.fromarray(ORANGE).convert("YCbCr").getpixel((0, 0))
    pixels = {
        "bgr8": ORANGE[..., ::-1].copy(),
        "bgra8": np.full((48, 64, 4), (50, 100, 200, 255), np.uint8),
        "yuv422_yuy2": np.full((48, 32, 4), (y, u, y, v), np.uint8).reshape(48, 64, 2),
    }
    with bag:
        bag.camera_info("/depth/camera_info", CAMERA, (48, 64))
        bag.image("/depth/image_raw", DEPTH, "16UC1")
        if encoding == "jpeg":
            bag.compressed("/color/image_raw/compressed", encoded(ORANGE, "JPEG"), "rgb8; jpeg compressed bgr8")
        else:
            bag.image("/color/image_raw", pixels[encoding], encoding)
    assert scans_of(bag)[0].picture.pixels[5, 5].tolist() == pytest.approx([200, 100, 50], abs=3)


@pytest.mark.parametrize("with_transforms", [True, False])
def test_a_realsense_nodes_own_depth_is_preferred_if_the_bag_relates_it_to_colour(bag, with_transforms):
    node = "/camera/camera"
    with bag:
        bag.image(f"{node}/depth/image_rect_raw", DEPTH, "16UC1", frame="depth")
        bag.camera_info(f"{node}/depth/camera_info", CAMERA, (48, 64), "depth")
        bag.image(f"{node}/infra1/image_rect_raw", DEPTH, "16UC1", frame="depth")
        bag.image(f"{node}/depth/colorized", ORANGE // 2, "rgb8", frame="depth")
        for topic, pixels, encoding in ("aligned_depth_to_color", DEPTH + 1, "16UC1"), ("color", ORANGE, "rgb8"):
            bag.image(f"{node}/{topic}/image_raw", pixels, encoding, frame="colour")
            bag.camera_info(f"{node}/{topic}/camera_info", COLOUR_CAMERA, (48, 64), "colour")
        if with_transforms:
            # Both look along the link's y axis, and the colour camera lies 15 mm further along that.
            quarter_turn = (0, 0, 0.5**0.5, 0.5**0.5)
            bag.static_transform("link", "depth", (0, 0, 0), quarter_turn)
            bag.static_transform("link", "colour", (0, 0.015, 0), quarter_turn)
    (recorded,) = read_recording(bag.writer.path)
    scan = recorded.scan
    assert (recorded.source_id, scan.picture.camera, scan.picture.pixels[0, 0, 0]) == (
        "camera.camera",
        COLOUR_CAMERA,
        200,
    )
    assert (scan.depth_mm[0, 0], scan.camera) == ((800, CAMERA) if with_transforms else (801, COLOUR_CAMERA))
    assert scan.picture.from_depth[:3, 3] == pytest.approx([-15 if with_transforms else 0, 0, 0], abs=1e-6)


def test_colour_that_nothing_relates_to_the_depth_is_left_out_with_a_note(bag):
    with bag:
        bag.image("/depth/image_raw", DEPTH, "16UC1", frame="depth")
        bag.camera_info("/depth/camera_info", CAMERA, (48, 64), "depth")
        bag.image("/rgb/image_raw", ORANGE, "rgb8", frame="colour")
        bag.camera_info("/rgb/camera_info", COLOUR_CAMERA, (48, 64), "colour")
    assert scans_of(bag)[0].picture is None
    assert "/rgb/image_raw is not used" in playlist(bag.writer.path).notes[0]


def test_two_cameras_are_two_sources_and_only_a_raw_image_is_undistorted(bag):
    distortion = (0.2, 0, 0, 0, 0)
    with bag:
        for number, (name, image) in enumerate([("left", "image_raw"), ("right", "image_rect")] * 2):
            bag.image(f"/{name}/depth/{image}", DEPTH, "16UC1", number / 10, name)
            bag.camera_info(f"/{name}/depth/camera_info", CAMERA, (48, 64), name, distortion, COLOUR_CAMERA)
        bag.image("/right/color/image_rect", ORANGE, "rgb8", 0.1, "right")
    left, right, *later = read_recording(bag.writer.path)
    assert [recorded.source_id for recorded in (left, right, *later)] == ["left", "right"] * 2
    expected = undistorted(RangeImage(DEPTH.astype(np.float32), CAMERA), Lens("plumb_bob", distortion))
    assert (left.scan.depth_mm == expected.depth_mm).all()
    assert (right.scan.camera, left.scan.picture, right.scan.picture.camera) == (COLOUR_CAMERA, None, COLOUR_CAMERA)


def test_units_and_a_range_of_time_apply(bag):
    with bag:
        bag.camera_info("/depth/camera_info", CAMERA.resized(2, 2), (96, 128))
        for second in range(5):
            bag.image("/depth/image_raw", DEPTH, "16UC1", second)
    items = list(Playlist([bag.writer.path], Selection(1, 3), ReadOptions("0.25")).items())
    assert [(item.position_s, item.capture.content.mm_per_unit, item.capture.content.camera) for item in items] == [
        (second, 0.25, CAMERA) for second in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no camera", "/depth/image_raw has no camera_info"),
        ("no depth", "its topics are: /depth/camera_info, /rgb/image_raw"),
        ("rvl", "compressed as RVL"),
        ("cut", "not a whole ROS bag"),
    ],
)
def test_a_bag_that_cannot_be_played_is_refused_with_the_cause(bag, fault, cause):
    with bag:
        bag.image("/rgb/image_raw", ORANGE, "rgb8")
        if fault != "no camera":
            bag.camera_info("/depth/camera_info", CAMERA, (48, 64))
        if fault == "rvl":
            bag.compressed("/depth/image_raw/compressedDepth", bytes(40), "16UC1; compressedDepth rvl")
        elif fault != "no depth":
            bag.image("/depth/image_raw", DEPTH, "16UC1")
    (file,) = bag.writer.path.glob("*.mcap")
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(NasionError, match=rf"{file.name}: .*{cause}"):
        playlist(file)
