import csv
import shutil

import pytest
from playwright.sync_api import sync_playwright

from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.metrics.thresholds import RATES, split_people
from tests.support.commands import nasion_in_process as nasion
from tests.support.docs import run_examples

MARKUP = "=<img src=x onerror=alert(1)>"


def score_rows(report):
    with report.with_suffix(".scores.csv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_scores_are_those_of_identify_and_a_second_run_reads_no_scan(database, tmp_path, monkeypatch):
    words = "evaluate", database, "--json", "--method", "default", "--out", tmp_path / "report.html"
    (summary,) = nasion(*words).rows
    assert (summary["people"], summary["genuine_trials"], summary["impostor_trials"]) == (16, 32, 480)
    assert summary["eer"]["value"] < 0.05
    assert summary["decisions"]["named"] > 28
    assert (summary["decisions"]["wrong"], summary["label_doubts"]) == (0, [])

    row = score_rows(tmp_path / "report.html")[1]
    nasion("enroll", row["enrolled_person"], row["enrolled"])
    (candidate,) = nasion("identify", "--json", row["probe"]).rows[0]["faces"][0]["identity"]["candidates"]
    assert (row["same"], float(row["default"])) == ("0", pytest.approx(candidate["score"], rel=0.02, abs=0.05))

    monkeypatch.delattr("nasion.daemon.batch.inputs.ReadOptions.read")
    assert nasion(*words).rows == [summary]


def test_a_pattern_with_all_pairs_compares_each_two_scans_once(database, tmp_path):
    words = "--pattern", "{person}_{take}", "--all-pairs", "--method", "default", "--out", tmp_path / "report.html"
    (summary,) = nasion("evaluate", database, "--json", *words).rows
    assert (summary["genuine_trials"], summary["impostor_trials"], summary["rank1"]) == (48, 48 * 47 // 2 - 48, None)
    assert summary["eer"]["value"] < 0.05
    assert "take: b" in summary["tags"]


def test_the_report_stands_alone_counts_failures_and_keeps_text_as_text(database, scan_file, tmp_path):
    rows = [(file, file.parent.name, "plain") for file in sorted(database.glob("sim-0[1-3]/*.png"))]
    rows += [(file, MARKUP, MARKUP) for file in sorted(database.glob("sim-04/*.png"))]
    (tmp_path / "<b>.ply").touch()
    rows += [(scan_file(tmp_path / "wall.png"), "sim-01", "plain"), (tmp_path / "<b>.ply", "sim-01", "plain")]
    with (tmp_path / "list.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("file", "person", "tags"), *rows])
    report = tmp_path / "out" / "report.html"
    summaries = nasion("evaluate", tmp_path / "list.csv", "--json", "--worst", 2, "--out", report, status=2).rows
    assert [(s["method"], s["scans_without_face"]) for s in summaries] == [("default", 2), ("conde", 2)]
    assert summaries[0]["rank1"]["value"] == pytest.approx(8 / 10)
    assert f"'{MARKUP}" in {row["probe_person"] for row in score_rows(report)}

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert page.locator("svg").count() == 5
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 17
        for text in MARKUP, "<b>.ply", "no face was found", "Equal error rate":
            assert text in page.inner_text("main")


def test_calibration_is_checked_on_others_used_at_once_and_can_be_undone(database, tmp_path):
    where = "--gallery", tmp_path / "site"
    nasion("enroll", "sim-01", database / "sim-01" / "sim-01_a.png", *where)

    def model_id():
        with Gallery(tmp_path / "site") as gallery:
            return gallery.snapshot().model_id

    shipped, words = model_id(), ("calibrate", database, *where, "--resume", tmp_path / "work")
    assert "Not saved" in nasion(*words, "--dry-run").stdout
    assert model_id() == shipped
    (found,) = nasion(*words, "--json").rows
    assert (found["people_fitted"], found["people_held_out"], found["saved"]) == (11, 5, True)
    assert (found["calibrated"]["genuine_trials"], found["rarest_supported_rate"]) == (10, pytest.approx(3 / 55))
    assert model_id() != shipped
    nasion("verify", "sim-01", database / "sim-01" / "sim-01_b.png", *where)
    nasion("verify", "sim-01", database / "sim-02" / "sim-02_b.png", *where, status=1)
    nasion("calibrate", "--reset", *where)
    assert model_id() == shipped


def test_the_documented_functions_evaluate_and_calibrate(database, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").symlink_to(database)
    run_examples("evaluation.md")
    method, equal_error = capsys.readouterr().out.split()
    assert method == "default" and float(equal_error) < 0.05
    assert (tmp_path / "report.html").stat().st_mode & 0o077 == 0
    with Gallery(tmp_path / "gallery") as gallery:
        assert list(gallery.calibrations()) == ["default"]


def test_too_few_people_are_refused(database):
    refusal = nasion("calibrate", database, "--pattern", "sim-1{person}_a", status=2).stderr
    assert "needs faces of 10 people" in refusal


@pytest.mark.parametrize("method", ["conde", "colombo"])
def test_a_papers_models_are_fitted_and_then_used(database, method, tmp_path):
    nasion("enroll", "sim-01", database / "sim-01" / "sim-01_a.png")
    use = "identify", "--json", "--method" if method == "conde" else "--detector", method, database / "sim-01"

    def scores():
        faces = [face for row in nasion(*use).rows for face in row["faces"]]
        assert faces
        return [(face["score"], face["identity"]["candidates"][0]["score"]) for face in faces]

    shipped = scores()
    assert nasion("calibrate", database, "--method", method, "--force", "--json").rows[0]["saved"]
    assert scores() != shipped
    if method == "colombo":
        scan = "--method", method, database / "sim-01" / "sim-01_b.png"
        assert nasion("view", *scan, "--out", tmp_path / "view.png").stdout == nasion("detect", *scan).stdout


def test_a_mislabelled_scan_counts_as_a_wrong_name_and_as_a_named_stranger(database, tmp_path):
    labels = [("01_a", "sim-01"), ("01_b", "sim-01"), ("02_a", "sim-02"), ("01_c", "sim-02")]
    rows = "".join(f"{database}/sim-{scan[:2]}/sim-{scan}.png,{person}\n" for scan, person in labels)
    (tmp_path / "list.csv").write_text(f"file,person\n{rows}")
    words = "evaluate", tmp_path / "list.csv", "--json", "--method", "default", "--out", tmp_path / "report.html"
    done = nasion(*words)
    made, misfiled = done.rows[0]["decisions"], f"{database}/sim-01/sim-01_c.png"
    assert {(wrong["scan"], wrong["named"]) for wrong in made["wrong_names"]} == {(misfiled, "sim-01")}
    assert f"{misfiled}, of sim-02, is named sim-01 (enrolled from {database}/sim-01/sim-01_a.png)" in done.stderr
    wrong_names, worst_cases = (tmp_path / "report.html").read_text().split("Wrong names")[1].split("Worst cases")
    assert misfiled in wrong_names and "sim-01_c.png" in worst_cases and "<img" not in worst_cases
    assert (made["probes"], made["named"], made["wrong"], made["strangers_named"]) == (2, 1, 1, 1)


def test_one_person_under_two_labels_is_pointed_out_and_not_calibrated_on(database, scan_file, tmp_path):
    scans, report = shutil.copytree(database, tmp_path / "scans"), tmp_path / "report.html"
    _, fitted = split_people([*(folder.name for folder in scans.iterdir()), "again"], 0.3)
    person = max(fitted)
    assert "again" in fitted
    for take in 3, 4:
        scan_file(scans / "again" / f"{take}.png", int(person[-2:]), take=take)
    evaluated = nasion("evaluate", scans, "--json", "--method", "default", "--out", report)
    assert [(d["people"], d["matches"]) for d in evaluated.rows[0]["label_doubts"]] == [(["again", person], 3)]
    assert f"again and {person}" in report.read_text("utf-8")
    calibrated = nasion("calibrate", scans, status=1)
    assert "Not saved: one person under two labels" in calibrated.stdout
    for result in evaluated, calibrated:
        assert f"again and {person} may be one person" in result.stderr


def test_a_calibration_that_names_strangers_is_not_saved(database, monkeypatch):
    monkeypatch.setattr("nasion.pipeline.metrics.site_calibration.fit_shifts", lambda *_: [-1e6] * len(RATES))
    assert "Not saved: it gives more wrong names" in nasion("calibrate", database, status=1).stdout
    assert nasion("people", "log", "--json").rows == []
