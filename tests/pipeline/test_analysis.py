from dataclasses import replace

import numpy as np
import pytest

from nasion.pipeline import Picture
from nasion.pipeline.analysis import Analyser, ScanAnalysis
from nasion.pipeline.support.packing import from_msgpack, to_msgpack
from nasion.pipeline.verification.fusion import has_picture


@pytest.fixture(scope="module")
def scan(scanned):
    """A simulated scan whose picture is one flat colour, which shows no face."""
    image = scanned.image
    pixels = np.full((*image.depth_mm.shape, 3), 120, np.uint8)
    return replace(image, picture=Picture(pixels, image.camera), warnings=("a doubt of the reader's",))


def test_an_analysis_reaches_another_process_whole(scan):
    analysis = from_msgpack(to_msgpack(Analyser(verifications=["default", "conde"]).analyse(scan)), ScanAnalysis)
    (face,) = analysis.faces
    assert analysis.warnings == ["a doubt of the reader's"]
    assert list(face.templates) == ["default", "conde"]
    assert face.has_picture and face.surface.picture.kind == "colour"


def test_without_pictures_no_crop_is_made_and_a_blank_picture_changes_no_template(scan):
    (without,), (blank,) = (Analyser(pictures=pictures).analyse(scan).faces for pictures in (False, True))
    assert not without.has_picture and without.surface.picture is None
    assert not has_picture(blank.templates["default"])
    assert np.array_equal(without.templates["default"], blank.templates["default"])


def test_hosts_agree_with_and_without_the_picture_model_but_not_across_methods(monkeypatch, tmp_path):
    analyser = Analyser(verifications=["default", "conde"])
    default_id, conde_id = (verifier.model_id for verifier in analyser.verifiers.values())
    monkeypatch.setenv("NASION_MODELS", str(tmp_path))
    assert analyser.agrees_with("default", default_id)
    assert not analyser.agrees_with("default", conde_id)


def test_a_wrong_camera_is_a_warning(scanned):
    camera = replace(scanned.image.camera, fx=scanned.image.camera.fx / 1.3, fy=scanned.image.camera.fy / 1.3)
    (warning,) = Analyser(verifications=()).analyse(replace(scanned.image, camera=camera)).warnings
    assert "camera file" in warning
