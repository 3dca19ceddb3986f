"""Arrays in, faces out."""

from typing import TYPE_CHECKING

from nasion.pipeline.lazy import lazy_names

if TYPE_CHECKING:
    from nasion.pipeline.detection.detector import Detector as Detector
    from nasion.pipeline.enrolment import enrol as enrol
    from nasion.pipeline.errors import NasionError as NasionError
    from nasion.pipeline.face import Face as Face
    from nasion.pipeline.gallery import Gallery as Gallery
    from nasion.pipeline.identifier import Identifier as Identifier
    from nasion.pipeline.range_image import Camera as Camera
    from nasion.pipeline.range_image import RangeImage as RangeImage
    from nasion.pipeline.scan import Mesh as Mesh

__getattr__ = lazy_names(
    __name__,
    {
        "Camera": "range_image",
        "Detector": "detection.detector",
        "Face": "face",
        "Gallery": "gallery",
        "Identifier": "identifier",
        "Mesh": "scan",
        "NasionError": "errors",
        "RangeImage": "range_image",
        "enrol": "enrolment",
    },
)
