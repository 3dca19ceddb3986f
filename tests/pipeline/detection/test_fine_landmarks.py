import json
import math

import numpy as np

from nasion.drivers import read_scan


def test_landmarks_on_real_meshes_are_near_their_publishers(real_scans, detector):
    errors = []
    for row in json.loads((real_scans / "truth.json").read_text()):
        if row["set"] == "scanner":
            face = detector.detect(read_scan(real_scans / row["file"]))[0]
            errors += [math.dist(face.landmarks[name], point) for name, point in row["faces"][0].items()]
    assert len(errors) == 6
    assert np.mean(errors) <= 2.0
