"""Learn the template mesh, and how it varies between people and expressions, from simulated scans.

The mesh is laid out on a scan of the average head: evenly spread vertices, closer around the eyes, nose and mouth,
the same on both sides, with one on each landmark. Then people are scanned with marker dots on their skin. The mesh
is bent to follow the dots and laid onto each scan, and PCA of the results gives the modes.

The simulator draws its people from ICT-FaceKit (MIT licence; see NOTICE).
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.spatial import Delaunay, KDTree

from nasion.drivers.simulator.people import Population
from nasion.pipeline.camera import Camera
from nasion.pipeline.detection.fine_landmarks import UPPER_LANDMARKS
from nasion.pipeline.face import LANDMARKS, Pose
from nasion.pipeline.geometry.head_model import landmarks_of, vertex_normals
from nasion.pipeline.geometry.zbuffer import draw_triangles
from nasion.pipeline.morphometry.measurements import STUDY_LANDMARKS
from nasion.pipeline.morphometry.ray_casting import RayCaster
from nasion.pipeline.morphometry.template import SIZE_SPREAD
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints, inverted, rigid, transformed
from training.common import FIRST_PERSON, heads_folder, save_model
from training.face_points import spread
from training.head import principal_modes

PEOPLE = 900
EXPRESSIONS = 400
IDENTITY_MODES = 100
EXPRESSION_MODES = 24
MARKERS_APART_MM = 9.0
# The scanner's places, as the yaw and pitch of the face that it sees.
VIEWS = ((0, -15), (50, 10), (-50, 10), (0, 40))
# Rays from this point inside the head cross the skin once, also under the nose and the chin.
CENTRE = np.array([0, 20, -110.0])
# The face's outline as angles from straight ahead, in degrees: to the side, up and down.
OUTLINE = (64.0, 46.0, 56.0)
# The places of some landmarks in the usual scheme of 68 points.
AMONG_68 = {"subnasale": 33, "upper_lip": 51, "stomion": 62, "lower_lip": 57, "left_philtrum": 52, "right_philtrum": 50}
MIRROR = np.array([-1, 1, 1])


def scan(head: Floats, triangles: Ints, noise_mm: float, rng: np.random.Generator, pitch_mm: float = 1.5) -> RayCaster:
    """The surface that a laser scanner measures from the `VIEWS`, in the head's own axes."""
    size = round(250 / pitch_mm)
    camera = Camera(1200 / pitch_mm, 1200 / pitch_mm, size / 2, size / 2)
    points, faces = [], []
    for yaw, pitch in VIEWS:
        rotation = Pose(yaw, pitch, 0).rotation()
        to_camera = rigid(rotation, (0, 0, 1200) - rotation @ (0, 5, -50))
        depth = np.zeros((size, size), np.float32)
        draw_triangles(depth, camera, transformed(head, to_camera), triangles)
        depth += (depth > 0) * noise_mm * rng.standard_normal(depth.shape, np.float32)
        image = RangeImage(depth, camera, inverted(to_camera))
        faces.append(image.triangles(longest_step_mm=3 * pitch_mm) + sum(map(len, points)))
        points.append(image.points())
    return RayCaster(np.concatenate(points), np.concatenate(faces))


def skin_at(surface: RayCaster, angles: Floats) -> Floats:
    """The outermost point (n, 3) in each direction from `CENTRE`. `angles` (n, 2) are degrees to the left and up."""
    turn = np.radians(np.linalg.norm(angles, axis=1, keepdims=True))
    directions = np.c_[np.radians(angles) * np.sinc(turn / np.pi), np.cos(turn)]
    outside = CENTRE + 150 * directions
    return outside + directions * surface.distances_mm(outside, directions, 100)[:, None]


def spacing_mm(points: Floats) -> Floats:
    """The wanted distance between vertices, which is least around the eyes, nose and mouth."""
    from_middle = np.hypot(points[:, 0] / (38 + 0.3 * points[:, 1].clip(-40, 50)), points[:, 1] / 52)
    return np.interp(from_middle, (1, 1.6), (1.7, 3.0))


def evenly_along(curve: Floats, stops: list[int]) -> list[int]:
    """Rows of a curve (n, 3) at the wanted spacing, among them its ends and the `stops`."""
    steps = np.r_[0, np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1) / spacing_mm(curve[1:]))]
    ends = steps[sorted({0, *stops, len(curve) - 1})]
    wanted = [np.linspace(a, b, max(round(b - a), 1) + 1) for a, b in pairwise(ends)]
    return np.unique(np.abs(steps - np.concatenate(wanted)[:, None]).argmin(axis=1)).tolist()


def lay_out_half(surface: RayCaster, landmarks: Floats) -> tuple[Floats, Ints]:
    """Vertices and triangles on the subject's left half, with a vertex at each of that half's `landmarks`."""
    side, up, down = OUTLINE
    around = np.linspace(-np.pi / 2, np.pi / 2, 1500)
    edge = np.c_[side * np.cos(around), np.where(around > 0, up, down) * np.sin(around)]
    midline = np.c_[np.zeros(6000), np.linspace(-down, up, 6000)]
    grid = np.mgrid[0.5:side:0.2, -down:up:0.12].reshape(2, -1).T
    grid = grid[np.hypot(grid[:, 0] / side, grid[:, 1] / np.where(grid[:, 1] > 0, up, down)) < 0.985]
    angles = np.r_[midline, edge, grid]
    points = skin_at(surface, angles)
    on_midline, on_edge, inside = np.split(np.arange(len(angles)), [len(midline), len(midline) + len(edge)])
    on_midline, on_edge, inside = (rows[np.isfinite(points[rows, 0])] for rows in (on_midline, on_edge, inside))

    is_middle = np.abs(landmarks[:, 0]) < 0.5
    stops = KDTree(points[on_midline]).query(landmarks[is_middle])[1].tolist()
    search = KDTree(points[inside])
    fixed = np.r_[
        on_midline[evenly_along(points[on_midline], stops)],
        on_edge[evenly_along(points[on_edge], [])[1:-1]],
        inside[search.query(landmarks[~is_middle])[1]],
    ]
    free = inside[fill_evenly(points[inside], points[fixed])]
    # Lloyd's relaxation: each free vertex moves to the middle of the skin that is nearest to it.
    for _ in range(12):
        owners = KDTree(points[np.r_[free, fixed]]).query(points[inside])[1]
        sums = np.stack([np.bincount(owners, axis, len(free)) for axis in points[inside].T], axis=1)
        free = inside[search.query(sums[: len(free)] / np.bincount(owners)[: len(free), None])[1]]
    chosen = np.r_[fixed, free]
    return points[chosen], with_short_diagonals(points[chosen], Delaunay(angles[chosen]).simplices, angles[chosen])


def fill_evenly(candidates: Floats, taken: Floats) -> list[int]:
    """Farthest-point sampling of `candidates` around the points already `taken`, down to the wanted spacing."""
    search = KDTree(candidates)
    spacing = spacing_mm(candidates)
    gaps = KDTree(taken).query(candidates)[0] / spacing
    chosen = []
    while gaps[widest := int(gaps.argmax())] > 0.78:
        chosen.append(widest)
        near = search.query_ball_point(candidates[widest], 1.8 * gaps[widest] * spacing[widest])
        gaps[near] = np.minimum(
            gaps[near], np.linalg.norm(candidates[near] - candidates[widest], axis=1) / spacing[near]
        )
    return chosen


def with_short_diagonals(points: Floats, triangles: Ints, flat: Floats) -> Ints:
    """Flip each edge whose other diagonal is shorter in space, unless that folds the `flat` layout (n, 2)."""

    def is_upright(a: int, b: int, c: int) -> bool:
        return np.linalg.det(flat[[b, c]] - flat[a]) > 1e-9

    opposite = {(row[i], row[i - 2]): row[i - 1] for row in triangles.tolist() for i in range(3)}
    for _ in range(10):
        for a, b in list(opposite):
            if (a, b) not in opposite or (b, a) not in opposite:
                continue
            c, d = opposite[a, b], opposite[b, a]
            is_shorter = np.linalg.norm(points[c] - points[d]) < np.linalg.norm(points[a] - points[b])
            if is_shorter and is_upright(a, d, c) and is_upright(b, c, d):
                del opposite[a, b], opposite[b, a]
                opposite |= {(a, d): c, (d, c): a, (c, a): d, (b, c): d, (c, d): b, (d, b): c}
    return np.array(sorted((a, b, c) for (a, b), c in opposite.items() if a < min(b, c)))


def lay_out(surface: RayCaster, landmarks: Floats) -> tuple[Floats, Ints, Ints]:
    """The whole mesh on the average head, and the number of each vertex's mirror image."""
    half, triangles = lay_out_half(surface, landmarks[landmarks[:, 0] > -0.5])
    left = np.flatnonzero(half[:, 0] > 0)
    mirrored = np.r_[np.arange(len(half)), left]
    mirrored[left] = len(half) + np.arange(len(left))
    return np.r_[half, half[left] * MIRROR], np.r_[triangles, mirrored[triangles][:, ::-1]], mirrored


def average_landmarks(population: Population) -> Floats:
    """The `STUDY_LANDMARKS` on the average head."""
    assert population.kit
    mean = population.model.mean
    places = dict(zip(LANDMARKS, landmarks_of(mean), strict=True))
    places |= {name: mean[population.kit.guide_vertices[number]] for name, number in AMONG_68.items()}
    # The ala's landmark is the outermost point of the nose's wing, in front of the crease where it meets the cheek.
    wing = mean[(np.abs(mean[:, 1] + 3) < 7) & (mean[:, 2] > -22)]
    places["left_ala"] = wing[wing[:, 0].argmax()]
    places["right_ala"] = places["left_ala"] * MIRROR
    return np.array([places[name] for name in STUDY_LANDMARKS])


def spline_weights(markers: Floats, points: Floats) -> Floats:
    """The (points, markers) matrix that spreads the markers' movements over the points, as a thin-plate spline."""

    def basis(places: Floats) -> Floats:
        return np.c_[-np.linalg.norm(places[:, None] - markers, axis=2), np.ones(len(places)), places]

    count = len(markers)
    system = np.zeros((count + 4, count + 4))
    system[:count] = basis(markers) + 0.2 * np.eye(count, count + 4)
    system[count:, :count] = system[:count, count:].T
    return (basis(points) @ np.linalg.inv(system))[:, :count].astype(np.float32)


def upper_face(template: dict[str, Any]) -> dict[str, Any]:
    """A quarter of the vertices around the nose and eyes, as the detector's `FaceModel` takes them."""
    mean = template["mean"]
    rows = np.flatnonzero((np.abs(mean[:, 0]) < 50) & (mean[:, 1] > -22) & (mean[:, 1] < 62))[::4]
    modes = np.r_[SIZE_SPREAD * mean[None], template["identity"], 0.6 * template["expression"][:8]].astype(np.float16)
    landmarks = template["landmark_vertices"][:UPPER_LANDMARKS]
    return {
        "points": mean[rows],
        "normals": vertex_normals(mean, template["triangles"])[rows],
        "trust": np.ones(len(rows), np.float32),
        "modes": np.ascontiguousarray(modes[:, rows]),
        "landmarks": mean[landmarks],
        "landmark_modes": modes[:, landmarks],
    }


def main() -> None:
    population = Population(heads_folder(__doc__))
    assert population.kit
    rng = np.random.default_rng(0)
    mean, head_triangles = population.model.mean, population.model.triangles
    landmarks = average_landmarks(population)
    average_scan = scan(mean, head_triangles, 0, rng, pitch_mm=0.5)
    layout, triangles, mirrored = lay_out(average_scan, landmarks)
    normals = vertex_normals(layout, triangles)

    # A dot goes only where the scanner sees it, which leaves out the insides of the mouth, nostrils and eyelids.
    seen = np.abs(average_scan.distances_mm(mean, vertex_normals(mean, head_triangles), 1)) < 0.05
    on_face = np.flatnonzero(seen & (KDTree(layout).query(mean)[0] < 8))
    markers = np.unique(np.r_[population.kit.guide_vertices, spread(mean, on_face, MARKERS_APART_MM / 1.5)])
    bend = spline_weights(mean[markers], layout)

    def register(head: Floats) -> Floats:
        guess = layout + bend @ (head - mean)[markers]
        # A vertex stays where the dots put it if the scan has nothing near, as in an open mouth.
        offsets = np.nan_to_num(scan(head, head_triangles, 0.05, rng).distances_mm(guess, normals, 2.0))
        return (guess + normals * offsets[:, None]).astype(np.float32)

    neutral = np.array([register(population.vertices(FIRST_PERSON + n)) for n in range(PEOPLE)])
    moved = np.array([register(population.vertices(FIRST_PERSON + n, 1, rng)) for n in range(EXPRESSIONS)])
    average = neutral.mean(axis=0)
    average = (average + average[mirrored] * MIRROR) / 2
    evenly = np.ones(len(layout), np.float32)

    def stored(modes: Floats) -> Floats:
        return (np.round(modes * 64) / 64).astype(np.float16)

    arrays = {
        "mean": average.astype(np.float32),
        "triangles": triangles.astype(np.int32),
        "identity": stored(principal_modes(neutral - average.astype(np.float32), evenly, IDENTITY_MODES)),
        "expression": stored(principal_modes(moved - neutral[:EXPRESSIONS], evenly, EXPRESSION_MODES)),
        "landmark_vertices": KDTree(layout).query(landmarks)[1].astype(np.int32),
    }
    save_model("template", arrays)
    save_model("template_upper_face", upper_face(arrays))


if __name__ == "__main__":
    main()
