import pytest
from PIL import Image

from tests.support.commands import nasion_in_process as nasion


@pytest.mark.parametrize(
    ("people", "status", "verdict"), [((1,), 0, "the same person"), ((2,), 1, "different people"), ((), 1, "no face")]
)
def test_the_exit_status_says_whether_it_is_one_person(tmp_path, scan_file, people, status, verdict):
    files = scan_file(tmp_path / "a.png", 1), scan_file(tmp_path / "b.wrl", *people, take=1)
    assert verdict in nasion("compare", *files, status=status).stdout
    assert nasion("compare", *files, "--json", status=status).rows[0]["same_person"] == (status == 0)


def test_the_picture_is_private_and_never_replaces_a_scan(tmp_path, scan_file):
    files = scan_file(tmp_path / "$a_{.png", 1), scan_file(tmp_path / "顔$.png", 1, take=1)
    (row,) = nasion("compare", *files, "--out", tmp_path / "difference.png", "--json").rows
    assert row["median_mm"] < 0.3
    assert Image.open(tmp_path / "difference.png").width > 1000
    assert (tmp_path / "difference.png").stat().st_mode & 0o077 == 0
    before = files[0].read_bytes()
    assert "would replace" in nasion("compare", *files, "--out", files[0], status=2).stderr
    assert files[0].read_bytes() == before


def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, scan_file):
    done = nasion("compare", scan_file(tmp_path / "a.png", 1), tmp_path / "absent.wrl", "--json", status=2)
    assert "absent.wrl" in done.rows[0]["error"]
