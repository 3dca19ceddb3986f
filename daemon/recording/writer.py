"""Writing recordings. A chunk holds whole pairs of a frame and its result, and can be read without any other."""

import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import msgspec
from mcap.writer import Writer

from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.wire import Buffer
from nasion.daemon.recording import FORMAT_NAME, FORMAT_VERSION, SUFFIX
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_folder

FLUSH_AFTER_S = 0.5
CHUNK_BYTES = 4 << 20
ROTATE_BYTES = 1 << 30
# Above the station's own reserve, so that a recording never stops the intake of scans.
KEEP_FREE_BYTES = 500 << 20


class RecordingWriter:
    """`target` is a file ending in .mcap or else a folder. Nothing is ever overwritten.

    A new file is begun past `rotate_bytes`, and told to `on_file`. With `keep`, only that many of these files stay.
    """

    def __init__(
        self,
        target: Path,
        rotate_bytes: int = ROTATE_BYTES,
        keep: int | None = None,
        on_file: Callable[[Path], None] = lambda path: None,
    ) -> None:
        self._paths, self._rotate_bytes, self._keep, self._on_file = _paths(target), rotate_bytes, keep, on_file
        self.files: list[Path] = []
        self.frames = 0
        self._logged_ns = self._held_bytes = 0
        self._sync_at = 0.0
        self._begin()

    def add(self, frame: Buffer, result: Result, at: float | None = None) -> None:
        """`frame` is the frame's message. It is timed `at` its arrival in the station unless told otherwise."""
        if self._file.tell() >= self._rotate_bytes and self._channels:
            self.close()
            self._begin()
        # Results come in the order that they were finished, and MCAP's readers sort by time.
        self._logged_ns = max(self._logged_ns + 1, int((result.received_at if at is None else at) * 1e9))
        messages: tuple[Any, bytes] = frame, msgspec.json.encode(result)
        for channel, data in zip(self._channels_of(result.source_id), messages, strict=True):
            self._mcap.add_message(channel, self._logged_ns, data, int(result.captured_at * 1e9), result.seq % 2**32)
        self.frames, self._held_bytes = self.frames + 1, self._held_bytes + len(frame)
        self._sync_at = self._sync_at or time.monotonic() + FLUSH_AFTER_S
        if self._held_bytes >= CHUNK_BYTES:
            self._write_chunk()
        self.sync_if_due()

    def sync_if_due(self) -> None:
        """Call a few times a second, so that a crash or a power cut costs less than a second."""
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
            # Chunks are ended here and not by size, which could part a frame from its result.
            self._mcap = Writer(self._file, chunk_size=2**62)
            self._mcap.start(library=f"nasion {version('nasion')}")
            self._mcap.add_metadata(FORMAT_NAME, {"format_version": str(FORMAT_VERSION)})
            self._mcap.flush()
        self._channels: dict[str, tuple[int, int]] = {}
        self._schema, self._held_bytes, self._sync_at = 0, 0, 0.0
        self.files.append(path)
        self._on_file(path)
        while self._keep and len(self.files) > self._keep:
            with file_errors(oldest := self.files.pop(0)):
                oldest.unlink(missing_ok=True)

    def _channels_of(self, source_id: str) -> tuple[int, int]:
        if source_id not in self._channels:
            self._schema = self._schema or self._mcap.register_schema("nasion.Result", "jsonschema", _result_schema())
            self._channels[source_id] = (
                self._mcap.register_channel(f"/{source_id}/frames", FORMAT_NAME, 0),
                self._mcap.register_channel(f"/{source_id}/results", "json", self._schema),
            )
        return self._channels[source_id]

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


@cache
def _result_schema() -> bytes:
    schema = msgspec.json.schema(Result)
    return msgspec.json.encode({**schema["$defs"].pop("Result"), "$defs": schema["$defs"]})
