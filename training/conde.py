"""Learn Conde's feature-point SVMs, scan the cohort that stands for strangers, and fit the subspace to it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator import Simulator
from nasion.pipeline.detection.colombo.search import CORNERS
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.smoothing import ROUGH_MM
from nasion.pipeline.support.arrays import Floats, rigid, transformed
from nasion.pipeline.verification.conde.candidates import clean
from nasion.pipeline.verification.conde.cohort import fit_subspace
from nasion.pipeline.verification.conde.depth_map import DepthMap, depth_map
from nasion.pipeline.verification.conde.feature_points import KINDS, PointSvm, describe_candidates
from training.acquisitions import acquire, in_face_axes
from training.common import FIRST_PERSON, heads_folder, save_model

LABELLED_PEOPLE = 450
COHORT_PEOPLE = 540
SCANS_EACH = 3
# A candidate this near to the true point is an example of it.
_ON_POINT_MM = 4.0


def as_detected(simulator: Simulator, number: int, seed: int) -> tuple[RangeImage, Floats]:
    """A face's surface and its three true points, in face axes that are a little off, as a detector's are."""
    scan, rng = acquire(simulator, FIRST_PERSON + number, number % 2 == 0, seed), np.random.default_rng([number, seed])
    error = rigid(Rotation.from_rotvec(rng.normal(0, 2, 3), degrees=True).as_matrix(), rng.normal(0, 1.5, 3))
    surface, landmarks = in_face_axes(scan), np.array([scan.faces[0].landmarks[name] for name in CORNERS])
    surface = replace(surface.window(landmarks.mean(axis=0), 130), transform=error @ surface.transform)
    return surface, transformed(landmarks, surface.transform)


def fit_point_svms(labelled: Iterable[tuple[RangeImage, Floats]]) -> dict[str, Any]:
    """Arrays for `locate_feature_points`, from surfaces and their true points (3, 3) in face axes."""
    rng = np.random.default_rng(0)
    examples: dict[str, list[tuple[Floats, bool]]] = {kind: [] for kind in KINDS}
    for surface, truth in labelled:
        for kind, point, (candidates, images) in zip(KINDS, truth, describe_candidates(clean(surface)), strict=True):
            # Across the face only: smoothing moves the surface itself by millimetres.
            on_point = np.linalg.norm((candidates - point)[:, :2], axis=1) <= _ON_POINT_MM
            for wanted, count in (True, 4), (False, 8):
                examples[kind] += [(image, wanted) for image in rng.permutation(images[on_point == wanted])[:count]]
    svms = {kind: PointSvm.train(*map(np.array, zip(*pairs, strict=True))) for kind, pairs in examples.items()}
    return {f"{kind}_{name}": array for kind, svm in svms.items() for name, array in asdict(svm).items()}


def pack_cohort(maps: Sequence[Sequence[DepthMap]]) -> dict[str, Any]:
    """The cohort's maps (people, scans) as arrays. Steps between pixels compress far better than grey levels."""
    grey = np.array([[scan.grey for scan in person] for person in maps])
    grey = np.where(np.isnan(grey), np.nanmean(grey, axis=(0, 1)), grey).astype(np.uint8)
    rough = [np.median([scan.roughness_mm for scan in person]) > ROUGH_MM for person in maps]
    return {"cohort_steps": np.diff(grey, prepend=np.uint8(0)), "cohort_rough": np.array(rough)}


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
