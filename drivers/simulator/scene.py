"""What the virtual scanner is asked to scan, and the truth that it returns."""

from dataclasses import dataclass
from typing import Literal

from nasion.pipeline.arrays import Floats, Point
from nasion.pipeline.face import Pose
from nasion.pipeline.range_image import RangeImage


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


@dataclass(frozen=True)
class Scene:
    """Positions are millimetres in camera axes: x right, y down, z forward. The default is a Vivid 700's view.

    `faults` scales the sensor's noise, holes and spikes: 0 is a perfect scanner. `movement_mm` is how far the
    subjects move during a laser's sweep.
    """

    subjects: tuple[Subject, ...] = ()
    sensor: Literal["laser", "depth-camera"] = "laser"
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

    person: int
    landmarks: dict[str, Point]
    pose: Pose
    transform: Floats


@dataclass(frozen=True)
class SimulatedScan:
    """`faces` are in the order of the scene's subjects."""

    image: RangeImage
    faces: tuple[TrueFace, ...]
