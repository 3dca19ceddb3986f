"""Writes simulated scans as files, with the truth about them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.random import Generator

from nasion.drivers.formats.write import SUFFIXES, file_axes, write_scan
from nasion.drivers.simulator.scanner import Simulator
from nasion.drivers.simulator.scene import Scene, SimulatedScan, Subject, random_scene
from nasion.drivers.simulator.sensor_names import SensorName
from nasion.drivers.simulator.visits import FIRST_STRANGER, name_of
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

TRUTH = "truth.json"
WORN = ("glasses", "hat", "scarf", "hand")
EXTRAS = (*WORN, "wall", "clutter", "figurine", "movement")
LAST_PERSON = FIRST_STRANGER - 1


@dataclass(frozen=True)
class Staging:
    """How a dataset's scenes differ from a station's usual one."""

    sensor: SensorName = "laser"
    # Any of `EXTRAS`, which are added to every scene.
    extras: tuple[str, ...] = ()
    # The sensor's columns and rows.
    size: tuple[int, int] | None = None
    distance_mm: float | None = None
    # Heads are turned by up to this many degrees, either way.
    turn: float | None = None
    # Scales the sensor's noise and spikes.
    faults: float = 1.0

    def scene(self, people: list[int], rng: Generator) -> Scene:
        """A random scene of these people side by side."""
        scene = random_scene(rng, people, self.sensor)
        columns, rows = self.size or (scene.columns, scene.rows)
        focal_px = scene.focal_px * min(columns / scene.columns, rows / scene.rows)
        if self.distance_mm and self.sensor == "laser":
            # A laser's operator would change the lens, so that the head still fills the view.
            focal_px *= self.distance_mm / scene.subjects[0].nose_tip[2]
        return replace(
            scene,
            subjects=tuple(self._staged(subject, rng) for subject in scene.subjects),
            columns=columns,
            rows=rows,
            focal_px=focal_px,
            wall=scene.wall or "wall" in self.extras,
            clutter=4 * ("clutter" in self.extras),
            figurines=int("figurine" in self.extras),
            movement_mm=5.0 * ("movement" in self.extras),
            faults=self.faults,
            holes=self.faults > 0,
        )

    def _staged(self, subject: Subject, rng: Generator) -> Subject:
        changes: dict[str, Any] = {extra: True for extra in WORN if extra in self.extras}
        if self.distance_mm:
            changes["nose_tip"] = (*subject.nose_tip[:2], self.distance_mm)
        if self.turn is not None:
            changes["yaw"] = rng.uniform(-self.turn, self.turn)
        return replace(subject, **changes)


@dataclass(frozen=True)
class Dataset:
    """A set of simulated scans to write as files.

    It has `scans` scans of each of the `people`, who are given by number and stand `together` at a time.
    """

    people: range
    scans: int = 3
    together: int = 1
    seed: int = 0
    staging: Staging = Staging()
    # A format of `write_scan`. By default a laser's scans are Vivid exports, and a camera's are PNG files.
    format: str | None = None

    def __len__(self) -> int:
        return len(self.people[:: self.together]) * self.scans

    def write(self, folder: Path, simulator: Simulator) -> Iterator[dict[str, Any]]:
        """Write each scan to a folder for its people, and yield its row of the truth file, which is written last."""
        if max(self.people, default=0) > LAST_PERSON:
            raise NasionError(f"people are numbered up to {LAST_PERSON:,}; lower --first or --people")
        format = self.format or ("vivid" if self.staging.sensor == "laser" else "png")
        with file_errors(folder, "cannot be made"):
            folder.mkdir(parents=True, exist_ok=True)
        if (folder / TRUTH).exists():
            raise NasionError(f"{folder} already holds a {TRUTH}, which would be lost; name another folder")
        truth = []
        for start in range(0, len(self.people), self.together):
            group = list(self.people[start : start + self.together])
            name = "+".join(map(name_of, group))
            for take in range(self.scans):
                rng = np.random.default_rng([self.seed, take, *group])
                scan = simulator.scan(self.staging.scene(group, rng), int(rng.integers(2**31)))
                file = Path(name, f"{name}_{take + 1:02}{SUFFIXES[format]}")
                with file_errors(folder, "scans cannot be written"):
                    (folder / name).mkdir(exist_ok=True)
                    write_scan(folder / file, scan.image, format)
                truth.append({"file": file.as_posix(), "faces": _true_faces(scan, format)})
                yield truth[-1]
        with file_errors(folder / TRUTH, "cannot be written"):
            (folder / TRUTH).write_text("[\n" + ",\n".join(map(json.dumps, truth)) + "\n]\n")


def _true_faces(scan: SimulatedScan, format: str) -> list[dict[str, Any]]:
    """Landmarks are in the written file's axes, as `detect` reports them."""
    signs = file_axes(format)
    return [
        {
            "person": name_of(face.person),
            "landmarks": {name: np.round(point * signs, 2).tolist() for name, point in face.landmarks.items()},
            "pose": {name: round(angle, 2) for name, angle in msgspec.structs.asdict(face.pose).items()},
        }
        for face in scan.faces
    ]
