"""What the virtual scanner is asked to scan, and the truth that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator

from nasion.drivers.simulator.sensor_names import SensorName
from nasion.drivers.simulator.sensors import Sensor
from nasion.pipeline.face import Pose
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints, Point

# Columns, rows and focal length. The stereo camera's are those of a RealSense D435 in its largest mode.
_CAMERA_VIEWS = {"depth-camera": (640, 480, 525), "stereo": (1280, 720, 640)}


@dataclass(frozen=True)
class Subject:
    """One person in a scene.

    `person` fixes the head and its hair. `expression` is a strength from 0 (neutral) to 1, and the scan's seed picks
    which expression it is. `size` scales the head: a young child's is about 0.82.
    """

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
    """What to scan, and with which sensor. The default is a Vivid 700's view.

    Positions are millimetres in camera axes: x right, y down, z forward.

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
    """Where a subject's face really is. `transform` is the rigid 4 × 4 from face axes to camera axes."""

    subject: Subject
    landmarks: dict[str, Point]
    pose: Pose
    transform: Floats

    @property
    def person(self) -> int:
        return self.subject.person


@dataclass(frozen=True)
class SimulatedScan:
    """A scan with its truth: `faces` in the order of the scene's subjects, and each pixel's `Material`."""

    image: RangeImage
    faces: tuple[TrueFace, ...]
    materials: Ints


def random_scene(rng: Generator, people: Sequence[int], sensor: SensorName = "laser") -> Scene:
    """People side by side who face the scanner as they would at a station: roughly, and often with an expression."""
    distance_mm = rng.uniform(1100, 1350) if sensor == "laser" else rng.uniform(650, 950)
    across = max(len(people), 1)
    if sensor == "laser":
        columns, rows, focal_px = 200 * across, 200, 750
    else:
        columns, rows, focal_px = _CAMERA_VIEWS[sensor]
        distance_mm = max(distance_mm, 300 * across)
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
    return Scene(subjects, sensor, columns, rows, focal_px, wall=sensor != "laser")
