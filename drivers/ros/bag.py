"""A ROS bag's topics and messages: ROS 2's `.mcap` and `.db3`, and ROS 1's `.bag`."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from nasion.pipeline.errors import NasionError

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TRANSFORMS = "tf2_msgs/msg/TFMessage"


class Bag:
    """A ROS 1 or ROS 2 bag, from which messages are read by topic.

    `types` gives the message type of each topic that has messages, and `counts` how many it has.
    Only standard messages are decoded, by their standard definitions. The bag's other types may be anything.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_ros1 = path.suffix.lower() == ".bag"
        self._store = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_HUMBLE)
        if TRANSFORMS not in self._store.fielddefs:
            self._store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
        with self._reader() as reader:
            self.counts = Counter[str]()
            for connection in reader.connections:
                self.counts[connection.topic] += connection.msgcount
            self.types: dict[str, str] = {c.topic: c.msgtype for c in reader.connections if self.counts[c.topic]}
            self.duration_s: float = reader.duration / 1e9

    def messages(self, topic: str) -> Generator[tuple[float, Any], None, None]:
        """A topic's messages, each with its own time in seconds or, if it has none, the time when it was logged."""
        decode = self._store.deserialize_ros1 if self._is_ros1 else self._store.deserialize_cdr
        with self._reader() as reader:
            for _, logged_ns, data in reader.messages([c for c in reader.connections if c.topic == topic]):
                message: Any = decode(data, self.types[topic])
                stamp = message.header.stamp if hasattr(message, "header") else None
                yield (stamp and stamp.sec + stamp.nanosec / 1e9) or logged_ns / 1e9, message

    def first(self, topic: str) -> Any:
        with closing(self.messages(topic)) as messages:
            for _, message in messages:
                return message
        raise NasionError(f"{self.path}: the bag is damaged, since its topic {topic} has lost its messages")

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        try:
            with rosbag1.Reader(self.path) if self._is_ros1 else rosbag2.Reader(self.path) as reader:
                yield reader
        except Exception as error:
            # The library has no one exception for a damaged file.
            raise NasionError(
                f"{self.path}: it is not a whole ROS bag or RealSense recording ({str(error)[:120]!a}); "
                "if its recorder was cut off, recover or reindex it first"
            ) from error
