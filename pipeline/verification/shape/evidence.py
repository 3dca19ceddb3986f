"""What one chart says about its face's identity coefficients, and how surely.

The relief is taken as identity modes, plus nuisance modes (pose, a sensor's warp and expression), plus each cell's own
error. A network reads the chart's clues, and gives that error's likely size and how well it is known. Integrating the
nuisances out leaves a Gaussian likelihood of the identity. Mouth and jaw tell people apart well, but only on a straight
face, and one scan seldom shows whether it is straight; so both cases are worked out.
"""

from typing import Any

import numpy as np

from nasion.pipeline.geometry.face_model import POSE
from nasion.pipeline.geometry.least_squares import weighted_rows
from nasion.pipeline.models.network import Network
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.shape import likelihood
from nasion.pipeline.verification.shape.chart import CHANNELS, IDENTITY_MODES, SIDE, Chart

# Each of the network's output cells speaks for this many chart cells across.
BLOCK = 4
WARP_MODES = 10
LOG_WEIGHT_LIMIT = 6.0
# The network knows simulated scans only. On real ones it does best with this share of its corrections, and with
# its log weights scaled and lowered.
_CORRECTED_SHARE, _LOG_WEIGHT_SHARE, _LOG_DOUBT = np.float32(0.7), np.float32(0.85), 0.6
# Real people differ less than simulated ones in the coarse modes, and more in the fine. The first mode is size, which
# is kept wide, or two children would be alike for being small.
_SIZE_SPREAD, _COARSEST_SPREAD, _FINEST_SPREAD = 1.2, 0.45, 2.0
_NEUTRAL_STIFFNESS, _NEUTRAL_LOG_ODDS = 30.0, 5.0


class Weigher:
    """`basis` in the arrays is (SIDE², nuisances + IDENTITY_MODES): each mode's relief."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._network, self._cell_bias = Network(arrays, "weigher"), arrays["cell_bias"]
        self._basis, self._emphasis = arrays["basis"].copy(), _emphasis(arrays["points"]) - _LOG_DOUBT
        self._basis[:, -IDENTITY_MODES:] *= _spreads()
        self._priors = np.ones((2, self._basis.shape[1] - IDENTITY_MODES))
        self._priors[1, POSE + WARP_MODES :] = _NEUTRAL_STIFFNESS
        self.sensor_mean = arrays.get("sensor_mean", np.zeros(IDENTITY_MODES))

    def evidence(self, chart: Chart) -> tuple[Floats, Floats]:
        """The evidence (2, length) if the face has an expression and if it has none, and the log odds (2,) of each."""
        rows = weighted_rows(self._basis, self._basis.shape[1], *self._corrected(chart))
        products, n = (rows.T @ rows).astype(float), self._priors.shape[1]
        gram, pull = products[:-1, :-1], products[-1, :-1]
        pull -= gram[:, n:] @ self.sensor_mean
        nuisance, shared = gram[:n, :n] + self._priors[:, None] * np.eye(n), np.c_[gram[:n, n:], pull[:n]]
        explained = shared.T @ np.linalg.solve(nuisance, shared[None])
        evidence = likelihood.packed(gram[n:, n:] - explained[:, :-1, :-1], pull[n:] - explained[:, :-1, -1])
        fit = (explained[:, -1, -1] - np.linalg.slogdet(nuisance)[1] + np.log(self._priors).sum(axis=1)) / 2
        return evidence, fit + likelihood.log_odds(evidence) + (0, _NEUTRAL_LOG_ODDS)

    def _corrected(self, chart: Chart) -> tuple[Floats, Floats]:
        """Each cell's relief without its likely error, and its precision."""
        framed = np.zeros((1, SIDE + 2, SIDE + 2, CHANNELS), np.float32)
        framed[0, 1:-1, 1:-1] = chart.clues
        blocks = self._network(framed).reshape(SIDE // BLOCK, SIDE // BLOCK, 2, BLOCK, BLOCK)
        log_weights, errors_mm = blocks.transpose(2, 0, 3, 1, 4).reshape(2, -1) + self._cell_bias
        weights = np.exp(_LOG_WEIGHT_SHARE * np.minimum(log_weights, LOG_WEIGHT_LIMIT) + self._emphasis)
        return chart.relief_mm - _CORRECTED_SHARE * errors_mm, chart.closeness * weights


def _spreads() -> Floats:
    fineness = np.log((np.arange(1, IDENTITY_MODES) + 2) / 3)
    return np.r_[_SIZE_SPREAD, _COARSEST_SPREAD * (_FINEST_SPREAD / _COARSEST_SPREAD) ** (fineness / fineness[-1])]


def _emphasis(points: Floats) -> Floats:
    """What is added to each cell's log weight: real noses and hairlines hold more than simulated, and mouths less."""
    x, y, _ = points.T
    nose, mouth = np.exp(-((x / 18) ** 2) - ((y - 12) / 31) ** 2), np.exp(-((x / 42) ** 2) - ((y + 38) / 23) ** 2)
    hairline = 1 / (1 + np.exp((88 - y) / 7))
    return 1.3 * nose + hairline - 0.5 * mouth
