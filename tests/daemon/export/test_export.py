import csv
import math
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
import trimesh
from distributed import LocalCluster
from PIL import Image

from benchmarks.rig import NASION
from nasion.daemon.batch.runner import BatchOptions
from nasion.daemon.export import ExportInput, export
from nasion.daemon.export.folder import open_folder
from nasion.daemon.storage.copies import noted_copies
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers import read_scan
from nasion.pipeline import NasionError
from nasion.pipeline.morphometry.template import landmark_vertices
from nasion.pipeline.support.arrays import transformed
from tests.support.commands import nasion_in_process as nasion

ONE_CORE = BatchOptions(jobs=1)


def table(out):
    with (out / "faces.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def contents(out):
    return {str(file.relative_to(out)): file.read_bytes() for file in out.glob("[!.]*/*")}


@pytest.fixture(scope="module")
def study(tmp_path_factory, scan_file):
    """Three people's folders. One scan of sim-01 is filed under sim-02, and sim-03 has a stranger's and a bad file."""
    folder = tmp_path_factory.mktemp("study")
    for person in 1, 2, 3:
        for take, shot in enumerate(["front", "again"]):
            scan_file(folder / f"scans/sim-0{person}/{shot}.png", person, take=take)
    scan_file(folder / "scans/sim-02/misfiled.png", 1, take=2)
    scan_file(folder / "scans/sim-03/stranger.png", 9)
    scan_file(folder / "scans/sim-03/empty.png")
    (folder / "scans/participants.csv").write_text("code,age\nsim-01,30\n")
    (folder / "scans/sim-03/cut.wrl").write_text("#VRML V1.0 ascii\nSeparator {")
    words = "--out", folder / "out", "--state", folder / "state", "--jobs", 2, "--json"
    done = subprocess.run([*NASION, "export", folder / "scans", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert len(done.stdout.splitlines()) == 10
    return folder


def test_the_files_of_a_scan_agree_with_each_other_and_with_the_scan(study):
    out = study / "out"
    row = table(out)["sim-01_front"]
    transform = np.array([[float(row[f"transform_{i}{j}"]) for j in range(4)] for i in range(4)])
    aligned = transformed(trimesh.load(out / "aligned/sim-01_front.ply", process=False).vertices, transform)
    assert np.linalg.norm(read_scan(row["source"]).points() - aligned[500], axis=1).min() < 0.01
    template = trimesh.load(out / "template/sim-01_front.ply", process=False)
    measured = template.metadata["_ply_raw"]["vertex"]["data"]["measured"]
    assert measured.mean() == pytest.approx(float(row["measured_share"]), abs=0.001)
    points = {name: [float(row[f"{name}_{axis}"]) for axis in "xyz"] for name in landmark_vertices()}
    for name, vertex in landmark_vertices().items():
        assert transformed(template.vertices[vertex], transform) == pytest.approx(points[name], abs=0.02)
    assert points["nose_tip"] == pytest.approx([0, 0, 1200], abs=3)
    assert float(row["nose_width_mm"]) == pytest.approx(math.dist(points["left_ala"], points["right_ala"]), abs=0.03)
    depth = np.asarray(Image.open(out / "depth/sim-01_front.png"))
    assert depth[120, 90] / 100 - 200 == pytest.approx(0, abs=1)
    assert depth[0, 0] == 0
    assert 0 <= float(row["noise_mm"]) < 0.7


def test_misfiled_scans_are_named_and_the_others_are_not(study):
    rows = table(study / "out")
    assert len(rows) == 8
    assert {row["person"] for row in rows.values()} == {"sim-01", "sim-02", "sim-03"}
    assert "matches the scans of sim-01" in rows["misfiled"]["doubts"]
    assert "is unlike" in rows["stranger"]["doubts"]
    assert {name for name, row in rows.items() if "its face" in row["doubts"]} == {"misfiled", "stranger"}
    page = (study / "out/index.html").read_text()
    order = [page.index(text) for text in ("previews/misfiled.jpg", "cut.wrl", "empty.png", 'id="participants"')]
    assert order == sorted(order)


def test_an_export_is_private_and_noted_for_forget(study):
    assert all(path.stat().st_mode & 0o077 == 0 for path in (study / "out", *(study / "out").rglob("*")))
    assert noted_copies(StateFolder(study / "state")) == [f"export {study / 'out'}"]


def test_a_run_that_was_killed_resumes_and_gives_the_same_files(study, tmp_path):
    command = [*NASION, "export", study / "scans", "--out", tmp_path, "--jobs", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGKILL)
    done = export(study / "scans", tmp_path, batch=ONE_CORE)
    assert done.scans[0].reused
    assert not all(scan.reused for scan in done.scans if scan.name)
    assert contents(tmp_path) == contents(study / "out")


def test_a_cluster_gives_the_same_files(study, tmp_path):
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with LocalCluster(host="127.0.0.1", protocol="tcp://", **options) as cluster:
        export(study / "scans", tmp_path / "out", batch=BatchOptions(scheduler=cluster.scheduler_address))
    assert contents(tmp_path / "out") == contents(study / "out")


def test_only_what_changed_is_done_again(tmp_path, scan_file):
    files = [scan_file(tmp_path / f"scans/{name}.png", 1) for name in "abcd"]
    out = tmp_path / "scans/out"
    export(tmp_path / "scans", out, batch=ONE_CORE)
    scan_file(files[0], 2)
    (out / "depth/b.png").unlink()
    (out / ".nasion/c.record").write_bytes(b"damaged")
    done = export(tmp_path / "scans", out)
    assert [(scan.name, scan.reused) for scan in done.scans] == [("a", False), ("b", False), ("c", False), ("d", True)]
    assert [row["person"] for row in done.rows] == ["unnamed-1", "unnamed-2", "unnamed-2", "unnamed-2"]


def test_scans_of_one_name_never_replace_each_other_even_in_separate_runs(tmp_path, scan_file):
    out = tmp_path / "out"
    export(scan_file(tmp_path / "monday/sim/scan.png", 1), out)
    first = (out / "aligned/scan.ply").read_bytes()
    later = [scan_file(tmp_path / f"tuesday/sim/{name}", 2) for name in ("scan.png", "SCAN.ply")]
    assert [scan.name for scan in export([*later, later[0]], out).scans] == ["sim_scan", "sim_SCAN-2"]
    assert (out / "aligned/scan.ply").read_bytes() == first
    assert len(table(out)) == 3
    with pytest.raises(NasionError, match="nothing is pruned"):
        export(tmp_path / "mistyped", out, prune=True)
    assert len(contents(out)) == 12
    export(later[0], out, prune=True)
    assert list(table(out)) == ["sim_scan"]
    assert len(contents(out)) == 4


def test_a_refiled_scan_counts_once_and_a_deleted_one_is_kept(tmp_path, scan_file):
    scans, out = tmp_path / "scans", tmp_path / "out"
    files = [scan_file(scans / "sim-01" / f"{take}.wrl", person, take=take) for take, person in enumerate([1, 1, 2])]
    export(scans, out)
    os.renames(files[2], scans / "sim-02/front.wrl")
    files[1].unlink()
    rows = export(scans, out).rows
    assert [(row["name"], row["person"]) for row in rows] == [("0", "sim-01"), ("1", "sim-01"), ("front", "sim-02")]
    assert "no longer there" in rows[1]["doubts"]


def test_a_gallery_names_the_scans_that_no_folder_does(tmp_path, scan_file):
    nasion("enroll", "sim-01", scan_file(tmp_path / "enrolled.png", 1))
    files = scan_file(tmp_path / "a.png", 1, take=1), scan_file(tmp_path / "b.png", 2)
    rows = nasion("export", *files, "--out", tmp_path / "out", "--json").rows
    assert [row["person"] for row in rows] == ["sim-01", "unnamed-1"]


def test_names_stay_text_in_the_table_the_page_and_the_folder(tmp_path, scan_file):
    file = scan_file(tmp_path / os.fsdecode(b'=<img src=x>#"\xff.wrl'), 1)
    done = export([ExportInput(file, person="=../<script>Zoë", shot="@front")], tmp_path / "out", merge=True)
    (row,) = table(tmp_path / "out").values()
    assert (row["person"], row["shot"]) == ("'=../<script>Zoë", "'@front")
    page = (tmp_path / "out/index.html").read_text()
    assert "<script>" not in page
    assert "<img src=x>" not in page
    assert "%23" in page
    assert [file.parent for file in done.merged.values()] == [tmp_path / "out/merged"]


def test_a_merged_mesh_leaves_out_misfiled_scans_and_goes_when_they_change(study, tmp_path):
    out = shutil.copytree(study / "out", tmp_path / "out")
    kept = [ExportInput(file, "sim-02") for file in sorted((study / "scans/sim-02").glob("*.png"))]
    done = export(kept, out, prune=True, merge=True)
    assert len(read_scan(done.merged["sim-02"]).triangles) > 10_000
    merged_of = (out / "index.html").read_text().partition("Merged mesh")[2].partition("</p>")[0]
    assert "sim-02_front" in merged_of
    assert "misfiled" not in merged_of
    assert export(kept[:1], out, prune=True).merged == {}
    assert not list((out / "merged").iterdir())


def test_an_equalised_depth_map_has_the_papers_grey_levels(tmp_path, scan_file):
    file = scan_file(tmp_path / "a.png", 1)
    for equalisation, at_nose_tip in ("linear", 226), ("gaussian", 255):
        nasion("export", file, "--out", tmp_path / "out", "--equalisation", equalisation)
        assert Image.open(tmp_path / "out/depth/a.png").getpixel((90, 120)) == pytest.approx(at_nose_tip, abs=3)


def test_refusals_come_before_any_work_and_touch_nothing(tmp_path, scan_file):
    file = scan_file(tmp_path / "depth/a.png", 1)
    before = contents(tmp_path)
    other = scan_file(tmp_path / "b.wrl", 1)
    for words, cause in [
        ([other, "--out", tmp_path], "not from an export"),
        ([file, "--out", other], "is a file"),
        ([file, "--out", other / "out"], "b.wrl"),
        ([file, "--out", tmp_path / "out", "--equalisation", "cubic"], "no equalisation"),
        ([file, "--out", tmp_path / "out", "--gallery", tmp_path / "absent"], "absent"),
        (["--sittings", "--out", tmp_path / "out"], "no scans from sittings"),
        (["--out", tmp_path / "out"], "Give scan files"),
    ]:
        assert cause in nasion("export", *words, status=2).stderr
    assert contents(tmp_path) == before
    with open_folder(tmp_path / "busy"), pytest.raises(NasionError, match="another export"):
        export(file, tmp_path / "busy")


@pytest.mark.parametrize(
    ("layout", "given", "people"),
    [
        ("sim-0{person}/depth/{take}.png", "*/depth/*.png", ["sim-01", "sim-02"]),
        ("sim-0{person}/day-{take}/scan.png", "", ["sim-01", "sim-02"]),
        ("day-{take}/{person}.png", "", ["unnamed-1", "unnamed-2"]),
        ("depth/{person}-{take}.png", "", ["unnamed-1", "unnamed-2"]),
    ],
)
def test_folders_name_people_only_where_they_are_peoples(tmp_path, scan_file, layout, given, people):
    scans = tmp_path / "scans"
    files = {
        str(scan_file(scans / layout.format(person=person, take=take), person, take=take)): people[person - 1]
        for person in (1, 2)
        for take in range(3)
    }
    rows = export(sorted(scans.glob(given)) if given else scans, tmp_path / "out", batch=ONE_CORE).rows
    assert {row["source"]: row["person"] for row in rows} == files
    assert not any(row["doubts"] for row in rows)


def test_two_real_people_who_look_alike_stay_apart(real_scans, tmp_path):
    files = [file for person in ("p38", "p50") for file in (real_scans / "colour-near").glob(f"{person}_*_depth.png")]
    rows = export(files, tmp_path, batch=ONE_CORE).rows
    assert {(row["name"][:3], row["person"]) for row in rows} == {("p38", "unnamed-1"), ("p50", "unnamed-2")}


def test_without_the_picture_model_both_commands_say_so(real_scans, tmp_path, monkeypatch):
    monkeypatch.setenv("NASION_MODELS", str(tmp_path))
    files = sorted((real_scans / "colour-near").glob("p38_[01]_depth.png"))
    exported = nasion("export", *files, "--out", tmp_path / "out").stdout
    assert exported.count("the picture model is not installed") == 1
    assert "Check" not in exported
    assert "the picture model is not installed" in nasion("compare", *files).stdout
