"""Train the detector's three networks, each on what the ones before it let through.

python -m training.detector [sieve] [glance] [look] trains the named ones again; with no names, all.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from nasion.pipeline import models
from nasion.pipeline.detection.default import cascade
from nasion.pipeline.detection.default.cascade import GLANCE, LOOK, Cascade, towards
from nasion.pipeline.detection.default.noses import RADII_MM, SPOKES, protrusions, surroundings
from nasion.pipeline.detection.default.patches import Window, view_axes
from nasion.pipeline.support.arrays import Flags, Floats
from training.common import save_model
from training.corpus import Example, examples, shard_paths
from training.learner import Round, Stack, train

rng = np.random.default_rng(0)
# The later networks learn from more than the sieve will let through.
WIDE_SIEVE = -4.0, 0


def sort_out(example: Example, points: Floats, within_mm: float, beyond_mm: float) -> tuple[Flags, Flags]:
    """Which points are at the nose of a face that can be seen, and which are clearly at none."""
    if example.face is None:
        return np.zeros(len(points), bool), np.ones(len(points), bool)
    tip = example.face[:3, 3]
    ray = tip / np.linalg.norm(tip)
    along = (points - tip) @ ray
    distance = np.linalg.norm(points - tip - 0.6 * along[:, None] * ray, axis=1)
    return (distance < within_mm) & (example.face[:3, 2] @ ray < 0.15), distance > beyond_mm


def train_sieve(corpus: list[Example], _: dict[str, Any]) -> Stack:
    heights, labels = [], []
    for example in corpus:
        points = protrusions(example.image)
        nose, other = sort_out(example, points, 19, 30)
        used = nose | (other & (rng.random(len(points)) < 0.5))
        heights.append(surroundings(example.image, points[used])[0].astype(np.float16))
        labels.append(nose[used].astype(np.float32))
    heights, labels = np.concatenate(heights), np.concatenate(labels)
    mirror = np.arange(heights.shape[1]).reshape(len(RADII_MM), SPOKES)[:, -np.arange(SPOKES)].ravel()

    def draw_round() -> Round:
        rows = np.r_[np.flatnonzero(labels).repeat(2), np.flatnonzero(labels == 0)[rng.integers(3) :: 3]]
        drawn, flipped = heights[rows], rng.random(len(rows)) < 0.5
        drawn[flipped] = drawn[flipped][:, mirror]
        return drawn, labels[rows]

    def loss(outputs: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], label)[None]

    stack = Stack(heights.shape[1:], [], [96, 64, 1])
    train(stack, draw_round, 12, loss, 2048)
    return stack


def posed_round(corpus: list[Example], window: Window, pick: Callable[[int], tuple[Floats, Floats, Flags]]) -> Round:
    """Patches and their targets, mirrored and scaled at random. `pick` gives points, their up, and which are noses."""
    patches, targets = [], []
    for index, example in enumerate(corpus):
        points, up, noses = pick(index)
        axes = view_axes(points, up)
        mirror, scale = rng.choice([-1, 1]), rng.uniform(0.95, 1.05)
        axes[:, :, 0] *= mirror
        target = np.zeros((len(points), cascade.OUTPUTS), np.float32)
        if example.face is not None:
            target[:, cascade.LOGIT], target[:, cascade.GLASSES] = noses, example.glasses
            offsets = np.einsum("nij,ni->nj", axes, example.face[:3, 3] - points)
            target[:, cascade.OFFSET] = offsets / (scale * cascade.OFFSET_UNIT_MM)
            target[:, cascade.UP], target[:, cascade.FORWARD] = example.face[:3, 1] @ axes, example.face[:3, 2] @ axes
        patches.append(
            window.patches(example.image, points, axes * (scale, scale, 1 / scale))[:, 1:-1, 1:-1].astype("f2")
        )
        targets.append(target)
    return np.concatenate(patches), np.concatenate(targets)


def posed_loss(outputs: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    nose = target[:, cascade.LOGIT]

    def miss(columns: slice) -> torch.Tensor:
        return ((outputs[:, columns] - target[:, columns]).square().sum(1).add(1e-4).sqrt() * nose).mean()

    def wrong(column: int, weight: torch.Tensor | None = None) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(outputs[:, column], target[:, column], weight)

    pose = miss(cascade.FORWARD) + miss(cascade.UP)
    return torch.stack([2 * wrong(cascade.LOGIT), 0.7 * miss(cascade.OFFSET), pose, 0.2 * wrong(cascade.GLASSES, nose)])


def some(flags: Flags, count: int) -> np.ndarray:
    """Up to `count` of the flagged rows, the earlier ones likelier."""
    rows = np.flatnonzero(flags)
    return rows[np.argsort(rng.random(len(rows)) * (1 + np.arange(len(rows))))[:count]]


def train_glance(corpus: list[Example], arrays: dict[str, Any]) -> Stack:
    earlier = Cascade(arrays)
    sieved = [earlier.sieve(example.image, protrusions(example.image), *WIDE_SIEVE).points for example in corpus]

    def pick(index: int) -> tuple[Floats, Floats, Flags]:
        example, points = corpus[index], sieved[index]
        nose, other = sort_out(example, points, 28, 40)
        rows = np.r_[some(nose, 1).repeat(2), some(other, 2)]
        points = points[rows] + rng.normal(0, 2.5, (len(rows), 3)).astype(np.float32)
        return points, towards(surroundings(example.image, points)[1] + rng.normal(0, 0.15, len(rows))), nose[rows]

    stack = Stack(
        (GLANCE.side, GLANCE.side, 2), [(4, 2, 16), (3, 2, 32), (3, 1, 48), (3, 2, 64)], [160, cascade.OUTPUTS]
    )
    train(stack, lambda: posed_round(corpus, GLANCE, pick), 10, posed_loss, 384)
    return stack


def train_look(corpus: list[Example], arrays: dict[str, Any]) -> Stack:
    earlier = Cascade(arrays)
    sieved = (earlier.sieve(example.image, protrusions(example.image), *WIDE_SIEVE) for example in corpus)
    glances = [earlier.glance(e.image, kept.points, kept.up) for e, kept in zip(corpus, sieved, strict=True)]
    glances = [guesses.best_apart(cascade.GLANCE_LOGIT - 4, 15) for guesses in glances]

    def pick(index: int) -> tuple[Floats, Floats, Flags]:
        example, guesses = corpus[index], glances[index]
        nose, other = sort_out(example, guesses.tips, 22, 35)
        rows = np.r_[some(nose, 1), some(other, 2)]
        tips, up, noses = guesses.tips[rows], guesses.rotations[rows, :, 1], nose[rows]
        if noses.any() and rng.random() < 0.4:
            tips[0], up[0] = example.face[:3, 3], example.face[:3, 1]
        return tips + rng.normal(0, 2.5, tips.shape), up + rng.normal(0, 0.08, up.shape), noses

    convolutions = [(4, 2, 16), (3, 2, 32), (3, 1, 32), (3, 2, 64), (3, 1, 64), (3, 2, 96)]
    stack = Stack((LOOK.side, LOOK.side, 2), convolutions, [192, cascade.OUTPUTS])
    train(stack, lambda: posed_round(corpus, LOOK, pick), 14, posed_loss, 256)
    return stack


def main() -> None:
    corpus, path = list(examples(shard_paths())), models.FOLDER / "detector.npz"
    stages = {"sieve": train_sieve, "glance": train_glance, "look": train_look}
    stored = dict(np.load(path)) if path.exists() else {}
    for name in sys.argv[1:] or stages:
        stack = stages[name](corpus, models.widened(stored))
        stored = {key: array for key, array in stored.items() if not key.startswith(name)} | stack.arrays(name)
        save_model("detector", stored)


if __name__ == "__main__":
    main()
