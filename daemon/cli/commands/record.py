"""`nasion record`."""

import itertools
import math
import time
from collections.abc import Iterator
from pathlib import Path

import click

from nasion.daemon.cli.output import counted, print_lines
from nasion.daemon.cli.station_options import address_options, running_station
from nasion.daemon.client.address import Address
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.wire import Buffer
from nasion.daemon.recording.recorder import Recorder
from nasion.daemon.recording.writer import ROTATE_BYTES, RecordingWriter
from nasion.daemon.runtime.logs import start_logging
from nasion.daemon.runtime.process import Stop


@click.command()
@click.argument("out", type=click.Path(path_type=Path), default="recordings")
@click.option("--source", "sources", multiple=True, metavar="ID", help="Record only this source. Repeatable.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop after this many frames.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), metavar="S", help="Stop after this long.")
@click.option(
    "--rotate-mb",
    type=click.IntRange(1),
    default=ROTATE_BYTES >> 20,
    show_default=True,
    metavar="MB",
    help="Begin a new file at this size.",
)
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Delete all but this run's newest N files.")
@address_options
def record(
    out: Path,
    sources: tuple[str, ...],
    count: int | None,
    seconds: float | None,
    rotate_mb: int,
    keep: int | None,
    address: Address,
) -> None:
    """Record a running station's frames and results until Ctrl-C.

    OUT is a file ending in .mcap, or a folder (./recordings if left out). Exit status 1 means that frames are missing.
    """
    start_logging("record")
    with running_station(address) as client:
        recorder = Recorder(client, sources)
        known = [source.source_id for source in client.status().sources]
        for unknown in (source for source in sources if source not in known):
            print_lines([f"No source is named {unknown} so far; there are: {', '.join(known) or 'none'}."], err=True)

        def begun(file: Path) -> None:
            recorder.note_file(out if out.is_dir() else file)
            print_lines([f"Recording to {file}"], err=True)

        stop = Stop()
        with RecordingWriter(out, rotate_mb << 20, keep, begun) as writer:
            for frame, result in itertools.islice(_frames(recorder, writer, stop, seconds or math.inf), count):
                writer.add(frame, result)
    missed = f"; {counted(recorder.missed, 'frame is', 'frames are')} missing" if recorder.missed else ""
    print_lines([f"Recorded {counted(writer.frames, 'frame')} in {counted(len(writer.files), 'file')}{missed}."])
    if recorder.missed:
        raise click.exceptions.Exit(1)


def _frames(recorder: Recorder, writer: RecordingWriter, stop: Stop, seconds: float) -> Iterator[tuple[Buffer, Result]]:
    deadline = time.monotonic() + seconds
    while not stop and time.monotonic() < deadline:
        if pair := recorder.next():
            yield pair
        writer.sync_if_due()
    yield from recorder.rest()
