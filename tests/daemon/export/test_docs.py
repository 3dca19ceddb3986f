import shlex
import subprocess
from pathlib import Path

from nasion.drivers import read_scan
from tests.support.commands import nasion_in_process as nasion
from tests.support.docs import examples, run_examples


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = []
    for line in "".join(examples("tutorial.md", "sh")).splitlines():
        program, *words = shlex.split(line)
        if program == "nasion":
            printed.append(nasion(*words).stdout)
        else:
            subprocess.run([program, *words], check=True)
    _, first_export, compared, second_export = printed
    assert examples("tutorial.md", "text")[0] in first_export
    assert "the same person" in compared
    assert "9 scans of 3 people, 8 up to date already" in second_export
    assert "Check" not in second_export
    assert sorted(file.name for file in Path("study/merged").iterdir()) == ["sim-01.ply", "sim-02.ply", "sim-03.ply"]
    run_examples("tutorial.md")
    assert (
        f"It has {len(read_scan('average.ply').points):,} vertices"
        in (Path(__file__).parents[3] / "docs/export.md").read_text()
    )


def test_the_python_example_runs(tmp_path, monkeypatch, scan_file, capsys):
    monkeypatch.chdir(tmp_path)
    scan_file(tmp_path / "a.wrl", 1)
    scan_file(tmp_path / "b.wrl", 1, take=1)
    run_examples("export.md")
    assert capsys.readouterr().out.startswith("True ")
