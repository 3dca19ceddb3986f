"""The messages that a recording holds for one frame, and getting the frame back from them.

Images are ROS 2's standard messages, so that other tools can show them. A camera's depth and picture are stored only
there: the frame's own message is cut off before those buffers, and joined to them again on reading.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from nasion.daemon.protocol.content import DepthLayout, raw
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.frames import FRAME_DECODER, Frame, scan_of
from nasion.daemon.protocol.wire import Buffer, decode
from nasion.daemon.recording import annotations
from nasion.daemon.recording.viewer_schema import viewer_schema
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import FaceReport
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Ints

_FRAME = "nasion/msg/Frame"
_FRAME_DEFINITION = "uint8 separate_buffers\nuint8[] message"
_IMAGE = "sensor_msgs/msg/Image"
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_RESULT = "nasion.Result"
_JSON_TYPES: dict[str, type[msgspec.Struct]] = {_RESULT: Result, annotations.SCHEMA_NAME: annotations.ImageAnnotations}


class TopicMessage(NamedTuple):
    """A message for the topic `/SOURCE/name`, with the name of its schema."""

    name: str
    schema: str
    data: Any


def schema_of(name: str) -> tuple[str, bytes, str]:
    """A schema's encoding and text, and the encoding of its messages."""
    if name in _JSON_TYPES:
        return "jsonschema", viewer_schema(_JSON_TYPES[name]), "json"
    return "ros2msg", _store().generate_msgdef(name, ros_version=2)[0].encode(), "cdr"


def messages_of(message: Buffer, result: Result) -> list[TopicMessage]:
    """A frame's messages in their order in the file: the frame, its result, its separate buffers, and the rest."""
    frame, buffers = decode(FRAME_DECODER, message)
    time = annotations.Time(*divmod(round(min(result.captured_at, 2**31 - 1) * 1e9), 10**9))
    is_as_sent = isinstance(frame.layout, DepthLayout) and not frame.mirrored
    images: list[TopicMessage] = []
    others: list[TopicMessage] = []
    separate = 0
    if (view := _view_of(frame, buffers, result)) is not None:
        if is_as_sent and _has_ros_depth(frame):
            depth = np.frombuffer(buffers[0], "<u2").reshape(view.depth_mm.shape)
            separate += 1
        else:
            depth = view.depth_mm.round().clip(0, 65535).astype(np.uint16)
        separate += is_as_sent and view.picture is not None
        shown = [("picture", view.picture.pixels, view.picture.camera)] if view.picture else []
        for name, pixels, camera in [*shown, ("depth", depth, view.camera)]:
            header = _header(time, f"{result.source_id}/{name}")
            images.append(TopicMessage(f"{name}/image", _IMAGE, _image(header, pixels, name == "depth")))
            others.append(TopicMessage(f"{name}/camera_info", _CAMERA_INFO, _camera_info(header, pixels, camera)))
        faces = annotations.annotations_of(result.faces, view.camera, view.transform, time)
        others.append(TopicMessage("depth/faces", annotations.SCHEMA_NAME, msgspec.json.encode(faces)))
    kept = np.frombuffer(message, np.uint8)[: len(message) - sum(frame.sizes[len(frame.sizes) - separate :])]
    own = [
        TopicMessage("frames", _FRAME, _encoded(_FRAME, separate, kept)),
        TopicMessage("results", _RESULT, msgspec.json.encode(result)),
    ]
    return [*own, *images, *others]


def frame_message_in(messages: Sequence[bytes]) -> bytes:
    """The frame's message as the station had it, from the data of `messages_of`."""
    stored = _store().deserialize_cdr(messages[0], _FRAME)
    images = [_store().deserialize_cdr(data, _IMAGE) for data in messages[2 : 2 + stored.separate_buffers]]
    return b"".join([stored.message, *(image.data for image in reversed(images))])


def _has_ros_depth(frame: Frame) -> bool:
    """Whether a frame's depth is in 16-bit millimetres, as ROS and the viewers take it."""
    return isinstance(frame.layout, DepthLayout) and (frame.layout.dtype, frame.layout.mm_per_unit) == ("uint16", 1)


def _view_of(frame: Frame, buffers: Sequence[Buffer], result: Result) -> RangeImage | None:
    """The depth image to draw. A file is read only if a worker has read it without harm."""
    if result.error is None:
        with suppress(NasionError):
            return _best_view(scan_of(frame, buffers), result.faces)
    return None


def _best_view(scan: Scan, faces: list[FaceReport]) -> RangeImage | None:
    """Of a mesh's views, the one that the best face looks into."""
    if isinstance(scan, RangeImage):
        return scan
    from nasion.pipeline.views import range_images

    outward = np.zeros(3)
    if faces:
        outward = np.subtract(faces[0].landmarks["nose_tip"], np.mean([*faces[0].landmarks.values()], axis=0))
    return min(range_images(scan), key=lambda view: float(view.transform[:3, 2] @ outward), default=None)


@cache
def _store() -> Any:
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(_FRAME_DEFINITION, _FRAME))
    return store


def _encoded(kind: str, *fields: Any) -> Any:
    return _store().serialize_cdr(_store().types[kind](*fields), kind, little_endian=True)


def _header(time: annotations.Time, frame_id: str) -> Any:
    types = _store().types
    return types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](time.sec, time.nsec), frame_id)


def _image(header: Any, pixels: Ints, is_depth: bool) -> Any:
    rows, columns = pixels.shape[:2]
    encoding = "16UC1" if is_depth else "rgb8" if pixels.ndim == 3 else f"mono{8 * pixels.itemsize}"
    data = np.frombuffer(raw(pixels, pixels.dtype.str), np.uint8)
    return _encoded(_IMAGE, header, rows, columns, encoding, 0, len(data) // max(rows, 1), data)


def _camera_info(header: Any, pixels: Ints, camera: Camera) -> Any:
    rows, columns = pixels.shape[:2]
    projection = np.array([[camera.fx, 0, camera.cx, 0], [0, camera.fy, camera.cy, 0], [0, 0, 1, 0]], np.float64)
    matrices = projection[:, :3].ravel(), np.eye(3).ravel(), projection.ravel()
    whole_image = _store().types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    return _encoded(_CAMERA_INFO, header, rows, columns, "plumb_bob", np.zeros(5), *matrices, 0, 0, whole_image)
