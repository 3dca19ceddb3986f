"""Recent scans, kept for a short time so that they can be looked at and enrolled from."""

import time
from collections import OrderedDict, defaultdict, deque
from contextlib import suppress
from pathlib import Path

import msgspec

from nasion.daemon.bus.queues import Task
from nasion.daemon.protocol.content import DepthLayout, PackedImage, unpack_depth
from nasion.daemon.protocol.wire import Buffer, MalformedError, Message, decode, encode
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Quality
from nasion.pipeline.gallery.enrolment import Sighting

LARGEST_BYTES = 512 << 20
STREAM_FRAMES = 12
STREAM_SAMPLE_S = 5.0


class KeptScan(Message):
    """The buffers are each face's surface, then the picture if there is one."""

    qualities: list[Quality]
    surfaces: list[DepthLayout]
    picture: DepthLayout | None


_kept = msgspec.json.Decoder(KeptScan)


class RecentScans:
    """A stream's last few frames stay in memory. Files' scans, and a stream's notable frames, go to `folder`."""

    def __init__(self, folder: Path, keep_s: float) -> None:
        self._folder, self._keep_s = folder, keep_s
        self._streams: defaultdict[str, deque[Task]] = defaultdict(lambda: deque(maxlen=STREAM_FRAMES))
        self._sampled: dict[str, float] = {}
        self._unfinished: dict[int, Task] = {}
        self._files: OrderedDict[Path, tuple[float, int]] = OrderedDict()
        self._bytes = 0
        for path in sorted(folder.glob("*"), key=lambda path: path.stat().st_mtime):
            self._count(path, path.stat().st_mtime, path.stat().st_size)

    def add(self, task: Task, notable: bool) -> None:
        if not (self._keep_s and task.analysis) or task.analysis.error or task.crossed_forgetting:
            return
        source_id = task.frame.source_id
        if task.frame.tracked or task.frame.policy == "latest":
            self._streams[source_id].append(task)
            due = task.analysis.faces and task.arrived - self._sampled.get(source_id, 0) > STREAM_SAMPLE_S
            if not (notable or due):
                return
            self._sampled[source_id] = task.arrived
        self._unfinished[task.seq] = task

    def write_finished(self) -> None:
        """Called once results have gone out. A scan waits here while its worker still draws the picture."""
        for task in [task for task in self._unfinished.values() if not task.preview_due]:
            del self._unfinished[task.seq]
            data, path = encode(*_contents(task)), self._folder / str(task.seq)
            # A picture is a convenience, and its loss must not stop results.
            with suppress(OSError):
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self._count(path, time.time(), len(data))
                path.write_bytes(data)

    def is_being_drawn(self, seq: int) -> bool:
        return bool((task := self._in_memory(seq)) and task.preview_due)

    def picture(self, seq: int, keep: bool) -> tuple[DepthLayout, Buffer]:
        kept, buffers = self._find(seq)
        if kept.picture is None:
            raise NasionError(f"result {seq} has no picture")
        if keep and (task := self._in_memory(seq)):
            self._unfinished[seq] = task
        return kept.picture, buffers[-1]

    def sightings(self, seq: int) -> list[Sighting]:
        kept, buffers = self._find(seq)
        parts = zip(kept.surfaces, buffers, kept.qualities, strict=False)
        return [Sighting(unpack_depth(layout, [buffer]), quality) for layout, buffer, quality in parts]

    def expire(self) -> None:
        too_old = time.time() - self._keep_s
        while self._files and (self._bytes > LARGEST_BYTES or next(iter(self._files.values()))[0] <= too_old):
            path, (_, size) = self._files.popitem(last=False)
            self._bytes -= size
            path.unlink(missing_ok=True)
        for source_id in [key for key, tasks in self._streams.items() if tasks[0].received_at <= too_old]:
            del self._streams[source_id]

    def clear_memory(self) -> None:
        self._streams.clear()
        self._unfinished.clear()

    def _count(self, path: Path, at: float, size: int) -> None:
        if path not in self._files:
            self._files[path] = at, size
            self._bytes += size

    def _in_memory(self, seq: int) -> Task | None:
        streamed = (task for tasks in self._streams.values() for task in tasks if task.seq == seq)
        return self._unfinished.get(seq) or next(streamed, None)

    def _find(self, seq: int) -> tuple[KeptScan, list[memoryview]]:
        if task := self._in_memory(seq):
            return _contents(task)
        try:
            return decode(_kept, (self._folder / str(seq)).read_bytes())
        except (OSError, MalformedError):
            raise NasionError(
                f"the scan of result {seq} is not kept: files' scans are for {self._keep_s / 60:g} minutes, "
                "and of a stream only some frames"
            ) from None


def _contents(task: Task) -> tuple[KeptScan, list[memoryview]]:
    assert task.analysis is not None
    faces, layout = task.analysis.faces, task.frame.layout
    picture = (
        (PackedImage(layout, []).without_picture().layout, task.buffers[0])
        if isinstance(layout, DepthLayout)
        else task.preview
    )
    kept = KeptScan([face.quality for face in faces], task.analysis.surfaces, picture[0] if picture else None)
    return kept, task.found[len(faces) :] + ([picture[1]] if picture else [])
