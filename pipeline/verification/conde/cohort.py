"""Learning the subspace and the strangers' scores: from the simulated cohort, with or without a site's own scans."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.errors import NasionError
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.verification.conde.depth_map import depth_map
from nasion.pipeline.verification.conde.equalisation import parse_equalisation
from nasion.pipeline.verification.conde.subspace import Subspace, equalise, svm_scores, train_person_svm

FEWEST_PEOPLE = 5
FEWEST_SCANS = 10
_MOST_SCANS = 1500
# This share of the cohort is kept out of the subspace and the SVMs, to measure the scores of strangers.
_HELD_OUT = 0.3


def fit(surfaces: Iterable[RangeImage], people: Iterable[Hashable], equalisation: str = "gaussian") -> dict[str, Any]:
    """Arrays for `CondeVerifier`, fitted to a site's `Face.surface`s as well as to the cohort. They hold no scan."""
    parse_equalisation(equalisation)
    shipped = models.load("conde")
    numbers: dict[Hashable, int] = {}
    usable: list[tuple[Floats, int]] = []
    for surface, person in zip(surfaces, people, strict=True):
        if len(usable) < _MOST_SCANS and (found := depth_map(surface, shipped)).usable:
            usable.append((found.grey, numbers.setdefault(person, len(numbers))))
    if len(numbers) < FEWEST_PEOPLE or len(usable) < FEWEST_SCANS:
        raise NasionError(
            f"Conde's subspace needs {FEWEST_SCANS} scans of {FEWEST_PEOPLE} people that show the nose and both eyes, "
            f"and there are {len(usable)} of {len(numbers)}"
        )
    grey, owners = zip(*usable, strict=True)
    return fit_subspace(shipped, equalisation, (np.array(grey), np.array(owners)))


def fit_subspace(
    cohort: Mapping[str, Any], equalisation: str, site: tuple[Floats, Ints] | None = None
) -> dict[str, Any]:
    """The arrays that depend on the equalisation. `site` is depth maps (m, n) and their people (m,), counted from 0."""
    chosen = parse_equalisation(equalisation)
    levels, grey = chosen.table(), np.cumsum(cohort["cohort_steps"], axis=-1, dtype=np.uint8)
    known = round(len(grey) * (1 - _HELD_OUT))
    maps, people = np.concatenate(levels[grey[:known]]), np.arange(known).repeat(grey.shape[1])
    site_mean = mean = maps.mean(axis=0)
    centred = maps - mean
    if site is not None:
        # Each set is centred on its own mean, which takes away what the site's sensor adds to every face.
        own = equalise(site[0], levels)
        site_mean = mean + np.nansum(own - mean, axis=0) / np.maximum(np.isfinite(own).sum(axis=0), 1)
        centred, people = np.r_[centred, np.nan_to_num(own - site_mean)], np.r_[people, known + site[1]]
    subspace = Subspace.of(levels, mean, centred, people)
    components, _ = subspace.project(grey.astype(np.float32))
    strangers, rough = np.concatenate(components[:known]).astype(np.float16), cohort["cohort_rough"][known:]
    scores = [_score_statistics(components[known:][rough == kind], strangers.astype(np.float32)) for kind in (0, 1)]
    stored = replace(subspace, mean=site_mean.astype(np.float32), basis=subspace.basis.astype(np.float16))
    return asdict(stored) | {
        "strangers": strangers,
        "score_statistics": np.array(scores, np.float32),
        "equalisation": np.frombuffer(str(chosen).encode(), np.uint8),
    }


def _score_statistics(components: Floats, strangers: Floats) -> tuple[float, float, float]:
    """What scores to expect, from people's components (people, scans, 150).

    That is the score that 1 stranger in 1,000 reaches, how far it lies above that of 1 in 100, and the median of
    people's own scores.
    """
    hyperplanes = np.array([train_person_svm(person[:1], strangers) for person in components])
    scores = svm_scores(components[:, 1:], hyperplanes).transpose(0, 2, 1)
    same = np.eye(len(components), dtype=bool)
    one_in_100, one_in_1000 = np.quantile(scores[~same], (0.99, 0.999)).tolist()
    return one_in_1000, one_in_1000 - one_in_100, float(np.median(scores[same]))
