"""What a site has fitted to its own scans, and a verifier that uses it."""

import hashlib
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from nasion.pipeline import models
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.packing import to_msgpack
from nasion.pipeline.verification.method import Verifier

if TYPE_CHECKING:
    from nasion.pipeline.detection.detector import Detector

DETECTORS = ("default", "colombo")
VERIFIERS = ("default", "conde")


class Calibration(Struct, frozen=True):
    """`arrays` replace shipped ones of the model `fitted_to`. At each of `rates`, the threshold moves by a shift."""

    fitted_to: str
    arrays: dict[str, Any] = {}
    rates: list[float] = []
    shifts: list[float] = []

    def shift(self, false_accept_rate: float) -> float:
        """`rates` rise. Beyond either end, the shift at that end holds."""
        return float(np.interp(math.log(false_accept_rate), np.log(self.rates), self.shifts)) if self.rates else 0.0


class CalibratedVerifier:
    """A verifier with a site's thresholds."""

    def __init__(self, verifier: Verifier, calibration: Calibration) -> None:
        self._verifier, self._calibration = verifier, calibration
        self.model_id = f"{calibration.fitted_to}+{hashlib.sha256(to_msgpack(calibration)).hexdigest()[:12]}"

    def template(self, surface: RangeImage) -> Floats:
        return self._verifier.template(surface)

    def fuse(self, templates: Floats) -> Floats:
        return self._verifier.fuse(templates)

    def reference(self, templates: Floats) -> Floats:
        return self._verifier.reference(templates)

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        return self._verifier.search(template, references, top)

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        return self._verifier.threshold(template, false_accept_rate) + self._calibration.shift(false_accept_rate)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        return self._verifier.is_telling(template, threshold)


def shipped_model_id(method: str) -> str:
    """What a calibration is fitted to. One that was fitted to another release's model is left unused."""
    if method == "colombo":
        return f"colombo-{hashlib.sha256((models.FOLDER / 'colombo.npz').read_bytes()).hexdigest()[:12]}"
    from nasion.pipeline.verification import load_verifier

    return load_verifier(method).model_id


def site_verifier(method: str, calibrations: Mapping[str, Calibration]) -> Verifier:
    """A method's verifier, with this site's calibration."""
    from nasion.pipeline.verification import load_verifier

    calibration = calibrations.get(method)
    if calibration is None or calibration.fitted_to != shipped_model_id(method):
        return load_verifier(method)
    return CalibratedVerifier(load_verifier(method, calibration.arrays or None), calibration)


def site_detector(method: str, calibrations: Mapping[str, Calibration]) -> "Detector":
    """A method's detector, with this site's calibration."""
    from nasion.pipeline.detection.detector import Detector

    return Detector(method, detector_arrays(method, calibrations))


def detector_arrays(method: str, calibrations: Mapping[str, Calibration]) -> dict[str, Any] | None:
    """Only Colombo's detector has a model that a site can fit."""
    calibration = calibrations.get(method) if method == "colombo" else None
    return calibration.arrays if calibration and calibration.fitted_to == shipped_model_id(method) else None
