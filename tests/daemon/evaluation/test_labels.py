from pathlib import Path

import pytest

from nasion.daemon.evaluation.labels import read_labels
from nasion.pipeline.errors import NasionError

CLEAN = "file,person,role,pose\ns/a.wrl,sim-01,enrol,front\ns/b.wrl,sim-01,probe,left\ns/c.wrl,sim-02,enrol,front\n"


@pytest.fixture
def labels(tmp_path):
    touch(tmp_path, "s/a.wrl", "s/b.wrl", "s/c.wrl")

    def read(text):
        (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels(tmp_path / "list.csv")

    return read


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def brief(scans):
    return [(Path(scan.source).name, scan.person, scan.role, scan.tags) for scan in scans]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Scans of March,,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("file,person,role,pose", "File name,Subject,ROLE,Pose").replace("enrol", "Gallery"),
        CLEAN.replace("s/", "s\\").replace("sim-01,probe", "SIM-01,probe"),
        CLEAN + CLEAN,
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(labels, text):
    assert brief(labels(text)) == [
        ("a.wrl", "sim-01", "enrol", ("pose: front",)),
        ("b.wrl", "sim-01", "probe", ("pose: left",)),
        ("c.wrl", "sim-02", "enrol", ("pose: front",)),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no heading"),
        ("file,person\n", "lists no scans"),
        (CLEAN.replace("sim-02", ""), "line 4: the person is missing"),
        (CLEAN.replace("sim-02", "sim-02\0"), "line 4: .* control character"),
        (CLEAN.replace("probe", "prob"), 'line 3: role is "prob"'),
        (CLEAN.replace("s/b", "s/x"), "line 3: .*x.wrl cannot be found"),
        (CLEAN.replace("s/c", "s/../s/a"), "line 4: .* listed before"),
        (CLEAN.replace("sim-02", "sim,02"), "line 4: there are more cells"),
        (CLEAN.replace("left", '"left'), "quote is never closed"),
        (CLEAN.replace("pose", "person"), "two columns"),
        (CLEAN.replace("sim", "sím").encode("cp1252"), "CSV UTF-8"),
        ("file1,file2,same\ns/a.wrl,s/b.wrl,1\ns/b.wrl,s/c.wrl,1\ns/a.wrl,s/c.wrl,0", "line 4: other rows"),
    ],
)
def test_a_faulty_manifest_is_refused_with_its_line(labels, text, cause):
    with pytest.raises(NasionError, match=cause):
        labels(text)


def test_pairs_are_the_only_trials_and_carry_their_tags(labels):
    trials = labels("file1,file2,same,tags\ns/a.wrl,s/b.wrl,TRUE,smile;hat\ns/b.wrl,s/c.wrl,0.00E+00,hat\n")
    assert (trials.probe.tolist(), trials.genuine.tolist()) == ([1, 2], [True, False])
    assert (trials.with_tag("smile").tolist(), trials.with_tag("hat").tolist()) == ([True, False], [True, True])


def test_a_folder_a_person_is_read_in_counting_order_without_side_files(tmp_path):
    touch(
        tmp_path, "sim-01/10.wrl", "sim-01/2.WRL", "sim-01/notes.txt", "sim-01/._2.wrl", "sim-02/day/1.obj", ".x/1.ply"
    )
    assert [row[:2] for row in brief(read_labels(tmp_path))] == [
        ("2.WRL", "sim-01"),
        ("10.wrl", "sim-01"),
        ("1.obj", "sim-02"),
    ]


@pytest.mark.parametrize("pattern", ["{person}d*", "{person}d*.abs", "{person}d???.abs.gz", "*/{person}d*"])
def test_frgc_names_tell_the_person(tmp_path, pattern):
    touch(tmp_path, "Spring/02463d452.abs.gz", "Fall/02463d546.abs.gz", "Fall/04201d368.abs.gz")
    assert [scan.person for scan in read_labels(tmp_path, pattern)] == ["02463", "04201", "02463"]


def test_other_fields_of_a_pattern_are_tags_and_left_out_files_are_counted(tmp_path, capsys):
    touch(tmp_path, "bs000_N_N_0.bnt", "bs000_E_HAPPY_0.bnt", "bs001_N_N_0.bnt", "other.bnt")
    scans = read_labels(tmp_path, "{person}_{kind}_*")
    assert [(s.person, *s.tags) for s in scans] == [("bs000", "kind: e"), ("bs000", "kind: n"), ("bs001", "kind: n")]
    assert "1 of 4 scans" in capsys.readouterr().err
    with pytest.raises(NasionError, match="a pattern holds"):
        read_labels(tmp_path, "{subject}_*")


def test_a_table_beside_the_peoples_folders_is_no_scan_and_an_empty_folder_is_mentioned(tmp_path, capsys):
    touch(tmp_path, "evaluation.scores.csv", "sim-01/points.csv", "sim-02/notes.txt")
    assert [row[:2] for row in brief(read_labels(tmp_path))] == [("points.csv", "sim-01")]
    assert "sim-02 holds no scan files" in capsys.readouterr().err
