"""The gallery as workers get it: enough to name faces by id, on any host, and no names."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from nasion.pipeline.calibration import Calibration, site_detector
from nasion.pipeline.errors import NasionError
from nasion.pipeline.packing import pack, unpack

if TYPE_CHECKING:
    from nasion.pipeline.detection.detector import Detector


class Snapshot(Struct, frozen=True):
    """`references` is (people, length) float32, a row for each of `person_ids`. `number` rises with every edit."""

    number: int
    method: str
    model_id: str
    person_ids: list[str]
    references: np.ndarray
    calibrations: dict[str, Calibration] = {}

    def __post_init__(self) -> None:
        rows = self.references
        if not isinstance(rows, np.ndarray) or rows.ndim != 2 or len(rows) != len(self.person_ids):
            raise NasionError("a gallery snapshot has to hold one reference for each person")

    def encode(self) -> bytes:
        return pack(self)

    @classmethod
    def decode(cls, data: bytes) -> "Snapshot":
        return unpack(data, cls)

    def detector(self, method: str = "default") -> "Detector":
        """A detector with this site's calibration."""
        return site_detector(method, self.calibrations)
