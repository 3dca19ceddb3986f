import re
from pathlib import Path

from nasion.drivers import write_scan
from nasion.drivers.simulator import Scene, Subject


def test_the_examples_of_the_methods_page_run(simulator, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "methods.md").read_text()
    monkeypatch.chdir(tmp_path)
    write_scan(Path("scan.wrl"), simulator.scan(Scene((Subject(1),)), 0).image)
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {})
    found, simulated = capsys.readouterr().out.splitlines()
    assert found.endswith("[]")
    assert simulated == "(200, 200) (0.0, 0.0, 1200.0)"
