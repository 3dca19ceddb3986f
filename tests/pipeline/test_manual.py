from pathlib import Path

from nasion.drivers import write_scan
from nasion.drivers.simulator import Scene, Subject
from tests.support.docs import run_examples


def test_the_examples_of_the_methods_page_run(simulator, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_scan(Path("scan.wrl"), simulator.scan(Scene((Subject(1),)), 0).image)
    run_examples("methods.md")
    found, simulated = capsys.readouterr().out.splitlines()
    assert found.endswith("[]")
    assert simulated == "(200, 200) (0.0, 0.0, 1200.0)"
