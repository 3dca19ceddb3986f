"""Finding the faces in a scan, and deciding who they are."""

from typing import TYPE_CHECKING

from nasion.pipeline.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nasion.pipeline.camera import Camera
    from nasion.pipeline.comparison import Comparison, compare
    from nasion.pipeline.detection.detector import Detector
    from nasion.pipeline.errors import NasionError
    from nasion.pipeline.face import Face
    from nasion.pipeline.gallery.enrolment import enrol
    from nasion.pipeline.gallery.gallery import Gallery
    from nasion.pipeline.gallery.identifier import Identifier
    from nasion.pipeline.picture import Picture
    from nasion.pipeline.range_image import RangeImage
    from nasion.pipeline.scan import Mesh, Texture

__all__ = [
    "Camera",
    "Comparison",
    "Detector",
    "Face",
    "Gallery",
    "Identifier",
    "Mesh",
    "NasionError",
    "Picture",
    "RangeImage",
    "Texture",
    "compare",
    "enrol",
]
__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "camera": ["Camera"],
        "comparison": ["Comparison", "compare"],
        "detection.detector": ["Detector"],
        "errors": ["NasionError"],
        "face": ["Face"],
        "gallery.enrolment": ["enrol"],
        "gallery.gallery": ["Gallery"],
        "gallery.identifier": ["Identifier"],
        "picture": ["Picture"],
        "range_image": ["RangeImage"],
        "scan": ["Mesh", "Texture"],
    },
)
