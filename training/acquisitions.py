"""The simulated scans that both papers' models are learned from: frontal or a little turned, through many sensors."""

from dataclasses import replace

import numpy as np

from nasion.drivers.simulator import Scene, SimulatedScan, Simulator, Subject
from nasion.drivers.simulator.sensors import SENSORS
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import inverted

_VIEW_MM = 330


def acquire(simulator: Simulator, person: int, laser: bool, seed: int, distractions: bool = False) -> SimulatedScan:
    """One scan of one face. A person keeps their sensor from scan to scan."""
    own, rng = np.random.default_rng([person, laser]), np.random.default_rng([person, seed])
    if laser:
        sensor, pitch_mm = replace(SENSORS["laser"], noise_mm=own.uniform(0.05, 0.4)), own.uniform(1.1, 2.2)
    else:
        pitch_mm = own.uniform(1.4, 3.4)
        sensor = replace(
            SENSORS["depth-camera"],
            noise_mm=own.uniform(0.5, 1.6),
            blur_px=own.uniform(0.3, 1.2),
            step_mm=own.choice([1, 2, 4, 8]),
            multipath=own.uniform(0, 0.4),
        )
    distance_mm, size = own.uniform(700, 1500), int(_VIEW_MM / pitch_mm)
    worn = {name: distractions and rng.random() < 0.2 for name in ("hat", "scarf", "hand")}
    pose, expression = rng.normal(0, (12, 7, 6)).tolist(), rng.choice([0, 0.3, 0.6, 1])
    subject = Subject(person, (*rng.normal(0, 8, 2), distance_mm), *pose, expression, **worn)
    scene = Scene((subject,), sensor, size, size, distance_mm / pitch_mm, clutter=3 * distractions)
    return simulator.scan(scene, int(rng.integers(2**32)))


def in_face_axes(scan: SimulatedScan) -> RangeImage:
    """The scan held in its face's true axes, as a `Face.surface` is."""
    return replace(scan.image, transform=inverted(scan.faces[0].transform))
