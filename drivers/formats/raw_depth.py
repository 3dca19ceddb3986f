"""RealSense Viewer's `.raw` depth: 16-bit pixels with no header. The metadata CSV beside it gives their layout."""

import numpy as np

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.depth import depth_image, not_depth
from nasion.drivers.formats.errors import ScanError, cut_short
from nasion.drivers.formats.files import plain_name
from nasion.drivers.formats.intrinsics import depth_camera_file, own_camera_file
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.range_image import RangeImage


def read(file: ReaderInput) -> RangeImage:
    metadata = own_camera_file(file, plain_name(file.name).name)
    if metadata is None or not metadata.size():
        metadata = depth_camera_file(file)
    if isinstance(kind := metadata.fields.get("format"), str) and kind.upper() != "Z16":
        raise not_depth(f"a frame in the format {kind[:20]!a}")
    if not (size := metadata.size("depth_") or metadata.size()):
        raise ScanError(f"a raw image does not say its size; give width and height in {metadata.title}")
    rows, columns = size
    limits.PIXELS.check(rows * columns)
    if len(file.content) < 2 * rows * columns:
        raise cut_short(f"it holds {len(file.content) // 2:,} of {rows * columns:,} pixels")
    if len(file.content) > 2 * rows * columns:
        raise ScanError(
            f"it is larger than the {columns} × {rows} pixels of 16 bits that {metadata.title} gives; "
            "give the camera of this image"
        )
    return depth_image(file, np.frombuffer(file.content, "<u2").reshape(size))
