"""Evenly spread points of the head model, as `nasion.pipeline.geometry.face_model.FaceModel` takes them."""

from typing import Any

import numpy as np

from nasion.drivers.simulator.primitives import ramp
from nasion.pipeline.geometry.head_model import HeadModel, landmarks_of, vertex_normals
from nasion.pipeline.support.arrays import Floats, Ints
from training.common import save_model


def skin(points: Floats) -> Floats:
    """1 on the face, falling to 0 where hair, ears and collars begin."""
    x, y, z = np.abs(points[:, 0]), points[:, 1], points[:, 2]
    below_hair, before_ears = ramp(y + 0.004 * x * x, 125, 90), ramp(z - 0.5 * np.maximum(y - 20, 0), -118, -88)
    return below_hair * before_ears * ramp(y + 0.4 * z, -109, -90)


def spread(points: Floats, allowed: Ints, apart_mm: float) -> Ints:
    """Farthest-point sampling, so that any leading part of the result is evenly spread too."""
    distance, chosen = np.full(len(allowed), np.inf), []
    while distance.max() > apart_mm:
        chosen.append(allowed[distance.argmax()])
        distance = np.minimum(distance, np.linalg.norm(points[allowed] - points[chosen[-1]], axis=1))
    return np.array(chosen)


def face_points(head: HeadModel, apart_mm: float, mixes: Floats) -> dict[str, Any]:
    """`mixes` (k, identity + expression modes) makes the k modes out of the head's."""
    normals, trust = vertex_normals(head.mean, head.triangles), skin(head.mean)
    rows = spread(head.mean, np.flatnonzero((trust > 0.05) & normals.any(axis=1)), apart_mm)
    modes = np.tensordot(mixes.astype(np.float32), np.r_[head.identity, head.expression], 1)
    return {
        "points": head.mean[rows],
        "normals": normals[rows],
        "trust": trust[rows],
        "modes": modes[:, rows].astype(np.float16),
        "landmarks": landmarks_of(head.mean),
        "landmark_modes": landmarks_of(modes),
    }


def main() -> None:
    """The detector's model: the 56 strongest mixes of identity and a moderate expression."""
    head = HeadModel.shipped()
    strength = np.r_[np.ones(len(head.identity)), np.full(len(head.expression), 0.5)]
    modes = np.r_[head.identity, head.expression] * strength[:, None, None] * skin(head.mean)[:, None]
    flat = modes.reshape(len(modes), -1)
    save_model("landmarks", face_points(head, 6.0, np.linalg.eigh(flat @ flat.T)[1].T[::-1][:56] * strength))


if __name__ == "__main__":
    main()
