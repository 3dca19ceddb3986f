"""Learn how the shape verifier's identity coefficients change between two days.

Hair, beard, soft tissue and a sensor's bias are modelled as random changes to a chart's relief. Simulated scans give
the weight that the verifier puts on each cell, and so how much each change moves its coefficients.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import models
from nasion.pipeline.detection.describe import face_surface
from nasion.pipeline.geometry.face_model import FaceModel
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES, chart
from nasion.pipeline.verification.shape.evidence import Weigher
from training.common import FIRST_PERSON, heads_folder, save_model
from training.sitters import Sitters, flight_sensor

SITTERS = 300
# The standard deviation of each change on one day, in millimetres.
HAIR_MM = 3.0
BEARD_MM = 3.0
TISSUE_MM = 0.7
EYES_MM = 5.0
# How much of the sensor's bias that the network corrects is left over, or corrected too far.
BIAS_SHARE = 0.7
# The coefficients that the model of another day compares are only partly shrunk towards the mean.
IDENTITY_PRECISION = 0.5


def usual_scan(heads: Path, model: FaceModel, weigher: Weigher) -> tuple[Floats, Floats]:
    """Each cell's mean precision and mean correction (mm), over frontal scans by time-of-flight cameras."""
    simulator = Simulator(heads)
    simulator.population = Sitters(heads)
    precisions = []
    corrections_mm = []
    for person in range(3 * FIRST_PERSON, 3 * FIRST_PERSON + SITTERS):
        rng = np.random.default_rng(person)
        sensor, pitch_mm = flight_sensor(rng)
        subject = Subject(person, (0, 0, 1000), *rng.normal(0, 5, 3))
        side = int(290 / pitch_mm)
        scan = simulator.scan(Scene((subject,), sensor, side, side, 1000 / pitch_mm), person)
        drawn = chart(model, face_surface(scan.image, scan.faces[0].transform))
        relief_mm, precision = weigher.corrected(drawn)
        precisions.append(precision)
        corrections_mm.append(drawn.relief_mm - relief_mm)
    return np.mean(precisions, axis=0), np.mean(corrections_mm, axis=0)


def change_covariance(model: FaceModel, correction_mm: Floats) -> Floats:
    """The covariance (cells, cells) of what one day adds to a face's relief."""
    x = np.abs(model.points[:, 0])
    y = model.points[:, 1]
    squared_distances = cdist(model.points, model.points, "sqeuclidean")

    def field(spread_mm: Floats, width_mm: float) -> Floats:
        return np.outer(spread_mm, spread_mm) * np.exp(-squared_distances / (2 * width_mm**2))

    hair = field(HAIR_MM * expit((y - 80) / 8), 30)
    beard = field(BEARD_MM * expit((0.25 * x - 22 - y) / 6), 15)
    tissue = field(np.full(len(x), TISSUE_MM), 8)
    # Timed light sinks into the eyes by an amount that changes with distance.
    eyes_mm = EYES_MM * np.exp(-(((x - 32) / 18) ** 2) - ((y - 33) / 12) ** 2) * model.normals[:, 2]
    bias_mm = BIAS_SHARE * correction_mm
    return hair + beard + tissue + np.outer(eyes_mm, eyes_mm) + np.outer(bias_mm, bias_mm)


def main() -> None:
    arrays = models.load("verifier")
    model = FaceModel(arrays)
    weigher = Weigher(arrays)
    precision, correction_mm = usual_scan(heads_folder(__doc__), model, weigher)
    weighted = weigher.basis.T * precision
    prior = np.r_[weigher.nuisance_priors[1], np.full(IDENTITY_MODES, IDENTITY_PRECISION)]
    to_identity = np.linalg.solve(weighted @ weigher.basis + np.diag(prior), weighted)[-IDENTITY_MODES:]
    change = to_identity @ change_covariance(model, correction_mm) @ to_identity.T
    save_model("other_day", {"day_correlation": np.linalg.inv(np.eye(IDENTITY_MODES) + change).astype(np.float32)})


if __name__ == "__main__":
    main()
