"""`nasion inspect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from nasion.daemon.batch.inputs import ReadOptions, expanded
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.cli import options
from nasion.daemon.cli.output import counted, print_outcomes, warning_lines
from nasion.pipeline.camera import Camera
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Scan

_TRIANGLES_AT_ONCE = 2**18


class DepthImage(msgspec.Struct, frozen=True):
    """A depth image's size and camera."""

    columns: int
    rows: int
    camera: Camera


class Contents(msgspec.Struct, frozen=True):
    """What `inspect` reports of one scan.

    `view` is the likeliest of `views`, or "all" for a scan from every side. `bbox_mm` is None without points.
    `picture` says where the scan's colour is: "colour" or "infrared" beside a depth image, or a mesh's "texture" or
    "vertex colours".
    """

    points: int
    triangles: int
    area_mm2: float
    bbox_mm: list[list[float]] | None
    units: str
    view: str
    views: list[str]
    depth_image: DepthImage | None = None
    picture: str | None = None
    scale_is_guessed: bool = False
    warnings: list[str] = []


@dataclass(frozen=True)
class Describe:
    """The job that reads one file and gives its `Contents`."""

    reading: ReadOptions

    def __call__(self, path: Path) -> Contents:
        scan = self.reading.read(path)
        details: dict[str, Any] = {
            "picture": _picture(scan),
            "scale_is_guessed": scan.scale_is_guessed,
            "warnings": list(scan.warnings),
        }
        if isinstance(scan, RangeImage):
            rows, columns = scan.depth_mm.shape
            cloud = Mesh(scan.points())
            return Contents(
                len(cloud.points),
                0,
                0,
                _box(cloud),
                "mm",
                "+z",
                ["+z"],
                DepthImage(columns, rows, scan.camera),
                **details,
            )
        from nasion.pipeline.views import is_single_view, range_images
        from nasion.pipeline.views.viewpoints import direction_of

        views = list(dict.fromkeys(map(direction_of, range_images(scan))))
        view = views[0] if views and is_single_view(scan) else "all"
        return Contents(
            len(scan.points), len(scan.triangles), _area(scan), _box(scan), scan.units, view, views, **details
        )


@click.command()
@options.files_argument
@options.reading_options
@options.many_file_options
@options.json_option
def inspect(files: tuple[str, ...], reading: ReadOptions, batch: BatchOptions, as_json: bool) -> None:
    """Say what scan files hold, and in which units and from which side they are read."""
    outcomes = run_files(Describe(reading), expanded(files), Contents, batch)
    print_outcomes(outcomes, as_json, _lines, dict.fromkeys(Contents.__struct_fields__) | {"warnings": []})


def _picture(scan: Scan) -> str | None:
    if isinstance(scan, RangeImage):
        return scan.picture.kind if scan.picture else None
    return "texture" if scan.texture else None if scan.colours is None else "vertex colours"


def _rounded(value: float) -> float:
    """A value rounded to seven digits, the precision of the floats that scanners write."""
    return float(f"{value:.7g}")


def _area(mesh: Mesh) -> float:
    doubled = 0.0
    for start in range(0, len(mesh.triangles), _TRIANGLES_AT_ONCE):
        a, b, c = mesh.points[mesh.triangles[start : start + _TRIANGLES_AT_ONCE].T]
        doubled += np.linalg.norm(np.cross(b - a, c - a), axis=1).sum()
    return _rounded(doubled / 2)


def _box(mesh: Mesh) -> list[list[float]] | None:
    used = np.full(len(mesh.points), not len(mesh.triangles))
    used[mesh.triangles] = True
    axes = mesh.points.T.compress(used, axis=1)
    return (
        [[_rounded(value) for value in ends] for ends in (axes.min(axis=1), axes.max(axis=1))] if used.any() else None
    )


def _lines(contents: Contents) -> list[str]:
    held = counted(contents.points, "point")
    if image := contents.depth_image:
        camera = ", ".join(f"{name} {value:g}" for name, value in vars(image.camera).items())
        lines = [f"{held} in a depth image of {image.columns} × {image.rows}", f"camera: {camera}"]
    else:
        surface = f"{counted(contents.triangles, 'triangle')}, {contents.area_mm2:,.0f} mm²"
        others = f" (or {', '.join(contents.views[1:])})" if contents.views[1:] else ""
        seen = "seen from all sides" if contents.view == "all" else f"seen looking down {contents.view}{others}"
        units = contents.units if contents.units.isalpha() else f"units of {contents.units} mm"
        lines = [f"{held}, {surface if contents.triangles else 'no triangles'}", f"written in {units}, {seen}"]
    if contents.bbox_mm:
        spans = (f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in zip("xyz", *contents.bbox_mm, strict=True))
        lines.append(f"{', '.join(spans)} mm")
    if contents.picture:
        lines.append(f"picture: {contents.picture}")
    return lines + warning_lines(contents.warnings)
