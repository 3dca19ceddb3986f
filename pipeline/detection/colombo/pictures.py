"""The stages as sheets of pictures, after the paper's figures 3, 4 and 10."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL.Image import Image

from nasion.pipeline import models
from nasion.pipeline.detection.colombo import search
from nasion.pipeline.detection.colombo.curvature import Shape, classify_hk, threshold_curvature
from nasion.pipeline.detection.colombo.registration import MASK
from nasion.pipeline.detection.colombo.triangles import Regions
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.shading import AMBER, BLUE, GREEN, RED
from nasion.pipeline.rendering.sheets import TILE_PX, Panel, grey_map, painted, scene, sheet
from nasion.pipeline.support.arrays import Flags, Floats

_SHAPE_COLOURS = {
    Shape.ELLIPTICAL_CONVEX: RED,
    Shape.HYPERBOLIC_CONVEX: AMBER,
    Shape.HYPERBOLIC_CONCAVE: GREEN,
    Shape.ELLIPTICAL_CONCAVE: BLUE,
}
_REJECTS_SHOWN = 6


def stage_sheets(image: RangeImage, arrays: Mapping[str, Any] | None = None) -> dict[str, Image]:
    """Draw each stage of the search, for `nasion detect --explain`. The sheets are given by name."""
    arrays, candidates, sheets = arrays or models.load("colombo"), search.find_candidates(image), {}
    for found in candidates:
        sheets[f"1-curvature-{found.scale.name}"] = _curvature_sheet(image, found)
        sheets[f"2-candidates-{found.scale.name}"] = _candidate_sheet(found)
    return sheets | _classifier_sheets(image, candidates, arrays)


def _curvature_sheet(image: RangeImage, found: search.Candidates) -> Image:
    smoothed, scale, shaded = found.smoothed, found.scale, scene(found.smoothed).canvas
    high_mean = threshold_curvature(found.mean, scale.least_mean_per_mm)
    high_gaussian = threshold_curvature(found.gaussian, scale.least_gaussian_per_mm2)

    def sizes(curvature: Floats, darkest: float) -> Image:
        return grey_map(np.where(smoothed.depth_mm > 0, np.abs(curvature), np.nan), darkest, 0, max(shaded.size))

    def signs(curvature: Floats) -> Image:
        return painted(smoothed, (curvature > 0, RED), (curvature < 0, BLUE))

    def classes(mean: Floats, gaussian: Floats) -> Image:
        shapes = classify_hk(mean, gaussian)
        return painted(smoothed, *((shapes == shape, colour) for shape, colour in _SHAPE_COLOURS.items()))

    panels = [
        ("Range image", scene(image).canvas),
        (f"Holes filled, smoothed by {scale.sigma_mm:g} mm", shaded),
        ("Size of H (dark is high)", sizes(found.mean, 3 * scale.least_mean_per_mm)),
        ("Size of K (dark is high)", sizes(found.gaussian, 2 * scale.tip_gaussian_per_mm2)),
        ("Sign of H (red is positive)", signs(found.mean)),
        ("Sign of K (red is positive)", signs(found.gaussian)),
        (f"H beyond {scale.least_mean_per_mm:g} per mm", signs(high_mean)),
        (f"K beyond {scale.least_gaussian_per_mm2:g} per square mm", signs(high_gaussian)),
        ("HK classes", classes(found.mean, found.gaussian)),
        ("Thresholded HK classes", classes(high_mean, high_gaussian)),
    ]
    legend = "Convex is red (elliptical) or amber (hyperbolic); concave is blue (elliptical) or green (hyperbolic)"
    return sheet(f"Curvature. {legend}", panels, columns=4)


def _candidate_sheet(found: search.Candidates) -> Image:
    def flags(regions: Regions) -> Flags:
        return np.bincount(regions.pixels, minlength=found.mean.size).reshape(found.mean.shape) > 0

    triangles = scene(found.smoothed)
    for triangle in found.triangles:
        triangles.draw_outline(triangle, AMBER)
    triangles.draw_points(found.triangles[:, 0], RED)
    triangles.draw_points(found.triangles[:, 1:], BLUE)
    panels = [
        ("Nose regions", painted(found.smoothed, (flags(found.noses), RED))),
        ("Eye regions", painted(found.smoothed, (flags(found.eyes), BLUE))),
        (f"Face triangles: {len(found.triangles)}", triangles.canvas),
    ]
    return sheet(f"Candidates, smoothed by {found.scale.sigma_mm:g} mm", panels, columns=3)


def _classifier_sheets(
    image: RangeImage, candidates: list[search.Candidates], arrays: Mapping[str, Any]
) -> dict[str, Image]:
    triangles, vectors = search.gather(candidates)
    space, result = search.face_space(arrays), scene(image)
    errors_mm, threshold_mm = space.face_error_mm(vectors), float(arrays["threshold_mm"])
    faces = search.drop_overlapping(triangles, search.classify(errors_mm, threshold_mm)).tolist()
    rejects = [t for t in np.argsort(errors_mm) if errors_mm[t] > threshold_mm][:_REJECTS_SHOWN]
    panels: list[Panel] = []
    for t in [*faces, *rejects]:
        around = scene(image.window(triangles[t].mean(axis=0), 110))
        around.draw_outline(triangles[t], GREEN if t in faces else RED)
        around.canvas.thumbnail((TILE_PX, TILE_PX))
        error = f"error {errors_mm[t]:.2f} mm" if np.isfinite(errors_mm[t]) else "too much is hidden"
        panels += [
            (f"{'Face' if t in faces else 'No face'}: {error}", around.canvas),
            ("Registered and masked", _masked(vectors[t])),
            ("Rebuilt from eigenfaces", _masked(space.reconstruct(space.project(vectors[t : t + 1]))[0])),
        ]
    for t in faces:
        result.draw_outline(triangles[t])
        result.draw_face(dict(zip(search.CORNERS, triangles[t], strict=True)), f"{errors_mm[t]:.2f} mm")
    title = f"The faces and the best rejected of {len(triangles)} triangles. The threshold is {threshold_mm:.2f} mm"
    return {"3-classifier": sheet(title, panels, 6), "4-faces": sheet(f"Faces: {len(faces)}", [("", result.canvas)], 1)}


def _masked(vector: Floats) -> Image:
    heights_mm = np.full(MASK.shape, np.nan)
    heights_mm[MASK] = vector
    return grey_map(heights_mm, -55, 5, TILE_PX)
