"""Measures of a scan's outline from which its units are worked out. They work at any scale, and detect no face."""

from typing import NamedTuple

import numpy as np

from nasion.pipeline.support.arrays import Flags, Floats
from nasion.pipeline.views.survey import bounds_of, size_of, spread

_POINTS_PER_CELL = 4
_RING = np.exp(2j * np.pi * np.arange(32) / 32)
_RING_RADIUS = 1.6
_TRIED_PLANES = 200


class Lobe(NamedTuple):
    """A round part of an outline. `free` is the share of a ring around it that lies outside the outline."""

    width: float
    free: float


def head_lobe(piece: Floats) -> Lobe | None:
    """The round part of an outline that is least attached to the rest: the head of a bust, or the whole of a face."""
    cell = size_of(piece) / min(np.sqrt(len(piece) / _POINTS_PER_CELL), 56)
    if len(piece) < 200 or not cell:
        return None
    inside = _outline((piece - bounds_of(piece)[0]) / cell)
    core = np.pad(inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:], 1)
    centres = np.argwhere(core & inside) @ (1, 1j)
    rim = np.argwhere(inside & ~core) @ (1, 1j)
    if not len(centres):
        return None
    radii = np.abs(centres[:, None] - rim).min(axis=1)
    large = radii >= 0.36 * radii.max()
    centres, radii = centres[large], radii[large]
    rings = centres[:, None] + _RING_RADIUS * radii[:, None] * _RING
    rows, columns = (
        np.rint(part).astype(int).clip(0, side - 1)
        for part, side in zip((rings.real, rings.imag), inside.shape, strict=True)
    )
    free = 1 - inside[rows, columns].mean(axis=1)
    best = np.argmax(free + 0.1 * radii / radii.max())
    return Lobe(float(2 * radii[best] * cell), float(free[best]))


def flat_share(piece: Floats) -> float:
    """The share of the points that lie on the three best planes: most of a room, and little of a person."""
    points = piece[spread(len(piece), 1500)]
    thickness = 0.006 * size_of(points)
    total = len(points)
    for _ in range(3):
        if len(points) < 30:
            break
        a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, _TRIED_PLANES))]
        normals = np.cross(b - a, c - a)
        heights = np.abs(points @ normals.T - (a * normals).sum(axis=1))
        near = heights < thickness * np.linalg.norm(normals, axis=1)
        points = points[~near[:, near.sum(axis=0).argmax()]]
    return 1 - len(points) / total


def _outline(cells: Floats) -> Flags:
    """The cells covered from the side that shows most, with holes filled and an empty rim."""
    whole = cells.astype(int) + 1
    outlines = []
    for axis in range(3):
        covered = np.zeros(np.delete(whole.max(axis=0), axis) + 2, bool)
        covered[tuple(np.delete(whole, axis, axis=1).T)] = True
        inside = np.ones_like(covered)
        for way in 0, 1:
            inside &= np.logical_or.accumulate(covered, way)
            inside &= np.flip(np.logical_or.accumulate(np.flip(covered, way), way), way)
        outlines.append(inside)
    return max(outlines, key=np.count_nonzero)
