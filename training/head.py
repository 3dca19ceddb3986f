"""Learn the head model from simulated all-round scans.

Each person is scanned into a panorama of distances from the middle of the head. A grid of rays, bent to follow the
person's landmarks, samples every panorama at matching places, and PCA of those samples gives the modes.
"""

import numpy as np
from scipy import ndimage

from nasion.drivers.simulator.people import Population
from nasion.drivers.simulator.primitives import directions, grid_triangles
from nasion.pipeline.camera import Camera
from nasion.pipeline.geometry.head_model import landmarks_of
from nasion.pipeline.geometry.zbuffer import draw_triangles
from nasion.pipeline.support.arrays import Floats, Ints
from training.common import FIRST_PERSON, heads_folder, save_model

PEOPLE, EXPRESSIONS = 1200, 500
IDENTITY_MODES, EXPRESSION_MODES = 96, 20
ROWS, COLUMNS = 108, 101
CENTRE = np.array([0, -40, -105], np.float32)
# Below this latitude the rays stop tilting and their origin slides down the neck, a millimetre for a degree.
LOWEST_DEGREES = -35
PIXELS_A_DEGREE = 2.5


def ray_grid() -> Floats:
    """A point on each ray (ROWS × COLUMNS, 3); the rays are about 2 mm apart on the face and sparse behind it."""
    height = np.interp(np.arange(ROWS), [0, 8, 22, 46, 90, 98, 107], [89, 68, 48, 24, -35, -55, -105])[:, None]
    longitude = np.interp(np.arange(COLUMNS), [0, 8, 22, 36, 64, 78, 92, 100], [-180, -98, -42, -15, 15, 42, 98, 180])
    rays = directions(np.radians(np.maximum(height, LOWEST_DEGREES)), np.radians(longitude * 0.9999))
    rays[..., 1] += np.minimum(height - LOWEST_DEGREES, 0)
    return (CENTRE + rays).reshape(-1, 3)


def on_panorama(points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Row, column, distance from the ray's origin, and that origin."""
    x, y, z = (points - CENTRE).T
    slide = np.minimum(y - np.hypot(x, z) * np.tan(np.radians(LOWEST_DEGREES)), 0)
    distance = np.sqrt(x * x + (y - slide) ** 2 + z * z)
    row, column = 90 - np.degrees(np.arcsin((y - slide) / distance)) - slide, 180 + np.degrees(np.arctan2(x, z))
    return row * PIXELS_A_DEGREE, column * PIXELS_A_DEGREE, distance, CENTRE + slide[:, None] * (0, 1, 0)


def scan_all_round(head: Floats, triangles: Ints, rng: np.random.Generator) -> Floats:
    """The outermost surface's distance in every direction, with a laser's noise."""
    row, column, distance, _ = on_panorama(head)
    depth = 1000 - distance
    whole = np.ptp(column[triangles], axis=1) < 180 * PIXELS_A_DEGREE
    image = np.zeros((int(210 * PIXELS_A_DEGREE) + 1, int(360 * PIXELS_A_DEGREE) + 1), np.float32)
    draw_triangles(image, Camera(1, 1, 0, 0), np.stack([column * depth, row * depth, depth], 1), triangles[whole])
    nearest = ndimage.distance_transform_cdt(image == 0, return_distances=False, return_indices=True)
    return 1000 - image[tuple(nearest)] + 0.05 * rng.standard_normal(image.shape, np.float32)


def sample(panorama: Floats, guesses: Floats) -> Floats:
    """The scanned surface along the rays through `guesses` (n, 3)."""
    row, column, distance, origin = on_panorama(guesses)
    measured = ndimage.map_coordinates(panorama, [row, column], order=1, mode="nearest")
    return origin + (guesses - origin) * (measured / distance)[:, None]


def principal_modes(samples: Floats, weight: Floats, count: int) -> Floats:
    """Modes (count, n, 3) for standard normal weights. `weight` (n,) spends them on the face."""
    weighted = (samples * weight[:, None]).reshape(len(samples), -1)
    mixes = np.linalg.eigh((weighted @ weighted.T).astype(np.float64))[1][:, ::-1][:, :count]
    return np.tensordot(mixes.T.astype(np.float32), samples, 1) / np.sqrt(len(samples))


def main() -> None:
    population, rng = Population(heads_folder(__doc__)), np.random.default_rng(0)
    assert population.kit
    mean, triangles = population.model.mean, population.model.triangles
    template = sample(scan_all_round(mean, triangles, rng), ray_grid())
    # Markers over the skull and ears guide the rays where a face has no landmarks.
    places = template.reshape(ROWS, COLUMNS, 3)[4::11, 2::8].reshape(-1, 3)
    markers = [np.linalg.norm(mean - place, axis=1).argmin() for place in places]
    guides = np.unique(np.r_[population.kit.guide_vertices, markers])

    def spline(points: Floats) -> Floats:
        return np.c_[-np.linalg.norm(points[:, None] - mean[guides], axis=2), np.ones(len(points)), points]

    system = np.zeros((len(guides) + 4,) * 2)
    system[: len(guides)] = spline(mean[guides]) + 0.5 * np.eye(len(guides), len(guides) + 4)
    system[len(guides) :, : len(guides)] = system[: len(guides), len(guides) :].T
    bend = (spline(template) @ np.linalg.inv(system))[:, : len(guides)].astype(np.float32)

    def register(head: Floats) -> Floats:
        guess = template + bend @ (head - mean)[guides]
        surface = sample(scan_all_round(head, triangles, rng), guess)
        # Rays that slip off an ear or the chin would otherwise take whole modes for themselves.
        slip = np.linalg.norm(surface - guess, axis=1, keepdims=True)
        return np.r_[guess + (surface - guess) * np.minimum(1, 6 / np.maximum(slip, 1e-6)), landmarks_of(head)]

    neutral = np.array([register(population.vertices(FIRST_PERSON + n)) for n in range(PEOPLE)], np.float32)
    moving = [register(population.vertices(FIRST_PERSON + n, 1, rng)) for n in range(EXPRESSIONS)]
    average = neutral.mean(axis=0)
    weight = np.where((average[:, 2] > -95) & (average[:, 1] + 0.4 * average[:, 2] > -105), 1, 0.15).astype("f4")
    identity = principal_modes(neutral - average, weight, IDENTITY_MODES)
    moves = np.array(moving, np.float32) - neutral[:EXPRESSIONS]
    expression = principal_modes(moves, weight, EXPRESSION_MODES)
    weighted = ((changes * weight[:, None]).reshape(len(changes), -1).T for changes in (expression, moves))
    grimaces = np.linalg.lstsq(*weighted)[0].T.astype(np.float16)

    def coarse(modes: Floats) -> Floats:
        return (np.round(modes * 64) / 64).astype(np.float16)

    arrays = {"mean": average.astype(np.float32), "identity": coarse(identity), "expression": coarse(expression)}
    save_model("head", arrays | {"grimaces": grimaces, "triangles": grid_triangles(ROWS, COLUMNS)})


if __name__ == "__main__":
    main()
