"""What people wear and hold, in face axes, and the things around them."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator.primitives import (
    Material,
    Solid,
    blob,
    crumpled,
    directions,
    grid_triangles,
    ripples,
    rod,
    tube,
)
from nasion.pipeline.face import LANDMARKS
from nasion.pipeline.support.arrays import Floats, rigid


def teeth(landmarks: Floats) -> list[Solid]:
    """A row of teeth behind the lips, so that an open mouth is not empty."""
    corners = landmarks[[LANDMARKS.index("left_mouth"), LANDMARKS.index("right_mouth")]].mean(axis=0)
    return [blob((0, corners[1] + 1, corners[2] - 24), (26, 11, 24), Material.OBJECT, 0.8, 7)]


def long_hair(rng: Generator) -> list[Solid]:
    """A curtain around the back of the head, open at the face."""
    opening, reach = rng.uniform(0.55, 1.5, 2), rng.uniform(1.05, 1.3)
    angle = np.linspace(opening[0], 2 * np.pi - opening[1], 40)
    height = np.linspace(110, -rng.uniform(50, 260), 16)[:, None]
    swell = np.interp(height, [-260, -60, 50, 110], [rng.uniform(0.9, 1.4), rng.uniform(0.9, 1.2), 1, 0.75])
    width = rng.uniform(76, 106) * swell
    axes = np.broadcast_arrays(width * np.sin(angle), height, reach * width * np.cos(angle) - 120)
    curtain = Solid(np.stack(axes, -1).reshape(-1, 3).astype(np.float32), grid_triangles(16, 40), Material.HAIR)
    return [crumpled(rng, curtain, rng.uniform(2, 7), (45, 200, 45))]


def tufts(rng: Generator) -> list[Solid]:
    """A quiff, a bun or curls."""
    places = directions(rng.uniform(0.6, 1.4, 4), rng.normal(0, 1.3, 4)) * (85, 100, 115) + (0, 45, -115)
    return [crumpled(rng, blob(place, rng.uniform(12, 45, 3), Material.HAIR), 3, 40) for place in places]


def glasses(rng: Generator, landmarks: Floats) -> list[Solid]:
    """A pair of glasses of random size, placed by the head's landmarks."""
    bridge = landmarks[LANDMARKS.index("nasion")] + (0, rng.uniform(-5, 2), rng.uniform(3, 9))
    width, height, rim = rng.uniform(23, 28), rng.uniform(14, 22), rng.uniform(0.8, 2.8)
    angle = np.linspace(0, 2 * np.pi, 17)
    parts = [rod(bridge - (9, 0, 0), bridge + np.array([9, 0, 0]), rim, Material.GLASSES)]
    for side in -1, 1:
        centre = bridge + np.array([side * (width + 8), -5, -3])
        outline = np.stack([width * np.cos(angle), height * np.sin(angle), -4 * side * np.cos(angle)], 1) + centre
        hinge = centre + np.array([side * (width + 2), 6, -4])
        parts += [
            tube(outline, rim, Material.GLASSES, 5),
            rod(hinge, np.array([side * 80, hinge[1], -130]), rim, Material.GLASSES),
            blob(centre, (width, height, 1), Material.LENS, steps=7),
        ]
    return parts


def hat(rng: Generator) -> list[Solid]:
    """A hat of random size, which may have a peak."""
    rim = rng.uniform(58, 85)
    crown = blob((0, rim - 15, -120), (rng.uniform(88, 100), rng.uniform(95, 135), 115), Material.CLOTH, 0.85, 21)
    crown.points[:, 1] = np.maximum(crown.points[:, 1], rim + 0.2 * (crown.points[:, 2] + 20))
    parts = [crumpled(rng, crown, rng.uniform(0, 2.5), 70)]
    if rng.random() < 0.6:
        peak = ((0, rim + 4, -25), (78, 5, rng.uniform(55, 85)))
        brim = ((0, rim + 4, -120), (rng.uniform(125, 170), 5, rng.uniform(145, 180)))
        centre, radii = peak if rng.random() < 0.6 else brim
        parts.append(blob(centre, radii, Material.CLOTH))
    return parts


def scarf(rng: Generator) -> list[Solid]:
    """Two turns of cloth around the neck, which may cover the chin."""
    thickness, top = rng.uniform(24, 40), rng.uniform(-85, -22)
    angle = np.linspace(0, 2 * np.pi, 40)
    path = np.stack([62 * np.sin(angle), top - thickness + 12 - 12 * np.cos(angle), 80 * np.cos(angle) - 108], 1)
    lower = path * (1, 1, 0.9) - (0, 1.2 * thickness, 22)
    return [crumpled(rng, tube(turn, thickness, Material.CLOTH, 13), 3, (90, 30, 90)) for turn in (path, lower)]


def hand(rng: Generator) -> list[Solid]:
    """A hand and forearm around the palm's centre, fingers along +y."""
    parts = [
        blob((0, 0, 0), (42, 50, 15), Material.SKIN, 0.7, 9),
        rod(np.array([0, -25, 0]), np.array([rng.normal(0, 40), -300, rng.normal(0, 50)]), 29, Material.SKIN),
        rod(np.array([28, -20, 0]), np.array([rng.uniform(50, 90), 35, -15]), 11, Material.SKIN),
    ]
    spread, curl = rng.uniform(0, 0.6), rng.uniform(0, 1.3)
    for across in -30, -10, 10, 30:
        joint = np.array([across, 35.0, 0])
        for segment in 1, 2:
            bend = segment * curl * rng.uniform(0.5, 1.1)
            tip = joint + 48 * np.array([spread * across / 60, np.cos(bend), -np.sin(bend)])
            parts.append(rod(joint - 0.15 * (tip - joint), tip, 9, Material.SKIN))
            joint = tip
    return parts


def hand_at_face(rng: Generator) -> list[Solid]:
    """A hand on a cheek, at the chin or over the mouth, which leaves the nose in sight."""
    around = rng.uniform(-1.9, 1.9)
    place = (88 * np.sin(around), -(100 + rng.uniform(0, 35)) * np.cos(around) - 25, 10 - 55 * abs(np.sin(around)))
    turn = Rotation.from_euler("zy", [rng.normal(0, 0.35) + (abs(around) < 0.6) * rng.uniform(-1.4, 1.4), 0.5 * around])
    return [part.moved(rigid(turn.as_matrix(), place)) for part in hand(rng)]


def torso(rng: Generator) -> list[Solid]:
    """A clothed chest with arms, below the head."""
    width, drop = rng.uniform(175, 235), rng.uniform(-12, 15)
    chest = blob((0, -420 + drop, -140), (width, 295, rng.uniform(100, 135)), Material.CLOTH, rng.uniform(0.7, 0.9), 33)
    parts = [crumpled(rng, chest, rng.uniform(1, 5), (rng.uniform(50, 140), rng.uniform(70, 200), 100))]
    for side in -1, 1:
        shoulder = np.array([side * (width - 15), -175 + drop, -140])
        elbow = shoulder + np.array([side * rng.uniform(30, 110), -370, rng.uniform(-20, 130)])
        parts.append(rod(shoulder, elbow, rng.uniform(42, 58), Material.CLOTH))
        parts.append(
            rod(np.array([0, -160 + drop, -135]), shoulder + np.array([side * 35, -50, 0]), 52, Material.CLOTH)
        )
    if rng.random() < 0.6:
        angle, bulk = np.linspace(0, 2 * np.pi, 30), rng.uniform(3, 26)
        reach = 62 + bulk
        collar = np.stack([reach * np.sin(angle), -128 - 26 * np.cos(angle), reach * np.cos(angle) - 122], 1)
        parts.append(crumpled(rng, tube(collar, bulk, Material.CLOTH), bulk / 5, 60))
    return parts


def thing(rng: Generator) -> list[Solid]:
    """A piece of clutter around the origin: a box, ball, bundle, bottle, rod, hand, cloth or piece of furniture."""
    size, kind = np.exp(rng.uniform(np.log(25), np.log(190))), rng.integers(10)
    radii = size * rng.uniform(0.4, 1.2, 3)
    if kind == 0:
        return hand(rng)
    if kind == 1:
        ends = rng.normal(0, 1.5 * size, (4, 3))
        return [rod(ends[0], end, rng.uniform(4, 25), Material.OBJECT) for end in ends[1:]]
    if kind == 2:
        height = np.linspace(-size, size, 12)
        outline = np.interp(height, np.linspace(-size, size, 5), rng.uniform(0.15, 0.6, 5) * size) * (
            abs(height) < size
        )
        return [tube(height[:, None] * (0, 1, 0), outline, Material.OBJECT, 17)]
    if kind == 3:
        return [blob((0, 0, 0), radii, Material.OBJECT, rng.uniform(0, 0.2))]
    if kind == 7:
        x, y = np.meshgrid(*[np.linspace(-2, 2, 41) * (size + 60)] * 2)
        sheet = np.stack([x, y, 0 * x], axis=-1).reshape(-1, 3).astype(np.float32)
        for wavelength_mm in rng.uniform(150, 500), rng.uniform(50, 150):
            sheet[:, 2] += rng.uniform(0, 0.08) * wavelength_mm * ripples(rng, sheet, wavelength_mm)
        return [Solid(sheet, grid_triangles(41, 41), Material.CLOTH)]
    if kind > 7:
        boards = np.exp(rng.uniform(np.log(10), np.log(350), (3, 3)))
        return [blob(rng.normal(0, 90, 3), board, Material.OBJECT, rng.uniform(0, 0.4), 9) for board in boards]
    body = blob((0, 0, 0), radii, Material.CLOTH if kind == 4 else Material.OBJECT, rng.uniform(0.4, 1.2), 27)
    parts = [crumpled(rng, body, rng.uniform(0, 0.13) * size, rng.uniform(0.5, 1.5) * size)]
    knobs = body.points[rng.integers(len(body.points), size=rng.integers(6))]
    return parts + [blob(knob, rng.uniform(7, 32, 3), Material.OBJECT, steps=7) for knob in knobs]


def wall(rng: Generator, distance_mm: float, slant: float = 0.15) -> list[Solid]:
    """A plane across the view, in camera axes, cut into tiles since a triangle behind the camera is not drawn."""
    x, y = np.meshgrid(*[np.linspace(-1.5, 1.5, 9) * distance_mm] * 2)
    points = np.stack([x, y, distance_mm + rng.normal(0, slant) * x + rng.normal(0, slant) * y], axis=-1)
    return [Solid(points.reshape(-1, 3).astype(np.float32), grid_triangles(9, 9), Material.OBJECT)]
