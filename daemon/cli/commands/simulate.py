"""`nasion simulate`."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np
from numpy.random import Generator

from nasion.daemon.batch.runner import with_progress
from nasion.daemon.cli import options
from nasion.daemon.cli.output import counted, print_json, print_lines
from nasion.drivers.formats.write import SUFFIXES, file_axes, write_scan
from nasion.drivers.simulator import Scene, SimulatedScan, Simulator, Subject, random_scene
from nasion.drivers.simulator.scene import SensorName
from nasion.drivers.simulator.visits import FIRST_STRANGER, name_of
from nasion.pipeline.errors import NasionError

TRUTH = "truth.json"
_WORN = ("glasses", "hat", "scarf", "hand")
_EXTRAS = (*_WORN, "wall", "clutter", "figurine", "movement")
_LAST_PERSON = FIRST_STRANGER - 1


@dataclass(frozen=True)
class Staging:
    """What the options change in a station's usual scene."""

    sensor: SensorName
    extras: tuple[str, ...]
    size: tuple[int, int] | None
    distance_mm: float | None
    turn: float | None
    faults: float

    def scene(self, people: list[int], rng: Generator) -> Scene:
        scene = random_scene(rng, people, self.sensor)
        columns, rows = self.size or (scene.columns, scene.rows)
        focal_px = scene.focal_px * min(columns / scene.columns, rows / scene.rows)
        if self.distance_mm and self.sensor == "laser":  # Its operator would change the lens.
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
        changes: dict[str, Any] = {extra: True for extra in _WORN if extra in self.extras}
        if self.distance_mm:
            changes["nose_tip"] = (*subject.nose_tip[:2], self.distance_mm)
        if self.turn is not None:
            changes["yaw"] = rng.uniform(-self.turn, self.turn)
        return replace(subject, **changes)


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option(
    "--people", type=click.IntRange(1, _LAST_PERSON), default=5, show_default=True, metavar="N", help="People to scan."
)
@click.option("--scans", type=click.IntRange(1), default=3, show_default=True, metavar="N", help="Scans of each.")
@click.option(
    "--first",
    type=click.IntRange(0, _LAST_PERSON),
    default=1,
    show_default=True,
    metavar="N",
    help="The first person's number. A number is always the same person.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    metavar="N",
    help="Picks poses, expressions and noise.",
)
@click.option("--sensor", type=click.Choice(["laser", "depth-camera"]), default="laser", show_default=True)
@click.option(
    "--format", type=click.Choice([*SUFFIXES]), help="[default: vivid for the laser, png for the depth camera]"
)
@click.option(
    "--with", "extras", type=click.Choice(_EXTRAS), multiple=True, help="Add this to every scene; repeatable."
)
@click.option(
    "--together", type=click.IntRange(1, 10), default=1, metavar="N", help="People side by side in each scan."
)
@click.option("--size", type=(click.IntRange(32, 4096),) * 2, metavar="COLUMNS ROWS", help="The sensor's points.")
@click.option("--distance", type=click.FloatRange(300, 3000), metavar="MM", help="From the scanner to the nose.")
@click.option("--turn", type=click.FloatRange(0, 90), metavar="DEGREES", help="Turn heads by up to this, either way.")
@click.option(
    "--faults",
    type=click.FloatRange(0, 10),
    default=1.0,
    metavar="TIMES",
    help="Scale noise and spikes; 0 is a perfect scanner.",
)
@click.option(
    "--heads",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Draw people from the ICT-FaceKit model in this folder.",
)
@options.json_option
def simulate(
    folder: Path,
    people: int,
    scans: int,
    first: int,
    seed: int,
    sensor: SensorName,
    format: str | None,
    extras: tuple[str, ...],
    together: int,
    size: tuple[int, int] | None,
    distance: float | None,
    turn: float | None,
    faults: float,
    heads: Path | None,
    as_json: bool,
) -> None:
    """Write simulated scans to FOLDER, in a folder for each person, with the truth about them in truth.json."""
    if first + people - 1 > _LAST_PERSON:
        raise NasionError(f"people are numbered up to {_LAST_PERSON:,}; lower --first or --people")
    if np.isnan([distance or 0, turn or 0, faults]).any():
        raise NasionError("--distance, --turn and --faults take numbers")
    _prepare(folder)
    format = format or ("vivid" if sensor == "laser" else "png")
    simulator, staging = Simulator(heads), Staging(sensor, extras, size, distance, turn, faults)
    numbers = range(first, first + people)
    takes = [(numbers[start : start + together], take) for start in range(0, people, together) for take in range(scans)]
    truth = []
    try:
        for group, take in with_progress(takes, len(takes), "Scans", as_json):
            rng = np.random.default_rng([seed, take, *group])
            scan = simulator.scan(staging.scene(list(group), rng), int(rng.integers(2**31)))
            name = "+".join(map(name_of, group))
            file = Path(name, f"{name}_{take + 1:02}{SUFFIXES[format]}")
            (folder / name).mkdir(exist_ok=True)
            write_scan(folder / file, scan.image, format)
            truth.append({"file": file.as_posix(), "faces": _true_faces(scan, format)})
            if as_json:
                print_json({"source": str(folder / file), **truth[-1]})
        (folder / TRUTH).write_text("[\n" + ",\n".join(map(json.dumps, truth)) + "\n]\n")
    except OSError as error:
        raise NasionError(f"scans cannot be written to {folder}: {error.strerror}") from error
    if not as_json:
        print_lines([f"Wrote {counted(len(truth), 'scan')} of {counted(people, 'person', 'people')} to {folder}"])


def _prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NasionError(f"{folder} cannot be made: {error.strerror}") from error
    if (folder / TRUTH).exists():
        raise NasionError(f"{folder} already holds a {TRUTH}, which would be lost; name another folder")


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
