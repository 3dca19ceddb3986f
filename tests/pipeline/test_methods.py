import sys
import tomllib

import pytest

from nasion.pipeline import Detector, NasionError
from nasion.pipeline.methods import DETECTION, VERIFICATION
from tests.support.commands import nasion_in_process as nasion
from tests.support.docs import examples


@pytest.fixture
def plug_ins(tmp_path, monkeypatch):
    """Installs the manual's example methods as a package, with one more whose module is missing."""
    (tmp_path / "my_methods.py").write_text("\n".join(examples("plug-ins.md")))
    groups = tomllib.loads(examples("plug-ins.md", "toml")[0])["project"]["entry-points"]
    groups["nasion.detectors"]["broken"] = "absent_module:METHOD"
    lines = [line for group, entries in groups.items() for line in (f"[{group}]", *map(" = ".join, entries.items()))]
    package = tmp_path / "my_methods-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: my-methods\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_methods", None)


def test_the_manuals_plug_ins_find_and_name_people_who_were_enrolled_before(plug_ins, database):
    for person in "sim-01", "sim-02":
        nasion("enroll", person, database / person / f"{person}_a.png")
    files = [database / person / f"{person}_b.png" for person in ("sim-02", "sim-07")]
    rows = nasion("identify", "--json", "--detector", "nearby", "--method", "profile", *files).rows
    assert [row["faces"][0]["identity"]["person"] for row in rows] == ["sim-02", None]
    assert "profile" in nasion("identify", "--help").stdout


def test_a_method_that_is_unknown_broken_or_cannot_explain_says_so(plug_ins, database, tmp_path):
    scan = database / "sim-01" / "sim-01_a.png"
    with pytest.raises(NasionError, match="no detection method 'hog': choose from default, colombo, broken, nearby"):
        Detector("hog")
    assert "not one of default, shape" in nasion("identify", "--method", "hog", scan, status=2).stderr
    assert "absent_module" in nasion("detect", "--method", "broken", scan, status=2).stderr
    assert "cannot draw" in nasion("detect", "--method", "nearby", "--explain", tmp_path, scan, status=2).stderr


def test_built_in_methods_are_found_without_searching_packages(monkeypatch):
    monkeypatch.setitem(sys.modules, "nasion.pipeline.support.plug_ins", None)
    assert all(DETECTION[name].find_faces for name in DETECTION.built_in)
    assert all(VERIFICATION[name].make for name in VERIFICATION.built_in)
