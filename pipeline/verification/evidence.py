"""What one chart says about its face's identity coefficients, and how surely.

The relief is taken as identity modes, plus nuisance modes (pose and expression), plus noise. A network reads the
chart's clues and sets each cell's noise and the size of each nuisance. Integrating the nuisances out leaves a Gaussian
likelihood of the identity. Mouth and jaw tell people apart well, but only on a straight face, and one scan seldom shows
whether it is straight; so both cases are worked out.
"""

from typing import Any

import numpy as np

from nasion.pipeline.arrays import Floats
from nasion.pipeline.fitting import POSE, weighted_rows
from nasion.pipeline.network import Network
from nasion.pipeline.verification import likelihood
from nasion.pipeline.verification.chart import CHANNELS, IDENTITY_MODES, SIDE, Chart

# Each of the network's output cells speaks for this many chart cells across, and has a few words on the whole scan.
BLOCK, SUMMARY = 4, 8
LOG_WEIGHT_LIMIT = 6.0
# The network knows simulated scans only. On real ones it does best with this share of the say, in the logarithm.
_NETWORKS_SHARE = np.float32(0.3)
_NEUTRAL_STIFFNESS, _NEUTRAL_LOG_ODDS = 150.0, 5.0


class Weigher:
    """`basis` in the arrays is (SIDE², nuisances + IDENTITY_MODES): each mode's relief."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._network, self._arrays = Network(arrays, "weigher"), arrays
        self._basis = np.ascontiguousarray(arrays["basis"])
        self.sensor_mean = arrays.get("sensor_mean", np.zeros(IDENTITY_MODES))

    def evidence(self, chart: Chart) -> tuple[Floats, Floats]:
        """The evidence (2, length) if the face has an expression and if it has none, and the log odds (2,) of each."""
        framed = np.zeros((1, SIDE + 2, SIDE + 2, CHANNELS), np.float32)
        framed[0, 1:-1, 1:-1] = chart.clues
        arrays, outputs = self._arrays, self._network(framed)[0]
        blocks = outputs[..., SUMMARY:].reshape(SIDE // BLOCK, SIDE // BLOCK, BLOCK, BLOCK)
        log_weights = np.minimum(blocks.transpose(0, 2, 1, 3).ravel() + arrays["cell_bias"], LOG_WEIGHT_LIMIT)
        learned = chart.closeness * np.exp(log_weights)
        weights = learned**_NETWORKS_SHARE * chart.plain_weights ** (1 - _NETWORKS_SHARE)
        rows = weighted_rows(self._basis, self._basis.shape[1], chart.relief_mm, weights)
        products = (rows.T @ rows).astype(float)
        gram, pull = products[:-1, :-1], products[-1, :-1]
        prior = np.exp(outputs[..., :SUMMARY].mean(axis=(0, 1)) @ arrays["nuisance_weight"] + arrays["nuisance_bias"])
        n = len(prior)
        pull -= gram[:, n:] @ self.sensor_mean
        priors = np.stack([prior, np.r_[prior[:POSE], prior[POSE:] * _NEUTRAL_STIFFNESS]])
        nuisance, shared = gram[:n, :n] + priors[:, None] * np.eye(n), np.c_[gram[:n, n:], pull[:n]]
        explained = shared.T @ np.linalg.solve(nuisance, shared[None])
        evidence = likelihood.packed(gram[n:, n:] - explained[:, :-1, :-1], pull[n:] - explained[:, :-1, -1])
        fit = (explained[:, -1, -1] - np.linalg.slogdet(nuisance)[1] + np.log(priors).sum(axis=1)) / 2
        return evidence, fit + likelihood.log_odds(evidence) + (0, _NEUTRAL_LOG_ODDS)
