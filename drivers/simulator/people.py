"""Heads of numbered people."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from nasion.drivers.simulator.facekit import FaceKit
from nasion.drivers.simulator.primitives import Material, Solid, ramp, ripples
from nasion.pipeline.geometry.head_model import HeadModel, landmarks_of, vertex_normals
from nasion.pipeline.support.arrays import Flags, Floats

SKULL_CENTRE = np.array([0, 35, -115], np.float32)


class Population:
    """Makes the head and hair of any person from their number."""

    def __init__(self, heads: Path | None = None) -> None:
        self.kit = FaceKit(heads) if heads else None
        self.model = self.kit.model if self.kit else HeadModel.shipped()
        mean = self.model.mean
        x, y, z = np.abs(mean[:, 0]), mean[:, 1], mean[:, 2]
        self._mirrored = np.stack([x, y, z], axis=1)
        self._normals = vertex_normals(mean, self.model.triangles)
        outward = mean - SKULL_CENTRE
        self._outward = outward / np.linalg.norm(outward, axis=1, keepdims=True)
        landmarks_of(self._outward)[:] = 0
        self._brows = (np.hypot((x - 34) / 24, (y - 52 + (x - 34) ** 2 / 110) / 5) < 1) & (z > -60)
        self._eyes = (np.hypot((x - 32) / 13, (y - 33) / 5) < 1) & (z > -60)
        lips = ramp(np.hypot(x / 30, (y + 36) / 11), 1.2, 0.8)
        self._beard = ramp(y - 0.25 * x, -16, -30) * ramp(y, -115, -95) * ramp(z, -110, -90) * (1 - lips)
        self.throat = self._normals * (np.exp(-((x / 14) ** 2) - ((y + 112) / 16) ** 2) * (z > -110))[:, None]
        # How far each vertex turns with the shoulders: fully below a plane from under the chin to the nape.
        self.neck = ramp(y + 0.4 * z, -112, -165)

    def vertices(self, person: int, expression: float = 0, rng: Generator | None = None) -> Floats:
        """A bald head (n, 3) in the model's axes. `rng` picks the expression."""
        own, model = np.random.default_rng([person, 0]), self.model
        head = model.mean + np.tensordot(own.standard_normal(len(model.identity), np.float32), model.identity, 1)
        if self.kit:
            # Real people differ in more ways than a hundred modes hold. The shipped model has learned these too.
            detail = 0.45 * ripples(own, self._mirrored, 70, 16) + 0.2 * ripples(own, model.mean, 50)
            head = (head + self._normals * detail[:, None]) * np.float32(own.normal(1, 0.015))
        if expression and rng:
            weights = self.kit.expression_weights(rng) if self.kit else rng.choice(model.grimaces)
            used = np.flatnonzero(weights)
            head += np.tensordot((expression * weights[used]).astype(np.float32), model.expression[used], 1)
        return head

    def grow_hair(self, person: int, head: Floats, rng: Generator) -> tuple[Floats, Flags]:
        """The head with hair and perhaps a beard, and where they are. `rng` ruffles the person's own style."""
        own, mean = np.random.default_rng([person, 1]), self.model.mean
        x, y, z = self._mirrored.T
        front = own.uniform(48, 75) if own.random() < 0.2 else own.uniform(80, 112)
        hairline = np.interp(-z, [35, 75, 125, 165], [front, min(front, 70), own.uniform(-10, 50), -40])
        hairline = hairline + 5 * ripples(own, mean, 90, 6) + own.normal(0, 0.15) * mean[:, 0] + rng.normal(0, 3)
        covered = ramp((y - hairline).astype(np.float32), 0, own.uniform(6, 30)) * np.float32(own.random() > 0.07)
        volume = own.gamma(2.5, 6) * (0.6 + 0.6 * ramp(y, 50, 130))
        lumps = own.uniform(0.1, 0.4) * ripples(own, mean, 110, 6) + own.uniform(0, 0.25) * ripples(rng, mean, 45, 6)
        thickness = covered * volume * np.maximum(1 + lumps, 0.1)
        if own.random() < 0.2:
            thickness += self._beard * own.gamma(1.5, 3.5) * (0.5 + ramp(y + 0.3 * x, -45, -80))
        return head + self._outward * thickness[:, None].astype(np.float32), thickness > 2

    def parts(self, head: Floats, hair: Flags | None = None) -> list[Solid]:
        """The head's triangles, sorted by material."""
        material = np.full(len(head), Material.SKIN, np.uint8)
        material[self._brows], material[self._eyes] = Material.BROW, Material.EYE
        if hair is not None:
            material[hair] = Material.HAIR
        of_triangle = material[self.model.triangles[:, 0]]
        kinds = Material.SKIN, Material.HAIR, Material.BROW, Material.EYE
        return [Solid(head, np.compress(of_triangle == kind, self.model.triangles, axis=0), kind) for kind in kinds]
