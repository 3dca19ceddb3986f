"""What the virtual scanner is asked to scan, and the truth that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.random import Generator

from nasion.drivers.simulator.sensors import Sensor
from nasion.pipeline.face import Pose
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints, Point

SensorName = Literal["laser", "depth-camera"]


@dataclass(frozen=True)
class Subject:
    """`person` fixes the head and its hair. `expression` runs from 0 (neutral) to 1; the scan's seed picks which."""

    person: int
    nose_tip: Point = (0.0, 0.0, 1200.0)
    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0
    expression: float = 0.0
    hair: bool = True
    shoulders: bool = True
    glasses: bool = False
    hat: bool = False
    scarf: bool = False
    hand: bool = False
    size: float = 1.0


@dataclass(frozen=True)
class Scene:
    """Positions are millimetres in camera axes: x right, y down, z forward. The default is a Vivid 700's view.

    `faults` scales the sensor's noise, holes and spikes: 0 is a perfect scanner. `movement_mm` is how far the
    subjects move during a laser's sweep.
    """

    subjects: tuple[Subject, ...] = ()
    sensor: SensorName | Sensor = "laser"
    columns: int = 200
    rows: int = 200
    focal_px: float = 750.0
    wall: bool = False
    clutter: int = 0
    figurines: int = 0
    faults: float = 1.0
    holes: bool = True
    movement_mm: float = 0.0


@dataclass(frozen=True)
class TrueFace:
    """`transform` is the rigid 4 × 4 from face axes to camera axes, in which `landmarks` are given."""

    subject: Subject
    landmarks: dict[str, Point]
    pose: Pose
    transform: Floats

    @property
    def person(self) -> int:
        return self.subject.person


@dataclass(frozen=True)
class SimulatedScan:
    """`faces` are in the order of the scene's subjects. `materials` holds each pixel's true `Material`."""

    image: RangeImage
    faces: tuple[TrueFace, ...]
    materials: Ints


def random_scene(rng: Generator, people: Sequence[int], sensor: SensorName = "laser") -> Scene:
    """People side by side who face the scanner as they would at a station: roughly, and not always straight-faced."""
    distance_mm = rng.uniform(1100, 1350) if sensor == "laser" else rng.uniform(650, 950)
    across = max(len(people), 1)
    if sensor == "depth-camera":
        distance_mm, view = max(distance_mm, 300 * across), {"columns": 640, "rows": 480, "focal_px": 525}
    else:
        view = {"columns": 200 * across, "rows": 200, "focal_px": 750}
    subjects = tuple(
        Subject(
            person,
            (320 * (place - (across - 1) / 2) + rng.normal(0, 10), rng.normal(0, 10), distance_mm + rng.normal(0, 20)),
            yaw=rng.normal(0, 8),
            pitch=rng.normal(0, 5),
            roll=rng.normal(0, 4),
            expression=rng.uniform(0, 0.6),
        )
        for place, person in enumerate(people)
    )
    return Scene(subjects, sensor, view["columns"], view["rows"], view["focal_px"], wall=sensor != "laser")
