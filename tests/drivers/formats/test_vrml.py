import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasion.drivers import ScanError
from nasion.drivers.formats.read import read_bytes
from tests.drivers.formats.measures import area, box
from tests.support import exports

CORNERS = "point [ 0 0 0, 2 0 0, 2 1 0, 0 1 0 ]"
FACE = f"IndexedFaceSet {{ coord Coordinate {{ {CORNERS} }} coordIndex [ 0 1 2 3 ] }}"
SHAPE = f"Shape {{ geometry {FACE} }}"
OLD = f"Coordinate3 {{ {CORNERS} }} IndexedFaceSet {{ coordIndex [ 0, 1, 2, 3, -1 ] }}"
PLAIN = 2, [0, 0, 0, 2, 1, 0]
MOVED = 2, [5, 0, 0, 7, 1, 0]
TWICE = 4, [0, 0, 0, 7, 1, 0]
VERSION_2 = {
    "nested": (
        f"Transform {{ translation 5 0 0 children Transform {{ rotation 0 0 2 1.5707963 children [ {SHAPE} ] }} }}",
        (2, [4, 0, 0, 5, 2, 0]),
    ),
    "fields last": (f"Transform {{ children [ {SHAPE} ] translation 5 0 0 }}", MOVED),
    "centre": (f"Transform {{ center 2 1 0 scale 2 2 2 children {SHAPE} }}", (8, [-2, -1, 0, 2, 1, 0])),
    "scale axes": (
        f"Transform {{ scale 3 1 1 scaleOrientation 0 0 1 1.5707963 children {SHAPE} }}",
        (6, [0, 0, 0, 2, 3, 0]),
    ),
    "no axis": (f"Transform {{ rotation 0 0 0 1 children {SHAPE} }}", PLAIN),
    "use": (f"DEF 3d-a.b {SHAPE} Transform {{ translation 5 0 0 children USE 3d-a.b }}", TWICE),
    "parentheses": (f"DEF Box(1) {SHAPE} Transform {{ translation 5 0 0 children USE Box(1) }}", TWICE),
    "lost material": (f"Shape {{ appearance USE Gone geometry {FACE} }}", PLAIN),
    "name with spaces": (f"DEF my first scan {SHAPE}", PLAIN),
    "name used again": (f"DEF A Group {{ }} DEF A {SHAPE} Transform {{ translation 5 0 0 children USE A }}", TWICE),
    "switch": (
        f"Switch {{ whichChoice 1 choice [ {SHAPE} Transform {{ translation 5 0 0 children {SHAPE} }} ] }}",
        MOVED,
    ),
    "level": (f"LOD {{ range [ 9 ] level [ {SHAPE} Transform {{ translation 5 0 0 children {SHAPE} }} ] }}", PLAIN),
    "proxy": (f"Collision {{ collide FALSE proxy {SHAPE} children {SHAPE} }}", PLAIN),
    "strings": (f'WorldInfo {{ info [ "a ] }} # \\" {{" "b" ] title "" }} {SHAPE}', PLAIN),
    "comments": (SHAPE.replace("2 0 0,", "2 0 0, # ] 9 9 9 }\n"), PLAIN),
    "spellings": (SHAPE.replace("2 1 0", "+2. .1E+1 -0e0").replace("1 2 3 ]", "+1 0x2 3,-1,-1]"), PLAIN),
    "texture": (
        "Shape { appearance Appearance { texture PixelTexture { image 2 1 3 0xFF00ee 0xabcdef repeatS FALSE } }"
        f" geometry {FACE} }}",
        PLAIN,
    ),
    "unknown node": (f"Fancy {{ glow TRUE inner Thing {{ a [ 1 2 ] }} b NULL }} {SHAPE}", PLAIN),
    "script": (
        f'DEF S Script {{ eventIn SFTime t field SFNode me USE S field SFBool on TRUE url "javascript: {{" }} {SHAPE}'
        " ROUTE S.a TO S.t",
        PLAIN,
    ),
    "unused prototype": (f"PROTO P [ field SFFloat r 1 eventOut SFBool b ] {{ {SHAPE} }} {SHAPE}", PLAIN),
    "external prototype": (f'EXTERNPROTO P [ field SFFloat r field MFNode n ] [ "a" "b" ] P {{ r 2 }} {SHAPE}', PLAIN),
    "prototype": (
        "PROTO At [ field SFVec3f to 5 0 0 exposedField MFNode what [ ] ]"
        f" {{ Transform {{ translation IS to children IS what }} }}"
        f" At {{ what {SHAPE} }} At {{ to 0 0 0 what {SHAPE} }}",
        TWICE,
    ),
    "inline beside": (f'Inline {{ url "other.wrl" }} {SHAPE}', PLAIN),
    "heights": (
        "Shape { geometry ElevationGrid { xDimension 3 zDimension 2 zSpacing 4 height [ 1 1 1 1 1 1 ] } }",
        (8, [0, 1, 0, 2, 1, 4]),
    ),
    "cloud": (f"Shape {{ geometry PointSet {{ coord Coordinate {{ {CORNERS} }} }} }}", (0, PLAIN[1])),
    "not finite": (SHAPE.replace("0 1 0 ]", "nan 1.#QNAN -1.#IND\n ]"), (1, PLAIN[1])),
}
VERSION_1 = {
    "separator": (f"Separator {{ Separator {{ Translation {{ translation 5 0 0 }} }} {OLD} }}", PLAIN),
    "group": (f"Separator {{ Group {{ Translation {{ translation 5 0 0 }} }} {OLD} }}", MOVED),
    "transform separator": (
        f"TransformSeparator {{ Scale {{ scaleFactor 9 9 9 }} Coordinate3 {{ {CORNERS} }} }}"
        " IndexedFaceSet { coordIndex [ 3 2 1 0 ] }",
        PLAIN,
    ),
    "matrix": (f"MatrixTransform {{ matrix 1 0 0 0  0 1 0 0  0 0 1 0  5 0 0 1 }} {OLD}", MOVED),
    "order": (
        f"Translation {{ translation 5 0 0 }} Rotation {{ rotation 0 0 1 1.5707963 }} {OLD}",
        (2, [4, 0, 0, 5, 2, 0]),
    ),
    "switch": (
        f"Switch {{ whichChild 1 Scale {{ scaleFactor 9 9 9 }} Translation {{ translation 5 0 0 }} }} {OLD}",
        MOVED,
    ),
    "switch all": (f"Switch {{ whichChild -3 Translation {{ translation 5 0 0 }} {OLD} }}", MOVED),
    "use": (f"DEF A Separator {{ {OLD} }} Translation {{ translation 5 0 0 }} USE A", TWICE),
    "words": (
        "Separator { renderCulling OFF DEF L PointLight { on TRUE } Cylinder { parts (SIDES | TOP) }"
        f' Texture2 {{ filename face.bmp wrapS CLAMP }} Odd {{ fields [ SFFloat a, SFString b ] a 1 b "x" }} {OLD} }}',
        PLAIN,
    ),
    "halved on purpose": (f"Separator {{ Transform {{ scaleFactor .5 .5 .5 }} {OLD} }}", (0.5, [0, 0, 0, 1, 0.5, 0])),
    "no shape": (f"Separator {{ Coordinate3 {{ {CORNERS} }} }}", (0, PLAIN[1])),
}


@pytest.mark.parametrize(
    ("version", "case"), [("V2.0 utf8", case) for case in VERSION_2] + [("V1.0 ascii", case) for case in VERSION_1]
)
def test_scene(read, version, case):
    text, (true_area, true_box) = (VERSION_2 if "2" in version else VERSION_1)[case]
    mesh = read("a.wrl", f"#VRML {version}\n{text}")
    assert [area(mesh), *box(mesh)] == pytest.approx([true_area, *true_box], abs=1e-5)


@pytest.mark.parametrize("comment", ["# VIVID-S\n", ""])
def test_a_vivid_export_is_not_halved_even_without_its_comment(read, comment):
    body = f"Transform {{ scaleFactor 0.5 0.5 0.5 }} Group {{ Group {{ Separator {{ {OLD} }} }} }}"
    mesh = read("a.wrl", f"#VRML V1.0 ascii\n{comment}Separator {{ {body} }}", units=None)
    assert (area(mesh), box(mesh), mesh.units) == (*PLAIN, "mm")


@pytest.mark.parametrize("name", ["a.WRL", "a.wrz", "a.wrl.gz", "a.vrml", "no-suffix"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_names_packing_and_line_ends(read, name, ending):
    text = f"#VRML V2.0 utf8{ending}# façade{ending}{SHAPE}".encode("latin-1")
    assert area(read(name, text)) == area(read(name, gzip.compress(text[:30]) + gzip.compress(text[30:]))) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('Inline { url "beside.wrl" }', "Inline nodes are never followed"),
        (f"Fancy {{ children [ {SHAPE} ] }} {SHAPE}", "inside 'Fancy'"),
        (f"Switch {{ choice {SHAPE} }}", "switched off"),
        (f"PROTO P [ ] {{ {SHAPE} }}", "PROTO that is never used"),
        ("Shape { geometry Sphere { } }", "only Sphere"),
        (SHAPE.replace("2 3 ]", "2 4 ]"), "out of range"),
        (SHAPE.replace("2 3 ]", "2 -2 ]"), "out of range"),
        (SHAPE.replace("2 3 ]", "2 4294967296 ]"), "out of range"),
        (SHAPE.replace("2 3 ]", "2 2.5 ]"), "'2.5'"),
        (SHAPE.replace("0 1 0 ]", "0 1 ]"), "three coordinates"),
        (SHAPE.replace("2 1 0", "2 1 O"), "line 2 has 'O'"),
        (f"Transform {{ scale 2 children {SHAPE} }}", "does not hold 3 numbers"),
        (f"{SHAPE} USE Nothing {SHAPE}", "'Nothing', which is not defined"),
    ],
)
def test_refusal(read, text, cause):
    read("beside.wrl", SHAPE)
    with pytest.raises(ScanError, match=cause):
        read("a.wrl", f"#VRML V2.0 utf8\n{text}\n")


@given(st.lists(st.integers(1, 9), min_size=4, max_size=24), st.booleans(), st.integers(0, 2), st.integers(1, 2))
def test_a_concave_polygon_is_covered_exactly(radii, backwards, plane, repeats):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    x, y = (radii * np.cos(angles)).round(3), (radii * np.sin(angles)).round(3)
    points = np.roll(np.stack([x, y, 0 * x], axis=1), plane, axis=1)
    corners = np.arange(len(radii)).repeat(repeats)[:: -1 if backwards else 1]
    mesh = read_bytes("a.wrl", exports.vrml1(points, corners[None]), units="mm")
    assert area(mesh) == pytest.approx((x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)
