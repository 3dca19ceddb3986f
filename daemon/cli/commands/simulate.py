"""`nasion simulate`."""

import math
from pathlib import Path
from typing import get_args

import click

from nasion.daemon.batch.runner import with_progress
from nasion.daemon.cli import options
from nasion.daemon.cli.output import counted, print_json, print_lines
from nasion.drivers.formats.write import SUFFIXES
from nasion.drivers.simulator import Simulator
from nasion.drivers.simulator.dataset import EXTRAS, LAST_PERSON, Dataset, Staging
from nasion.drivers.simulator.sensor_names import SensorName
from nasion.pipeline.errors import NasionError


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option(
    "--people", type=click.IntRange(1, LAST_PERSON), default=5, show_default=True, metavar="N", help="People to scan."
)
@click.option("--scans", type=click.IntRange(1), default=3, show_default=True, metavar="N", help="Scans of each.")
@click.option(
    "--first",
    type=click.IntRange(0, LAST_PERSON),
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
@click.option(
    "--sensor", type=click.Choice(get_args(SensorName)), default="laser", show_default=True, help="The kind of scanner."
)
@click.option("--format", type=click.Choice([*SUFFIXES]), help="[default: vivid for the laser, png for the cameras]")
@click.option("--with", "extras", type=click.Choice(EXTRAS), multiple=True, help="Add this to every scene; repeatable.")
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
    if any(math.isnan(number or 0) for number in (distance, turn, faults)):
        raise NasionError("--distance, --turn and --faults take numbers")
    staging = Staging(sensor, extras, size, distance, turn, faults)
    dataset = Dataset(range(first, first + people), scans, together, seed, staging, format)
    for row in with_progress(dataset.write(folder, Simulator(heads)), len(dataset), "Scans", as_json):
        if as_json:
            print_json({"source": str(folder / row["file"]), **row})
    if not as_json:
        print_lines([f"Wrote {counted(len(dataset), 'scan')} of {counted(people, 'person', 'people')} to {folder}"])
