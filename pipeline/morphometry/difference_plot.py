"""The picture of where two faces differ."""

import io
import warnings

from matplotlib.figure import Figure

from nasion.pipeline.morphometry.depth_map import GRID, shaded
from nasion.pipeline.support.arrays import Floats

_SCALES_MM = (1, 2, 3, 5, 10)


def plot(
    first_mm: Floats, second_mm: Floats, distances_mm: Floats, usual_mm: float, titles: tuple[str, str], kind: str
) -> bytes:
    """Two shaded depth maps and their distances, on a colour scale that reaches at least `usual_mm`."""
    x, y = GRID.positions_mm()
    extent = (x.min(), x.max(), y.min(), y.max())
    limit_mm = next((scale for scale in _SCALES_MM if scale >= usual_mm), _SCALES_MM[-1])
    figure = Figure((11, 4.6), dpi=110, layout="constrained")
    *faces, difference = figure.subplots(1, 3, sharex=True, sharey=True)
    for panel, heights_mm, title in zip(faces, (first_mm, second_mm), titles, strict=True):
        panel.imshow(shaded(heights_mm).canvas, extent=extent)
        panel.set_title(title, parse_math=False)
    faces[0].set_ylabel("mm from the nose tip")
    difference.set(facecolor="0.55", title="Distance between the surfaces")
    colours = difference.imshow(distances_mm, cmap="RdBu_r", vmin=-limit_mm, vmax=limit_mm, extent=extent)
    figure.colorbar(colours, extend="both", label="mm (red: the second face lies outside the first)")
    file = io.BytesIO()
    with warnings.catch_warnings():
        # A file's name may have letters that the font lacks.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(file, format=kind)
    return file.getvalue()
