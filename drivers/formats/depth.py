"""From the pixels of a depth image to millimetres."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.intrinsics import intrinsics_of
from nasion.pipeline.conventions import MM_PER_UNIT
from nasion.pipeline.range_image import RangeImage

_USUAL_DEPTH_MM = (150, 10_000)
_FARTHEST_MM = 1e6


def not_depth(what: str) -> ScanError:
    return ScanError(f"it is {what}, not a depth image; export depth as one channel of 16 bits or of floats")


def depth_image(file: ReaderInput, pixels: NDArray[Any]) -> RangeImage:
    """The camera file's scale comes first, then the units given, then what the depths suggest."""
    intrinsics = intrinsics_of(file)
    if intrinsics.size not in (None, pixels.shape):
        raise ScanError(
            f"it is {pixels.shape[1]} × {pixels.shape[0]} pixels, but its camera file is for another size; "
            "give the camera of this image"
        )
    depth = pixels.astype(np.float32, order="C")
    if pixels.dtype.kind == "u" and pixels.itemsize == 2 and pixels.max() == 0xFFFF:
        depth[pixels == 0xFFFF] = 0  # Some cameras' mark for "too far".
    scale = intrinsics.mm_per_unit or MM_PER_UNIT[file.units or _units_of(depth, pixels.dtype.kind == "f")]
    if scale != 1:
        depth *= np.float32(scale)
    if scale > 1 or pixels.itemsize > 2:
        depth[depth > _FARTHEST_MM] = 0
    return RangeImage(depth, intrinsics.camera)


def _units_of(depth: NDArray[np.float32], fractional: bool) -> str:
    some = depth.ravel()[:: depth.size // 5000 | 1]
    if not len(some := some[(some > 0) & (some < np.inf)]):
        return "mm"
    near = float(np.quantile(some, 0.1))
    for units in ("mm", "m") if fractional else ("mm",):
        if _USUAL_DEPTH_MM[0] <= near * MM_PER_UNIT[units] <= _USUAL_DEPTH_MM[1] / (1 if units == "m" else 2):
            return units
    raise ScanError(
        f"its units are in doubt: the nearer depths are about {near:.3g}; "
        "give mm_per_unit in its camera file, or --units"
    )
