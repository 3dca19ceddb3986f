"""Learn Conde's feature-point SVMs, scan the cohort that stands for strangers, and fit the subspace to it."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator import Simulator
from nasion.pipeline.detection.colombo.search import CORNERS
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, rigid, transformed
from nasion.pipeline.verification.conde.cohort import fit_subspace, pack_cohort
from nasion.pipeline.verification.conde.depth_map import depth_map
from nasion.pipeline.verification.conde.feature_points import fit_point_svms
from training.acquisitions import acquire, in_face_axes
from training.common import FIRST_PERSON, heads_folder, save_model

LABELLED_PEOPLE = 450
COHORT_PEOPLE, SCANS_EACH = 540, 3


def as_detected(simulator: Simulator, number: int, seed: int) -> tuple[RangeImage, Floats]:
    """A face's surface and its three true points, in face axes that are a little off, as a detector's are."""
    scan, rng = acquire(simulator, FIRST_PERSON + number, number % 2 == 0, seed), np.random.default_rng([number, seed])
    error = rigid(Rotation.from_rotvec(rng.normal(0, 2, 3), degrees=True).as_matrix(), rng.normal(0, 1.5, 3))
    surface, landmarks = in_face_axes(scan), np.array([scan.faces[0].landmarks[name] for name in CORNERS])
    surface = replace(surface.window(landmarks.mean(axis=0), 130), transform=error @ surface.transform)
    return surface, transformed(landmarks, surface.transform)


def main() -> None:
    simulator = Simulator(heads_folder(__doc__))
    arrays = fit_point_svms(as_detected(simulator, COHORT_PEOPLE + n, 0) for n in range(LABELLED_PEOPLE))
    arrays |= pack_cohort(
        [
            [depth_map(as_detected(simulator, n, seed)[0], arrays) for seed in range(SCANS_EACH)]
            for n in range(COHORT_PEOPLE)
        ]
    )
    arrays |= fit_subspace(arrays, "gaussian")
    print("score statistics of smooth and of rough scans:", arrays["score_statistics"].round(3))
    save_model("conde", arrays)


if __name__ == "__main__":
    main()
