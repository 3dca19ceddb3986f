"""The gallery at one moment: enough to name faces by id, and no names."""

import numpy as np
from msgspec import Struct

from nasion.pipeline.calibration import Calibration


class Snapshot(Struct, frozen=True):
    """Everyone's reference for one verification method.

    `references` is (people, length) float32, with a row for each of `person_ids`. `number` is the gallery's, which
    rises with every edit.
    """

    number: int
    method: str
    model_id: str
    person_ids: list[str]
    references: np.ndarray
    calibrations: dict[str, Calibration] = {}
