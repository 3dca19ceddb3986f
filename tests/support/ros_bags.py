"""Writing ROS bags, as a camera's node and `ros2 bag record` would."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

START_S = 1_700_000_000


class BagWriter:
    """`kind` is "mcap" or "db3", for which `path` becomes a folder, or "bag" for ROS 1. Times count from `START_S`."""

    def __init__(self, path, kind="mcap"):
        self.is_ros1 = kind == "bag"
        self.store = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.ROS2_HUMBLE)
        storage = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        self.writer = rosbag1.Writer(path) if self.is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage)
        self.connections = {}

    def __enter__(self):
        self.writer.open()
        return self

    def __exit__(self, *_):
        self.writer.close()

    def image(self, topic, pixels, encoding, at_s=0, frame="optical", padding=0):
        rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), [(0, 0), (0, padding)])
        is_big_endian = int(pixels.dtype.byteorder == ">")
        fields = *pixels.shape[:2], encoding, is_big_endian, rows.shape[1], rows.ravel()
        self.write(topic, self.make("sensor_msgs/msg/Image", self.header(at_s, frame), *fields), at_s)

    def compressed(self, topic, content, described, at_s=0, frame="optical"):
        fields = self.header(at_s, frame), described, np.frombuffer(content, np.uint8)
        self.write(topic, self.make("sensor_msgs/msg/CompressedImage", *fields), at_s)

    def camera_info(self, topic, camera, shape, frame="optical", distortion=(0, 0, 0, 0, 0), rectified=None):
        def matrix(of):
            return np.array([[of.fx, 0, of.cx, 0], [0, of.fy, of.cy, 0], [0, 0, 1, 0]], float)

        matrices = matrix(camera)[:, :3].ravel(), np.eye(3).ravel(), matrix(rectified or camera).ravel()
        whole = self.make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        fields = self.header(0, frame), *shape, "plumb_bob", np.array(distortion, float), *matrices, 0, 0, whole
        self.write(topic, self.make("sensor_msgs/msg/CameraInfo", *fields), 0)

    def static_transform(self, parent, child, metres, quaternion=(0, 0, 0, 1)):
        pose = self.make("geometry_msgs/msg/Vector3", *metres), self.make("geometry_msgs/msg/Quaternion", *quaternion)
        transform = self.make("geometry_msgs/msg/Transform", *pose)
        link = self.make("geometry_msgs/msg/TransformStamped", self.header(0, parent), child, transform)
        self.write("/tf_static", self.make("tf2_msgs/msg/TFMessage", [link]), 0)

    def make(self, kind, *fields):
        return self.store.types[kind](*fields)

    def header(self, at_s, frame):
        stamp = self.make("builtin_interfaces/msg/Time", START_S + int(at_s), round(at_s % 1 * 1e9))
        return self.make("std_msgs/msg/Header", *[0] * self.is_ros1, stamp, frame)

    def write(self, topic, message, at_s):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], START_S * 10**9 + round(at_s * 1e9), serialize(message, kind))
