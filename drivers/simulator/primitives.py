"""The few shapes from which hair, clothes and clutter are made."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from nasion.pipeline.support.arrays import Floats, Ints, Point, cross, transformed


class Material(IntEnum):
    """What a pixel shows, which decides how the sensor fails there."""

    OBJECT = 1
    SKIN = 2
    HAIR = 3
    BROW = 4
    EYE = 5
    LENS = 6
    CLOTH = 7
    GLASSES = 8


class Solid(NamedTuple):
    """A mesh of one material."""

    points: Floats
    triangles: Ints
    material: Material

    def moved(self, transform: Floats) -> "Solid":
        return self._replace(points=transformed(self.points, transform.astype(np.float32)))


@cache
def grid_triangles(rows: int, columns: int) -> Ints:
    """The triangles that join a grid of points, which are numbered row by row."""
    number = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    a, b, c, d = number[:-1, :-1], number[1:, :-1], number[1:, 1:], number[:-1, 1:]
    return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def directions(latitude: Floats, longitude: Floats) -> Floats:
    """Unit vectors (..., 3); longitude 0 is +z and latitude rises towards +y."""
    level = np.cos(latitude)
    axes = np.broadcast_arrays(level * np.sin(longitude), np.sin(latitude), level * np.cos(longitude))
    return np.stack(axes, axis=-1).astype(np.float32)


@cache
def _sphere(steps: int) -> Floats:
    return directions(np.linspace(np.pi / 2, -np.pi / 2, steps)[:, None], np.linspace(-np.pi, np.pi, 2 * steps - 1))


def blob(
    centre: Point | Floats, radii: Point | Floats, material: Material, corners: float = 1, steps: int = 13
) -> Solid:
    """An ellipsoid, which becomes a box as `corners` goes from 1 to 0."""
    unit = _sphere(steps).reshape(-1, 3)
    unit = unit / np.linalg.norm(unit, ord=2 / max(corners, 0.08), axis=1, keepdims=True)
    return Solid((unit * radii + centre).astype(np.float32), grid_triangles(steps, 2 * steps - 1), material)


def tube(path: Floats, radius_mm: float | Floats, material: Material, sides: int = 9) -> Solid:
    """A tube along `path` (n, 3)."""
    along = np.r_[path[1:], path[-1:]] - np.r_[path[:1], path[:-1]]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    across = cross(along, np.linalg.eigh(along.T @ along)[1][None, :, 0])
    across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-9)
    angle = np.linspace(0, 2 * np.pi, sides)[:, None]
    ring = across[:, None] * np.cos(angle) + cross(along, across)[:, None] * np.sin(angle)
    points = path[:, None] + ring * np.reshape(radius_mm, (-1, 1, 1))
    return Solid(points.reshape(-1, 3).astype(np.float32), grid_triangles(len(path), sides), material)


def rod(start: Floats, end: Floats, radius_mm: float, material: Material) -> Solid:
    """A straight tube with rounded ends."""
    cap = np.array([0, 0.5, 1, 1.5]) * np.pi / 3
    inset = (1 - np.cos(cap)) * min(radius_mm / float(np.linalg.norm(end - start)), 0.45)
    path = start + np.r_[inset, 1 - inset[::-1]][:, None] * (end - start)
    return tube(path, radius_mm * np.sin(np.r_[cap, cap[::-1]]), material)


def ripples(rng: Generator, points: Floats, wavelength_mm: float | Point, waves: int = 12) -> Floats:
    """A smooth random field of unit variance at `points` (n, 3)."""
    frequencies = rng.normal(size=(3, waves)) * (2 * np.pi / np.sqrt(3)) / np.reshape(wavelength_mm, (-1, 1))
    phases = rng.uniform(0, 2 * np.pi, waves).astype(np.float32)
    return np.sin(points @ frequencies.astype(np.float32) + phases) @ np.full(waves, np.sqrt(2 / waves), np.float32)


def crumpled(rng: Generator, part: Solid, depth_mm: float, wavelength_mm: float | Point) -> Solid:
    """The part with random bumps, as cloth has."""
    outward = part.points - part.points.mean(axis=0)
    outward /= np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-6)
    bumps = np.float32(depth_mm) * ripples(rng, part.points, wavelength_mm)
    return part._replace(points=part.points + outward * bumps[:, None])


def ramp(value: Floats, start: float, end: float) -> Floats:
    """0 before `start`, 1 after `end`, and smooth between."""
    share = np.clip((value - float(start)) / float(end - start), 0, 1)
    return share * share * (3 - 2 * share)
