"""What a replay plays: the frames of recordings and the scans of folders, one after another on one time line."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nasion.daemon.batch.inputs import ReadOptions, scan_files
from nasion.daemon.protocol.content import DepthLayout, pack, unpack
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.wire import as_text, encode
from nasion.daemon.recording import SUFFIX
from nasion.daemon.recording.reader import Recorded, Recording, Stretch, open_recording
from nasion.drivers.capture import Capture, Content, RawDepth
from nasion.drivers.scan_files import load_scan_file
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import natural_key

FILES_SOURCE_ID = "files"


@dataclass(frozen=True)
class Cue:
    """A frame that first came `at` this time, and is due `position_s` into the replay. It may have had a result."""

    at: float
    position_s: float
    source_id: str
    capture: Capture
    recorded: Result | None = None


@dataclass(frozen=True)
class Selection:
    """Seconds from the first frame, and the sources to play; all if none is named."""

    start_s: float = 0.0
    end_s: float = math.inf
    sources: Collection[str] = ()


@dataclass(frozen=True)
class _Piece:
    start_s: float
    end_s: float
    frames: float
    load: Callable[[], list[Cue]]


class Playlist:
    """Scan files are timed by when they were written or, given `stream_rate`, are that many frames a second.

    `notes` are remarks for the user, and `faults` the parts that could not be played.
    """

    def __init__(
        self, paths: Sequence[Path], selection: Selection, reading: ReadOptions, stream_rate: float | None = None
    ) -> None:
        self.notes: list[str] = []
        self.faults: list[str] = []
        self.has_scan_files = False
        self._selection, self._reading, self._stream_rate = selection, reading, stream_rate
        self._pieces: list[_Piece] = []
        self._last_at: float | None = None
        self._stream_began: float | None = None
        self._stream_frames = 0
        for path in paths:
            for entry in self._entries(path):
                self._add_recording(entry) if isinstance(entry, Recording) else self._add_file(entry)
        self.length_s = self._pieces[-1].end_s if self._pieces else 0.0
        self._pieces = [p for p in self._pieces if p.end_s >= selection.start_s and p.start_s <= selection.end_s]

    @property
    def frames(self) -> int:
        """At most this many are played."""
        return math.ceil(sum(piece.frames for piece in self._pieces))

    def cues(self, rounds: int | None = 1) -> Iterator[Cue]:
        """Played that many times, or with None for ever. Refuses at once if there is nothing to play."""
        first_round = self._round()
        if (first := next(first_round, None)) is None:
            chosen = f" of {', '.join(self._selection.sources)}" if self._selection.sources else ""
            nothing = f"there is no frame{chosen} to play in that range; the whole lasts {self.length_s:.1f} s"
            raise NasionError("; ".join(self.faults) or nothing)
        return itertools.chain([first], first_round, self._later_rounds(rounds))

    def _later_rounds(self, rounds: int | None) -> Iterator[Cue]:
        for _ in itertools.count(1) if rounds is None else range(1, rounds):
            cue = None
            for cue in self._round():
                yield cue
            if cue is None:
                return

    def _round(self) -> Iterator[Cue]:
        chosen = self._selection
        for piece in self._pieces:
            try:
                cues = piece.load()
            except NasionError as error:
                self.faults += [] if str(error) in self.faults else [str(error)]
                continue
            for cue in cues:
                in_range = chosen.start_s <= cue.position_s <= chosen.end_s
                if in_range and (not chosen.sources or cue.source_id in chosen.sources):
                    yield cue

    def _entries(self, path: Path) -> list[Recording | Path]:
        """A folder's recordings go by time, and its scans by name, with numbers in their own order."""
        if not path.is_dir():
            return [open_recording(path) if path.suffix.lower() == SUFFIX else path]
        scans, recordings = sorted(scan_files(path), key=natural_key), []
        files = sorted(path.rglob("[!.]*.[mM][cC][aA][pP]"))
        if not scans and not files:
            raise NasionError(f"{path} holds neither recordings nor scan files")
        for file in files:
            try:
                recordings.append(open_recording(file))
            except NasionError as error:
                self.faults.append(str(error))
        recordings.sort(key=lambda recording: recording.stretches[0].first_at if recording.stretches else 0)
        return [*recordings, *map(Path, scans)]

    def _add_recording(self, recording: Recording) -> None:
        if recording.damage:
            self.faults.append(recording.damage)
        elif not recording.finished:
            self.notes.append(f"{recording.path} was not closed, so it ends with the last part that was written whole")
        for stretch in recording.stretches:
            start_s = self._place(stretch.first_at, stretch.last_at)
            end_s = start_s + max(stretch.last_at - stretch.first_at, 0)
            self._pieces.append(_Piece(start_s, end_s, stretch.frames, partial(_recorded_cues, stretch, start_s)))

    def _add_file(self, path: Path) -> None:
        try:
            at = max(path.stat().st_mtime, 0)
        except OSError as error:
            self.faults.append(f"{path}: {error.strerror}")
            return
        if self._stream_rate:
            self._stream_began = at if self._stream_began is None else self._stream_began
            at = self._stream_began + self._stream_frames / self._stream_rate
            self._stream_frames += 1
        self.has_scan_files, position_s = True, self._place(at, at)
        self._pieces.append(_Piece(position_s, position_s, 1, partial(self._file_cues, path, at, position_s)))

    def _place(self, first_at: float, last_at: float) -> float:
        """Where the next piece starts. Time that runs backwards stands still."""
        position_s = self._pieces[-1].end_s + max(first_at - self._last_at, 0) if self._last_at is not None else 0.0
        self._last_at = last_at
        return position_s

    def _file_cues(self, path: Path, at: float, position_s: float) -> list[Cue]:
        content = load_scan_file(path, self._reading.units, self._reading.view, self._reading.intrinsics)
        capture = Capture(content, str(path), captured_at=at, origin="replay", tracked=bool(self._stream_rate))
        return [Cue(at, position_s, FILES_SOURCE_ID, capture)]


def frame_message(cue: Cue) -> bytes:
    """The cue as a recording holds it."""
    sent, (layout, buffers) = cue.capture, pack(cue.capture.content)
    name = as_text(sent.name)
    return encode(Frame(cue.source_id, sent.frame_id, sent.captured_at, layout, name, tracked=sent.tracked), buffers)


def _recorded_cues(stretch: Stretch, start_s: float) -> list[Cue]:
    cues = []
    for recorded in stretch.load():
        frame = recorded.frame
        capture = Capture(_content(recorded), frame.name, frame.frame_id, frame.captured_at, "replay", frame.tracked)
        cues.append(
            Cue(recorded.at, start_s + recorded.at - stretch.first_at, frame.source_id, capture, recorded.result)
        )
    return cues


def _content(recorded: Recorded) -> Content:
    """A camera's own picture is sent on as it is, which is half the bytes."""
    layout = recorded.frame.layout
    if isinstance(layout, DepthLayout) and layout.dtype == "uint16" and layout.transform is None:
        depth = np.frombuffer(recorded.buffers[0], "<u2").reshape(layout.rows, layout.columns)
        return RawDepth(depth, layout.mm_per_unit, Camera(layout.fx, layout.fy, layout.cx, layout.cy))
    return unpack(layout, recorded.buffers)
