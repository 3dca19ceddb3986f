import gzip
import json
import os
import struct
import subprocess
import sys
import tracemalloc
import zlib
from contextlib import contextmanager

import numpy as np
import pytest

from nasion.drivers import IncompleteScanError, ScanError, read_scan
from nasion.drivers.formats.parsing import limits
from nasion.drivers.formats.read import read_bytes, warm_up
from tests.drivers.formats import fuzz
from tests.support import exports

SAMPLES = fuzz.samples()
# These say neither how much they hold nor where they end.
UNCOUNTED = {"scan.obj", "scan.xyz", "scan.asc", "scan.csv"}
MAY_END_IN_ZEROS = {"binary.pcd", "compressed.pcd", "points.npy", "records.npy", "depth.npy", "depth.pgm", "depth.tif"}


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - UNCOUNTED - {"scene.wrl"}))
def test_a_cut_file_is_never_a_smaller_scan(name):
    content = SAMPLES[name]
    # The last few bytes may be white space, or decimals that a text file could as well have left out.
    for length in {*range(0, len(content) - 12, 13), *range(40), *range(len(content) - 60, len(content) - 12)}:
        with pytest.raises(IncompleteScanError):
            read_bytes(name, content[:length], fuzz.SIDECARS, "mm")


@pytest.mark.parametrize(
    "export", [exports.obj, exports.off, exports.ply, lambda points, _, number: exports.xyz(points, number)]
)
def test_half_a_line_is_refused_but_a_missing_line_break_is_not(patch, export):
    content = export(*patch, number="%.3f")
    name = {exports.obj: "a.obj", exports.off: "a.off", exports.ply: "a.ply"}.get(export, "a.xyz")
    assert len(read_bytes(name, content[:-1], units="mm").points) == len(patch[0])
    for length in range(content.rindex(b"\n", 0, -1) + 2, len(content) - 1):
        with pytest.raises(IncompleteScanError):
            read_bytes(name, content[:length], units="mm")


def test_an_obj_file_is_held_to_the_counts_in_its_header(read, patch):
    content = b"# Vertices: 144\n# Faces: 242\n" + exports.obj(*patch)
    with pytest.raises(IncompleteScanError, match="242 polygons"):
        read("a.obj", content[: content.rindex(b"f ")])


@pytest.mark.parametrize(
    "name",
    sorted(SAMPLES.keys() - MAY_END_IN_ZEROS),
)
def test_a_copy_that_is_not_filled_in_yet(name):
    content = SAMPLES[name]
    with pytest.raises(IncompleteScanError):
        read_bytes(name, content[: len(content) // 3].ljust(len(content), b"\0"), fuzz.SIDECARS, "mm")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.VVD", "export it as VRML, OBJ or STL"), ("a.cdm", "Minolta"), ("a.fbx", "FBX format"), ("a.dat", "no format")],
)
def test_other_formats_are_refused_with_the_remedy(read, tmp_path, name, cause):
    with pytest.raises(ScanError, match=cause) as refusal:
        read(name, b"\1\2\3" * 99)
    assert str(refusal.value) == f"{tmp_path / name}: {refusal.value.cause}"


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.obj")
    for path, cause in (tmp_path, "directory"), (tmp_path / "gone.obj", "No such"), (tmp_path / "pipe.obj", "ordinary"):
        with pytest.raises(ScanError, match=cause):
            read_scan(path)


@contextmanager
def at_most_bytes(most):
    warm_up()
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 9000, 9000, 16, 0, 0, 0, 0)
    return SAMPLES["depth.png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + SAMPLES["depth.png"][33:]


def doubled(first, times):
    return first + "".join(f" DEF N{i + 1} Group {{ children [ USE N{i} USE N{i} ] }}" for i in range(times))


SHAPE = f"DEF N0 Shape {{ geometry PointSet {{ coord Coordinate {{ point [ {'1 2 3 ' * 50_000}] }} }} }}"
PAST_A_LIMIT = {
    "bomb.wrl": (lambda: gzip.compress(b" " * 2**24) * 200, "packed byte"),
    "deep.wrl": (lambda: "Group { children [ " * 5000, "nesting"),
    "chain.wrl": (
        lambda: "DEF N Group { }" + " DEF M Group { children USE N } DEF N Group { children USE M }" * 99,
        "nesting",
    ),
    "laughs.wrl": (lambda: doubled("DEF N0 Group { }", 60), "nodes"),
    "copies.wrl": (
        lambda: SHAPE + "".join(f" Transform {{ translation {i} 0 0 children USE N0 }}" for i in range(500)),
        "points",
    ),
    "words.wrl": (lambda: "Group { " + "a b " * 10**6, "names and brackets"),
    "many.ply": (lambda: SAMPLES["little.ply"].replace(b"vertex ", b"vertex 99999999", 1), "points"),
    "many.off": (lambda: "OFF\n3 999999999 0\n", "triangles"),
    "many.pts": (lambda: "999999999\n1 2 3\n", "points"),
    "many.stl": (lambda: bytes(80) + b"\xff" * 54, "points"),
    "many.pcd": (lambda: SAMPLES["binary.pcd"].replace(b"POINTS ", b"POINTS 99999999"), "points"),
    "many.gltf": (
        lambda: json.dumps({"asset": {}, "accessors": [{"count": 10**10, "type": "VEC3", "componentType": 5126}]}),
        "points",
    ),
    "wide.abs": (lambda: "99999 rows\n99999 columns\npixels (flag X Y Z):\n", "pixels"),
    "wide.png": (huge_png, "pixels"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_limits_are_met_before_memory_is_spent(read, name):
    make, what = PAST_A_LIMIT[name]
    content = make()
    with at_most_bytes(120e6), pytest.raises(ScanError, match=f"past the limit of .*{what}"):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.wrl", b"Coordinate3 { point [ ", b"1 2 3,", b"] }"),
        ("a.obj", b"", b"v 1 2 3\n", b""),
        ("a.xyz", b"", b"1 2 3\n", b""),
    ],
)
def test_too_many_points_are_counted_and_not_parsed(name, start, row, end):
    content = b"".join([start, row * (limits.POINTS.most + 9), end])
    with at_most_bytes(20e6), pytest.raises(ScanError, match="past the limit of 20,000,000 points"):
        read_bytes(name, content)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a.obj").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(ScanError, match="bytes in a file"):
        read_scan(tmp_path / "a.obj")


def test_a_vast_concave_polygon_is_given_up(read):
    angles = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    star = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1) * (100 + np.arange(100_000) % 2)[:, None]
    with pytest.raises(ScanError, match="concave polygons"):
        read("a.obj", exports.obj(star, np.arange(100_000)[None]))


def test_fuzzed_files_are_read_or_refused_without_a_stray_index(tmp_path):
    """Compiled loops check no bounds, so this runs them with checks compiled in, from a cache of their own."""
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-m", "tests.drivers.formats.fuzz", "3000"], env=checked, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert min(json.loads(done.stdout).values()) > 300


def test_telling_scan_files_apart_loads_nothing_heavy():
    code = "import sys; from nasion.drivers import ScanError, sidecars; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_open3ds_obj_cut_between_lines_is_refused(read, patch):
    counts = f"# number of vertices: {len(patch[0])}\n# number of triangles: {len(patch[1])}\n"
    lines = [counts.encode(), *(line for line in exports.obj(*patch).splitlines(True) if not line.startswith(b"#"))]
    assert len(read("a.obj", b"".join(lines)).triangles) == len(patch[1])
    for kept in 50, -5:
        with pytest.raises(IncompleteScanError, match="promises"):
            read("a.obj", b"".join(lines[:kept]))
