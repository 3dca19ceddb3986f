"""Pictures of a detector's stages, which show why it found what it did."""

import numpy as np
from PIL.Image import Image

from nasion.pipeline import views
from nasion.pipeline.errors import NasionError
from nasion.pipeline.methods import DETECTION, Arrays
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.shading import AMBER, BLUE, GREEN, RED, encode
from nasion.pipeline.rendering.sheets import TILE_PX, Panel, grey_map, scene, sheet
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Floats

_ON_MODEL_MM = 3.0
_GUESSES_SHOWN = 18


def explain(scan: Scan, method: str = "default", arrays: Arrays | None = None) -> dict[str, bytes]:
    """PNG files by name, in the order of the stages. A scan that is searched from several sides has a set for each."""
    draw_stages = DETECTION[method].draw_stages
    if draw_stages is None:
        raise NasionError(f"the {method} method cannot draw its stages")
    images = views.range_images(scan)
    files: dict[str, bytes] = {}
    for number, image in enumerate(images, 1):
        sheets = draw_stages(image, arrays)
        prefix = f"view-{number}-" if len(images) > 1 else ""
        files |= {f"{prefix}{name}.png": encode(sheets[name], "PNG", compress_level=1) for name in sorted(sheets)}
    return files


def default_stage_sheets(image: RangeImage) -> dict[str, Image]:
    """A picture of each stage of the default detector."""
    from nasion.pipeline.detection.default import search
    from nasion.pipeline.detection.default.cascade import LOOK
    from nasion.pipeline.detection.default.patches import view_axes
    from nasion.pipeline.geometry.face_model import face_model

    found, faces = search.stages(image), search.find_faces(RangeImage(image.depth_mm, image.camera))

    def dots(name: str, points: Floats, radius_px: float) -> Panel:
        picture = scene(image)
        picture.draw_points(points, AMBER, radius_px)
        return f"{name}: {len(points)}", picture.canvas

    candidates = [
        dots("Protrusions", found.protrusions, 2),
        dots("Past the sieve", found.sieved, 3),
        dots("Past a first glance", found.glanced.tips, 4),
        dots("Past a closer look", found.looked.tips, 5),
    ]
    guesses = found.glanced.take(np.arange(len(found.glanced.tips))[:_GUESSES_SHOWN])
    patches = LOOK.patches(image, guesses.tips, view_axes(guesses.tips, guesses.rotations[:, :, 1]))
    upright = [
        (f"Log odds at a glance: {logit:.1f}", grey_map(patch.sum(axis=2), -1.3, 2, TILE_PX))
        for logit, patch in zip(guesses.logits, patches, strict=True)
    ]
    fitted, result = scene(image), scene(image)
    for fit in found.fits:
        points, off_mm = fit.placed(face_model().points), np.abs(fit.offsets_mm)
        for chosen, colour in (np.isnan(off_mm), BLUE), (off_mm > _ON_MODEL_MM, RED), (off_mm <= _ON_MODEL_MM, GREEN):
            fitted.draw_points(points[chosen], colour, 1)
    for face in faces:
        result.draw_face(face.landmarks, f"{face.score:.2f}")
    legend = f"Green is within {_ON_MODEL_MM:g} mm of the scan, red is not, blue is unseen"
    return {
        "1-candidates": sheet("Candidate nose tips", candidates, 2),
        "2-patches": sheet("What the closer look sees: each guess at life size, turned upright", upright, 6),
        "3-fit": sheet("The fitted face model", [(legend, fitted.canvas)], 1),
        "4-faces": sheet(f"Faces: {len(faces)}", [("", result.canvas)], 1),
    }
