"""Sheets of captioned pictures, in which a detector's stages are shown."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.shading import BACKGROUND, Colour, Rendering, shade
from nasion.pipeline.support.arrays import Flags, Floats

Panel = tuple[str, Image.Image]
PANEL_PX = 480
TILE_PX = 200
_GAP_PX = 12
_CAPTION_PX = 24
_TITLE_PX = 44
_TEXT_COLOUR = (226, 232, 240)


def sheet(title: str, panels: Sequence[Panel], columns: int) -> Image.Image:
    """Lay out panels in rows under a title, each above its caption."""
    large, small = ImageFont.load_default(18), ImageFont.load_default(14)
    width = max((max(picture.width, int(small.getlength(text))) for text, picture in panels), default=0) + _GAP_PX
    height = max((picture.height for _, picture in panels), default=0) + _CAPTION_PX + _GAP_PX
    across = max(width * min(columns, len(panels)), int(large.getlength(title)) + _GAP_PX) + _GAP_PX
    canvas = Image.new("RGB", (across, _TITLE_PX + height * -(-len(panels) // columns)), BACKGROUND)
    draw = ImageDraw.Draw(canvas)
    draw.text((_GAP_PX, _GAP_PX), title, _TEXT_COLOUR, large)
    for number, (caption, picture) in enumerate(panels):
        x, y = _GAP_PX + number % columns * width, _TITLE_PX + number // columns * height
        canvas.paste(picture, (x, y))
        draw.text((x, y + picture.height + 5), caption, _TEXT_COLOUR, small)
    return canvas


def scene(image: RangeImage) -> Rendering:
    """Shade a range image at the size of a panel. Points are drawn on it in camera axes, as detectors give them."""
    return shade(RangeImage(image.depth_mm, image.camera), PANEL_PX)


def painted(image: RangeImage, *layers: tuple[Flags, Colour]) -> Image.Image:
    """Shade an image, and paint each layer's flagged pixels (rows, columns) in that layer's colour."""
    canvas = scene(image).canvas
    for flags, colour in layers:
        canvas.paste(colour, mask=Image.fromarray(flags * np.uint8(210)).resize(canvas.size, Image.Resampling.NEAREST))
    return canvas


def grey_map(values: Floats, black: float, white: float, longest_px: int) -> Image.Image:
    """Draw values (rows, columns) in greys from `black` to `white`, with NaN as background."""
    greys = np.nan_to_num(40 + 215 * ((values - black) / (white - black)).clip(0, 1)).astype(np.uint8)
    picture = Image.fromarray(np.where(np.isnan(values)[..., None], np.array(BACKGROUND, np.uint8), greys[..., None]))
    zoom = longest_px / max(picture.size)
    return picture.resize([max(round(side * zoom), 1) for side in picture.size], Image.Resampling.NEAREST)
