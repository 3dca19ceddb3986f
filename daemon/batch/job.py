"""The work that commands do on each file, the same in this process, on another core and on a cluster."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from nasion.daemon.batch.inputs import ReadOptions
from nasion.pipeline.calibration import Calibration, detector_arrays, site_detector, site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.report import FaceReport
from nasion.pipeline.support.packing import from_msgpack, to_msgpack
from nasion.pipeline.verification.method import Verifier

if TYPE_CHECKING:
    from nasion.pipeline.detection.detector import Detector


class FoundFace(Struct, frozen=True):
    """`templates` are by method. `surface` is encoded, and empty unless it was asked for."""

    report: FaceReport
    templates: dict[str, Any]
    surface: bytes


class Found(Struct, frozen=True):
    """`pictures` are PNG files by name: the stages of detection, if they were asked for."""

    faces: list[FoundFace]
    pictures: dict[str, bytes]


@dataclass(frozen=True)
class FindFaces:
    """Read a scan, find its faces and describe them. It holds no gallery, so nobody's data goes to a cluster."""

    reading: ReadOptions
    detector: str
    model_ids: tuple[tuple[str, str], ...]
    keep_surfaces: bool
    explain: bool
    calibrations_digest: str
    packed_calibrations: bytes = field(repr=False)

    @classmethod
    def of(
        cls,
        reading: ReadOptions,
        detector: str = "default",
        methods: Sequence[str] = (),
        calibrations: Mapping[str, Calibration] | None = None,
        keep_surfaces: bool = False,
        explain: bool = False,
    ) -> Self:
        packed = to_msgpack(calibrations or {})
        model_ids = tuple((method, _verifier(method, packed).model_id) for method in methods)
        return cls(reading, detector, model_ids, keep_surfaces, explain, hashlib.sha256(packed).hexdigest(), packed)

    def verifier(self, method: str) -> Verifier:
        return _verifier(method, self.packed_calibrations)

    def __call__(self, path: Path) -> Found:
        scan = self.reading.read(path)
        if any(self.verifier(method).model_id != model_id for method, model_id in self.model_ids):
            raise NasionError("a worker has other models: install the same release of nasion on every host")
        faces = []
        for face in _detector(self.detector, self.packed_calibrations).detect(scan):
            templates = {method: self.verifier(method).template(face.surface) for method, _ in self.model_ids}
            surface = b""
            if self.keep_surfaces:
                from nasion.pipeline.gallery.surface_codec import encode_surface

                surface = encode_surface(face.surface)
            faces.append(FoundFace(FaceReport.of(face), templates, surface))
        if not self.explain:
            return Found(faces, {})
        from nasion.pipeline.detection.explain import explain

        calibrations = from_msgpack(self.packed_calibrations, dict[str, Calibration])
        return Found(faces, explain(scan, self.detector, detector_arrays(self.detector, calibrations)))


@lru_cache(8)
def _verifier(method: str, packed_calibrations: bytes) -> Verifier:
    return site_verifier(method, from_msgpack(packed_calibrations, dict[str, Calibration]))


@lru_cache(4)
def _detector(method: str, packed_calibrations: bytes) -> "Detector":
    return site_detector(method, from_msgpack(packed_calibrations, dict[str, Calibration]))
