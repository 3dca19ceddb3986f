import json
from dataclasses import replace

import numpy as np
import pytest

from nasion.drivers import read_scan, write_scan
from nasion.drivers.formats.write import SUFFIXES
from nasion.pipeline import Mesh, Picture
from tests.support import exports
from tests.support.commands import nasion_in_process as nasion


def test_inspect_goes_on_past_a_bad_file(tmp_path, simulator):
    head = simulator.head(1)
    (tmp_path / "head.obj").write_bytes(exports.obj(head.points / 10, head.triangles))
    (tmp_path / "empty.ply").touch()
    done = nasion("inspect", "--json", tmp_path / "empty.ply", tmp_path / "head.obj", status=2)
    bad, good = map(json.loads, done.stdout.splitlines())
    assert "empty" in bad["error"] and bad.keys() == good.keys()
    assert (good["points"], good["triangles"]) == (len(head.points), len(head.triangles))
    assert (good["error"], good["units"], good["view"]) == (None, "cm", "all")
    assert "written in cm, seen from all sides" in nasion("inspect", tmp_path / "head.obj").stdout


def test_inspect_measures_the_triangles_alone(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 2 0 0\nv 0 1 0\nv 9 9 9\nf 1 2 3\n")
    row = json.loads(nasion("inspect", "--json", "--units", "cm", "--view", "+z", tmp_path / "a.obj").stdout)
    assert (row["area_mm2"], row["bbox_mm"], row["view"]) == (100, [[0, 0, 0], [20, 10, 0]], "+z")


def test_a_pattern_that_matches_companions_gives_a_result_for_the_scan_alone(tmp_path, scanned):
    image = scanned.image
    pixels = np.random.default_rng(0).integers(0, 4096, image.depth_mm.shape, np.uint16)
    write_scan(tmp_path / "a_depth.png", replace(image, picture=Picture.registered(pixels, pixels.shape, image.camera)))
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == ["a_depth.json", "a_depth.png", "a_ir.png"]
    row = json.loads(nasion("inspect", "--json", *files).stdout)
    assert (row["source"], row["picture"], row["warnings"]) == (str(files[1]), "infrared", [])
    plain = json.loads(nasion("inspect", "--json", "--no-pictures", "--mirrored", files[1]).stdout)
    assert (plain["picture"], plain["bbox_mm"][0][0]) == (None, pytest.approx(-row["bbox_mm"][1][0]))


def test_units_may_be_a_number(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 2000 0 0\nv 0 1000 0\nf 1 2 3\n")
    assert "1 mm²\n  written in units of 0.001 mm" in nasion("inspect", "--units", "1e-3", tmp_path / "a.obj").stdout
    assert "such as 0.25" in nasion("inspect", "--units", "0,25", tmp_path / "a.obj", status=2).stderr


@pytest.mark.parametrize("format", SUFFIXES)
def test_simulate_gives_the_truth_in_each_files_axes(tmp_path, format):
    nasion("simulate", tmp_path, "--people", 2, "--scans", 1, "--format", format)
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert [row["file"] for row in truth] == [f"sim-0{n}/sim-0{n}_01{SUFFIXES[format]}" for n in (1, 2)]
    for row in truth:
        scan, (face,) = read_scan(tmp_path / row["file"]), row["faces"]
        points = scan.points if isinstance(scan, Mesh) else scan.points()
        assert np.linalg.norm(points - face["landmarks"]["nose_tip"], axis=1).min() < 2.5
    nasion("inspect", tmp_path / truth[0]["file"])


def test_simulate_is_seeded_and_keeps_an_earlier_run(tmp_path):
    words = "--people 2 --scans 1 --together 2 --sensor depth-camera --size 320 240 --with hat --with clutter"
    for folder, seed in ("a", 1), ("b", 1), ("c", 2):
        nasion("simulate", tmp_path / folder, "--seed", seed, *words.split())
    a, b, c = (next((tmp_path / folder).rglob("*.png")).read_bytes() for folder in "abc")
    assert a == b != c
    again = nasion("simulate", tmp_path / "a", status=2)
    assert "another folder" in again.stderr
