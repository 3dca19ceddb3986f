"""Shades a depth image into a picture, and draws faces on it. It needs only numpy and pillow."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nasion.pipeline.camera import Camera
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Point, inverted, transformed

Colour = tuple[int, int, int]
BACKGROUND: Colour = (17, 21, 28)
GREEN: Colour = (52, 211, 153)
AMBER: Colour = (251, 191, 36)
RED: Colour = (248, 113, 113)
BLUE: Colour = (96, 165, 250)

_MOST_MAGNIFICATION = 4
# A step between neighbours steeper than this is the edge of an object, not its slope.
_STEEPEST_SLOPE = 8.0
# Cool shadows and warm highlights read as relief better than grey does.
_TONES = np.array([BACKGROUND, (62, 72, 90), (150, 152, 160), (252, 244, 232)])
_PALETTE = np.stack([np.interp(range(256), (0, 70, 160, 255), band) for band in _TONES.T], axis=1).astype(np.uint8)


@dataclass(frozen=True)
class Rendering:
    """A picture to draw on in the scan's axes.

    It has an RGB `canvas`, the `camera` that sees it, and the rigid `transform` from camera axes to the scan's.
    """

    canvas: Image.Image
    camera: Camera
    transform: Floats

    def pixels(self, points: Floats | Sequence[Point]) -> Floats:
        """Project points (..., 3) in the scan's axes to x and y (..., 2) from the picture's top left corner."""
        seen = transformed(np.asarray(points, np.float64), inverted(self.transform))
        seen[..., 2] = np.maximum(seen[..., 2], 1.0)
        return self.camera.project(seen) + 0.5

    def box(self, landmarks: Mapping[str, Point]) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of a square around a face, whichever landmarks it has."""
        points = np.array(list(landmarks.values()))
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        (x, y), (edge, _) = self.pixels(np.stack([centre, centre + 90.0 * self.transform[:3, 0]])).tolist()
        return 2 * x - edge, y - (edge - x), edge, y + (edge - x)

    def draw_points(self, points: Floats | Sequence[Point], colour: Colour = GREEN, radius_px: float = 3.0) -> None:
        """Draw a dot on each point (n, 3) in the scan's axes."""
        draw = ImageDraw.Draw(self.canvas)
        for x, y in self.pixels(np.reshape(points, (-1, 3))).tolist():
            draw.circle((x, y), radius_px, fill=colour, outline=BACKGROUND if radius_px >= 2 else None)

    def draw_outline(self, points: Floats | Sequence[Point], colour: Colour = GREEN) -> None:
        """Draw a closed line through points (n, 3) in the scan's axes."""
        corners = [(x, y) for x, y in self.pixels(points).tolist()]
        ImageDraw.Draw(self.canvas).line([*corners, corners[0]], colour, width=2)

    def draw_face(self, landmarks: Mapping[str, Point], label: str = "", colour: Colour = GREEN) -> None:
        """Draw a frame around a face, its landmarks, and a label above it."""
        left, top, right, bottom = self.box(landmarks)
        box = np.clip((left, top, right, bottom), 0, np.tile(self.canvas.size, 2) - 1).tolist()
        draw = ImageDraw.Draw(self.canvas)
        draw.rounded_rectangle(box, radius=min(box[2] - box[0], box[3] - box[1]) // 16, outline=colour, width=2)
        self.draw_points(list(landmarks.values()), colour, min(max((right - left) / 70, 2.0), 4.0))
        if label:
            corner = (max(left, 0) + 6, max(top - 22, 4))
            font = ImageFont.load_default(15)
            x0, y0, x1, y1 = draw.textbbox(corner, label, font)
            draw.rounded_rectangle((x0 - 6, y0 - 4, x1 + 6, y1 + 4), radius=4, fill=colour)
            draw.text(corner, label, BACKGROUND, font)

    def png(self) -> bytes:
        return encode(self.canvas, "PNG", compress_level=3)

    def jpeg(self, quality: int = 85) -> bytes:
        return encode(self.canvas, "JPEG", quality=quality)


def encode(canvas: Image.Image, kind: str, **options: int) -> bytes:
    """The content of an image file of that kind, such as PNG. `options` go to pillow."""
    stream = io.BytesIO()
    canvas.save(stream, kind, **options)
    return stream.getvalue()


def shade(image: RangeImage, longest_px: int = 640) -> Rendering:
    """Draw the surface as if lit from above the scanner, at most `longest_px` wide and high."""
    rows, columns = image.depth_mm.shape
    if not rows or not columns:
        return Rendering(Image.new("RGB", (1, 1), BACKGROUND), image.camera, image.transform)
    stride = max(max(rows, columns) // longest_px, 1)
    depth = np.ascontiguousarray(image.depth_mm[::stride, ::stride])
    tones = Image.fromarray(_tones(depth, image.camera.fx / stride))
    zoom = min(longest_px / max(tones.size), _MOST_MAGNIFICATION)
    width, height = max(round(tones.width * zoom), 1), max(round(tones.height * zoom), 1)
    across, down = width / tones.width, height / tones.height
    tones = tones.resize((width, height), Image.Resampling.BICUBIC if zoom > 1 else Image.Resampling.BILINEAR)
    tones.putpalette(_PALETTE.tobytes())
    camera = Camera(*(image.camera.as_array() / stride).tolist()).resized(across, down)
    return Rendering(tones.convert("RGB"), camera, image.transform)


def _tones(depth: Floats, focal_px: float) -> np.ndarray:
    """Each pixel's uint8 brightness: 0 where nothing was measured, more where the surface is lit or near."""
    measured = depth > 0
    sample = depth[::4, ::4][measured[::4, ::4]]
    if len(sample) < 2 or min(depth.shape) < 3:
        return measured.astype(np.uint8) * 160
    per_pitch = np.float32(focal_px) / np.maximum(depth, 1.0)
    across, down = _slope(depth.T, per_pitch.T).T, _slope(depth, per_pitch)
    # Depth cameras measure in steps, which would be shaded as terraces: the rougher the scan, the wider the blur.
    roughness = float(np.abs(np.diff(down[:, ::8], axis=0))[measured[1:, ::8]].clip(max=3).sum() * 8 / measured.sum())
    for step in (1, 1, 2, 2)[: min(math.ceil(roughness / 0.3), 4)]:
        across, down = _blurred(across, step), _blurred(down, step)
    light = (0.87 - 0.2 * across - 0.45 * down) / np.sqrt(1 + across * across + down * down)
    near = np.float32(np.partition(sample, len(sample) // 50)[len(sample) // 50])
    fade = 0.4 + 240 / (400 + np.maximum(depth - near, 0))
    return ((35 + 220 * light.clip(0, 1) ** 2) * fade * measured).astype(np.uint8)


def _slope(depth: Floats, per_pitch: Floats) -> Floats:
    """The rise of the depth down the rows, in millimetres per millimetre, leaving out steps across edges."""
    step = (depth[1:] - depth[:-1]) * per_pitch[1:]
    step *= np.abs(step) < _STEEPEST_SLOPE
    slope = np.zeros_like(depth)
    slope[1:-1] = (step[1:] + step[:-1]) / 2
    return slope


def _blurred(values: Floats, step: int) -> Floats:
    """One pass of the filter (1 2 1) / 4 each way, with its taps `step` pixels apart."""
    for _ in range(2):
        total = values * np.float32(0.5)
        quarter = total * np.float32(0.5)
        total[step:] += quarter[:-step]
        total[:-step] += quarter[step:]
        values = total.T
    return values
