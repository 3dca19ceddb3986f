"""The conditions under which a face was scanned, and what they mean for a comparison of two scans.

Two scans that share a distortion or a turn share errors, which make strangers look alike. Two scans from different
sensor set-ups cannot be from one sitting.
"""

import math

import numpy as np

from nasion.pipeline.geometry.stretch import stretched_fit
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, inverted
from nasion.pipeline.verification.shape.chart import Chart

# The layout of a vector of conditions. Vectors may be averaged over a stream's frames or a person's scans.
DETAIL_MM = 0
TURN_DEGREES = 1
LOG_FRAMES = 2
_LOG_PIXEL = 3
_LOG_STEP = 4
_SIGHT = np.s_[5:7]
_STRETCH = np.s_[7:9]
LENGTH = 9

# Depth steps finer than this are lost in the noise, and count as this.
_FINEST_STEP_MM = 1.0
# The spread of adults' measured stretch. A shared stretch costs nothing up to the allowance, in nats.
_USUAL_STRETCH = np.array([0.072, 0.18])
_STRETCH_ALLOWANCE = 1.4
# Two faces that are turned the same way lose up to this many nats, as the product of their turns' sines grows.
_SHARED_TURNS = (math.sin(math.radians(12)) ** 2, math.sin(math.radians(25)) ** 2)
_SHARED_TURN_NATS = (0.0, 8.0)
# Set-ups begin to differ, and certainly differ, at these log ratios of their pixel pitches or depth steps.
_SET_UP_CHANGES = (math.log(1.45), math.log(1.75))


def conditions_of(surface: RangeImage, drawn: Chart, for_own_track: bool = False) -> Floats:
    """The conditions (LENGTH,) of a `Face.surface` and its chart. `for_own_track` leaves the stretch as NaN."""
    to_camera = inverted(surface.transform)
    left, up, forward = drawn.towards_scanner
    conditions = np.zeros(LENGTH)
    conditions[DETAIL_MM] = drawn.detail_mm
    conditions[TURN_DEGREES] = math.degrees(math.atan2(math.hypot(left, up), forward))
    conditions[_LOG_PIXEL] = math.log(abs(to_camera[2, 3]) / surface.camera.fx)
    conditions[_LOG_STEP] = math.log(_depth_step_mm(surface))
    # Faces are nearly symmetric, so a turn to the left gives the same errors as one to the right.
    conditions[_SIGHT] = abs(left), up
    conditions[_STRETCH] = np.nan if for_own_track else stretched_fit(surface, to_camera).stretch / _USUAL_STRETCH
    return conditions


def is_for_own_track(conditions: Floats) -> bool:
    """Whether these are the conditions of a face that is only to be compared with its own track."""
    return math.isnan(conditions[_STRETCH.start])


def shared_error_nats(probe: Floats, enrolled: Floats) -> Floats:
    """The likeness (n,) that a probe owes to errors which it shares with each row of `enrolled` (n, LENGTH)."""
    # A face is taken to share all of its own track's stretch.
    stretch = enrolled[:, _STRETCH] if is_for_own_track(probe) else probe[_STRETCH]
    by_stretch = np.maximum((enrolled[:, _STRETCH] * stretch).sum(axis=1) - _STRETCH_ALLOWANCE, 0)
    return by_stretch + np.interp(enrolled[:, _SIGHT] @ probe[_SIGHT], _SHARED_TURNS, _SHARED_TURN_NATS)


def set_up_change(probe: Floats, enrolled: Floats) -> Floats:
    """For each row of `enrolled`, 0 if its sensor and distance may be the probe's, rising to 1 if they are not."""
    ratios = np.abs(enrolled[:, [_LOG_PIXEL, _LOG_STEP]] - probe[[_LOG_PIXEL, _LOG_STEP]])
    return np.interp(ratios.max(axis=1), _SET_UP_CHANGES, (0, 1))


def _depth_step_mm(surface: RangeImage) -> float:
    """The usual gap between the depths that the sensor reports."""
    depths = surface.depth_mm.ravel()[:: surface.depth_mm.size // 4000 | 1]
    gaps = np.diff(np.sort(depths[depths > 0]))
    gaps = np.sort(gaps[gaps > 0])
    return max(float(gaps[len(gaps) // 2]), _FINEST_STEP_MM) if len(gaps) else _FINEST_STEP_MM
