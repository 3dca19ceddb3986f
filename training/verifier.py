"""Train the verifier's weigher, so that each chart's evidence makes its person's true identity as likely as can be."""

from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch.nn import Parameter, functional

from nasion.pipeline import models
from nasion.pipeline.arrays import Floats
from nasion.pipeline.fitting import POSE, FaceModel
from nasion.pipeline.head_model import HeadModel
from nasion.pipeline.verification.chart import CHANNELS, IDENTITY_MODES, SIDE
from nasion.pipeline.verification.evidence import BLOCK, LOG_WEIGHT_LIMIT, SUMMARY
from training.charts import chart_model
from training.common import WORK, save_model
from training.learner import Round, Stack, train

ROUNDS = 5
# Real people vary more than the head model: by this factor, and by smooth bumps (width, height in mm) that it lacks.
BREADTH, BUMPS, SYMMETRY = 1.3, ((35, 1.6), (13, 0.6)), 0.7


class WeightedGram(torch.autograd.Function):
    """Bᵀ diag(w) B for each row of w, skipping the cells that were not seen."""

    @staticmethod
    def forward(ctx: Any, basis: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        ctx.seen = [weight.nonzero()[:, 0] for weight in weights]
        ctx.rows, ctx.shape = [basis[seen] for seen in ctx.seen], weights.shape
        return torch.stack(
            [(rows.T * w[seen]) @ rows for rows, seen, w in zip(ctx.rows, ctx.seen, weights, strict=True)]
        )

    @staticmethod
    def backward(ctx: Any, slopes: torch.Tensor) -> tuple[None, torch.Tensor]:
        by_weights = torch.zeros(ctx.shape)
        for by_weight, rows, seen, slope in zip(by_weights, ctx.rows, ctx.seen, slopes, strict=True):
            by_weight[seen] = (rows @ slope).mul_(rows).sum(1)
        return None, by_weights


class Surprise(torch.nn.Module):
    """`Weigher.evidence` with gradients, scored against the truth."""

    def __init__(self, basis: Floats) -> None:
        super().__init__()
        self.basis, nuisances = torch.from_numpy(basis), basis.shape[1] - IDENTITY_MODES
        self.cell_bias = Parameter(torch.full((SIDE * SIDE,), -1.5))
        self.nuisance_weight = Parameter(0.1 * torch.randn(SUMMARY, nuisances))
        self.nuisance_bias = Parameter(torch.zeros(nuisances))

    def forward(
        self, outputs: torch.Tensor, relief_mm: torch.Tensor, closeness: torch.Tensor, identity: torch.Tensor
    ) -> torch.Tensor:
        """How far the true identity lies from the posterior, and how unsure the posterior is."""
        log_weights = outputs[..., SUMMARY:].unflatten(-1, (BLOCK, BLOCK)).transpose(2, 3).flatten(1) + self.cell_bias
        weights = closeness * log_weights.clamp(max=LOG_WEIGHT_LIMIT).exp()
        prior = (outputs[..., :SUMMARY].mean((1, 2)) @ self.nuisance_weight + self.nuisance_bias).exp()
        prior = functional.pad(prior, (0, IDENTITY_MODES), value=1).diag_embed()
        factor = torch.linalg.cholesky((WeightedGram.apply(self.basis, weights) + prior).double())
        pull = (relief_mm * weights) @ self.basis
        whitened = torch.linalg.solve_triangular(factor, pull.double()[..., None], upper=False)[:, -IDENTITY_MODES:]
        sureness = factor[:, -IDENTITY_MODES:, -IDENTITY_MODES:]
        miss = (sureness.mT @ identity.double()[..., None] - whitened).square().mean((1, 2))
        # Heavy-tailed, so that one failed fit does not outweigh a batch.
        return torch.stack([2 * (1 + (miss - 1) / 4).log().mean(), -sureness.diagonal(0, 1, 2).log().mean()])


def broadened(identity: Floats, points: Floats, trust: Floats) -> Floats:
    """The strongest modes (n, k) of the identity modes and the bumps together."""
    covariance = identity @ identity.T
    for width_mm, height_mm in BUMPS:
        near, mirrored = (np.exp(-cdist(points, points * (x, 1, 1), "sqeuclidean") / 2 / width_mm**2) for x in (1, -1))
        covariance = covariance + height_mm**2 * (near + SYMMETRY * mirrored) / (1 + SYMMETRY / 3)
    roots = np.sqrt(trust)
    variances, modes = np.linalg.eigh(roots[:, None] * covariance * roots)
    return BREADTH * (covariance * roots) @ (modes / np.sqrt(np.abs(variances) + 1e-9))[:, : -IDENTITY_MODES - 1 : -1]


def main() -> None:
    shards = [dict(np.load(path)) for path in sorted(WORK.glob("charts-*.npz"))]
    charts = {name: np.concatenate([shard.pop(name) for shard in shards]) for name in list(shards[0])}
    arrays, rng = chart_model(HeadModel.shipped()), np.random.default_rng(0)
    pose, identity, expression = np.split(FaceModel(models.widened(arrays)).jacobian, [POSE, POSE + IDENTITY_MODES], 1)
    nuisance = np.c_[pose * np.float32([0.3, 0.3, 0.3, 20, 20, 20]), expression]

    def draw_round() -> Round:
        """Mirrors half of the charts, in place."""
        flipped = np.flatnonzero(rng.random(len(charts["clues"])) < 0.5)
        for name in "clues", "relief_mm", "closeness":
            square = charts[name].reshape(len(charts[name]), SIDE, SIDE, -1)
            square[flipped] = square[flipped, :, ::-1]
        charts["identity"][flipped] = charts["identity"][flipped, ::-1]
        return charts["clues"], charts["relief_mm"], charts["closeness"], charts["identity"][:, 0]

    convolutions = [(4, 2, 16), (3, 2, 40), (3, 1, 40), (3, 1, 40), (3, 1, SUMMARY + BLOCK**2)]
    stack, surprise = Stack((SIDE, SIDE, CHANNELS), convolutions, []), Surprise(np.c_[nuisance, identity])
    train(stack, draw_round, ROUNDS, surprise, 48, list(surprise.parameters()))
    learned = {name: parameter.detach().numpy() for name, parameter in surprise.named_parameters()}
    basis = np.c_[nuisance, broadened(identity, arrays["points"], arrays["trust"])].astype(np.float16)
    save_model("verifier", arrays | stack.arrays("weigher") | learned | {"basis": basis})


if __name__ == "__main__":
    main()
