"""A scan's colour in the forms that are asked for: a picture of a face on a mesh, and a colour for each point."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL.Image import Resampling

from nasion.pipeline.camera import Camera
from nasion.pipeline.face import Face
from nasion.pipeline.geometry.sampling import sampled
from nasion.pipeline.geometry.zbuffer import visible_triangles
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Texture
from nasion.pipeline.support.arrays import Floats, Ints, inverted, transformed
from nasion.pipeline.support.images import opened_image
from nasion.pipeline.views import survey
from nasion.pipeline.views.drawing import in_camera_axes, triangles_to_draw
from nasion.pipeline.views.false_colour import is_false_colour

# Half again as fine as the crop that the picture model takes, which spans less than this radius.
_PITCH_MM = 1.2
_RADIUS_MM = 125.0
_CENTRE_IN_FACE = np.array([0.0, 10.0, -35.0])
_MIDDLE_GREY = 128
# A texture is the scanner's own photograph if one plane mapping puts every pixel this near its place in the texture.
_PHOTOGRAPH_ERROR_PX = 1.0


def drawn_picture(mesh: Mesh, face: Face) -> Picture | None:
    """The mesh's colour around a face, seen by the camera of the face's surface, and black where there is none."""
    centre = transformed(_CENTRE_IN_FACE, inverted(face.surface.transform))
    focal = float(centre[2]) / _PITCH_MM
    half = round(_RADIUS_MM / _PITCH_MM)
    shape = (2 * half + 1, 2 * half + 1)
    camera = Camera(focal, focal, half - float(centre[0]) / _PITCH_MM, half - float(centre[1]) / _PITCH_MM)
    placement = face.transform @ face.surface.transform
    points = in_camera_axes(mesh, placement, (centre[2] - 2 * _RADIUS_MM, centre[2] + 2 * _RADIUS_MM))
    nose = face.transform[:3, 3]
    spacing_px = min(survey.spacing_mm(mesh, nose - 70, nose + 70), 50.0) / _PITCH_MM
    triangles = triangles_to_draw(mesh, points, camera, shape, spacing_px, placement)
    if not len(triangles):
        return None
    depth, seen, weights = visible_triangles(camera, shape, points, triangles)
    pixels: Ints = np.zeros((*shape, 3), np.uint8)
    if mesh.colours is not None:
        pixels = (_blended(mesh.colours, triangles, seen, weights) + 0.5).astype(np.uint8)
    if mesh.texture and triangles is mesh.triangles:
        pixels = _painted(pixels, mesh.texture, seen, weights)
    coloured = pixels[::4, ::4][depth[::4, ::4] > 0]
    # Exporters also colour a mesh in one plain colour, or by its height.
    if not len(coloured) or (coloured == coloured[0]).all() or is_false_colour(depth, pixels):
        return None
    is_grey = (coloured == coloured[:, :1]).all()
    return Picture(pixels[..., 0].copy() if is_grey else pixels, camera)


def of_texture(mesh: Mesh, texture: Texture) -> Ints:
    """Each point's colour (n, 3) in a texture. A point that the texture does not cover keeps its own, or is grey."""
    colours = np.full(mesh.points.shape, _MIDDLE_GREY, np.uint8) if mesh.colours is None else mesh.colours.copy()
    for number, content in enumerate(texture.images):
        if (image := _decoded(content, wanted_width=np.inf)) is not None:
            used = texture.image_numbers == number
            corners = np.full(len(mesh.points), -1)
            corners[mesh.triangles[used]] = texture.corners[used]
            colours[corners >= 0] = _colours_at(image, texture.coordinates[corners[corners >= 0]])
    return colours


def of_depth_image(image: RangeImage, picture: Picture) -> Ints:
    """The colour (n, 3) of each of `image.points()` in a picture. Infrared is grey, and what lies outside is black."""
    places = places_in_picture(image, picture)
    inside = (np.abs(places - 0.5) < 0.5).all(axis=1)
    return _colours_at(as_colour(picture.pixels), places) * inside[:, None]


def places_in_picture(image: RangeImage, picture: Picture) -> Floats:
    """Where each of `image.points()` lies in a picture, as texture coordinates (n, 2)."""
    points = replace(image, transform=picture.from_depth).points()
    with np.errstate(all="ignore"):
        across, down = ((picture.camera.project(points) + 0.5) / picture.pixels.shape[1::-1]).T
    return np.column_stack([across, 1 - down])


def as_colour(pixels: Ints) -> Ints:
    """A picture's pixels as 8-bit red, green and blue. Of 16-bit infrared, the brightest hundredth becomes white."""
    if pixels.ndim == 3:
        return pixels
    white = max(float(np.quantile(pixels, 0.99)), 1.0) if pixels.dtype == np.uint16 else 255.0
    return np.minimum(pixels * np.float32(255 / white), 255).astype(np.uint8)[..., None].repeat(3, axis=2)


def _blended(values: Any, corners: Ints, seen: Ints, weights: Floats) -> Floats:
    """For each pixel, the blend of the `values` at the `corners` of the triangle that it shows; 0 if it shows none."""
    at_corners = np.take(values, np.take(corners, seen, axis=0), axis=0)
    return np.einsum("yxc,yxcv->yxv", weights, at_corners.astype(np.float32, copy=False))


def _painted(pixels: Ints, texture: Texture, seen: Ints, weights: Floats) -> Ints:
    """A picture in which each pixel that shows a textured triangle has the texture's colour."""
    image_numbers = np.where(seen >= 0, texture.image_numbers[seen], -1)
    places = _blended(texture.coordinates, texture.corners, seen, weights)
    for number, content in enumerate(texture.images):
        if not (covered := image_numbers == number).any():
            continue
        # How far apart neighbouring pixels lie in the texture tells how finely it has to be decoded.
        steps = np.hypot(*np.diff(places[::4], axis=1)[covered[::4, 1:]].T)
        step = float(survey.middle(steps[steps > 0])) if (steps > 0).any() else 1.0
        if (image := _decoded(content, wanted_width=max(1 / step, 1))) is None:
            continue
        if len(texture.images) == 1 and (everywhere := _photograph_places(places, covered, step)) is not None:
            # A laser scanner leaves holes at the eyes and brows, but its photograph shows them.
            places = np.where(covered[..., None], places, everywhere)
            covered |= np.maximum(*np.abs(everywhere - 0.5).transpose(2, 0, 1)) < 0.5
        pixels = np.where(covered[..., None], _colours_at(image, places), pixels)
    return pixels


def _photograph_places(places: Floats, covered: Any, step: float) -> Floats | None:
    """Every pixel's place in a texture that was photographed from this very camera; None for any other texture."""
    some = np.flatnonzero(covered)[:: np.count_nonzero(covered) // 500 + 1]
    rows, columns = np.unravel_index(some, covered.shape)
    known = places[rows, columns]
    if not np.isfinite(known).all():
        return None
    terms = np.column_stack([rows, columns, np.ones(len(some))])
    mapping = np.linalg.lstsq(terms, known)[0].astype(np.float32)
    if survey.middle(np.abs(terms @ mapping - known).ravel(), 0.95) >= _PHOTOGRAPH_ERROR_PX * step:
        return None
    return np.dstack([*np.indices(covered.shape, np.float32), np.ones(covered.shape, np.float32)]) @ mapping


def _decoded(content: bytes, wanted_width: float) -> Ints | None:
    """A texture's pixels (rows, columns, 3), averaged down to no less than a width. None if the file is broken."""
    try:
        with opened_image(content) as image:
            if factor := int(image.width / wanted_width):
                # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
                image.draft("RGB", (max(image.width // factor, 1), max(image.height // factor, 1)))
            if image.mode.startswith("I"):
                image = image.point(lambda value: value / 257)
            colour = image.convert("RGB")
            if (factor := int(colour.width / wanted_width)) > 1:
                colour = colour.resize(
                    (max(colour.width // factor, 1), max(colour.height // factor, 1)), Resampling.BOX
                )
            return np.asarray(colour)
    except Exception:  # Pillow meets a broken file with whichever exception comes first.
        return None


def _colours_at(image: Ints, places: Floats) -> Ints:
    """An image's colours (..., 3) at texture coordinates (..., 2). Past 0 and 1 the image repeats."""
    with np.errstate(invalid="ignore"):
        places = places - np.floor(places) * (np.abs(places - 0.5) > 0.501)
    rows, columns = image.shape[:2]
    return sampled(image, places[..., 0] * columns - 0.5, (1 - places[..., 1]) * rows - 0.5)
