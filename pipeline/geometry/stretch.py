"""Measures a scanned face's size and proportions, which a wrong camera file changes, and says if they can be true."""

import numpy as np

from nasion.pipeline.face import Fault
from nasion.pipeline.geometry.face_model import Fit, Step, Stretch, face_model
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

_STEPS = Step(0, 3.0, 12.0), Step(12, 2.0, 6.0), Step(32, 1.5, 4.0), Step(32, 1.5, 4.0)
_PRIOR_SPREAD = Stretch(0.3, 0.1)
# A fit that starts at an adult's size often stops short of a very different one, so such a face gets a second start.
_FIRST_START = Stretch(-0.05, 0)
_SECOND_START_BEYOND = 0.06
_SMALL_START = Stretch(-0.35, 0)
_LARGE_START = Stretch(0.25, 0)
# Against the mean adult's: real adults measure 0.8 to 1.2 in size and 0.77 to 1.35 in depth, and
# simulated children from 0.76 in size.
_PLAUSIBLE_SIZES = 0.75, 1.26
_PLAUSIBLE_DEPTHS = 0.7, 1.42
# A wrong focal length makes a face both narrow and deep, or both wide and flat. This bounds its depth over its size.
_PLAUSIBLE_DEPTHS_PER_SIZE = 0.62, 1.66
_LIKELY_CAUSE = "check the camera file's focal length and depth scale, or a mesh's units"


def stretched_fit(image: RangeImage, to_camera: Floats) -> Fit:
    """A rough fit of the face model whose `stretch` is measured. `to_camera` is a 4 × 4 guess at the face's axes."""
    model = face_model()
    first = model.fit(image, to_camera, _STEPS, stretch=_FIRST_START, stretch_spread=_PRIOR_SPREAD)
    if abs(first.stretch.size) < _SECOND_START_BEYOND:
        return first
    start = _SMALL_START if first.stretch.size < 0 else _LARGE_START
    second = model.fit(image, to_camera, _STEPS, stretch=start, stretch_spread=_PRIOR_SPREAD)
    return min(first, second, key=misfit)


def fault_of(stretch: Stretch) -> Fault | None:
    """What is wrong with a face of this size and these proportions, if no child or adult has them."""
    size, depth = np.exp(stretch).tolist()
    measured = f"the face measures {size:.0%} of an adult's"
    if size < _PLAUSIBLE_SIZES[0]:
        return Fault("too_small", f"{measured}: unless it is an infant's, {_LIKELY_CAUSE}")
    if size > _PLAUSIBLE_SIZES[1]:
        return Fault("too_large", f"{measured}: {_LIKELY_CAUSE}")
    lowest = max(_PLAUSIBLE_DEPTHS[0], _PLAUSIBLE_DEPTHS_PER_SIZE[0] * size)
    highest = min(_PLAUSIBLE_DEPTHS[1], _PLAUSIBLE_DEPTHS_PER_SIZE[1] * size)
    if not lowest <= depth <= highest:
        shape = "deep" if depth > 1 else "flat"
        return Fault("distorted", f"the face is too {shape} for its width: check the camera file's focal length")
    return None


def misfit(fit: Fit) -> float:
    """How badly a fit explains the scan. A point that finds nothing counts as 8 mm off."""
    weights = face_model().trust * (fit.cosines > 0.3)
    offsets = np.where(np.isnan(fit.offsets_mm), 8, np.minimum(np.abs(fit.offsets_mm), 12))
    on_points = weights @ np.log1p(np.square(offsets / 2)) / max(weights.sum(), 1)
    return float(on_points + fit.coefficients @ fit.coefficients / 600)
