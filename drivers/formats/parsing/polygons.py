"""Cutting polygons into triangles."""

from typing import Any

import numpy as np
from numba import float64, int32, int64

from nasion.drivers.formats.errors import ScanError, damaged
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes


def triangulate(points: Floats, corners: Ints) -> Ints:
    """Triangles (m, 3) that cover polygons, convex or not. `corners` lists their points, with -1 between polygons."""
    corners = np.ascontiguousarray(corners, np.int32)
    count, longest, fault = _measure(corners, len(points))
    if fault >= 0:
        raise no_such_point(len(points))
    limits.TRIANGLES.check(count)
    triangles = np.empty((count, 3), np.int32)
    flat = np.empty((longest, 2))
    ring = np.empty((longest, 2), np.int32)
    limits.CUTTING_STEPS.check(
        _cut(np.ascontiguousarray(points, np.float64), corners, triangles, flat, ring, limits.CUTTING_STEPS.most)
    )
    return triangles


def corner_positions(points: Floats, corners: Ints) -> Ints:
    """Where in `corners` each corner (m, 3) of `triangulate`'s triangles stands, to look up what else a corner has."""
    positions = np.arange(len(corners), dtype=np.int32)
    if len(corners) % 4 == 0 and (corners[3::4] < 0).all() and np.count_nonzero(corners < 0) == len(corners) // 4:
        return positions.reshape(-1, 4)[:, :3]
    positions[corners < 0] = -1
    return triangulate(np.take(points, corners, axis=0), positions)


def checked(triangles: Ints, point_count: int) -> Ints:
    """Triangles as int32, after checking that their number and their indices are in range."""
    limits.TRIANGLES.check(len(triangles))
    is_signed = triangles.dtype.kind != "u"
    if len(triangles) and not (triangles.max() < point_count and (not is_signed or triangles.min() >= 0)):
        raise no_such_point(point_count)
    return np.ascontiguousarray(triangles, np.int32)


def no_such_point(point_count: int) -> ScanError:
    return damaged(f"a polygon's index is out of range for its {point_count:,} points")


@kernel(reads(int32), int64)
def _measure(corners: Ints, point_count: int) -> Any:
    """The number of triangles, the most corners in a polygon, and the position of a bad index or -1."""
    count = longest = length = 0
    for i in range(len(corners)):
        if not -1 <= corners[i] < point_count:
            return 0, 0, i
        length = 0 if corners[i] < 0 else length + 1
        count += length > 2
        longest = max(longest, length)
    return count, longest, -1


@helper
def _normal(points: Floats, a: int, b: int, c: int) -> Any:
    ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
    vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@helper
def _agreement(points: Floats, a: int, b: int, c: int, d: int) -> float:
    """Negative if a quad folds over when it is cut from `a` to `c`."""
    (x, y, z), (p, q, r) = _normal(points, a, b, c), _normal(points, a, c, d)
    return x * p + y * q + z * r


@helper
def _turn(flat: Floats, a: int, b: int, c: int) -> float:
    """Positive if three points in a plane run counter-clockwise."""
    ux, uy, vx, vy = flat[b, 0] - flat[a, 0], flat[b, 1] - flat[a, 1], flat[c, 0] - flat[a, 0], flat[c, 1] - flat[a, 1]
    return ux * vy - uy * vx


@helper
def _flatten(points: Floats, polygon: Ints, flat: Floats) -> bool:
    """Lays a polygon counter-clockwise in a plane, and tells whether a fan from its first corner covers it."""
    x = y = z = 0.0
    for i in range(2, len(polygon)):
        p, q, r = _normal(points, polygon[0], polygon[i - 1], polygon[i])
        x, y, z = x + p, y + q, z + r
    across, up, side = (0, 1, z) if abs(z) >= max(abs(x), abs(y)) else (1, 2, x) if abs(x) >= abs(y) else (2, 0, y)
    fans = True
    for i in range(len(polygon)):
        flat[i, 0], flat[i, 1] = points[polygon[i], across], points[polygon[i], up] * (1 if side > 0 else -1)
        if i > 1 and _turn(flat, 0, i - 1, i) < 0:
            fans = False
    return fans


@helper
def _clip_ears(polygon: Ints, flat: Floats, ring: Ints, triangles: Ints, most_steps: int) -> int:
    """Cuts a concave polygon by ear clipping. If it crosses itself and has no ear left, any corner is cut off."""
    left = len(polygon)
    for i in range(left):
        ring[i, 0], ring[i, 1] = (i + left - 1) % left, (i + 1) % left
    b = failures = steps = 0
    while left > 2 and steps <= most_steps:
        a, c = ring[b, 0], ring[b, 1]
        turn = _turn(flat, a, b, c)
        ear = turn >= 0
        other = ring[c, 1]
        while ear and turn > 0 and other != a:
            ab, bc, ca = _turn(flat, a, b, other), _turn(flat, b, c, other), _turn(flat, c, a, other)
            # A point on two edges is one of the ear's own corners, given again.
            ear = min(ab, bc, ca) < 0 or (ab == 0) + (bc == 0) + (ca == 0) > 1
            other = ring[other, 1]
            steps = steps + 1
        if ear or failures > left:
            row = len(polygon) - left
            triangles[row, 0], triangles[row, 1], triangles[row, 2] = polygon[a], polygon[b], polygon[c]
            ring[a, 1], ring[c, 0] = c, a
            left = left - 1
            failures = 0
        b = c
        failures = failures + 1
        steps = steps + 1
    return steps


@kernel(reads(float64, 2), reads(int32), writes(int32, 2), writes(float64, 2), writes(int32, 2), int64)
def _cut(points: Floats, corners: Ints, triangles: Ints, flat: Floats, ring: Ints, most_steps: int) -> int:
    start = count = steps = 0
    while start < len(corners) and steps <= most_steps:
        stop = start
        while stop < len(corners) and corners[stop] >= 0:
            stop += 1
        if stop - start == 4:
            a, b, c, d = corners[start], corners[start + 1], corners[start + 2], corners[start + 3]
            if _agreement(points, a, b, c, d) < 0 and _agreement(points, b, c, d, a) > 0:
                a, b, c, d = b, c, d, a
            triangles[count, 0], triangles[count, 1], triangles[count, 2] = a, b, c
            triangles[count + 1, 0], triangles[count + 1, 1], triangles[count + 1, 2] = a, c, d
        elif stop - start <= 3 or _flatten(points, corners[start:stop], flat):
            for i in range(start + 2, stop):
                row = count + i - start - 2
                triangles[row, 0], triangles[row, 1], triangles[row, 2] = corners[start], corners[i - 1], corners[i]
        else:
            steps += _clip_ears(corners[start:stop], flat, ring, triangles[count:], most_steps - steps)
        count = count + max(stop - start - 2, 0)
        start = stop + 1
    return steps
