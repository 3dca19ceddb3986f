"""The shapes of a scene, put together as one mesh."""

from typing import NamedTuple

import numpy as np

from nasion.drivers.formats.base import Geometry
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.scan import Texture
from nasion.pipeline.support.arrays import Floats, Ints, transformed

IDENTITY = np.eye(4)


class PlacedMesh(NamedTuple):
    """One shape of a scene, and the 4 × 4 that puts it in the scene's axes. Its texture has one image."""

    points: Floats
    triangles: Ints
    transform: Floats
    colours: Ints | None = None
    texture: Texture | None = None


def assembled(parts: list[PlacedMesh]) -> Geometry:
    """All the shapes as one. Shapes that share their points and their place share them here too."""
    places = [(id(part.points), part.transform.tobytes()) for part in parts]
    distinct = dict(zip(places, parts, strict=True))
    sizes = [len(part.points) for part in distinct.values()]
    limits.POINTS.check(sum(sizes))
    limits.TRIANGLES.check(sum(len(part.triangles) for part in parts))
    placed = [
        part.points if np.array_equal(part.transform, IDENTITY) else transformed(part.points, part.transform)
        for part in distinct.values()
    ]
    if len(parts) == 1:
        return Geometry(placed[0], parts[0].triangles, colours=parts[0].colours, texture=parts[0].texture)
    firsts = dict(zip(distinct, np.cumsum([0, *sizes], dtype=np.int32), strict=False))
    triangles = [part.triangles + firsts[place] for place, part in zip(places, parts, strict=True)]
    return Geometry(
        np.concatenate([np.empty((0, 3)), *placed]),
        np.concatenate([np.empty((0, 3), np.int32), *triangles]),
        colours=_joined_colours(list(distinct.values())),
        texture=_joined_texture(parts),
    )


def _joined_colours(parts: list[PlacedMesh]) -> Ints | None:
    if all(part.colours is None for part in parts):
        return None
    return np.concatenate(
        [np.zeros(part.points.shape, np.uint8) if part.colours is None else part.colours for part in parts]
    )


def _joined_texture(parts: list[PlacedMesh]) -> Texture | None:
    textures = [part.texture for part in parts if part.texture]
    if not textures:
        return None
    images = list(dict.fromkeys(texture.images[0] for texture in textures))
    coordinates = {id(texture.coordinates): texture.coordinates for texture in textures}
    firsts = dict(zip(coordinates, np.cumsum([0, *map(len, coordinates.values())], dtype=np.int32), strict=False))
    corners: list[Ints] = []
    image_numbers: list[Ints] = []
    for part in parts:
        if texture := part.texture:
            corners.append(texture.corners + firsts[id(texture.coordinates)])
            image_numbers.append(np.where(texture.image_numbers < 0, -1, np.int32(images.index(texture.images[0]))))
        else:
            corners.append(np.zeros_like(part.triangles))
            image_numbers.append(np.full(len(part.triangles), -1, np.int32))
    joined = np.concatenate(list(coordinates.values()))
    return Texture(tuple(images), joined, np.concatenate(corners), np.concatenate(image_numbers))
