"""Collecting the shapes that a walk through either version of VRML comes upon."""

import numpy as np

from nasion.drivers.formats.errors import ScanError, damaged, line_at
from nasion.drivers.formats.parsing import limits, numbers
from nasion.drivers.formats.parsing.placement import IDENTITY, PlacedMesh
from nasion.drivers.formats.parsing.polygons import triangulate
from nasion.drivers.formats.vrml.appearance import Appearance, Painter
from nasion.drivers.formats.vrml.syntax import Node, Numbers
from nasion.pipeline.support.arrays import Floats, Ints

NO_TRIANGLES = np.empty((0, 3), np.int32)
_SURFACES = {"IndexedFaceSet", "PointSet", "ElevationGrid"}


class ShapeCollector:
    """Parses shapes into `parts`. Each list of numbers is parsed once, however often it is used."""

    def __init__(self, text: bytes, painter: Painter) -> None:
        self.text = text
        self._painter = painter
        self.parts: list[PlacedMesh] = []
        self._visits = self._triangle_count = 0
        self._points: dict[Numbers, Floats] = {}
        self._triangles: dict[tuple[Numbers, Numbers], Ints] = {}
        self._values: dict[Numbers, list[float]] = {}

    def visit(self, depth: int) -> None:
        """Counts a node against the limits."""
        self._visits += 1
        limits.NODES.check(self._visits)
        limits.NESTING.check(depth)

    def values(self, found: object, *default: float) -> list[float]:
        """A field's numbers, which must be as many as in its default."""
        if not isinstance(found, Numbers):
            return list(default)
        if found not in self._values:
            self._values[found] = numbers.floats(self.text, *found)[: len(IDENTITY.flat) + 1].tolist()
        if len(self._values[found]) != len(default) or not np.isfinite(sum(self._values[found])):
            raise damaged(f"the field on {line_at(self.text, found.start)} does not hold {len(default)} numbers")
        return self._values[found]

    def whole_number(self, found: object, default: int) -> int:
        return int(self.values(found, default)[0])

    def points(self, found: object) -> Floats:
        if not isinstance(found, Numbers):
            return np.empty((0, 3))
        if found not in self._points:
            numbers.check_count(self.text, *found, limits.POINTS, 3)
            values = numbers.floats(self.text, *found)
            if len(values) % 3:
                raise damaged(f"the points from {line_at(self.text, found.start)} on do not all have three coordinates")
            self._points[found] = values.reshape(-1, 3)
        return self._points[found]

    def add_polygons(self, coordinates: object, corners: object, transform: Floats, appearance: Appearance) -> None:
        """Adds a shape from its `point` and `coordIndex` fields. Without polygons it is a cloud."""
        if not isinstance(coordinates, Numbers):
            return
        points = self.points(coordinates)
        if not isinstance(corners, Numbers):
            self.add(points, NO_TRIANGLES, transform, appearance)
            return
        if (coordinates, corners) not in self._triangles:
            self._triangles[coordinates, corners] = triangulate(points, numbers.indices(self.text, *corners))
        self.add(points, self._triangles[coordinates, corners], transform, appearance, corners)

    def add(
        self, points: Floats, triangles: Ints, transform: Floats, appearance: Appearance, corners: object = None
    ) -> None:
        self._triangle_count += len(triangles)
        limits.TRIANGLES.check(self._triangle_count)
        if len(points):
            self.parts.append(self._painter.painted(PlacedMesh(points, triangles, transform), corners, appearance))

    def moves_texture(self, translation: object, rotation: object, scale: object) -> bool:
        """Whether the fields of a texture transform change anything."""
        moves = any(self.values(translation, 0, 0) + self.values(rotation, 0))
        return moves or self.values(scale, 1, 1) != [1, 1]

    def transform(
        self, translation: object, rotation: object, scale: object, orientation: object, centre: object
    ) -> Floats:
        """The 4 × 4 of a Transform node's fields."""
        matrix = np.eye(4)
        if rotation or scale:
            linear = np.diag(self.values(scale, 1, 1, 1))
            if orientation:
                axes = _rotation(*self.values(orientation, 0, 0, 1, 0))
                linear = axes @ linear @ axes.T
            matrix[:3, :3] = _rotation(*self.values(rotation, 0, 0, 1, 0)) @ linear
        matrix[:3, 3] = self.values(translation, 0, 0, 0)
        if centre:
            matrix[:3, 3] += (np.eye(3) - matrix[:3, :3]) @ self.values(centre, 0, 0, 0)
        return matrix


def _rotation(x: float, y: float, z: float, angle: float) -> Floats:
    if not angle or not (length := np.linalg.norm([x, y, z])):
        return np.eye(3)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) / length
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def check_hides_nothing(unknown: Node) -> None:
    """Refuses geometry inside an unknown node, since the node may move or hide what it holds."""
    seen = set()
    waiting = unknown.inner()
    while waiting:
        if (node := waiting.pop()).kind in _SURFACES:
            raise ScanError(
                f"it keeps geometry inside {unknown.kind[:40]!a}, a node that VRML does not define; "
                "export it as plain VRML, PLY or OBJ"
            )
        if node not in seen:
            seen.add(node)
            waiting += node.inner()
