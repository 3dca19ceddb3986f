"""Learning the face space and Thresh_f from scans whose faces are known."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from nasion.pipeline.detection.colombo.face_space import MOST_UNSEEN, FaceSpace, error_rates
from nasion.pipeline.detection.colombo.search import find_candidates, gather
from nasion.pipeline.errors import NasionError
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Flags, Floats, transformed

FEWEST_FACES = 20
_MOST_FACES = 2000
_FOLDS = 5
# Real rooms hold more things that resemble a face than any training set does.
_MARGIN = 0.8
# Where a face triangle's corners lie on the average face, in face axes.
_TYPICAL_MM = np.array([(0, 0, 0), (17, 36, -35), (-17, 36, -35)])


def label_triangles(in_face_axes: Floats) -> tuple[int | None, Flags]:
    """Label triangles (t, 3, 3) for training: the index of the face's own, if any, and flags (t,) for non-faces."""
    offsets_mm = np.linalg.norm(in_face_axes - _TYPICAL_MM, axis=2)
    on_face = np.flatnonzero((offsets_mm <= (10, 16, 16)).all(axis=1))
    best = int(on_face[offsets_mm[on_face].sum(axis=1).argmin()]) if len(on_face) else None
    return best, offsets_mm[:, 0] > 25


def fit(surfaces: Iterable[RangeImage]) -> dict[str, Any]:
    """Learn the face space and Thresh_f from scans of one face each, held in face axes as `Face.surface` is.

    The result is the `arrays` that `find_faces` takes.
    """
    faces, others = [], []
    for surface in surfaces:
        found, vectors = gather(find_candidates(surface))
        best, elsewhere = label_triangles(transformed(found, surface.transform))
        if best is not None and np.isnan(vectors[best]).mean() <= MOST_UNSEEN:
            faces.append(vectors[best].copy())
        others.append(vectors[elsewhere])
        if len(faces) == _MOST_FACES:
            break
    if len(faces) < FEWEST_FACES:
        raise NasionError(
            f"Colombo's face space needs {FEWEST_FACES} scans that show the nose and both eyes, and {len(faces)} do"
        )
    space = _clean_space(np.array(faces))
    # A scan gives a false face if any of its other triangles passes, so each scan counts by its most face-like one.
    other_errors = np.array([space.face_error_mm(vectors).min(initial=np.inf) for vectors in others])
    threshold_mm = optimal_threshold_mm(_held_out_errors_mm(np.array(faces)), other_errors)
    nearest_others_mm = np.quantile(other_errors, 0.01, method="lower")
    return asdict(space) | {"threshold_mm": np.float32(min(threshold_mm, _MARGIN * nearest_others_mm))}


def optimal_threshold_mm(face_errors: Floats, other_errors: Floats) -> float:
    """The paper's OPT: the threshold with the least sum of the two error rates, or the middle one of several."""
    thresholds = np.linspace(0, 1.5 * face_errors[np.isfinite(face_errors)].max(initial=0), 500)
    sums = np.add(*error_rates(face_errors, other_errors, thresholds))
    return float(np.median(thresholds[sums == sums.min()]))


def _clean_space(faces: Floats) -> FaceSpace:
    """A face space without the least face-like tenth of the faces, so that no eigenface learns a hat or a hand."""
    errors_mm = FaceSpace.of(faces, 0.8).face_error_mm(faces)
    return FaceSpace.of(faces[np.argsort(errors_mm)[: len(faces) * 9 // 10]])


def _held_out_errors_mm(faces: Floats) -> Floats:
    """Each face's error in a face space that was made without it, since a space fits its own faces too well."""
    folds = np.arange(len(faces)) * _FOLDS // len(faces)
    return np.concatenate(
        [_clean_space(faces[folds != fold]).face_error_mm(faces[folds == fold]) for fold in range(_FOLDS)]
    )
