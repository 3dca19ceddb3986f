"""The paper's figure 2: its steps in order, from a range image to faces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nasion.pipeline import models, smoothing
from nasion.pipeline.detection.colombo import curvature, triangles
from nasion.pipeline.detection.colombo.face_space import FaceSpace
from nasion.pipeline.detection.colombo.registration import (
    crop_with_mask,
    depths_behind_mm,
    reference_systems,
    register,
    shortlist,
)
from nasion.pipeline.detection.colombo.settings import CLASSIFIER_SIGMA_MM, DEFAULT, Scale, Settings
from nasion.pipeline.detection.describe import describe_face
from nasion.pipeline.face import Face
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints

CORNERS = ("nose_tip", "left_eye_inner", "right_eye_inner")
_FINEST_PITCH_MM = 2.0
# No two heads come so close that their triangles' middles are nearer than this.
_OVERLAP_MM = 90.0


@dataclass(frozen=True)
class Candidates:
    """What each step gave at one scale. Maps are (rows, columns), `triangles` (t, 3, 3) and `registered` (t, r, c)."""

    scale: Scale
    smoothed: RangeImage
    mean: Floats
    gaussian: Floats
    noses: triangles.Regions
    eyes: triangles.Regions
    triangles: Floats
    registered: Floats


def find_candidates(image: RangeImage, settings: Settings = DEFAULT) -> list[Candidates]:
    """Every step before the classifier, at each scale that suits the scan."""
    image = smoothing.thin(image, _FINEST_PITCH_MM)
    scales = settings.rough_scales if smoothing.roughness_mm(image) > smoothing.ROUGH_MM else settings.scales
    if settings.repair:
        image = smoothing.fill_holes(smoothing.remove_spikes(image))
    # The classifier always sees the same smoothing, whichever scale found the triangle.
    surface = smoothing.smooth(image, CLASSIFIER_SIGMA_MM)
    return [_candidates_at(scale, image, surface) for scale in scales]


def _candidates_at(scale: Scale, image: RangeImage, surface: RangeImage) -> Candidates:
    smoothed = smoothing.smooth(image, scale.sigma_mm)
    derivatives = curvature.fit_biquadratic(smoothed)
    mean, gaussian = curvature.mean_curvature_per_mm(derivatives), curvature.gaussian_curvature_per_mm2(derivatives)
    high_mean = curvature.threshold_curvature(mean, scale.least_mean_per_mm)
    shapes = curvature.classify_hk(high_mean, curvature.threshold_curvature(gaussian, scale.least_gaussian_per_mm2))
    noses, eyes = (
        triangles.nose_regions(surface, high_mean, scale),
        triangles.eye_regions(surface, shapes, gaussian, scale),
    )
    tips, owners = triangles.feature_points(noses, gaussian, scale.tip_gaussian_per_mm2)
    directions = triangles.principal_directions(noses, tips, owners)
    corners, _ = triangles.feature_points(eyes, gaussian, scale.eye_gaussian_per_mm2)
    found = shortlist(surface, triangles.face_triangles(tips, directions, corners))
    return Candidates(scale, smoothed, mean, gaussian, noses, eyes, found, register(surface, found))


def gather(candidates: list[Candidates]) -> tuple[Floats, Floats]:
    """The triangles (t, 3, 3) of all scales, and their masked images (t, n)."""
    registered = np.concatenate([found.registered for found in candidates])
    return np.concatenate([found.triangles for found in candidates]), crop_with_mask(registered)


def face_space(arrays: Mapping[str, Any]) -> FaceSpace:
    """The face space that a model's arrays hold."""
    return FaceSpace(arrays["mean"], arrays["basis"], arrays["deviations"])


def classify(errors_mm: Floats, threshold_mm: float) -> Ints:
    """The triangles whose error is at most Thresh_f, best first."""
    order = np.argsort(errors_mm, kind="stable")
    return order[errors_mm[order] <= threshold_mm]


def drop_overlapping(found: Floats, best_first: Ints) -> Ints:
    """Keep only the best of the triangles (t, 3, 3) that lie on one face. Gives their indices, best first."""
    middles, kept = found.mean(axis=1), list[int]()
    for number in best_first:
        if all(np.linalg.norm(middles[number] - middles[other]) > _OVERLAP_MM for other in kept):
            kept.append(number)
    return np.array(kept, np.intp)


def find_faces(image: RangeImage, arrays: Mapping[str, Any] | None = None, settings: Settings = DEFAULT) -> list[Face]:
    """The faces in a range image, best first. `arrays` come from `fit`; None is the shipped face space."""
    arrays = arrays or models.load("colombo")
    found, vectors = gather(find_candidates(image, settings))
    errors_mm, threshold_mm = face_space(arrays).face_error_mm(vectors), float(arrays["threshold_mm"])
    accepted = classify(errors_mm, threshold_mm)
    if settings.check_overlap:
        accepted = drop_overlapping(found, accepted)
    # The score is 1 for a perfect reconstruction and a half at the threshold.
    scores = 1 / (1 + (errors_mm[accepted] / threshold_mm) ** 4)
    corners = _on_measured_surface(image, found[accepted])
    systems = reference_systems(found[accepted])
    systems[:, :3, 3] = corners[:, 0]
    return [
        describe_face(image, system, dict(zip(CORNERS, points, strict=True)), score)
        for system, points, score in zip(systems, corners, scores.tolist(), strict=True)
    ]


def _on_measured_surface(image: RangeImage, points: Floats) -> Floats:
    """Points (..., 3) moved along their rays onto the unsmoothed surface, since smoothing shifts it by millimetres."""
    depths_mm = depths_behind_mm(image, points)
    return points * np.where(np.abs(depths_mm - points[..., 2]) < 10, depths_mm / points[..., 2], 1)[..., None]
