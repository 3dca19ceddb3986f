"""The work that commands do on each file, the same in this process, on another core and on a cluster."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

from nasion.daemon.batch.inputs import ReadOptions
from nasion.pipeline.analysis import Analyser, ScanAnalysis
from nasion.pipeline.calibration import Calibration, detector_arrays, site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.methods import Verifier
from nasion.pipeline.support.packing import from_msgpack, to_msgpack


class Found(ScanAnalysis, frozen=True):
    """One file's analysis. `stages` are PNG files by name that show how detection went, if they were asked for."""

    stages: dict[str, bytes]


@dataclass(frozen=True)
class FindFaces:
    """Reads a scan file and analyses it. It holds no gallery, so nobody's data goes to a cluster."""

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
        """The verifier that can compare this job's templates."""
        return _verifier(method, self.packed_calibrations)

    def analyser(self) -> Analyser:
        """This process's analyser for the job. On a cluster it is checked against the models of the job's sender."""
        methods = tuple(method for method, _ in self.model_ids)
        analyser = _analyser(self.detector, methods, self.packed_calibrations, self.keep_surfaces)
        if not all(analyser.agrees_with(method, model_id) for method, model_id in self.model_ids):
            raise NasionError("a worker has other models: install the same release of nasion on every host")
        return analyser

    def __call__(self, path: Path) -> Found:
        scan = self.reading.read(path)
        analysis = self.analyser().analyse(scan)
        stages = {}
        if self.explain:
            from nasion.pipeline.detection.explain import explain

            stages = explain(scan, self.detector, detector_arrays(self.detector, _unpacked(self.packed_calibrations)))
        return Found(analysis.faces, analysis.warnings, stages)


def _unpacked(packed_calibrations: bytes) -> dict[str, Calibration]:
    return from_msgpack(packed_calibrations, dict[str, Calibration])


@lru_cache(8)
def _verifier(method: str, packed_calibrations: bytes) -> Verifier:
    return site_verifier(method, _unpacked(packed_calibrations))


@lru_cache(4)
def _analyser(detector: str, methods: tuple[str, ...], packed_calibrations: bytes, keep_surfaces: bool) -> Analyser:
    return Analyser(detector, methods, _unpacked(packed_calibrations), keep_surfaces=keep_surfaces, fetches=True)
