"""The simulated people and scans from which the shape verifier learns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from nasion.drivers.simulator import Scene, SimulatedScan, Simulator
from nasion.drivers.simulator.people import Population
from nasion.drivers.simulator.primitives import ripples
from nasion.drivers.simulator.sensors import Sensor
from nasion.pipeline.support.arrays import Floats
from training.scenes import any_sensor, any_subject


class Sitters(Population):
    """People with more features of their own than the head model gives, and a new expression in every scan."""

    def __init__(self, heads: Path) -> None:
        super().__init__(heads)
        x, y, z = self._mirrored.T
        self._flesh = np.exp(-((x / 62) ** 4) - ((y + 25) / 58) ** 4) * (z > -90)

    def vertices(self, person: int, expression: float = 0, rng: Generator | None = None) -> Floats:
        own, model = np.random.default_rng([person, 3]), self.model
        features = 0.9 * ripples(own, self._mirrored, 130) + 0.5 * ripples(own, self._mirrored, 45, 16)
        head = super().vertices(person, expression, rng) + self._normals * (own.uniform(0.4, 1.4) * features)[:, None]
        if rng:
            pull = np.stack([ripples(rng, model.mean, 110, 6) for _ in range(3)], axis=1)
            head += (0.25 + rng.uniform(0.5, 3) * expression) * self._flesh[:, None] * pull
            head += expression * rng.random() * model.expression[rng.integers(len(model.expression))]
        return head


def flight_sensor(rng: Generator) -> tuple[Sensor, float]:
    """A time-of-flight camera at a station, and its pixel pitch in millimetres at the subject."""
    uniform, pitch_mm = rng.uniform, rng.uniform(1.7, 4)
    sensor = Sensor(
        noise_mm=uniform(0.6, 2),
        noise_blur_px=uniform(0, 0.7),
        blur_px=uniform(0.3, 1),
        step_mm=rng.choice([1, 4, 4 if pitch_mm < 2.6 else 8]),
        multipath=uniform(0.1, 0.7),
        warp_mm=uniform(0, 0.8),
        flying=rng.random(),
        haze=max(uniform(-3, 0.5), 0),
        side_light_mm=max(uniform(-2, 3), 0),
        shade_mm=rng.random() ** 2 * 45 / pitch_mm,
        slant_mm=uniform(2, 10),
        eyes_mm=uniform(2, 16),
    )
    return sensor, pitch_mm


def sitting(simulator: Simulator, person: int) -> SimulatedScan:
    """Mostly someone who faces the scanner with nothing in the way; else anything that the detector learns from."""
    rng = np.random.default_rng([person, 8])
    sensor, pitch_mm = flight_sensor(rng) if rng.random() < 0.55 else any_sensor(rng)
    distance_mm = rng.uniform(400, 1500)
    subject = any_subject(rng, person, distance_mm)
    if rng.random() < 0.7:
        yaw, pitch = rng.normal(0, rng.choice([10, 35]), 2).clip(-75, 75) * (1, 0.7)
        subject = replace(subject, yaw=yaw, pitch=pitch, roll=rng.normal(0, 12), hat=False, scarf=False, hand=False)
        subject = replace(subject, glasses=rng.random() < 0.08)
    side = int(290 / pitch_mm)
    return simulator.scan(Scene((subject,), sensor, side, side, distance_mm / pitch_mm, rng.random() < 0.3), person)
