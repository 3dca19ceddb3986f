"""A linear model of heads, shared by the simulator and by fitting."""

from dataclasses import dataclass

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.face import LANDMARKS
from nasion.pipeline.support.arrays import Floats, Ints


@dataclass(frozen=True)
class HeadModel:
    """The mean head and its modes, in millimetres along face axes.

    `mean` is (n, 3) and ends with the `LANDMARKS`, which belong to no triangle. `identity` and `expression` are
    (modes, n, 3), for standard normal weights. Each row of `grimaces` weights the expression modes into a
    full-strength expression that a person could make.
    """

    mean: Floats
    triangles: Ints
    identity: Floats
    expression: Floats
    grimaces: Floats

    @classmethod
    def shipped(cls) -> "HeadModel":
        return cls(**models.load("head"))


def landmarks_of(vertices: Floats) -> Floats:
    """The `LANDMARKS` of a head or of its modes, (..., 9, 3)."""
    return vertices[..., -len(LANDMARKS) :, :]


def vertex_normals(vertices: Floats, triangles: Ints) -> Floats:
    """Outward unit normals (n, 3); zero at a vertex of no triangle."""
    a, b, c = vertices[triangles.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, triangles, np.cross(b - a, c - a)[:, None])
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
