"""VRML 1.0, in which a node sets the state for the nodes after it."""

from typing import NamedTuple

import numpy as np

from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.parsing.placement import IDENTITY
from nasion.drivers.formats.parsing.polygons import no_such_point
from nasion.drivers.formats.vrml.appearance import Appearance
from nasion.drivers.formats.vrml.collector import NO_TRIANGLES, ShapeCollector, check_hides_nothing
from nasion.drivers.formats.vrml.syntax import Node, Word
from nasion.pipeline.support.arrays import Floats

_TRANSFORM_FIELDS = ("translation", "rotation", "scaleFactor", "scaleOrientation", "center")
_ALL_CHILDREN = -3


class State(NamedTuple):
    """What the nodes so far have set for the next shape."""

    transform: Floats = IDENTITY
    coordinates: object = None
    appearance: Appearance = Appearance()
    colours_are_per_point: bool = False


def gather(root: Node, shapes: ShapeCollector) -> None:
    """Add the shapes of a VRML 1.0 scene to `shapes`."""
    unused: list[State] = []
    _walk(root.children, State(), 0, shapes, unused)
    # An export of points alone may name no shape to draw them with.
    if not shapes.parts:
        for state in unused:
            shapes.add_polygons(state.coordinates, None, state.transform, Appearance())


def _walk(nodes: list[Node], state: State, depth: int, shapes: ShapeCollector, unused: list[State]) -> State:
    """Add the shapes among these nodes, and give the state after them. `unused` gathers the lists of points."""
    for node in nodes:
        shapes.visit(depth)
        get = node.fields.get
        match node.kind:
            case "Separator" | "WWWAnchor":
                _walk(node.children, state, depth + 1, shapes, unused)
            case "Group":
                state = _walk(node.children, state, depth + 1, shapes, unused)
            case "TransformSeparator":
                state = _walk(node.children, state, depth + 1, shapes, unused)._replace(transform=state.transform)
            case "Switch":
                which = shapes.whole_number(get("whichChild"), -1)
                shown = node.children if which == _ALL_CHILDREN else node.children[which : which + 1] * (which >= 0)
                state = _walk(shown, state, depth + 1, shapes, unused)
            case "LOD" | "LevelOfDetail":
                state = _walk(node.children[:1], state, depth + 1, shapes, unused)
            case "Transform" | "Translation" | "Rotation" | "Scale":
                state = state._replace(transform=state.transform @ shapes.transform(*map(get, _TRANSFORM_FIELDS)))
            case "MatrixTransform":
                state = state._replace(transform=state.transform @ _matrix(shapes, get("matrix")))
            case "Coordinate3":
                state = state._replace(coordinates=get("point"))
                unused.append(state)
            case "Texture2" | "Texture2Transform" | "TextureCoordinate2" | "Material":
                state = state._replace(appearance=_changed(state.appearance, node, shapes))
            case "MaterialBinding":
                binding = get("value")
                per_point = isinstance(binding, Word) and binding.text.startswith(b"PER_VERTEX")
                state = state._replace(colours_are_per_point=per_point)
            case "IndexedFaceSet":
                shapes.add_polygons(state.coordinates, get("coordIndex"), state.transform, _appearance(node, state))
            case "PointSet":
                shapes.add(_point_set(shapes, node, state), NO_TRIANGLES, state.transform, _appearance(node, state))
            case "IndexedLineSet":
                unused.clear()
            case _:
                check_hides_nothing(node)
    return state


def _changed(appearance: Appearance, node: Node, shapes: ShapeCollector) -> Appearance:
    get = node.fields.get
    match node.kind:
        case "Texture2":
            has_file = get("filename", Word(b'""')) != Word(b'""')
            return appearance._replace(image=get("filename" if has_file else "image"))
        case "Texture2Transform":
            is_moved = shapes.moves_texture(get("translation"), get("rotation"), get("scaleFactor"))
            return appearance._replace(texture_is_moved=appearance.texture_is_moved or is_moved)
        case "TextureCoordinate2":
            return appearance._replace(texture_coordinates=get("point"))
    return appearance._replace(colours=get("diffuseColor"))


def _appearance(shape: Node, state: State) -> Appearance:
    return state.appearance._replace(
        texture_corners=shape.fields.get("textureCoordIndex"),
        colours=state.appearance.colours if state.colours_are_per_point else None,
        colour_corners=shape.fields.get("materialIndex"),
    )


def _matrix(shapes: ShapeCollector, found: object) -> Floats:
    matrix = np.reshape(shapes.values(found, *IDENTITY.flat), (4, 4)).T
    if np.abs(matrix[3, :3]).max() > 1e-6 or not matrix[3, 3]:
        raise ScanError("a MatrixTransform puts it in perspective; export it with its transforms applied")
    return matrix / matrix[3, 3]


def _point_set(shapes: ShapeCollector, node: Node, state: State) -> Floats:
    points = shapes.points(state.coordinates)
    start = shapes.whole_number(node.fields.get("startIndex"), 0)
    count = shapes.whole_number(node.fields.get("numPoints"), -1)
    stop = len(points) if count < 0 else start + count
    if not 0 <= start <= stop <= len(points):
        raise no_such_point(len(points))
    return points[start:stop]
