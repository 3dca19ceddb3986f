"""VRML 2.0, in which a node holds all that it acts on. Prototypes are expanded."""

from typing import NamedTuple

import numpy as np

from nasion.drivers.formats.errors import damaged
from nasion.drivers.formats.parsing import limits, numbers
from nasion.drivers.formats.parsing.placement import IDENTITY
from nasion.drivers.formats.vrml.collector import ShapeCollector, check_hides_nothing
from nasion.drivers.formats.vrml.syntax import Is, Node, Numbers
from nasion.pipeline.support.arrays import Floats, Ints

_TRANSFORM_FIELDS = ("translation", "rotation", "scale", "scaleOrientation", "center")


class Bound(NamedTuple):
    """A node, and the use of a prototype in whose body it stands."""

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

    def expanded(self) -> "Bound":
        """A prototype stands for the first node of its body."""
        bound = self
        while bound.node.prototype and bound.node.prototype.children:
            bound = Bound(bound.node.prototype.children[0], bound)
        return bound


def gather(root: Node, shapes: ShapeCollector) -> None:
    _walk([Bound(node).expanded() for node in root.children], IDENTITY, 0, shapes)


def _walk(nodes: list[Bound], transform: Floats, depth: int, shapes: ShapeCollector) -> None:
    for bound in nodes:
        shapes.visit(depth)
        inner, placed = [], transform
        match bound.node.kind:
            case "Group" | "StaticGroup" | "Anchor" | "Billboard" | "Collision":
                inner = bound.nodes("children")
            case "Transform":
                inner, placed = (
                    bound.nodes("children"),
                    transform @ shapes.transform(*map(bound.get, _TRANSFORM_FIELDS)),
                )
            case "Switch":
                which = shapes.whole_number(bound.get("whichChoice"), -1)
                inner = bound.nodes("choice", "children")[which : which + 1] * (which >= 0)
            case "LOD":
                inner = bound.nodes("level", "children")[:1]
            case "Shape":
                inner = bound.nodes("geometry")
            case "IndexedFaceSet" | "PointSet":
                for coordinates in bound.nodes("coord"):
                    shapes.add_polygons(coordinates.get("point"), bound.get("coordIndex"), transform)
            case "ElevationGrid":
                shapes.add(*_elevation_grid(bound, shapes), transform)
            case "Script":
                continue
            case _:
                check_hides_nothing(bound.node)
                continue
        # Nodes that an exporter put after a `children` without brackets.
        loose = [Bound(node, bound.instance).expanded() for node in bound.node.children]
        _walk(inner + loose, placed, depth + 1, shapes)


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
    return np.stack([column * across, heights, row * along], axis=1, dtype=float), (first[:, None] + steps).reshape(
        -1, 3
    )
