"""What a site has fitted to its own scans, and detectors and verifiers that use it."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from nasion.pipeline.detection.detector import Detector
from nasion.pipeline.methods import (
    DETECTION,
    VERIFICATION,
    Arrays,
    Review,
    ShortCut,
    Verifier,
    required_model,
    review,
    template_of,
)
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.packing import to_msgpack
from nasion.pipeline.verification import load_verifier


class Calibration(Struct, frozen=True):
    """One method's fit to a site.

    `arrays` replace shipped ones of the model `fitted_to`. At each false-accept rate in `rates`, which rise, the
    threshold moves by the matching entry of `shifts`.
    """

    fitted_to: str
    arrays: dict[str, Any] = {}
    rates: list[float] = []
    shifts: list[float] = []

    def shift(self, false_accept_rate: float) -> float:
        """How far the threshold moves at this rate. Beyond either end of `rates`, the shift at that end holds."""
        return float(np.interp(math.log(false_accept_rate), np.log(self.rates), self.shifts)) if self.rates else 0.0


class CalibratedVerifier:
    """A verifier with a site's thresholds."""

    def __init__(self, verifier: Verifier, calibration: Calibration) -> None:
        self._verifier = verifier
        self._calibration = calibration
        self._digest = hashlib.sha256(to_msgpack(calibration)).hexdigest()[:12]

    @property
    def model_id(self) -> str:
        _, slash, optional_model = self._verifier.model_id.partition("/")
        return f"{self._calibration.fitted_to}+{self._digest}{slash}{optional_model}"

    def template(self, surface: RangeImage) -> Floats:
        return self._verifier.template(surface)

    def quick_template(self, surface: RangeImage, short_cut: ShortCut) -> Floats:
        return template_of(self._verifier, surface, short_cut)

    def fuse(self, templates: Floats) -> Floats:
        return self._verifier.fuse(templates)

    def reference(self, templates: Floats) -> Floats:
        return self._verifier.reference(templates)

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        return self._verifier.search(template, references, top)

    def review(self, template: Floats, references: Floats, rows: list[int], score: float, threshold: float) -> Review:
        return review(self._verifier, template, references, rows, score, threshold)

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        return self._verifier.threshold(template, false_accept_rate) + self._calibration.shift(false_accept_rate)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        return self._verifier.is_telling(template, threshold)


def shipped_model_id(method: str) -> str:
    """The model that a calibration of this method is fitted to. A name that both kinds have means the verifier."""
    if method not in VERIFICATION:
        return DETECTION[method].model_id()
    return required_model(load_verifier(method).model_id)


def site_verifier(method: str, calibrations: Mapping[str, Calibration]) -> Verifier:
    """A method's verifier, with this site's calibration unless that was fitted to another release's model."""
    calibration = calibrations.get(method)
    if calibration is None or calibration.fitted_to != shipped_model_id(method):
        return load_verifier(method)
    return CalibratedVerifier(load_verifier(method, calibration.arrays or None), calibration)


def site_detector(method: str, calibrations: Mapping[str, Calibration], pictures: bool = True) -> Detector:
    """A method's detector, with this site's calibration."""
    return Detector(method, detector_arrays(method, calibrations), pictures)


def detector_arrays(method: str, calibrations: Mapping[str, Calibration]) -> Arrays | None:
    """The arrays that this site has fitted to a detector's shipped model, if any."""
    calibration = calibrations.get(method)
    return calibration.arrays if calibration and calibration.fitted_to == DETECTION[method].model_id() else None
