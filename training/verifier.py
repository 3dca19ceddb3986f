"""Train the verifier's weigher, so that each chart's evidence makes its person's true identity as likely as can be."""

from typing import Any

import numpy as np
import torch
from torch.nn import Parameter

from nasion.pipeline.geometry.face_model import POSE
from nasion.pipeline.geometry.head_model import HeadModel
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.shape.chart import CHANNELS, IDENTITY_MODES, SIDE
from nasion.pipeline.verification.shape.evidence import BLOCK, LOG_WEIGHT_LIMIT
from training.charts import COLUMNS, chart_model
from training.common import WORK, save_model
from training.learner import Round, Stack, train
from training.relief_modes import ReliefModes

ROUNDS = 10
CONVOLUTIONS = [(4, 2, 24), (3, 2, 48), (3, 1, 48), (3, 1, 48), (3, 1, 48), (3, 1, 2 * BLOCK**2)]
# The identity alone says little about any one cell, and would leave the corrections ragged.
CELLS_SHARE = 0.3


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

    def __init__(self, basis: Floats, to_identity: Floats) -> None:
        super().__init__()
        self.basis, self.to_identity = torch.from_numpy(basis), torch.from_numpy(to_identity)
        self.cell_bias = Parameter(torch.tensor([[-1.5], [0]]).repeat(1, SIDE * SIDE))

    def forward(
        self, outputs: torch.Tensor, relief_mm: torch.Tensor, closeness: torch.Tensor, true_relief_mm: torch.Tensor
    ) -> torch.Tensor:
        """How far the true identity lies from the posterior, how unsure the posterior is, and the cells' own misfit."""
        cells = outputs.unflatten(-1, (2, BLOCK, BLOCK)).permute(3, 0, 1, 4, 2, 5).flatten(2)
        log_weights, errors_mm = cells + self.cell_bias[:, None]
        log_weights, relief_mm = log_weights.clamp(max=LOG_WEIGHT_LIMIT), relief_mm - errors_mm
        weights = closeness * log_weights.exp()
        prior = torch.eye(self.basis.shape[1])
        factor = torch.linalg.cholesky((WeightedGram.apply(self.basis, weights) + prior).double())
        pull = (relief_mm * weights) @ self.basis
        whitened = torch.linalg.solve_triangular(factor, pull.double()[..., None], upper=False)[:, -IDENTITY_MODES:]
        sureness, identity = factor[:, -IDENTITY_MODES:, -IDENTITY_MODES:], true_relief_mm.float() @ self.to_identity
        miss = (sureness.mT @ identity.double()[..., None] - whitened).square().mean((1, 2))
        # Both misses are heavy-tailed, so that one failed fit does not outweigh a batch.
        left_mm = self._unposed(relief_mm - true_relief_mm, weights.detach())
        by_cell = closeness * (2.5 * (left_mm.square() * log_weights.exp()).log1p() - log_weights / 2)
        misfit = CELLS_SHARE * by_cell.sum() / closeness.float().sum()
        return torch.stack([2 * ((miss - 1) / 4).log1p().mean(), -sureness.diagonal(0, 1, 2).log().mean(), misfit])

    def _unposed(self, relief_mm: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        pose = self.basis[:, :POSE]
        gram = (weights @ (pose[:, :, None] * pose[:, None]).flatten(1)).unflatten(1, (POSE, POSE)) + torch.eye(POSE)
        return relief_mm - torch.linalg.solve(gram, (relief_mm.detach() * weights) @ pose) @ pose.T


def main() -> None:
    shards = [dict(np.load(path)) for path in sorted(WORK.glob("charts-*.npz"))]
    charts = {name: np.concatenate([shard.pop(name) for shard in shards]) for name in COLUMNS}
    arrays, rng = chart_model(HeadModel.shipped()), np.random.default_rng(0)
    modes = ReliefModes(arrays, charts["true_relief_mm"])

    def draw_round() -> Round:
        """Mirrors half of the charts, in place."""
        flipped = np.flatnonzero(rng.random(len(charts["clues"])) < 0.5)
        for column in charts.values():
            square = column.reshape(len(column), SIDE, SIDE, -1)
            square[flipped] = square[flipped, :, ::-1]
        return tuple(charts.values())

    stack = Stack((SIDE, SIDE, CHANNELS), CONVOLUTIONS, [])
    surprise = Surprise(modes.basis, modes.to_identity)
    train(stack, draw_round, ROUNDS, surprise, 48, list(surprise.parameters()))
    learned = {"basis": modes.basis.astype(np.float16), "cell_bias": surprise.cell_bias.detach().numpy()}
    save_model("verifier", arrays | stack.arrays("weigher") | learned)


if __name__ == "__main__":
    main()
