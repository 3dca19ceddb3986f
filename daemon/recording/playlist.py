"""What a replay plays: the frames of recordings and the scans of folders, one after another on one time line."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nasion.daemon.batch.inputs import ReadOptions, scan_files
from nasion.daemon.protocol.content import DepthLayout, pack, unpack, unpack_picture
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.frames import Frame, strip_pictures
from nasion.daemon.protocol.wire import Buffer, as_text, encode
from nasion.daemon.recording import REPLAYED_SUFFIXES, SUFFIX
from nasion.daemon.recording.foreign import ForeignRecording, open_foreign
from nasion.daemon.recording.reader import ChunkPlace, ForeignFileError, Recorded, Recording, open_recording
from nasion.drivers.capture import Capture, Content, RawDepth
from nasion.drivers.scan_files import load_scan_file
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors, natural_key

FILES_SOURCE_ID = "files"


@dataclass(frozen=True)
class PlaylistItem:
    """A frame to play, `position_s` into the replay.

    `at` is when it first came, and `recorded` the result that it got then. `mirrored` and `pictures` are as in `Frame`.
    """

    at: float
    position_s: float
    source_id: str
    capture: Capture
    recorded: Result | None = None
    mirrored: bool = False
    pictures: bool = True

    def packed(self) -> tuple[Frame, Sequence[Buffer]]:
        """The frame as it travels to a station."""
        capture = self.capture
        layout, buffers = pack(capture.content)
        frame = Frame(self.source_id, capture.frame_id, capture.captured_at, layout, as_text(capture.name))
        frame.tracked = capture.tracked
        frame.mirrored = self.mirrored
        frame.pictures = self.pictures
        return frame, buffers if self.pictures else strip_pictures(frame, buffers)


@dataclass(frozen=True)
class Selection:
    """What to play: a range in seconds from the first frame, and the sources, which are all if none is named."""

    start_s: float = 0.0
    end_s: float = math.inf
    sources: Collection[str] = ()


@dataclass(frozen=True)
class _Piece:
    """A stretch of the time line that is loaded as one: a chunk, a scan file or another program's recording."""

    start_s: float
    end_s: float
    frames: int
    load: Callable[[], Iterable[PlaylistItem]]


class Playlist:
    """The frames in some recordings, scan files and folders.

    Scan files are timed by when they were written or, given `stream_rate`, are that many frames a second.
    `notes` are remarks for the user, and `faults` the parts that could not be played.
    """

    def __init__(
        self, paths: Sequence[Path], selection: Selection, reading: ReadOptions, stream_rate: float | None = None
    ) -> None:
        self.notes: list[str] = []
        self.faults: list[str] = []
        self.has_scan_files = False
        self.has_foreign_recordings = False
        self._selection = selection
        self._reading = reading
        self._stream_rate = stream_rate
        self._pieces: list[_Piece] = []
        self._last_at: float | None = None
        self._stream_began: float | None = None
        self._stream_frames = 0
        for entry in (entry for path in paths for entry in self._entries(path)):
            if isinstance(entry, Recording):
                self._add_recording(entry)
            elif isinstance(entry, ForeignRecording):
                self._add_foreign(entry)
            else:
                self._add_file(entry)
        self.length_s = self._pieces[-1].end_s if self._pieces else 0.0
        self._pieces = [p for p in self._pieces if p.end_s >= selection.start_s and p.start_s <= selection.end_s]

    @property
    def frames(self) -> int:
        """An upper bound on the number of frames in one round."""
        return sum(piece.frames for piece in self._pieces)

    def items(self, rounds: int | None = 1) -> Iterator[PlaylistItem]:
        """The frames, that many times over or with None for ever. Refuses at once if there is nothing to play."""
        first_round = self.one_round()
        if (first := next(first_round, None)) is None:
            chosen = f" of {', '.join(self._selection.sources)}" if self._selection.sources else ""
            nothing = f"there is no frame{chosen} to play in that range; the whole lasts {self.length_s:.1f} s"
            raise NasionError("; ".join(self.faults) or nothing)
        return itertools.chain([first], first_round, self._later_rounds(rounds))

    def _later_rounds(self, rounds: int | None) -> Iterator[PlaylistItem]:
        for _ in itertools.count(1) if rounds is None else range(1, rounds):
            item = None
            for item in self.one_round():
                yield item
            if item is None:
                return

    def one_round(self) -> Iterator[PlaylistItem]:
        """The selected frames, once. A part that cannot be read is added to `faults`."""
        chosen = self._selection
        for piece in self._pieces:
            try:
                for item in itertools.takewhile(lambda item: item.position_s <= chosen.end_s, piece.load()):
                    if item.position_s >= chosen.start_s and (not chosen.sources or item.source_id in chosen.sources):
                        yield item
            except NasionError as error:
                if str(error) not in self.faults:
                    self.faults.append(str(error))

    def _entries(self, path: Path) -> list[Recording | ForeignRecording | Path]:
        """What a path holds. A folder's recordings go by time, and then its scans by name."""
        if not path.is_dir():
            return [self._opened(path) if path.suffix.lower() in REPLAYED_SUFFIXES else path]
        scans = sorted(scan_files(path), key=natural_key)
        files = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in REPLAYED_SUFFIXES)
        if not scans and not files:
            raise NasionError(f"{path} holds neither recordings nor scan files")
        recordings = []
        for file in files:
            try:
                recordings.append(self._opened(file))
            except NasionError as error:
                self.faults.append(str(error))
        return [*sorted(recordings, key=_start_of), *map(Path, scans)]

    def _opened(self, path: Path) -> Recording | ForeignRecording:
        if path.suffix.lower() == SUFFIX:
            with suppress(ForeignFileError):
                return open_recording(path)
        return open_foreign(path, self._reading)

    def _add_recording(self, recording: Recording) -> None:
        if recording.damage:
            self.faults.append(recording.damage)
        elif not recording.finished:
            self.notes.append(f"{recording.path} was not closed, so it ends with the last part that was written whole")
        for chunk in recording.chunks:
            start_s = self._place(chunk.first_at, chunk.last_at)
            end_s = start_s + max(chunk.last_at - chunk.first_at, 0)
            self._pieces.append(_Piece(start_s, end_s, chunk.frames, partial(self._recorded_items, chunk, start_s)))

    def _add_foreign(self, recording: ForeignRecording) -> None:
        self.has_foreign_recordings = True
        self.notes += recording.notes
        # Its frames' times are not known until it is played, so it starts where the last piece ends.
        start_s = self._pieces[-1].end_s if self._pieces else 0.0
        self._last_at = math.inf
        load = partial(self._foreign_items, recording, start_s)
        self._pieces.append(_Piece(start_s, start_s + recording.duration_s, recording.frames, load))

    def _add_file(self, path: Path) -> None:
        try:
            with file_errors(path):
                at = max(path.stat().st_mtime, 0)
        except NasionError as error:
            self.faults.append(str(error))
            return
        if self._stream_rate:
            self._stream_began = at if self._stream_began is None else self._stream_began
            at = self._stream_began + self._stream_frames / self._stream_rate
            self._stream_frames += 1
        self.has_scan_files = True
        position_s = self._place(at, at)
        self._pieces.append(_Piece(position_s, position_s, 1, partial(self._file_items, path, at, position_s)))

    def _place(self, first_at: float, last_at: float) -> float:
        """Work out where a piece starts in the replay. One that is older than the last follows without a pause."""
        position_s = self._pieces[-1].end_s + max(first_at - self._last_at, 0) if self._last_at is not None else 0.0
        self._last_at = last_at
        return position_s

    def _item(self, at: float, position_s: float, source_id: str, capture: Capture) -> PlaylistItem:
        return PlaylistItem(at, position_s, source_id, capture, None, self._reading.mirrored, self._reading.pictures)

    def _file_items(self, path: Path, at: float, position_s: float) -> list[PlaylistItem]:
        reading = self._reading
        content = load_scan_file(path, reading.units, reading.view, reading.intrinsics, reading.pictures)
        capture = Capture(content, str(path), captured_at=at, origin="replay", tracked=bool(self._stream_rate))
        return [self._item(at, position_s, FILES_SOURCE_ID, capture)]

    def _foreign_items(self, recording: ForeignRecording, start_s: float) -> Iterator[PlaylistItem]:
        first_at = None
        for source_id, capture in recording.captures():
            at = capture.captured_at
            first_at = at if first_at is None else first_at
            yield self._item(at, start_s + min(max(at - first_at, 0), recording.duration_s), source_id, capture)

    def _recorded_items(self, chunk: ChunkPlace, start_s: float) -> Iterator[PlaylistItem]:
        for recorded in chunk.load():
            frame = recorded.frame
            yield PlaylistItem(
                recorded.at,
                start_s + recorded.at - chunk.first_at,
                frame.source_id,
                Capture(_content(recorded), frame.name, frame.frame_id, frame.captured_at, "replay", frame.tracked),
                recorded.result,
                frame.mirrored or self._reading.mirrored,
                frame.pictures and self._reading.pictures,
            )


def frame_message(item: PlaylistItem) -> bytes:
    """The message from which an item is recorded."""
    return encode(*item.packed())


def _start_of(recording: Recording | ForeignRecording) -> float:
    if isinstance(recording, ForeignRecording):
        return recording.written_at - recording.duration_s
    return recording.chunks[0].first_at if recording.chunks else 0.0


def _content(recorded: Recorded) -> Content:
    """A recorded frame's scan. A camera's 16-bit depth is sent on as it is, which is half the bytes."""
    layout, buffers = recorded.frame.layout, recorded.buffers
    if isinstance(layout, DepthLayout) and layout.dtype == "uint16" and layout.transform is None:
        depth = np.frombuffer(buffers[0], "<u2").reshape(layout.rows, layout.columns)
        picture = unpack_picture(layout.picture, buffers[1]) if layout.picture else None
        return RawDepth(depth, layout.mm_per_unit, Camera(layout.fx, layout.fy, layout.cx, layout.cy), picture)
    return unpack(layout, buffers)
