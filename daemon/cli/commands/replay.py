"""`nasion replay`."""

import dataclasses
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.runner import with_progress
from nasion.daemon.cli import options
from nasion.daemon.cli.commands import station
from nasion.daemon.cli.galleries import existing_gallery, gallery_folder
from nasion.daemon.cli.method_options import MethodName
from nasion.daemon.cli.output import REFUSED, print_lines
from nasion.daemon.cli.replay_output import ReplayPrinter
from nasion.daemon.cli.station_options import running_station
from nasion.daemon.client.address import Address
from nasion.daemon.launch import interrupt_on_signals, quietly_launched, throwaway_state
from nasion.daemon.recording import SUFFIX
from nasion.daemon.recording.player import Pace, Player
from nasion.daemon.recording.playlist import Playlist, Selection, frame_message
from nasion.daemon.recording.writer import RecordingWriter
from nasion.daemon.settings.model import JournalSettings, Settings, load_settings
from nasion.daemon.storage.copies import note_copy
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.database import FILE_NAME
from nasion.pipeline.methods import DETECTION, VERIFICATION

INTERRUPTED = 130


class Amount(click.ParamType):
    """An option's number, from `least` up. `max` is infinity. `clock` also allows M:S and H:M:S."""

    name = "number"

    def __init__(self, least: float, example: str, clock: bool = False) -> None:
        self._least = least
        self._example = example
        self._clock = clock

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = "inf" if value == "max" else str(value).removesuffix("s" if self._clock else "x")
        try:
            parts = [float(part) for part in text.split(":", 2 if self._clock else 0)]
        except ValueError:
            parts = [math.nan]
        if not all(part >= self._least for part in parts):
            self.fail(f"{value!r} is not {self._example}", param, ctx)
        return sum(part * 60**place for place, part in enumerate(reversed(parts)))


SECONDS = Amount(0, "a time such as 90 or 1:30", clock=True)


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--speed",
    type=Amount(1e-3, "a speed such as 1, 0.5 or max"),
    help="1 is the original, and max is flat out.  [default: max, or 1 with --publish]",
)
@click.option(
    "--longest-pause",
    type=SECONDS,
    default="10",
    show_default=True,
    metavar="TIME",
    help="Wait no longer between two frames; max for no limit.",
)
@click.option("--start", type=SECONDS, default="0", metavar="TIME", help="From this long after the first frame.")
@click.option("--end", type=SECONDS, default="max", metavar="TIME", help="Up to this long after the first frame.")
@click.option("--source", "sources", multiple=True, metavar="ID", help="Play only this source. Repeatable.")
@click.option("--loop", is_flag=True, help="Begin again at the end, until Ctrl-C.")
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Play this many times.")
@click.option(
    "--stream",
    "stream_rate",
    type=click.FloatRange(0.01, 1000),
    metavar="RATE",
    help="Scan files are a camera's frames, this many a second: track their faces.",
)
@click.option("--compare", is_flag=True, help="List what differs from the recorded results; exit with 1 if any does.")
@click.option("--scores", is_flag=True, help="Compare, and show each face's recorded and new scores side by side.")
@click.option("--save", type=options.FILE, metavar="FILE.mcap", help="Record the frames with their new results.")
@click.option("--publish", is_flag=True, help="Send to the running station, marked as a replay.")
@click.option("--detector", "detection", type=MethodName(DETECTION), help="Finds faces.  [default: the station's]")
@click.option("--method", "verification", type=MethodName(VERIFICATION), help="Names them.  [default: the station's]")
@click.option(
    "--false-accept-rate", type=click.FloatRange(0, 0.1, min_open=True), metavar="RATE", help="[default: the station's]"
)
@click.option("--jobs", "-j", type=click.IntRange(1, 256), metavar="N", help="Cores to use.  [default: all]")
@options.reading_options
@station.config_option
@station.state_option
@options.gallery_option
@options.json_option
def replay(
    paths: tuple[Path, ...],
    speed: float | None,
    longest_pause: float,
    start: float,
    end: float,
    sources: tuple[str, ...],
    loop: bool,
    repeat: int,
    stream_rate: float | None,
    compare: bool,
    scores: bool,
    save: Path | None,
    publish: bool,
    jobs: int | None,
    reading: ReadOptions,
    config: Path | None,
    state: Path | None,
    gallery: Path | None,
    as_json: bool,
    **recognition: Any,
) -> None:
    """Run recordings, scan files or folders of either again.

    A recording is nasion's own .mcap, a ROS bag (.mcap, .db3 or .bag), or a RealSense .db3 or .bag.

    They go through a throwaway station with your station's gallery and methods, which leaves your journal alone.
    """
    recognition = {name: value for name, value in recognition.items() if value is not None}
    compare = compare or scores
    if publish and (recognition or gallery or jobs):
        raise click.UsageError("with --publish the running station's own methods, gallery and workers are used")
    if save and save.suffix.lower() != SUFFIX:
        raise click.UsageError(f"--save takes a file that ends in {SUFFIX}")
    settings = load_settings(config, state, gallery)
    settings = replace(settings, recognition=replace(settings.recognition, **recognition))
    reading = dataclasses.replace(reading, pictures=reading.pictures and settings.pictures)
    playlist = Playlist(paths, Selection(start, end, sources), reading, stream_rate)
    if compare and (playlist.has_scan_files or playlist.has_foreign_recordings):
        what = "scan files" if playlist.has_scan_files else "recordings of ROS and RealSense"
        raise NasionError(f"{what} hold no results to compare with: first replay them with --save FILE.mcap")
    items = playlist.items(None if loop else repeat)
    pace = Pace(speed or (1.0 if publish else math.inf), longest_pause)
    if playlist.notes:
        print_lines(playlist.notes, err=True)
    report = ReplayPrinter(as_json, compare, scores)
    interrupted = False
    interrupt_on_signals()
    try:
        with ExitStack() as stack:
            workers = min(jobs or len(os.sched_getaffinity(0)), max(playlist.frames, 1))
            address = stack.enter_context(_running(settings) if publish else _throwaway(settings, workers))
            writer = stack.enter_context(RecordingWriter(save, on_file=partial(_note, settings))) if save else None
            player = stack.enter_context(Player(address, items, pace, shared=publish))
            for item, result in with_progress(player, 0 if loop else playlist.frames * repeat, "Frames", prints=True):
                if writer:
                    writer.add(frame_message(item), result, item.at)
                report.show(item, result)
    except KeyboardInterrupt:
        interrupted = not loop
    print_lines([*playlist.faults, report.summary()], err=True)
    refused = playlist.faults or (report.rejected and (playlist.has_scan_files or playlist.has_foreign_recordings))
    raise click.exceptions.Exit(INTERRUPTED if interrupted else REFUSED if refused else int(report.changed > 0))


@contextmanager
def _running(settings: Settings) -> Iterator[Address]:
    running_station(address := Address(settings.state)).close()
    yield address


@contextmanager
def _throwaway(like: Settings, workers: int) -> Iterator[Address]:
    """Start a station for this replay. It reads the gallery in place, since forgetting could not reach a copy."""
    gallery: Path | None = gallery_folder(like.state, like.gallery)
    if like.gallery or os.access(like.folder.gallery / FILE_NAME, os.F_OK):
        existing_gallery(like.state, like.gallery).close()
    else:
        print_lines([f"Nobody is enrolled in {like.state}, so no face will get a name."], err=True)
        gallery = None
    with throwaway_state("replay") as state:
        journal = JournalSettings(keep_events=100_000, keep_pictures_minutes=0, keep_free_mb=0)
        own = Settings(
            state=state,
            gallery=gallery and gallery.absolute(),
            pictures=like.pictures,
            recognition=like.recognition,
            journal=journal,
        )
        with quietly_launched(replace(own, workers=replace(like.workers, count=workers))) as address:
            yield address


def _note(settings: Settings, file: Path) -> None:
    """Have `people forget` list a saved replay, since it holds faces and names."""
    if settings.folder.path.exists():
        note_copy(settings.folder, "recording", file)
