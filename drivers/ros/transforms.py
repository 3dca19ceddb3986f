"""Where a bag's cameras are in relation to each other, from its static transforms."""

import numpy as np
from scipy.spatial.transform import Rotation

from nasion.drivers.ros.bag import TRANSFORMS, Bag
from nasion.pipeline.support.arrays import Floats


class StaticTransforms:
    """The tree of coordinate frames in a bag's `tf_static` topics."""

    def __init__(self, bag: Bag) -> None:
        self._parents: dict[str, tuple[str, Floats]] = {}
        topics = [topic for topic, kind in bag.types.items() if kind == TRANSFORMS and topic.endswith("tf_static")]
        for link in (link for topic in topics for _, message in bag.messages(topic) for link in message.transforms):
            turn, shift = link.transform.rotation, link.transform.translation
            quaternion = [turn.x, turn.y, turn.z, turn.w]
            if np.linalg.norm(quaternion) > 0.5:
                to_parent = np.eye(4)
                to_parent[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
                to_parent[:3, 3] = np.multiply([shift.x, shift.y, shift.z], 1000)
                self._parents[link.child_frame_id.lstrip("/")] = (link.header.frame_id.lstrip("/"), to_parent)

    def between(self, source: str, target: str) -> Floats | None:
        """The 4 × 4 from one frame's axes to another's, in millimetres. None if the tree does not join them."""
        source_root, source_to_root = self._to_root(source.lstrip("/"))
        target_root, target_to_root = self._to_root(target.lstrip("/"))
        return np.linalg.inv(target_to_root) @ source_to_root if source_root == target_root else None

    def _to_root(self, frame: str) -> tuple[str, Floats]:
        transform = np.eye(4)
        # The count ends the walk in a tree that has a loop.
        for _ in self._parents:
            if frame in self._parents:
                frame, to_parent = self._parents[frame]
                transform = to_parent @ transform
        return frame, transform
