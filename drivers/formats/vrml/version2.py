"""VRML 2.0, in which a node holds all that it acts on. Prototypes are expanded."""

from typing import NamedTuple

import numpy as np

from nasion.drivers.formats.errors import damaged
from nasion.drivers.formats.parsing import limits, numbers
from nasion.drivers.formats.parsing.placement import IDENTITY
from nasion.drivers.formats.vrml.appearance import Appearance
from nasion.drivers.formats.vrml.collector import ShapeCollector, check_hides_nothing
from nasion.drivers.formats.vrml.syntax import Is, Node, Numbers, Word
from nasion.pipeline.support.arrays import Floats, Ints

_TRANSFORM_FIELDS = ("translation", "rotation", "scale", "scaleOrientation", "center")


class Bound(NamedTuple):
    """A node together with the prototype instance that it is part of, from which its `IS` fields take their values."""

    node: Node
    instance: "Bound | None" = None

    def field(self, name: str) -> tuple[object, "Bound | None"]:
        value = self.node.fields.get(name)
        if isinstance(value, Is):
            return self.instance.field(value.name) if self.instance else (None, None)
        if value is None and self.node.prototype:
            return self.node.prototype.fields.get(name), None
        return value, self.instance

    def get(self, name: str) -> object:
        return self.field(name)[0]

    def nodes(self, *names: str) -> list["Bound"]:
        found = [self.field(name) for name in names]
        return [
            Bound(node, instance).expanded() for value, instance in found if isinstance(value, list) for node in value
        ]

    def inside(self, *path: str) -> object:
        """The field that is reached by following fields which each hold a node; None if one is missing."""
        if len(path) == 1:
            return self.get(path[0])
        return next((node.inside(*path[1:]) for node in self.nodes(path[0])), None)

    def expanded(self) -> "Bound":
        """The node that this one stands for: itself or, for a prototype's instance, the first node of the body."""
        bound = self
        while bound.node.prototype and bound.node.prototype.children:
            bound = Bound(bound.node.prototype.children[0], bound)
        return bound


def gather(root: Node, shapes: ShapeCollector) -> None:
    """Add the shapes of a VRML 2.0 scene to `shapes`."""
    _walk([Bound(node).expanded() for node in root.children], IDENTITY, 0, shapes)


def _walk(
    nodes: list[Bound], transform: Floats, depth: int, shapes: ShapeCollector, parent: Bound | None = None
) -> None:
    for bound in nodes:
        shapes.visit(depth)
        inner = []
        placed = transform
        match bound.node.kind:
            case "Group" | "StaticGroup" | "Anchor" | "Billboard" | "Collision":
                inner = bound.nodes("children")
            case "Transform":
                inner = bound.nodes("children")
                placed = transform @ shapes.transform(*map(bound.get, _TRANSFORM_FIELDS))
            case "Switch":
                which = shapes.whole_number(bound.get("whichChoice"), -1)
                inner = bound.nodes("choice", "children")[which : which + 1] * (which >= 0)
            case "LOD":
                inner = bound.nodes("level", "children")[:1]
            case "Shape":
                inner = bound.nodes("geometry")
            case "IndexedFaceSet" | "PointSet":
                for coordinates in bound.nodes("coord"):
                    appearance = _appearance(parent or bound, bound, shapes)
                    shapes.add_polygons(coordinates.get("point"), bound.get("coordIndex"), transform, appearance)
            case "ElevationGrid":
                shapes.add(*_elevation_grid(bound, shapes), transform, Appearance())
            case "Script":
                continue
            case _:
                check_hides_nothing(bound.node)
                continue
        # Nodes that an exporter put after a `children` without brackets.
        loose = [Bound(node, bound.instance).expanded() for node in bound.node.children]
        _walk(inner + loose, placed, depth + 1, shapes, bound)


def _appearance(shape: Bound, geometry: Bound, shapes: ShapeCollector) -> Appearance:
    moves = (shape.inside("appearance", "textureTransform", name) for name in ("translation", "rotation", "scale"))
    is_per_point = geometry.get("colorPerVertex") != Word(b"FALSE")
    return Appearance(
        image=shape.inside("appearance", "texture", "url") or shape.inside("appearance", "texture", "image"),
        texture_coordinates=geometry.inside("texCoord", "point"),
        texture_corners=geometry.get("texCoordIndex"),
        texture_is_moved=shapes.moves_texture(*moves),
        colours=geometry.inside("color", "color") if is_per_point else None,
        colour_corners=geometry.get("colorIndex"),
    )


def _elevation_grid(grid: Bound, shapes: ShapeCollector) -> tuple[Floats, Ints]:
    columns, rows = (shapes.whole_number(grid.get(name), 0) for name in ("xDimension", "zDimension"))
    limits.PIXELS.check(columns * rows)
    found = grid.get("height")
    heights = numbers.floats(shapes.text, *found) if isinstance(found, Numbers) else np.empty(0)
    if min(columns, rows) < 0 or len(heights) != columns * rows:
        raise damaged(f"an ElevationGrid of {columns:,} × {rows:,} holds {len(heights):,} heights")
    (across,), (along,) = shapes.values(grid.get("xSpacing"), 1), shapes.values(grid.get("zSpacing"), 1)
    number = np.arange(len(heights), dtype=np.int32)
    row, column = np.divmod(number, max(columns, 1))
    first = number[(row < rows - 1) & (column < columns - 1)]
    steps = np.array([0, columns, columns + 1, 0, columns + 1, 1], np.int32) if len(first) else np.zeros(6, np.int32)
    points = np.stack([column * across, heights, row * along], axis=1, dtype=float)
    return points, (first[:, None] + steps).reshape(-1, 3)
