"""The textures and colours of meshes and clouds, and the picture of a face that is drawn from them."""

import gzip
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import trimesh
from pypcd4 import Encoding, PointCloud

from nasion.drivers import read_scan, write_scan
from nasion.drivers.formats.companions import Companion, possible_companions
from nasion.drivers.formats.read import read_bytes
from nasion.drivers.scan_files import load_scan_file
from nasion.pipeline import Camera, Detector, Mesh, NasionError, Picture, RangeImage
from nasion.pipeline.scan import Texture, mirror
from nasion.pipeline.views import face_picture, vertex_colours
from tests.support import exports

ROWS, COLUMNS = np.mgrid[:12, :16]
PIXELS = np.stack([60 + 4 * COLUMNS, 200 - 5 * ROWS, 90 + ROWS + COLUMNS], axis=2).astype(np.uint8)
IMAGE = RangeImage(800 + np.sin(ROWS * COLUMNS), Camera(90, 90, 8, 6))
POINTS, TRIANGLES, COLOURS = IMAGE.points(), IMAGE.triangles(), PIXELS.reshape(-1, 3)
PLACES = np.column_stack([(COLUMNS.ravel() + 0.5) / 16, 1 - (ROWS.ravel() + 0.5) / 12])


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / next(iter(files))


@pytest.mark.parametrize("kind", exports.TEXTURED)
def test_every_point_gets_its_textures_colour(tmp_path, kind):
    files = exports.TEXTURED[kind](POINTS, TRIANGLES, PLACES, PIXELS)
    path = save(tmp_path, files)
    sent = load_scan_file(path)
    assert {path.name, *sent.sidecars} == files.keys()
    for mesh in read_scan(path, "mm"), read_bytes(path.name, sent.data, sent.sidecars, "mm"):
        assert mesh.warnings == ()
        for turned in mesh, mirror(mesh):
            np.testing.assert_allclose(vertex_colours(turned), COLOURS, atol=8 if "maps/skin.jpg" in files else 0)
    assert vertex_colours(read_scan(path, "mm", pictures=False)) is None
    assert load_scan_file(path, pictures=False).sidecars == {}


@pytest.mark.parametrize("export", [exports.textured_obj, exports.textured_vrml1])
def test_polygons_keep_their_texture_when_cut_or_dropped(tmp_path, export):
    points = POINTS.copy()
    points[0] = np.nan
    mesh = read_scan(save(tmp_path, export(points, IMAGE.quads(), PLACES, PIXELS)), "mm")
    np.testing.assert_array_equal(vertex_colours(mesh), COLOURS[1:])


def test_a_packed_file_brings_its_texture_to_a_station(tmp_path):
    files = exports.textured_vrml1(POINTS, TRIANGLES, PLACES, PIXELS, inline=False)
    path = save(tmp_path, files | {"a.wrl": gzip.compress(files["a.wrl"])})
    assert list(load_scan_file(path).sidecars) == ["skin.png"]


def coloured_pcd(encoding):
    stream = BytesIO()
    rows = np.column_stack([POINTS.astype(np.float32), PointCloud.encode_rgb(COLOURS)])
    PointCloud.from_xyzrgb_points(rows).save(stream, Encoding(encoding))
    return stream.getvalue()


def by_trimesh(suffix, **options):
    content = trimesh.Trimesh(POINTS, TRIANGLES, vertex_colors=COLOURS, process=False).export(None, suffix, **options)
    return content.encode() if isinstance(content, str) else content


def text_pcd(kind, packed):
    header = f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F {kind}\nPOINTS {len(POINTS)}\nDATA ascii\n"
    return (header + exports.lines("%f %f %f %.10g\n", np.column_stack([POINTS, packed]))).encode()


PACKED = (COLOURS @ [1 << 16, 1 << 8, 1]).astype("<u4")


@pytest.mark.parametrize(
    ("name", "export"),
    [
        ("binary.ply", lambda: by_trimesh("ply")),
        ("text.ply", lambda: by_trimesh("ply", encoding="ascii")),
        ("a.obj", lambda: by_trimesh("obj")),
        ("a.glb", lambda: by_trimesh("glb")),
        ("binary.pcd", lambda: coloured_pcd("binary")),
        ("compressed.pcd", lambda: coloured_pcd("binary_compressed")),
        ("whole.pcd", lambda: text_pcd("U", PACKED | 0xFF000000)),
        ("float.pcd", lambda: text_pcd("F", PACKED.view("<f4"))),
    ],
)
def test_vertex_colours(read, name, export):
    np.testing.assert_array_equal(read(name, export()).colours, COLOURS)
    assert read(name, export(), pictures=False).colours is None


@pytest.mark.parametrize("format", ["vivid", "vrml2", "obj", "ply"])
def test_what_is_written_keeps_its_colour(tmp_path, format):
    image = replace(IMAGE, picture=Picture.registered(PIXELS, PIXELS.shape, IMAGE.camera))
    textured = read_scan(save(tmp_path, exports.textured_obj(POINTS, TRIANGLES, PLACES, PIXELS)), "mm")
    path = tmp_path / f"out.{format if format in ('obj', 'ply') else 'wrl'}"
    for scan in image, textured, Mesh(POINTS, TRIANGLES, colours=COLOURS), Mesh(POINTS, colours=COLOURS):
        write_scan(path, scan, format)
        np.testing.assert_array_equal(vertex_colours(read_scan(path, "mm")), COLOURS)


@pytest.mark.parametrize("address", ["../skin.png", "{outside}/skin.png", "link.png", "file://{outside}/skin.png"])
def test_a_texture_outside_the_scans_folder_is_never_read(tmp_path, address):
    files = exports.textured_ply(POINTS, TRIANGLES, PLACES, PIXELS)
    content = files["a.ply"].replace(b"skin.png", address.format(outside=tmp_path).encode())
    path = save(tmp_path, {"scans/a.ply": content, "skin.png": files["skin.png"]})
    (tmp_path / "scans/link.png").symlink_to(tmp_path / "skin.png")
    mesh = read_scan(path, "mm")
    assert mesh.texture is None and "not in or below the scan's folder" in mesh.warnings[0]
    assert load_scan_file(path).sidecars == {}


def test_a_scan_tells_which_files_it_still_waits_for(tmp_path):
    files = exports.textured_obj(POINTS, TRIANGLES, PLACES, PIXELS)
    path = save(tmp_path, {"a.obj": files["a.obj"]})
    assert possible_companions(path) == [Companion("my materials.mtl", "material", named=True)]
    save(tmp_path, {"my materials.mtl": files["my materials.mtl"]})
    assert [each.name for each in possible_companions(path)][1:] == ["lower half.png", "maps/upper.png"]


def test_a_cut_texture_leaves_the_shape(tmp_path):
    files = exports.textured_vrml2(POINTS, TRIANGLES, PLACES, PIXELS, inline=False)
    mesh = read_scan(save(tmp_path, files | {"maps/skin.jpg": files["maps/skin.jpg"][:-20]}), "mm")
    assert (mesh.texture, len(mesh.triangles)) == (None, len(TRIANGLES)) and "cut short" in mesh.warnings[0]


def test_colours_and_textures_that_do_not_fit_their_mesh_are_refused():
    with pytest.raises(NasionError, match="colours of 192 points"):
        Mesh(POINTS, colours=COLOURS[1:])
    with pytest.raises(NasionError, match="coordinates that do not exist"):
        Texture((b"",), PLACES[1:], TRIANGLES, np.zeros(len(TRIANGLES), np.int32))


@pytest.fixture(scope="module")
def photographed(scanned):
    """A face whose picture has waves of colour 25 mm long."""
    image = scanned.image
    rows, columns = np.indices(image.depth_mm.shape) * (2 * np.pi * 1250 / image.camera.fx / 25)
    pixels = (128 + 100 * np.sin(np.stack([rows, columns, (rows + columns) / 2], axis=2))).astype(np.uint8)
    return replace(image, picture=Picture.registered(pixels, pixels.shape, image.camera))


@pytest.mark.parametrize("form", ["texture", "colours", "cloud"])
def test_a_faces_picture_lines_up_with_its_surface(tmp_path, photographed, form):
    write_scan(path := tmp_path / ("a.wrl" if form == "texture" else "a.ply"), photographed)
    mesh = read_scan(path)
    if form == "cloud":
        mesh = Mesh(mesh.points, colours=mesh.colours)
    face = Detector().detect(mesh)[0]
    picture = face_picture(mesh, face)
    near_nose = np.linalg.norm(face.surface.points(), axis=1) < 70
    found = vertex_colours(replace(face.surface, picture=picture))[near_nose]
    true_picture = replace(photographed.picture, from_depth=face.transform @ face.surface.transform)
    if form == "texture":
        true_picture = replace(true_picture, from_depth=np.diag([1.0, -1, -1, 1]) @ true_picture.from_depth)
        # The scanner's photograph also fills the holes in the surface.
        assert picture.pixels[50:-50, 50:-50].any(axis=2).all()
    expected = vertex_colours(replace(face.surface, picture=true_picture))[near_nose]
    assert np.median(np.abs(found.astype(int) - expected)) < 5


def test_a_plain_colour_or_a_map_of_heights_is_no_picture(scanned):
    mesh = Mesh(scanned.image.points(), scanned.image.triangles())
    face = Detector().detect(mesh)[0]
    heights = (mesh.points[:, 2:] - mesh.points[:, 2].min()).clip(0, 255) * (1, 0.5, 0)
    for colours in None, np.full(mesh.points.shape, 200, np.uint8), heights.astype(np.uint8):
        assert face_picture(replace(mesh, colours=colours), face) is None


def test_a_real_textured_scan_gives_a_picture_of_skin(real_scans):
    mesh = read_scan(real_scans / "textured" / "james.obj")
    pixels = face_picture(mesh, Detector().detect(mesh)[0]).pixels
    red, green, blue = pixels[75:135, 75:135].mean(axis=(0, 1))
    assert red > green > blue > 40
