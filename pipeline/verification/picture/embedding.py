"""What a face's aligned crop says about who it is, and how two such descriptions compare.

An embedding is the network's output as a unit vector, then its strength, then its share of infrared pictures. The
strength is the output's length before scaling. It is about 12 for a clear face, 9 for a profile, and under 7 for a
picture that is dark, blown out, covered or off the face. An embedding of no picture is all zeros.
"""

import numpy as np

from nasion.pipeline.picture import CROP_PX, Picture
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.picture.network import FEATURES, features

DIRECTION = np.s_[:FEATURES]
STRENGTH = FEATURES
INFRARED = FEATURES + 1
LENGTH = FEATURES + 2

# From this strength up, a picture is clear enough to tell a stranger by, and to enrol.
CLEAR_STRENGTH = 9.5
# Below this strength a picture says nothing about who it shows, and counts as absent.
_LEAST_STRENGTH = 6.0
# Further views of a crop that is not clear: the strength below which each is used, whether it is mirrored, and how
# many pixels it is moved down. A clear face gains next to nothing from them, so the usual frame stays quick.
_FURTHER_VIEWS = ((11.5, True, 0), (10.5, True, 4), (10.5, False, -4))
# The best aligned view is the strongest. Each unit of strength multiplies a view's weight by e to this power.
_VIEW_PREFERENCE = 1.5

# The mean cosine between strangers, and what is added when both pictures are infrared.
_STRANGER_COSINE = 0.10
_INFRARED_COSINE = 0.08
# Weak pictures resemble each other, whoever they show. At each strength, this much of an embedding is that resemblance.
_BLANKNESS = ((6.0, 8.0, 10.0, 11.5), (0.95, 0.7, 0.4, 0.0))
# The figures above count for as many people as this when a gallery shows what strangers really score.
_PRIOR_PEOPLE = 5
# A cohort of few people leaves that in doubt, so at each size this much is added.
_DOUBT = ((0, 10), (0.06, 0.0))


def embed(crop: Picture | None, one_view: bool = False, mirrored: bool = False) -> Floats:
    """The embedding (LENGTH,) of an aligned crop: from as many views as it needs, unless `one_view` is enough."""
    embedding = np.zeros(LENGTH, np.float32)
    if crop is None:
        return embedding
    outputs = [features(crop.pixels[:, ::-1] if mirrored else crop.pixels)]
    strength = np.linalg.norm(outputs[0])
    if strength <= _LEAST_STRENGTH:
        return embedding
    for used_below, is_mirrored, down_px in () if one_view else _FURTHER_VIEWS:
        if strength < used_below:
            moved = crop.pixels.take(np.arange(CROP_PX) - down_px, axis=0, mode="clip")
            outputs.append(features(moved[:, ::-1] if is_mirrored else moved))
    direction = np.exp(_VIEW_PREFERENCE * np.linalg.norm(outputs, axis=1)) @ outputs
    embedding[DIRECTION] = direction / np.linalg.norm(direction)
    embedding[STRENGTH] = strength
    embedding[INFRARED] = crop.kind == "infrared"
    return embedding


def combined(embeddings: Floats) -> Floats:
    """One embedding from several (n, LENGTH) of one face. Stronger ones count for more, and empty ones for nothing."""
    weights = np.square(np.maximum(embeddings[:, STRENGTH] - _LEAST_STRENGTH, 0))
    if not weights.any():
        return np.zeros(LENGTH, np.float32)
    mean = (weights @ embeddings / weights.sum()).astype(np.float32)
    mean[DIRECTION] /= np.linalg.norm(mean[DIRECTION])
    return mean


def likeness(probe: Floats, references: Floats, cohort: Floats | None = None) -> Floats:
    """How alike a probe is to each reference (n, LENGTH), on a scale where strangers average 0 and a copy gives 1.

    What strangers score depends on the camera, the light and who the people are. A `cohort` (m, LENGTH) of other
    people at the same site shows that, and moves the zero of the scale accordingly.
    """
    usual = _STRANGER_COSINE + _INFRARED_COSINE * probe[INFRARED] * references[:, INFRARED]
    if cohort is not None:
        usual = _usual_at_site(probe, references, cohort, usual)
    blank = np.interp(probe[STRENGTH], *_BLANKNESS) * np.interp(references[:, STRENGTH], *_BLANKNESS)
    usual = usual + (1 - usual) * blank
    return (references[:, DIRECTION] @ probe[DIRECTION] - usual) / np.maximum(1 - usual, 0.6)


def _usual_at_site(probe: Floats, references: Floats, cohort: Floats, assumed: Floats) -> Floats:
    """The cosine that the probe and each reference would have as strangers, going by the cohort and `assumed`."""
    count = len(cohort)
    doubt = np.interp(count, *_DOUBT)
    if count < 2:
        return assumed + doubt
    mean = cohort[:, DIRECTION].mean(axis=0)
    within_cohort = (count * mean @ mean - 1) / (count - 1)
    seen = (probe[DIRECTION] + references[:, DIRECTION]) @ mean - within_cohort
    return (_PRIOR_PEOPLE * assumed + count * seen) / (_PRIOR_PEOPLE + count) + doubt
