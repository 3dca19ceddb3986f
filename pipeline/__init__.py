"""Arrays in, faces out."""

from typing import TYPE_CHECKING

from nasion.pipeline.lazy import lazy_names

if TYPE_CHECKING:
    from nasion.pipeline.detection.detector import Detector as Detector
    from nasion.pipeline.errors import NasionError as NasionError
    from nasion.pipeline.face import Face as Face
    from nasion.pipeline.range_image import Camera as Camera
    from nasion.pipeline.range_image import RangeImage as RangeImage
    from nasion.pipeline.scan import Mesh as Mesh

__getattr__ = lazy_names(
    __name__,
    {
        "Camera": "range_image",
        "Detector": "detection.detector",
        "Face": "face",
        "Mesh": "scan",
        "NasionError": "errors",
        "RangeImage": "range_image",
    },
)
