"""Works out what one chart says about its face's identity coefficients, and how surely.

The relief is taken as identity modes, plus nuisance modes (pose, a sensor's warp and expression), plus each cell's own
error. A network reads the chart's clues, and gives that error's likely size and how well it is known. Integrating the
nuisances out leaves a Gaussian likelihood of the identity. Mouth and jaw tell people apart well, but only on a neutral
face, and one scan seldom shows whether it is neutral; so both cases are worked out.
"""

from typing import Any

import numpy as np

from nasion.pipeline.geometry.face_model import POSE
from nasion.pipeline.geometry.least_squares import integrated_out, normal_equations
from nasion.pipeline.models.network import Network
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.shape import likelihood
from nasion.pipeline.verification.shape.chart import CHANNELS, IDENTITY_MODES, SIDE, Chart

# Each of the network's outputs covers a square of this many chart cells across.
BLOCK = 4
WARP_MODES = 10
LOG_WEIGHT_LIMIT = 6.0
# The network knows simulated scans only. On real ones it does best with this share of its corrections, and with
# its log weights scaled and lowered.
_CORRECTED_SHARE = np.float32(0.7)
_LOG_WEIGHT_SHARE = np.float32(0.85)
_LOG_WEIGHT_DROP = 0.6
# Against simulated people, real ones differ less in the coarse modes and more in the fine. The first mode is size.
_SIZE_SPREAD = 0.7
_COARSEST_SPREAD = 0.45
_FINEST_SPREAD = 2.0
# On a neutral face the expression modes have this prior precision, and a face is neutral with these log odds.
_NEUTRAL_PRECISION = 30.0
_NEUTRAL_LOG_ODDS = 5.0


class Weigher:
    """Turns charts into evidence.

    `basis` (SIDE², nuisances + IDENTITY_MODES) is each mode's relief. `nuisance_priors` (2, nuisances) are the
    nuisance modes' precisions on a face with an expression and on a neutral one.
    """

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._network = Network(arrays, "weigher")
        self._cell_bias = arrays["cell_bias"].reshape(2, SIDE, SIDE)
        self._emphasis = _emphasis(arrays["points"]) - _LOG_WEIGHT_DROP
        self.basis = arrays["basis"].copy()
        self.basis[:, -IDENTITY_MODES:] *= _spreads()
        self.nuisance_priors = np.ones((2, self.basis.shape[1] - IDENTITY_MODES))
        self.nuisance_priors[1, POSE + WARP_MODES :] = _NEUTRAL_PRECISION
        self.sensor_mean = arrays.get("sensor_mean", np.zeros(IDENTITY_MODES))
        self._sensor_relief_mm = self.basis[:, -IDENTITY_MODES:] @ self.sensor_mean.astype(np.float32)

    def evidence(self, chart: Chart) -> tuple[Floats, Floats]:
        """The evidence (2, length) if the face has an expression and if it has none, and the log odds (2,) of each."""
        relief_mm, weights = self.corrected(chart)
        equations = normal_equations(self.basis, self.basis.shape[1], relief_mm - self._sensor_relief_mm, weights)
        cases = [integrated_out(equations, prior) for prior in self.nuisance_priors]
        evidence = np.stack([likelihood.packed(left[:-1, :-1], left[-1, :-1]) for left, _ in cases])
        unexplained = [left[-1, -1] + log_determinant for left, log_determinant in cases]
        fit = (np.log(self.nuisance_priors).sum(axis=1) - unexplained) / 2
        return evidence, fit + likelihood.log_odds(evidence) + (0, _NEUTRAL_LOG_ODDS)

    def corrected(self, chart: Chart) -> tuple[Floats, Floats]:
        """Each cell's relief without its likely error, and its precision.

        The network judges the chart and its mirror image, and the mean of the two has less of its own error.
        """
        framed = np.zeros((2, SIDE + 2, SIDE + 2, CHANNELS), np.float32)
        framed[0, 1:-1, 1:-1] = chart.clues
        framed[1, 1:-1, 1:-1] = chart.clues[:, ::-1]
        blocks = self._network(framed).reshape(2, SIDE // BLOCK, SIDE // BLOCK, 2, BLOCK, BLOCK)
        plain, mirrored = blocks.transpose(0, 3, 1, 4, 2, 5).reshape(2, 2, SIDE, SIDE) + self._cell_bias
        log_weights, errors_mm = (plain + mirrored[..., ::-1]).reshape(2, -1) / 2
        weights = np.exp(_LOG_WEIGHT_SHARE * np.minimum(log_weights, LOG_WEIGHT_LIMIT) + self._emphasis)
        return chart.relief_mm - _CORRECTED_SHARE * errors_mm, chart.closeness * weights


def _spreads() -> Floats:
    """The spread of real people in each identity mode, against that of simulated ones."""
    fineness = np.log((np.arange(1, IDENTITY_MODES) + 2) / 3)
    return np.r_[_SIZE_SPREAD, _COARSEST_SPREAD * (_FINEST_SPREAD / _COARSEST_SPREAD) ** (fineness / fineness[-1])]


def _emphasis(points: Floats) -> Floats:
    """What is added to each cell's log weight.

    Real noses tell more than simulated ones, and real mouths less. So does the hairline within a sitting; the
    model of another day discounts it again.
    """
    x, y, _ = points.T
    nose = np.exp(-((x / 18) ** 2) - ((y - 12) / 31) ** 2)
    mouth = np.exp(-((x / 42) ** 2) - ((y + 38) / 23) ** 2)
    hairline = 1 / (1 + np.exp((88 - y) / 7))
    return 1.3 * nose + hairline - 0.5 * mouth
