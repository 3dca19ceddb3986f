"""Seeded fuzzing of every reader and of the views.

Run it as NUMBA_BOUNDSCHECK=1 python -m tests.drivers.formats.fuzz CASES [SEED].
Set XDG_CACHE_HOME to an empty folder, or the loops come from the cache without their checks.
"""

import json
import random
import re
import sys
import warnings

import numpy as np

from nasion.drivers import ScanError
from nasion.drivers.formats.read import read_bytes
from nasion.pipeline import Camera, Mesh, RangeImage
from nasion.pipeline.conventions import DIRECTIONS
from nasion.pipeline.views import is_single_view, range_images, vertex_colours
from nasion.pipeline.views.drawing import MOST_PIXELS
from nasion.pipeline.views.viewpoints import direction_of
from tests.support import exports

SIDECARS = {"intrinsics.json": b'{"fx": 90, "fy": 90, "cx": 9, "cy": 9, "mm_per_unit": 1}'}
_WORDS = b"""-1 0 -0 3 255 2147483647 2147483648 -2147483649 99999999999999999999999 1e308 1e-320 1e99999 1e 1e14
. - nan inf 1.#QNAN 0x 0xFFFFFFFFF [ ] { } " # , ; / // \\ DEF USE IS PROTO NULL ROUTE
f v list float uchar int64 end_header""".split()
_SCENE = b"""#VRML V2.0 utf8
PROTO P [ field SFVec3f t 1 2 3 field MFNode c [ ] eventIn SFBool b ] { Transform { translation IS t children IS c } }
DEF A Transform { rotation 0 1 0 1 scale 90 90 90 center 1 1 1 children [ Shape { geometry IndexedFaceSet {
coord DEF C Coordinate { point [ 0 0 0, 2 0 0, 1 .5 0, 2 2 0, 0 2 0, 1 1 1 ] } # a comment ]
coordIndex [ 0 1 2 3 4 5 -1 0 1 2 3 -1 0x1 2 3 ] } } ] } P { c [ USE A ] } WorldInfo { info [ "a" ] }
Switch { whichChoice 0 choice LOD { level
Shape { geometry ElevationGrid { xDimension 2 zDimension 2 height [ 1 2 3 4 ] } } } }
"""


def samples():
    """A small, whole file of every kind, by name."""
    y, x = np.mgrid[-9:9, -9:9]
    image = RangeImage((800 + (x**2 + y**2) * 0.7 + np.sin(x * y)).astype(np.float32), Camera(90, 90, 9, 9))
    points, triangles, depth = image.points(), image.triangles(), image.depth_mm.astype(np.uint16)
    files = {name: export(points, triangles) for name, export in (exports.MESHES | exports.CLOUDS).items()}
    return files | {
        "scene.wrl": _SCENE,
        "quads.ply": exports.ply(points, image.quads(99), "<"),
        "compressed.pcd": exports.pcd(points.round(), "binary_compressed"),
        "scan.abs": exports.frgc(image.camera_grid()),
        "scan.bnt": exports.bosphorus(image.camera_grid()),
        "depth.png": exports.picture(depth, "PNG"),
        "depth.tif": exports.picture(depth, "TIFF"),
        "depth.pgm": exports.picture(depth, "PPM"),
        "depth.npy": exports.npy(depth),
        "depth.exr": exports.exr({"R": image.depth_mm}),
        "scan.3mf": exports.three_mf(points, triangles),
        "records.npy": exports.npy(points.astype("<f4").view("<f4,<f4,<f4").ravel()),
    }


def coloured_samples():
    """Files with textures or colours, and depth images with each kind of camera file: (name, content, sidecars)."""
    y, x = np.mgrid[-3:3, -20:20]
    image = RangeImage((800 + (x**2 + y**2) * 0.3).astype(np.float32), Camera(90, 90, 20, 3))
    points, triangles = image.points(), image.triangles()
    pixels = np.random.default_rng(0).integers(0, 256, (6, 40, 3), np.uint8)
    meshes = (export(points, triangles, points[:, :2] % 1, pixels) for export in exports.TEXTURED.values())
    found = [(*next(iter(files.items())), files) for files in meshes]
    grid = exports.lines("%d," * 39 + "%d\n", image.depth_mm).encode()
    for name, text in exports.camera_files(image.camera, 40, 6, [0.1, 0, 0, 0, 0]).items():
        found.append(("a.csv", grid, {name: text.encode(), "a_color.png": exports.picture(pixels, "PNG")}))
    return found


def mutated(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        # Headers and endings hold most of the structure.
        at = rng.choice([rng.randrange(300), rng.randrange(len(content) + 1), len(content) - rng.randrange(40)])
        at = min(max(at, 0), len(content))
        word = re.compile(rb"[^\s,]+|$").search(content, at)
        before, after, span = content[:at], content[at:], rng.randrange(1, 60)
        content = rng.choice(
            [
                before + rng.randbytes(1) + after[1:],
                before + rng.choice([b"\xff\xff\xff\x7f", b"\xff" * 4, bytes(4)]) + after[4:],
                content[: word.start()] + rng.choice(_WORDS) + content[word.end() :],
                content[: word.start()] + rng.choice(_WORDS) + content[word.end() :],
                before + rng.choice(_WORDS),
                before + after[span:],
                before + after[:span] * 3 + after,
            ]
        )
    return content


def check_views(scan):
    images = range_images(scan)
    for image in images:
        rotation = image.transform[:3, :3]
        assert np.allclose(rotation @ rotation.T, np.eye(3)) and np.isfinite(image.transform).all()
        assert image.depth_mm.size <= 4 * MOST_PIXELS and np.isfinite(image.camera.as_array()).all()
    if not is_single_view(scan):
        assert len({direction_of(image) for image in images}) == len(DIRECTIONS)
    if isinstance(scan, Mesh) and (colours := vertex_colours(scan)) is not None:
        assert colours.shape == scan.points.shape


def run(cases, seed):
    files = samples()
    scans = [(name, files[name], SIDECARS) for name in [*files, "scene.wrl", "scene.wrl"]] + coloured_samples()
    counts = {"read": 0, "refused": 0}
    for case in range(cases):
        rng = random.Random(f"{seed} {case}")
        name, content, sidecars = rng.choice(scans)
        if sidecars is SIDECARS or (victim := rng.choice([name, *sidecars])) == name:
            content = mutated(content, rng)
        else:
            sidecars = sidecars | {victim: mutated(sidecars[victim], rng)}
        try:
            scan = read_bytes(name, content, sidecars, rng.choice([None, "mm"]))
            if isinstance(scan, Mesh):
                assert (
                    np.isfinite(scan.points).all()
                    and ((scan.triangles >= 0) & (scan.triangles < len(scan.points))).all()
                )
            if case % 4 == 0:
                check_views(scan)
            assert all(warning.isprintable() for warning in scan.warnings)
            counts["read"] += 1
        except ScanError as refusal:
            assert refusal.cause.isprintable()
            counts["refused"] += 1
        except Exception as error:
            error.add_note(f"{name}, case {case} of seed {seed}")
            raise
    return counts


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    print(json.dumps(run(int(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "0")))
