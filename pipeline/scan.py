"""What a scanner delivers: a depth image, or points with or without triangles."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.notebook import ShownAsPicture
from nasion.pipeline.support.open3d_loader import open3d_geometry

_FLIP_X = np.diag([-1.0, 1.0, 1.0, 1.0])


@dataclass(frozen=True, repr=False)
class Texture:
    """The images that are wrapped around a mesh, and where each of its m triangles lies in them.

    `images` are image files, such as JPEG or PNG, which are decoded only once a face has been found.
    `coordinates` (k, 2) are places in an image, from (0, 0) at its bottom left to (1, 1) at its top right.
    `corners` (m, 3) are each triangle's rows of `coordinates`.
    `image_numbers` (m,) are each triangle's image, or -1 for a triangle without one.
    """

    images: tuple[bytes, ...]
    coordinates: Floats
    corners: Ints
    image_numbers: Ints

    def __post_init__(self) -> None:
        if self.coordinates.shape[1:] != (2,) or self.corners.shape != (*self.image_numbers.shape, 3):
            raise NasionError("a texture has coordinates (k, 2), corners (m, 3) and image numbers (m,)")
        if self.corners.min(initial=0) < 0 or self.corners.max(initial=0) >= len(self.coordinates):
            raise NasionError("a triangle names texture coordinates that do not exist")
        if self.image_numbers.min(initial=-1) < -1 or self.image_numbers.max(initial=-1) >= len(self.images):
            raise NasionError("a triangle names a texture image that does not exist")

    def __repr__(self) -> str:
        return f"Texture(images: {len(self.images)}, coordinates: {len(self.coordinates):,})"


@dataclass(frozen=True, repr=False)
class Mesh(ShownAsPicture):
    """A surface or a cloud of points.

    `points` (n, 3) are in millimetres, all finite, in the file's own axes. A cloud has no `triangles` (m, 3).
    `units` is what the file was written in, and `view` the way its scanner looked: see `conventions`.
    `warnings` are doubts about how the file was read. `scale_is_guessed` says that nothing stated its units.
    `colours` (n, 3) are the points' uint8 red, green and blue. Where there is a `texture`, it is used first.
    """

    points: Floats
    triangles: Ints = field(default_factory=lambda: np.empty((0, 3), np.int32))
    units: str = "mm"
    view: str = "auto"
    warnings: tuple[str, ...] = ()
    scale_is_guessed: bool = False
    colours: Ints | None = None
    texture: Texture | None = None

    def __post_init__(self) -> None:
        if self.colours is not None and (self.colours.shape, self.colours.dtype) != ((len(self.points), 3), np.uint8):
            raise NasionError(
                f"the colours of {len(self.points):,} points are ({len(self.points)}, 3) uint8, "
                f"but these are {self.colours.shape} {self.colours.dtype}"
            )
        if self.texture is not None and self.texture.corners.shape != self.triangles.shape:
            raise NasionError("a texture needs three corners for each triangle of its mesh")

    def __repr__(self) -> str:
        colour = ", textured" if self.texture else "" if self.colours is None else ", in colour"
        return f"Mesh({len(self.points):,} points, {len(self.triangles):,} triangles{colour})"

    def to_open3d(self) -> Any:
        """A copy as an Open3D `TriangleMesh`, or a `PointCloud` if there are no triangles."""
        return open3d_geometry(self.points, self.triangles, self.colours)


Scan = Mesh | RangeImage


def without_pictures(scan: Scan) -> Scan:
    """The scan's shape alone."""
    return replace(scan, picture=None) if isinstance(scan, RangeImage) else replace(scan, colours=None, texture=None)


def mirror(scan: Scan) -> Scan:
    """The scan's mirror image, picture included: x becomes -x. It undoes software that saves scans mirrored."""
    if isinstance(scan, RangeImage):
        return replace(
            scan,
            depth_mm=scan.depth_mm[:, ::-1],
            camera=_mirror_camera(scan.camera, scan.depth_mm.shape[1]),
            transform=_FLIP_X @ scan.transform @ _FLIP_X,
            picture=scan.picture and _mirror_picture(scan.picture),
        )
    # Reversing each triangle's corners keeps its front on the outside.
    return replace(
        scan,
        points=scan.points * (-1, 1, 1),
        triangles=scan.triangles[:, ::-1].copy(),
        view={"-x": "+x", "+x": "-x"}.get(scan.view, scan.view),
        texture=scan.texture and replace(scan.texture, corners=scan.texture.corners[:, ::-1].copy()),
    )


def _mirror_camera(camera: Camera, columns: int) -> Camera:
    return replace(camera, cx=columns - 1 - camera.cx)


def _mirror_picture(picture: Picture) -> Picture:
    return replace(
        picture,
        pixels=picture.pixels[:, ::-1].copy(),
        camera=_mirror_camera(picture.camera, picture.pixels.shape[1]),
        from_depth=_FLIP_X @ picture.from_depth @ _FLIP_X,
    )
