"""The benchmarks are run seldom, so these tests notice when a change to the product breaks one."""

from xml.etree import ElementTree

import numpy as np

from benchmarks import conde, sittings


def test_condes_roc_figure_names_each_curve(tmp_path):
    curve = np.array([0.0, 0.04]), np.array([0.03, 0.0])
    conde.draw_roc({"gaussian": curve, "linear": curve}, tmp_path / "roc.svg")
    assert {"gaussian", "linear"} <= set(ElementTree.parse(tmp_path / "roc.svg").getroot().itertext())


def test_the_sittings_benchmark_times_accepted_scans(tmp_path, capsys):
    sittings.study(tmp_path, 1)
    assert '"accepted": "2 of 2"' in capsys.readouterr().out
