import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from nasion.drivers import write_scan
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline import Camera, RangeImage
from nasion.pipeline.detection.explain import explain
from nasion.pipeline.rendering.shading import GREEN

STAGES = {
    "default": ["1-candidates", "2-patches", "3-fit", "4-faces"],
    "colombo": [
        *(f"{stage}-{scale}" for stage in ("1-curvature", "2-candidates") for scale in ("fine", "medium")),
        "3-classifier",
        "4-faces",
    ],
}


def shows_a_face(png):
    return (np.asarray(Image.open(io.BytesIO(png))) == GREEN).all(axis=2).any()


@pytest.mark.parametrize("method", STAGES)
def test_detect_writes_each_stage(simulator, tmp_path, method):
    write_scan(tmp_path / "sim-01.wrl", simulator.scan(Scene((Subject(1),)), 0).image)
    words = ["detect", "--method", method, "--explain", tmp_path / "why", tmp_path / "sim-01.wrl"]
    subprocess.run([sys.executable, "-m", "nasion.daemon", *words], check=True)
    assert sorted(file.stem for file in (tmp_path / "why" / "sim-01").iterdir()) == STAGES[method]
    assert shows_a_face((tmp_path / "why" / "sim-01" / "4-faces.png").read_bytes())


@pytest.mark.parametrize("method", STAGES)
@pytest.mark.parametrize("size", [(1, 1), (3, 900)])
def test_a_scan_with_no_face_is_explained_too(method, size):
    files = explain(RangeImage(np.full(size, 900, np.float32), Camera(500, 500, 0, 0)), method)
    assert list(files) == [f"{stage}.png" for stage in STAGES[method]]
    assert not shows_a_face(files["4-faces.png"])


def test_a_whole_head_is_shown_from_each_side(simulator):
    results = [png for name, png in explain(simulator.head(1)).items() if name.endswith("-4-faces.png")]
    assert {shows_a_face(png) for png in results} == {True, False}
