"""What the packages offer, and what the manual says of them."""

import importlib
import pydoc
import re

import pytest

from benchmarks.rig import ROOT, laser_scan
from nasion.daemon.cli import main
from nasion.daemon.cli.commands import COMMANDS
from nasion.drivers import write_scan
from tests.support.docs import run_examples

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", ["nasion.daemon", "nasion.drivers", "nasion.pipeline"])
def test_each_public_name_is_listed_helped_and_in_the_manual(name):
    package, page = importlib.import_module(name), (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [public for public in dir(package) if not public.startswith("_")] == sorted(package.__all__)
    shown = pydoc.render_doc(package, renderer=pydoc.plaintext)
    for public in package.__all__:
        assert getattr(package, public).__doc__, public
        assert public in shown and re.search(rf"`{public}[`(]", page), public


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for take, name in enumerate(["first.wrl", "second.wrl"]):
        write_scan(tmp_path / name, laser_scan(1, take=take))
    run_examples("python.md")
    assert capsys.readouterr().out.splitlines()[1:] == ["True", "match sim-01"]


def test_every_listed_command_exists():
    assert [main.get_command(None, name).name for name in COMMANDS] == list(COMMANDS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target
