"""Simulated people who come to a scanner one after another. A frame depends on its number and the seed alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nasion.drivers.capture import RawDepth
from nasion.drivers.simulator import Scene, Simulator, Subject, random_scene
from nasion.drivers.simulator.sensor_names import SensorName
from nasion.drivers.simulator.sensors import SENSORS, measure
from nasion.pipeline.range_image import RangeImage

FIRST_STRANGER = 50_000
_ENROLMENT_YAWS = 0.0, -12.0, 12.0


def name_of(person: int) -> str:
    """The name of a simulated person or stranger."""
    return f"sim-{person:02}" if person < FIRST_STRANGER else f"stranger-{person - FIRST_STRANGER + 1:02}"


class Visits:
    """A queue of visitors, in which everyone comes once before anyone comes again. `people` are numbered from 1."""

    def __init__(self, people: int, strangers: int, sensor: SensorName, seed: int, heads: Path | None = None) -> None:
        self.people = range(1, people + 1)
        self._strangers = strangers
        self._sensor = sensor
        self._seed = seed
        self._simulator = Simulator(heads)

    def visitor(self, visit: int) -> int:
        """People and strangers are spread evenly over a round, so that both show within the first few visits."""
        everyone = len(self.people) + self._strangers
        place = visit % everyone
        strangers_before, strangers_after = (count * self._strangers // everyone for count in (place, place + 1))
        if strangers_after > strangers_before:
            return FIRST_STRANGER + strangers_before
        return self.people[place - strangers_before]

    def enrolment_scans(self, person: int) -> list[RangeImage | RawDepth]:
        """Neutral scans: from the front, and turned a little to each side."""
        scene = random_scene(np.random.default_rng([person, 0]), [person], self._sensor)
        posed = [Subject(person, scene.subjects[0].nose_tip, yaw) for yaw in _ENROLMENT_YAWS]
        return [self._scan(replace(scene, subjects=(one,)), person, shot) for shot, one in enumerate(posed)]

    def scan(self, visit: int, since_s: float = 0.0, present: bool = True) -> RangeImage | RawDepth:
        """The view `since_s` into a visit. The visitor sways and looks about, while the room and their clothes stay."""
        rng = np.random.default_rng([self._seed, visit, 1])
        scene = random_scene(rng, [self.visitor(visit)], self._sensor)
        still, seed = scene.subjects[0], int(rng.integers(2**62))
        x, y, z, yaw, pitch, roll = np.sin(since_s * rng.uniform(0.6, 1.8, 6)) * (20, 6, 30, 14, 5, 3)
        moved = replace(
            still,
            nose_tip=(still.nose_tip[0] + x, still.nose_tip[1] + y, still.nose_tip[2] + z),
            yaw=still.yaw + yaw,
            pitch=still.pitch + pitch,
            roll=still.roll + roll,
        )
        return self._scan(replace(scene, subjects=(moved,) if present else ()), seed, round(since_s * 1e6))

    def _scan(self, scene: Scene, seed: int, shot: int) -> RangeImage | RawDepth:
        """The seed fixes what is there, and the shot the sensor's noise."""
        perfect = self._simulator.scan(replace(scene, faults=0), seed)
        camera, noise = perfect.image.camera, np.random.default_rng([seed, shot, 2])
        depth = measure(perfect.image.depth_mm, perfect.materials, camera.fx, SENSORS[self._sensor], 1, True, noise)
        if self._sensor == "laser":
            return RangeImage(depth, camera)
        return RawDepth(np.rint(depth).clip(0, 65535).astype(np.uint16), 1.0, camera)
