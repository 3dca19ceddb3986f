"""VRML 1.0 and 2.0. `Inline` nodes are never followed."""

import re
from dataclasses import replace

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import ScanError, cut_short
from nasion.drivers.formats.parsing.placement import assembled
from nasion.drivers.formats.units import units_in_comment
from nasion.drivers.formats.vrml import version1, version2
from nasion.drivers.formats.vrml.appearance import Painter
from nasion.drivers.formats.vrml.collector import ShapeCollector
from nasion.drivers.formats.vrml.syntax import Node, Parser

_VIVID_COMMENT = re.compile(rb"^#[ \t]*VIVID", re.MULTILINE)
_UNREAD_SHAPES = {"Box", "Cone", "Cube", "Cylinder", "Sphere", "Extrusion", "Text", "AsciiText", "IndexedLineSet"}


def read(file: ReaderInput) -> Geometry:
    text = file.text()
    parser = Parser(text)
    shapes = ShapeCollector(text, Painter(file, text))
    root = parser.scene()
    # The nodes tell the version more surely than the first line, which may be missing.
    is_version1 = bool({"Separator", "Coordinate3"} & parser.kinds)
    halving = _vivid_halving(root, shapes) if is_version1 else None
    from_vivid = is_version1 and (_VIVID_COMMENT.search(text[:512]) or (halving and _has_vivid_layout(root)))
    if from_vivid and halving:
        del halving.fields["scaleFactor"]
    (version1 if is_version1 else version2).gather(root, shapes)
    if not shapes.parts:
        raise _no_geometry(parser.kinds)
    return replace(assembled(shapes.parts), units="mm" if from_vivid else None, likely_units=units_in_comment(text))


def _vivid_halving(root: Node, shapes: ShapeCollector) -> Node | None:
    """The Transform that a Vivid's software writes above its millimetres, which would halve them."""
    top = root.children[0].children if root.children else []
    first = next((node for node in top if node.kind == "Transform"), None)
    return first if first and shapes.values(first.fields.get("scaleFactor"), 1, 1, 1) == [0.5] * 3 else None


def _has_vivid_layout(root: Node) -> bool:
    """Whether the nodes nest as in a Vivid's export, which another program may have saved without its comments."""
    nodes = [root]
    for kind in "Separator", "Group", "Group", "Separator", "Coordinate3":
        nodes = [child for node in nodes for child in node.children if child.kind == kind]
    return bool(nodes)


def _no_geometry(kinds: set[str]) -> ScanError:
    if not kinds:
        return cut_short("it holds no nodes")
    if {"Inline", "WWWInline"} & kinds:
        return ScanError(
            "its geometry is in other files, and Inline nodes are never followed; give those files instead"
        )
    if {"IndexedFaceSet", "PointSet"} & kinds:
        return ScanError("its geometry is empty, switched off, or in a PROTO that is never used; export it visible")
    only = f", only {', '.join(sorted(unread))}" if (unread := kinds & _UNREAD_SHAPES) else ""
    return ScanError(f"it holds no polygons or points{only}; export the scan as a mesh or a cloud")
