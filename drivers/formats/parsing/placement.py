"""The shapes of a scene, put together as one mesh."""

from typing import NamedTuple

import numpy as np

from nasion.drivers.formats.parsing import limits
from nasion.pipeline.support.arrays import Floats, Ints, transformed

IDENTITY = np.eye(4)


class PlacedMesh(NamedTuple):
    points: Floats
    triangles: Ints
    transform: Floats


def assembled(parts: list[PlacedMesh]) -> tuple[Floats, Ints]:
    """Points (n, 3) and triangles (m, 3). Shapes that share their points and their place share them here too."""
    places = [(id(part.points), part.transform.tobytes()) for part in parts]
    distinct = dict(zip(places, parts, strict=True))
    sizes = [len(part.points) for part in distinct.values()]
    limits.POINTS.check(sum(sizes))
    limits.TRIANGLES.check(sum(len(part.triangles) for part in parts))
    placed = [
        points if np.array_equal(transform, IDENTITY) else transformed(points, transform)
        for points, _, transform in distinct.values()
    ]
    if len(parts) == 1:
        return placed[0], parts[0].triangles
    firsts = dict(zip(distinct, np.cumsum([0, *sizes], dtype=np.int32), strict=False))
    triangles = [part.triangles + firsts[place] for place, part in zip(places, parts, strict=True)]
    return np.concatenate([np.empty((0, 3)), *placed]), np.concatenate([np.empty((0, 3), np.int32), *triangles])
