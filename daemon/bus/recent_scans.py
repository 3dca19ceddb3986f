"""Recent scans, kept for a short time so that they can be looked at and enrolled from."""

import dataclasses
import itertools
import time
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from nasion.daemon.bus.queues import Task
from nasion.daemon.protocol.content import DepthLayout, PackedImage, pack_depth, unpack_depth
from nasion.daemon.protocol.events import Left, Result
from nasion.daemon.protocol.wire import Buffer, MalformedError, Message, decode, encode
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.errors import NasionError
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import FaceReport
from nasion.pipeline.scan import mirror

LARGEST_BYTES = 512 << 20
STREAM_FRAMES = 12
# Of a stream's ordinary frames that show a face, one goes to disk this often.
STREAM_SAMPLE_S = 5.0
_VISITS_REMEMBERED = 10_000


class StoredScan(Message):
    """A kept scan as its file holds it. The buffers are each face's encoded surface, and then the image's."""

    # The file's name or the camera, which a sample that is enrolled from it shows.
    origin: str
    # Each has its track, and no identity.
    faces: list[FaceReport]
    image: DepthLayout | None
    # The image is still the mirror image that its source sent.
    mirrored: bool


_stored_scans = msgspec.json.Decoder(StoredScan)


class EnrollableFace(NamedTuple):
    """A face, with the number of the result that it is from and that scan's `origin`."""

    face: DescribedFace
    seq: int
    origin: str


@dataclasses.dataclass(frozen=True)
class _HeldScan:
    task: Task
    result: Result


class RecentScans:
    """Keeps files' scans and a stream's notable frames in `folder`, for `keep_s` seconds.

    The depths of a stream's last few frames stay in memory, as does the best frame of each visit until it ends.
    `best_seqs` gives, for a source, the best result of each open track by the track's number.
    """

    def __init__(
        self, folder: Path, keep_s: float, journal: Journal, best_seqs: Callable[[str], dict[int, int]]
    ) -> None:
        self._folder = folder
        self._keep_s = keep_s
        self._journal = journal
        self._best_seqs = best_seqs
        self._last_frames: defaultdict[str, deque[_HeldScan]] = defaultdict(lambda: deque(maxlen=STREAM_FRAMES))
        self._sampled_at: dict[str, float] = {}
        # By source and track: the best frame of an open visit, and the number of the best result of an ended one.
        self._best_frames: dict[tuple[str, int], _HeldScan] = {}
        self._ended_visits: OrderedDict[tuple[str, int], int] = OrderedDict()
        self._unwritten: dict[int, _HeldScan] = {}
        # The time and size of each file, oldest first.
        self._files: OrderedDict[Path, tuple[float, int]] = OrderedDict()
        self._bytes = 0
        for path in sorted(folder.glob("*"), key=lambda path: path.stat().st_mtime):
            self._count(path, path.stat().st_mtime, path.stat().st_size)

    def add(self, task: Task, result: Result, notable: bool) -> None:
        if not self._keep_s or result.error is not None:
            return
        held = _HeldScan(task, result)
        source_id = result.source_id
        if task.is_stream:
            self._last_frames[source_id].append(_HeldScan(_depth_only(task), result))
            for track, seq in self._best_seqs(source_id).items():
                if seq == result.seq:
                    self._best_frames[source_id, track] = held
            is_due = result.faces and task.arrived - self._sampled_at.get(source_id, 0) > STREAM_SAMPLE_S
            if not (notable or is_due):
                return
            self._sampled_at[source_id] = task.arrived
        self._unwritten[result.seq] = held

    def end_visit(self, left: Left) -> None:
        """Move a visit's best frame to disk."""
        key = left.source_id, left.track
        if left.visit and left.visit.best_seq:
            self.keep(left.visit.best_seq)
            self._ended_visits[key] = left.visit.best_seq
            if len(self._ended_visits) > _VISITS_REMEMBERED:
                self._ended_visits.popitem(last=False)
        self._best_frames.pop(key, None)

    def keep(self, seq: int) -> None:
        """Keep a stream's frame for as long as a file's scan."""
        if held := self._in_memory(seq):
            self._unwritten[seq] = held

    def write_finished(self) -> None:
        """Write the scans that are due, once their results have gone out and their previews have come."""
        for seq in [seq for seq, held in self._unwritten.items() if not held.task.preview_due]:
            data = encode(*_stored(self._unwritten.pop(seq)))
            path = self._folder / str(seq)
            # A kept scan is a convenience, and its loss must not stop results.
            with suppress(OSError):
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self._count(path, time.time(), len(data))
                path.write_bytes(data)

    def is_being_drawn(self, seq: int) -> bool:
        return bool((held := self._in_memory(seq)) and held.task.preview_due)

    def image(self, seq: int) -> PackedImage:
        """A result's depth image and picture, or those of a visit's best result."""
        found = self._find(seq)
        if not found and isinstance(left := self._journal.event(seq), Left) and left.visit and left.visit.best_seq:
            found = self._find(left.visit.best_seq)
        if not found:
            raise self._not_kept()
        scan, buffers = found
        if scan.image is None:
            raise NasionError("this scan could not be drawn")
        image = PackedImage(scan.image, buffers[len(scan.faces) :])
        if scan.mirrored and isinstance(turned_back := mirror(unpack_depth(*image)), RangeImage):
            return pack_depth(turned_back)
        return image

    def faces(self, seq: int) -> list[EnrollableFace]:
        """The faces of a result or a visit, to enrol from. A stream's face is taken from its visit's best frame."""
        event = self._journal.event(seq) if seq > 0 else None
        faces = self._faces_of(seq)
        if isinstance(event, Left):
            best = [self._tracked_face(event.visit.best_seq if event.visit else None, event.track)]
        elif isinstance(event, Result) and event.stream:
            best = [self._tracked_face(self._best_seq(event.source_id, f.track), f.track) for f in event.faces]
        else:
            best = [None]
        if None not in best:
            return [face for face in best if face]
        if faces is None:
            raise self._not_kept()
        return faces

    def expire(self) -> None:
        too_old = time.time() - self._keep_s
        while self._files and (self._bytes > LARGEST_BYTES or next(iter(self._files.values()))[0] <= too_old):
            path, (_, size) = self._files.popitem(last=False)
            self._bytes -= size
            path.unlink(missing_ok=True)
        for source_id in [key for key, held in self._last_frames.items() if held[0].task.received_at <= too_old]:
            del self._last_frames[source_id]

    def clear_memory(self) -> None:
        self._last_frames.clear()
        self._best_frames.clear()
        self._unwritten.clear()

    def _best_seq(self, source_id: str, track: int | None) -> int | None:
        if track is None:
            return None
        held = self._best_frames.get((source_id, track))
        return held.result.seq if held else self._ended_visits.get((source_id, track))

    def _faces_of(self, seq: int | None) -> list[EnrollableFace] | None:
        if seq is None or not (found := self._find(seq)):
            return None
        scan, buffers = found
        faces = [
            DescribedFace(report, {}, bytes(surface)) for report, surface in zip(scan.faces, buffers, strict=False)
        ]
        return [EnrollableFace(face, seq, scan.origin) for face in faces]

    def _tracked_face(self, seq: int | None, track: int | None) -> EnrollableFace | None:
        return next((face for face in self._faces_of(seq) or [] if face.face.report.track == track), None)

    def _count(self, path: Path, at: float, size: int) -> None:
        if path not in self._files:
            self._files[path] = at, size
            self._bytes += size

    def _in_memory(self, seq: int) -> _HeldScan | None:
        of_streams = itertools.chain(self._best_frames.values(), *self._last_frames.values())
        return self._unwritten.get(seq) or next((held for held in of_streams if held.result.seq == seq), None)

    def _find(self, seq: int) -> tuple[StoredScan, Sequence[Buffer]] | None:
        if held := self._in_memory(seq):
            return _stored(held)
        with suppress(OSError, MalformedError):
            return decode(_stored_scans, (self._folder / str(seq)).read_bytes())
        return None

    def _not_kept(self) -> NasionError:
        return NasionError(
            f"that scan is not kept: a file's scan and a visit's best frame are kept for {self._keep_s / 60:g} minutes"
        )


def _depth_only(task: Task) -> Task:
    """A frame without its whole picture, which is most of its size. Its faces keep their crops."""
    layout = task.frame.layout
    if not (isinstance(layout, DepthLayout) and layout.picture):
        return task
    frame = replace(task.frame, layout=replace(layout, picture=None))
    return dataclasses.replace(task, frame=frame, data=b"", buffers=[bytes(task.buffers[0])])


def _stored(held: _HeldScan) -> tuple[StoredScan, list[Buffer]]:
    task = held.task
    result = held.result
    layout = task.frame.layout
    image = PackedImage(layout, task.buffers) if isinstance(layout, DepthLayout) else task.preview
    scan = StoredScan(
        origin=camera_origin(result.source_id)
        if task.is_stream
        else result.source.rpartition("/")[2] or result.source_id,
        faces=[replace(face, identity=None) for face in result.faces],
        image=image.layout if image else None,
        mirrored=task.frame.mirrored and isinstance(layout, DepthLayout),
    )
    return scan, [*(face.encoded_surface for face in task.faces), *(image.buffers if image else ())]


def camera_origin(source_id: str) -> str:
    """What a sample that a camera took shows in place of a file's name."""
    return f"camera {source_id}"
