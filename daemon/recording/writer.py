"""Writing recordings. A chunk holds all messages of each of its frames, and can be read without any other."""

import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Self

from mcap.writer import Writer

from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.wire import Buffer
from nasion.daemon.recording import FORMAT_NAME, FORMAT_VERSION, SUFFIX
from nasion.daemon.recording.topics import messages_of, schema_of
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_folder

FLUSH_AFTER_S = 0.5
CHUNK_BYTES = 4 << 20
ROTATE_BYTES = 1 << 30
# This is above the station's own reserve, so that a recording never stops the intake of scans.
KEEP_FREE_BYTES = 500 << 20


class RecordingWriter:
    """Writes frames to `target`, which is a file ending in .mcap or else a folder. Nothing is ever overwritten.

    A new file is begun past `rotate_bytes`, and passed to `on_file`. With `keep`, only the newest that many stay.
    """

    def __init__(
        self,
        target: Path,
        rotate_bytes: int = ROTATE_BYTES,
        keep: int | None = None,
        on_file: Callable[[Path], None] = lambda path: None,
    ) -> None:
        self._paths = _paths(target)
        self._rotate_bytes = rotate_bytes
        self._keep = keep
        self._on_file = on_file
        self.files: list[Path] = []
        self.frames = 0
        self._logged_ns = 0
        self._sync_at = 0.0
        self._begin()

    def add(self, frame: Buffer, result: Result, at: float | None = None) -> None:
        """Record a frame's message with its result. `at` is its time in the file, by default when it was received."""
        if self._file.tell() >= self._rotate_bytes and self._channels:
            self.close()
            self._begin()
        # MCAP's readers sort by time, so times only rise. A frame's messages are also known by sharing one time.
        self._logged_ns = max(self._logged_ns + 1, int((result.received_at if at is None else at) * 1e9))
        captured_ns = min(int(result.captured_at * 1e9), 2**64 - 1)
        for message in messages_of(frame, result):
            channel = self._channel(f"/{result.source_id}/{message.name}", message.schema)
            self._mcap.add_message(channel, self._logged_ns, message.data, captured_ns, result.seq % 2**32)
            self._held_bytes += len(message.data)
        self.frames += 1
        self._sync_at = self._sync_at or time.monotonic() + FLUSH_AFTER_S
        if self._held_bytes >= CHUNK_BYTES:
            self._write_chunk()
        self.sync_if_due()

    def sync_if_due(self) -> None:
        """Write the waiting frames to disk if they have waited `FLUSH_AFTER_S`. Call this a few times a second."""
        if self._sync_at and time.monotonic() >= self._sync_at:
            self._write_chunk()
            with file_errors(self.files[-1]):
                os.fdatasync(self._file)
            self._sync_at = 0.0
            _check_space(self.files[-1])

    def close(self) -> None:
        if not self._file.closed:
            with file_errors(self.files[-1]), self._file:
                self._mcap.finish()
                self._file.flush()
                os.fdatasync(self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with suppress(*([NasionError] if failure else [])):
            self.close()

    def _begin(self) -> None:
        path = next(self._paths)
        with file_errors(path):
            make_private_folder(path.parent)
            _check_space(path)
            self._file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
            # This class ends each chunk itself. The library's size limit could separate a frame from its result.
            self._mcap = Writer(self._file, chunk_size=2**62)
            self._mcap.start(library=f"nasion {version('nasion')}")
            self._mcap.add_metadata(FORMAT_NAME, {"format_version": str(FORMAT_VERSION)})
            self._mcap.flush()
        self._channels: dict[str, int] = {}
        self._schemas: dict[str, int] = {}
        self._held_bytes = 0
        self._sync_at = 0.0
        self.files.append(path)
        self._on_file(path)
        while self._keep and len(self.files) > self._keep:
            with file_errors(oldest := self.files.pop(0)):
                oldest.unlink(missing_ok=True)

    def _channel(self, topic: str, schema: str) -> int:
        if topic not in self._channels:
            schema_encoding, text, message_encoding = schema_of(schema)
            if schema not in self._schemas:
                self._schemas[schema] = self._mcap.register_schema(schema, schema_encoding, text)
            self._channels[topic] = self._mcap.register_channel(topic, message_encoding, self._schemas[schema])
        return self._channels[topic]

    def _write_chunk(self) -> None:
        with file_errors(self.files[-1]):
            self._mcap.flush()
        self._held_bytes = 0


def _paths(target: Path) -> Iterator[Path]:
    if target.suffix.lower() != SUFFIX:
        names = (time.strftime(f"%Y%m%dT%H%M%SZ-{part:04}{SUFFIX}", time.gmtime()) for part in itertools.count(1))
        later = (target / name for name in names)
    else:
        yield target
        later = (target.with_stem(f"{target.stem}-{part:04}") for part in itertools.count(2))
    yield from (path for path in later if not os.path.lexists(path))


def _check_space(file: Path) -> None:
    with file_errors(file):
        if shutil.disk_usage(file.parent).free < KEEP_FREE_BYTES:
            raise NasionError(f"{file}: recording has stopped, since less than {KEEP_FREE_BYTES >> 20} MB is free")
