"""Section 2.2: candidate noses and eyes, and the face triangles that they form. Points are in camera axes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from nasion.pipeline.detection.colombo.curvature import Shape
from nasion.pipeline.detection.colombo.settings import EYE_TO_EYE_MM, EYE_TO_NOSE_MM, MOST_LOPSIDED_MM, Scale
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Flags, Floats, Ints

_PEAK_MM = 9.0
_NOSE_MM = 40.0


@dataclass(frozen=True)
class Regions:
    """Connected regions of an image that may be noses or eyes.

    Each pixel of a region has its flat index in `pixels` (p,), its region's number in `owners` (p,), and its position
    in `points` (p, 3).
    """

    pixels: Ints
    owners: Ints
    points: Floats


def nose_regions(image: RangeImage, thresholded_mean: Floats, scale: Scale) -> Regions:
    """Convex regions of the thresholded H whose average H is at least H_min."""
    return _regions(image, thresholded_mean > 0, thresholded_mean, scale.nose_mean_per_mm, scale.least_area_mm2)


def eye_regions(image: RangeImage, thresholded_shapes: Ints, gaussian: Floats, scale: Scale) -> Regions:
    """Elliptical concave regions whose average K is at least K_min."""
    pits = thresholded_shapes == Shape.ELLIPTICAL_CONCAVE
    return _regions(image, pits, gaussian, scale.eye_gaussian_per_mm2, scale.least_area_mm2)


def feature_points(regions: Regions, gaussian: Floats, least_per_mm2: float) -> tuple[Floats, Ints]:
    """Nose tips or eye corners: the peaks of K (n, 3), and their regions (n,).

    A nose may run into the brows and an eye down the side of the nose, so a region can have several.
    """
    heights = gaussian.ravel()[regions.pixels]
    high = heights >= least_per_mm2
    points, owners, heights = regions.points[high], regions.owners[high], heights[high]
    tree = spatial.KDTree(points)
    first, second = tree.query_pairs(_PEAK_MM, output_type="ndarray").T
    is_peak = np.ones(len(points), bool)
    is_peak[np.where(heights[first] < heights[second], first, second)] = False
    peaks, near = _neighbours(points[is_peak], tree, _PEAK_MM)
    return _centres(peaks, points[near], heights[near] ** 2), owners[is_peak]


def principal_directions(noses: Regions, tips: Floats, owners: Ints) -> Floats:
    """Unit vectors (n, 2) in the image plane along which each tip's region stretches, within a nose's length."""
    numbers, near = _neighbours(tips, spatial.KDTree(noses.points), _NOSE_MM)
    x, y = (noses.points[near] - tips[numbers]).T[:2]
    # The far points count most: the ridge reaches further from the tip than the wings do.
    weights = (x * x + y * y) * (noses.owners[near] == owners[numbers])
    along, across = (np.bincount(numbers, weights * moment, len(tips)) for moment in (x * x - y * y, 2 * x * y))
    angle = np.arctan2(across, along) / 2
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


def face_triangles(noses: Floats, directions: Floats, eyes: Floats) -> Floats:
    """(t, 3, 3) nose, left eye, right eye: each nose (n, 3) with an eye (e, 3) from either side of its direction."""
    found = [np.empty((0, 3, 3))]
    # Eyes out of reach would fail the distance test: leaving them out here keeps a cluttered scene quick.
    within_reach = spatial.KDTree(eyes).query_ball_point(noses, EYE_TO_NOSE_MM[1]) if len(noses) else []
    for nose, (dx, dy), numbers in zip(noses, directions, within_reach, strict=True):
        near = eyes[numbers]
        aside = (near[:, :2] - nose[:2]) @ (-dy, dx) > 0
        pairs = np.broadcast_arrays(nose, near[aside][:, None], near[~aside][None])
        found.append(np.stack(pairs, axis=2).reshape(-1, 3, 3))
    # A direction has no sign, so either eye may be the left one. The facing test decides.
    triangles = np.concatenate(found)
    triangles = np.concatenate([triangles, triangles[:, [0, 2, 1]]])
    return triangles[faces_the_camera(triangles) & has_human_distances(triangles)]


def triangle_normals(triangles: Floats) -> Floats:
    """(t, 3), not of unit length. On a face they point forward and up."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def faces_the_camera(triangles: Floats) -> Flags:
    """The facing test, (t,)."""
    return (triangle_normals(triangles) * triangles[:, 0]).sum(axis=1) < 0


def has_human_distances(triangles: Floats) -> Flags:
    """The distance test, (t,)."""
    sides_mm = np.linalg.norm(triangles - triangles[:, [1, 2, 0]], axis=2)
    least, most = np.array([EYE_TO_NOSE_MM, EYE_TO_EYE_MM, EYE_TO_NOSE_MM]).T
    even = np.abs(sides_mm[:, 0] - sides_mm[:, 2]) <= MOST_LOPSIDED_MM
    return ((least <= sides_mm) & (sides_mm <= most)).all(axis=1) & even


def _regions(image: RangeImage, flags: Flags, curvature: Floats, least_average: float, least_mm2: float) -> Regions:
    pixels = np.flatnonzero(flags)
    owners = ndimage.label(flags)[0].ravel()[pixels] - 1
    points = image.camera_grid().reshape(-1, 3)[pixels].astype(np.float64)
    areas_mm2 = np.bincount(owners, points[:, 2] ** 2) / (image.camera.fx * image.camera.fy)
    averages = np.bincount(owners, curvature.ravel()[pixels]) / np.bincount(owners)
    kept = (averages >= least_average) & (areas_mm2 >= least_mm2)
    inside = kept[owners]
    return Regions(pixels[inside], (np.cumsum(kept) - 1)[owners[inside]], points[inside])


def _neighbours(centres: Floats, tree: spatial.KDTree, radius_mm: float) -> tuple[Ints, Ints]:
    """Every pair of a centre and a point of the tree within the radius, as two columns of indices."""
    pairs = spatial.KDTree(centres).sparse_distance_matrix(tree, radius_mm, output_type="ndarray")
    return pairs["i"], pairs["j"]


def _centres(groups: Ints, points: Floats, weights: Floats) -> Floats:
    """The weighted mean (groups, 3) of each group's points."""
    return np.stack([np.bincount(groups, axis * weights) / np.bincount(groups, weights) for axis in points.T], axis=1)
