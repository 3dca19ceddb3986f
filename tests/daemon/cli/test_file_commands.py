import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support.commands import nasion_in_process as nasion
from tests.support.docs import run_examples


@pytest.fixture
def enrolled(database):
    for person in "sim-01", "sim-02":
        nasion("enroll", person, database / person / f"{person}_a.png")


def scan(database, person, take="b"):
    return database / f"sim-{person:02}" / f"sim-{person:02}_{take}.png"


def test_detect_prints_a_line_a_file_in_order_past_bad_ones(scan_file, tmp_path):
    (tmp_path / "cut.ply").write_text("ply\n")
    files = [
        scan_file(tmp_path / "one.wrl", 1),
        tmp_path / "cut.ply",
        scan_file(tmp_path / "none.png"),
        tmp_path / "absent.obj",
        f"{tmp_path}/./{scan_file(tmp_path / 'two.png', 1, 2).name}",
    ]
    rows = nasion("detect", "--json", *files, status=2).rows
    assert [row["source"] for row in rows] == list(map(str, files))
    assert [(len(row["faces"]), bool(row["error"])) for row in rows] == [(1, 0), (0, 1), (0, 0), (0, 1), (2, 0)]
    (face,) = rows[0]["faces"]
    assert face.keys() == {"score", "landmarks", "pose", "quality", "extent"}
    assert face["landmarks"]["nose_tip"] == pytest.approx([0, 0, -1200], abs=5)


def test_a_file_name_stays_text_on_a_terminal_and_survives_in_json(scan_file, tmp_path):
    file = scan_file(tmp_path / os.fsdecode(b"a\x1b[2J\n\xe9.wrl"), 1)
    assert nasion("detect", file).stdout.splitlines()[0] == f"{tmp_path}/a\\x1b[2J\\n\\udce9.wrl: 1 face"
    assert nasion("detect", "--json", file).rows[0]["source"] == str(file)


def test_detecting_one_scan_loads_nothing_heavy(scan_file, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "nasion.daemon", "detect", scan_file(tmp_path / "one.wrl", 1)]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rsplit("|", 1)[-1].strip() for line in imports.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "open3d", "trimesh", "openvino", "zmq", "distributed", "concurrent.futures.process"}


@pytest.mark.parametrize("method", ["default", "colombo"])
def test_explain_keeps_apart_scans_of_one_name(scan_file, tmp_path, method):
    files = [scan_file(tmp_path / day / "scan.wrl", 1) for day in ("first", "second")]
    nasion("detect", "--method", method, "--explain", tmp_path / "why", *files)
    pictures = list((tmp_path / "why").glob("*/*.png"))
    assert {picture.parent.name for picture in pictures} == {"scan", "scan-2"}
    assert all(picture.read_bytes().startswith(b"\x89PNG") for picture in pictures)


def test_identify_names_the_enrolled_and_not_a_stranger(enrolled, database):
    rows = nasion("identify", "--json", "--top", 1, scan(database, 2), scan(database, 7)).rows
    known, stranger = (row["faces"][0]["identity"] for row in rows)
    assert (known["decision"], known["person"], known["candidates"][0]["person"]) == ("match", "sim-02", "sim-02")
    assert (stranger["decision"], stranger["person"], len(stranger["candidates"])) == ("unknown", None, 1)
    assert nasion("identify", scan(database, 2)).stdout.splitlines()[0].endswith("_b.png: sim-02")


def test_verify_succeeds_only_if_every_file_shows_that_person_alone(enrolled, database, scan_file, tmp_path):
    own = scan(database, 1)
    nasion("verify", "sim-01", own, scan(database, 1, "c"))
    for other in scan(database, 2), scan_file(tmp_path / "none.png"), scan_file(tmp_path / "two.png", 1, 2):
        nasion("verify", "sim-01", own, other, status=1)
    nasion("verify", "sim-01", own, tmp_path / "absent.png", status=2)
    assert "nobody is enrolled as" in nasion("verify", "sim-99", own, status=2).stderr


def test_a_mistyped_gallery_is_refused_and_not_made(database, tmp_path):
    assert "no gallery" in nasion("identify", "--gallery", tmp_path / "galery", scan(database, 1), status=2).stderr
    assert not (tmp_path / "galery").exists()


def test_a_folder_enrols_everyone_and_can_be_run_again(database, scan_file, tmp_path):
    folder = tmp_path / "people"
    for person in "sim-03", "sim-04":
        shutil.copytree(database / person, folder / person)
    scan_file(folder / "loose.png", 5)
    scan_file(folder / "sim-05" / "really-03.png", 3, take=3)
    words = "enroll", "--json", "--gallery", tmp_path / "own", "--folder", folder
    loose, *good, mislabelled = nasion(*words, status=2).rows
    assert "no person's folder" in loose["error"]
    assert "already enrolled as" in mislabelled["error"]
    assert [(row["person"], row["samples"]) for row in good] == [
        (p, n) for p in ("sim-03", "sim-04") for n in (1, 2, 3)
    ]
    assert [row["added"] for row in nasion(*words, "--force", status=2).rows[1:]] == [False] * 6 + [True]
    assert nasion("people", "list", "--json").rows == []


def test_enroll_names_every_failed_gate_and_overrides_them_one_by_one(enrolled, scan_file, tmp_path):
    two = scan_file(tmp_path / "two.png", 7, 8)
    error = nasion("enroll", "--json", "sim-01", two, status=2).rows[0]["error"]
    assert error.endswith("(to enrol it anyway: --override several_faces --override unlike_person)")
    assert "unlike" in nasion("enroll", "sim-01", two, "--override", "several_faces", status=2).stderr
    assert "counts from 0" in nasion("enroll", "sim-01", two, "--face", 2, status=2).stderr
    printed = nasion("enroll", "sim-01", two, "--face", 1, "--override", "unlike_person").stdout
    assert "sample 3 is unlike their others" in printed


def test_a_doubt_about_the_scale_reaches_every_command(scan_file, tmp_path):
    file = scan_file(tmp_path / "one.png", 1)
    camera = json.loads(file.with_suffix(".json").read_text())
    quarter_millimetres = np.asarray(Image.open(file)) * (4 * camera.pop("mm_per_unit"))
    Image.fromarray(quarter_millimetres.astype(np.uint16)).save(file)
    file.with_suffix(".json").write_text(json.dumps(camera))
    (warning,) = nasion("detect", "--json", file).rows[0]["warnings"]
    assert f"warning: {warning}" in nasion("identify", file).stdout
    assert warning in nasion("enroll", "sim-01", file, status=2).stderr


@pytest.mark.parametrize("words", [[], ["sim-01"], ["sim-01", "--folder", "."], ["", "a.wrl"], ["--result", "1"]])
def test_enroll_refuses_an_incomplete_command(words):
    assert "Error" in nasion("enroll", *words, status=2).stderr


def test_a_scan_is_not_taken_for_a_name(database):
    assert "name comes first" in nasion("enroll", scan(database, 1), scan(database, 2), status=2).stderr
    assert nasion("people", "list", "--json").rows == []


def test_people_are_listed_renamed_trimmed_and_forgotten(enrolled, database):
    added = nasion("enroll", "--json", "sim-01", scan(database, 1)).rows[0]
    assert "sim-01_b.png" in nasion("people", "list", "sim-01").stdout
    nasion("people", "remove-sample", added["sample_id"])
    nasion("people", "rename", "sim-01", "sim-11")
    assert "backups" in nasion("people", "forget", "sim-02").stdout
    assert [(r["person"], len(r["samples"])) for r in nasion("people", "list", "--json").rows] == [("sim-11", 1)]
    rows = nasion("identify", "--json", scan(database, 1), scan(database, 2)).rows
    assert [row["faces"][0]["identity"]["person"] for row in rows] == ["sim-11", None]
    changes = [(row["change"], row["person"]) for row in nasion("people", "log", "--json").rows]
    assert changes[-3:] == [("sample_removed", "sim-11"), ("renamed", "sim-11"), ("forgotten", None)]
    nasion("people", "forget", "sim-02", status=2)


def test_the_python_example_in_the_docs_runs(scan_file, tmp_path, monkeypatch, capsys):
    scan_file(tmp_path / "front.wrl", 1)
    scan_file(tmp_path / "smiling.wrl", 1, take=1)
    monkeypatch.chdir(tmp_path)
    run_examples("people.md")
    assert capsys.readouterr().out == "match sim-01\n"
