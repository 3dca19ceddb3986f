"""The colour or infrared picture that a scanner takes together with its depth."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.arrays import Floats, Ints

PictureKind = Literal["colour", "infrared"]
# The side of a face's aligned crop, which is all that is kept of a picture.
CROP_PX = 112


@dataclass(frozen=True)
class Picture:
    """A picture with the camera that took it.

    `pixels` are (rows, columns, 3) uint8 RGB for colour, or (rows, columns) uint8 or uint16 for infrared.
    `from_depth` is the rigid 4 × 4 from the depth camera's axes to this camera's, in millimetres.
    """

    pixels: Ints
    camera: Camera
    from_depth: Floats = field(default_factory=lambda: np.eye(4))

    def __post_init__(self) -> None:
        shape, dtype = self.pixels.shape, self.pixels.dtype
        is_colour = shape[2:] == (3,) and dtype == np.uint8
        is_infrared = len(shape) == 2 and dtype in (np.uint8, np.uint16)
        if not (self.pixels.size and (is_colour or is_infrared)):
            raise NasionError(
                "a picture is (rows, columns, 3) uint8 for colour, or (rows, columns) uint8 or uint16 for infrared, "
                f"but this one is {shape} {dtype}"
            )

    def __repr__(self) -> str:
        return f"Picture({self.pixels.shape[1]} × {self.pixels.shape[0]}, {self.kind})"

    @property
    def kind(self) -> PictureKind:
        return "colour" if self.pixels.ndim == 3 else "infrared"

    @classmethod
    def registered(cls, pixels: Ints, depth_shape: tuple[int, ...], depth_camera: Camera) -> Self:
        """A picture of exactly the depth image's view, at any resolution."""
        return cls(pixels, depth_camera.resized(pixels.shape[1] / depth_shape[1], pixels.shape[0] / depth_shape[0]))
