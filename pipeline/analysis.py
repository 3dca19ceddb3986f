"""Finding a scan's faces and describing them: the one path that workers and the file commands share."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from nasion.pipeline.calibration import Calibration, site_detector, site_verifier
from nasion.pipeline.face import Face, Quality
from nasion.pipeline.gallery.surface_codec import decode_surface, encode_surface, holds_picture
from nasion.pipeline.methods import VERIFICATION, ShortCut, required_model, template_of
from nasion.pipeline.models import pretrained
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import FaceReport
from nasion.pipeline.scan import Scan


class DescribedFace(Struct, frozen=True):
    """All that naming or enrolling a face needs, in a form that can be sent to another process.

    `templates` are by verification method. `encoded_surface` is empty unless surfaces were asked for.
    """

    report: FaceReport
    templates: dict[str, Any]
    encoded_surface: bytes = b""

    @property
    def surface(self) -> RangeImage:
        return decode_surface(self.encoded_surface)

    @property
    def has_picture(self) -> bool:
        """Whether the surface carries the crop of a picture."""
        return holds_picture(self.encoded_surface)

    @property
    def quality(self) -> Quality:
        return self.report.quality


class ScanAnalysis(Struct, frozen=True):
    """A scan's faces, best first, and sentences that doubt how its file was read."""

    faces: list[DescribedFace]
    warnings: list[str]


class Analyser:
    """Finds faces with one detection method and describes them with any number of verification methods.

    It knows nobody: naming is the `Identifier`'s job. With `pictures` false, a scan's picture is never looked at.
    With `fetches`, `analyse` downloads the picture model when a face first needs it, and warns if it cannot.
    """

    def __init__(
        self,
        detection: str = "default",
        verifications: Sequence[str] = ("default",),
        calibrations: Mapping[str, Calibration] | None = None,
        pictures: bool = True,
        keep_surfaces: bool = True,
        fetches: bool = False,
    ) -> None:
        needs_crops = pictures and bool(verifications or keep_surfaces)
        self.detector = site_detector(detection, calibrations or {}, needs_crops)
        self.verifiers = {method: site_verifier(method, calibrations or {}) for method in verifications}
        self._keep_surfaces = keep_surfaces
        # A kept crop is described later, at enrolment, so it needs the model too.
        self.uses_pictures = any(VERIFICATION[method].uses_pictures for method in verifications or ["default"])
        self._fetches = fetches and self.uses_pictures

    def analyse(self, scan: Scan) -> ScanAnalysis:
        """Detect, then describe each face."""
        faces = self.detector.detect(scan)
        warnings = self.warnings(scan, faces) + self.fetch_model_for(faces)
        return ScanAnalysis([self.describe(face) for face in faces], warnings)

    def fetch_model_for(self, faces: Sequence[Face]) -> list[str]:
        """With `fetches`, download the picture model if these faces need it. Gives a warning if that fails."""
        if not (self._fetches and any(face.surface.picture for face in faces)) or pretrained.is_available():
            return []
        cause = pretrained.fetch_on_first_need()
        return [f"{pretrained.MISSING}: {cause}"] if cause else []

    def describe(self, face: Face, short_cut: ShortCut | None = None) -> DescribedFace:
        """A face's templates and surface. It is quicker if the surface has no crop, or with a `short_cut`."""
        templates = {
            method: template_of(verifier, face.surface, short_cut) for method, verifier in self.verifiers.items()
        }
        encoded_surface = encode_surface(face.surface) if self._keep_surfaces else b""
        return DescribedFace(FaceReport.of(face), templates, encoded_surface)

    def warnings(self, scan: Scan, faces: Sequence[Face]) -> list[str]:
        """The doubts from reading the scan, and those that its faces, or the lack of any, raise about its scale."""
        if faces:
            doubts = [face.quality.fault.message for face in faces if face.quality.fault]
        else:
            from nasion.pipeline.detection.scale import no_face_warnings

            doubts = no_face_warnings(scan)
        return list(dict.fromkeys([*scan.warnings, *doubts]))

    def agrees_with(self, method: str, model_id: str) -> bool:
        """Whether these templates can be compared with those of a host whose verifier has that model id."""
        return required_model(self.verifiers[method].model_id) == required_model(model_id)
