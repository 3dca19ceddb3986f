"""A recording's messages: other tools can draw them, and the frames come back from them bit for bit."""

import json

import jsonschema
import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from benchmarks.rig import laser_scan
from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.protocol.events import Methods, Result
from nasion.daemon.protocol.frames import scan_of
from nasion.daemon.protocol.wire import encode
from nasion.daemon.recording.playlist import Playlist, PlaylistItem, Selection, frame_message
from nasion.daemon.recording.reader import open_recording
from nasion.daemon.recording.scans import read_recording
from nasion.daemon.recording.writer import RecordingWriter
from nasion.drivers.capture import Capture, RawDepth, ScanFile, Unreadable
from nasion.pipeline import Detector, RangeImage
from nasion.pipeline.picture import Picture
from nasion.pipeline.report import FaceReport, Identity


@pytest.fixture(scope="module")
def playlist_items(export):
    """One of each kind of frame, by its source's id."""
    scan = laser_scan(1, take=1)
    random = np.random.default_rng(0)
    colour = Picture.registered(random.integers(0, 256, (400, 400, 3), np.uint8), (200, 200), scan.camera)
    infrared = Picture.registered(random.integers(0, 65536, (200, 200), np.uint16), (200, 200), scan.camera)
    depth = scan.depth_mm.round().astype(np.uint16)
    contents = {
        "depth": RawDepth(depth, 1.0, scan.camera),
        "colour": RawDepth(depth, 1.0, scan.camera, colour),
        "mirrored": RawDepth(depth, 1.0, scan.camera, colour),
        "fine": RawDepth(depth * 4, 0.25, scan.camera, infrared),
        "floats": RangeImage(scan.depth_mm, scan.camera, picture=colour),
        "file": ScanFile(export(1)),
        "rejected": Unreadable("it cannot be opened"),
    }
    return {
        name: PlaylistItem(0, 0, name, Capture(content, "scan.wrl", captured_at=1.8e9), mirrored=name == "mirrored")
        for name, content in contents.items()
    }


@pytest.fixture(scope="module")
def file(playlist_items, tmp_path_factory):
    detector = Detector(pictures=False)
    named = Identity(decision="match", person="sim-01", person_id="1")
    with RecordingWriter(tmp_path_factory.mktemp("topics") / "all.mcap") as writer:
        for name, item in playlist_items.items():
            error = "it cannot be opened" if name == "rejected" else None
            faces = [] if error else [FaceReport.of(face, named) for face in detector.detect(scan_of(*item.packed()))]
            writer.add(
                frame_message(item), Result("scan.wrl", error, faces, name, "1", "live", Methods(), 1.8e9, 1.8e9, 1)
            )
    return writer.files[0]


@pytest.fixture(scope="module")
def messages(file):
    """Each topic's schema and message, decoded by what the file itself says of them."""
    found = {}
    with file.open("rb") as opened:
        for schema, channel, message in make_reader(opened, validate_crcs=True).iter_messages():
            if (schema.encoding, channel.message_encoding) == ("jsonschema", "json"):
                found[channel.topic] = schema, json.loads(message.data)
            else:
                assert (schema.encoding, channel.message_encoding) == ("ros2msg", "cdr")
                store = get_typestore(Stores.EMPTY)
                store.register(get_types_from_msg(schema.data.decode(), schema.name))
                found[channel.topic] = schema, store.deserialize_cdr(message.data, schema.name)
    return found


def assert_viewers_parse(schema):
    """The rule of their `parseJsonSchema`."""
    assert schema["type"] == "object"
    for field in schema["properties"].values():
        inner = field["items"] if field["type"] == "array" else field
        if inner["type"] not in ("boolean", "string", "number", "integer"):
            assert_viewers_parse(inner)


def test_every_frame_comes_back_as_it_was_sent(playlist_items, file):
    recorded = {r.frame.source_id: encode(r.frame, r.buffers) for r in open_recording(file)}
    assert recorded == {name: frame_message(item) for name, item in playlist_items.items()}
    played = list(Playlist([file], Selection(), ReadOptions()).items())
    assert {item.source_id: frame_message(item) for item in played} == recorded
    assert not any(
        item.packed()[0].pictures for item in Playlist([file], Selection(), ReadOptions(pictures=False)).items()
    )


def test_a_cameras_pixels_are_stored_once(messages):
    assert len(messages["/colour/frames"][1].message) < 1000
    assert [messages[f"/{name}/picture/image"][1].encoding for name in ("colour", "fine")] == ["rgb8", "mono16"]


def test_the_json_schemas_are_ones_that_the_viewers_parse_and_the_messages_fit(messages):
    for topic in "/depth/results", "/rejected/results", "/depth/depth/faces":
        schema, message = messages[topic]
        assert_viewers_parse(json.loads(schema.data))
        jsonschema.validate(message, json.loads(schema.data))
    face = json.loads(messages["/depth/results"][0].data)["properties"]["faces"]["items"]["properties"]
    assert (face["pose"]["properties"]["yaw"]["type"], face["track"]["type"]) == ("number", "integer")


@pytest.mark.parametrize("name", ["depth", "mirrored", "fine", "floats", "file"])
def test_the_nose_is_drawn_on_the_nearest_point_of_the_depth_image(messages, name):
    image = messages[f"/{name}/depth/image"][1]
    depth = image.data.view("<u2").reshape(image.height, image.width)
    schema, drawn = messages[f"/{name}/depth/faces"]
    landmarks = list(messages[f"/{name}/results"][1]["faces"][0]["landmarks"])
    nose = drawn["points"][1]["points"][landmarks.index("nose_tip")]
    assert (schema.name, image.encoding, drawn["texts"][0]["text"]) == ("foxglove.ImageAnnotations", "16UC1", "sim-01")
    assert depth[int(nose["y"]), int(nose["x"])] <= np.percentile(depth[depth > 0], 0.5)


def test_reading_gives_scans_that_detect_takes(file):
    detector = Detector(pictures=False)
    found = [(len(detector.detect(recorded.scan)), recorded.result.error) for recorded in read_recording(file)]
    assert found == [(1, None)] * 6
