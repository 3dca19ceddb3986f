"""Reading nasion's recordings. Unlike MCAP's own readers, this also reads a file that a crash left unfinished."""

import itertools
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import msgspec
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Chunk, Message, Metadata
from mcap.stream_reader import breakup_chunk
from mcap.writer import MCAP0_MAGIC
from rosbags.serde import SerdeError

from nasion.daemon.protocol.content import check
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.frames import FRAME_DECODER, Frame, scan_of
from nasion.daemon.protocol.wire import LARGEST_MESSAGE_BYTES, MalformedError, decode
from nasion.daemon.recording import FORMAT_NAME, FORMAT_VERSION
from nasion.daemon.recording.topics import frame_message_in
from nasion.pipeline.errors import NasionError
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.files import file_errors

# A frame may be the largest message, and is stored with a depth image and a picture to draw.
LARGEST_CHUNK_BYTES = LARGEST_MESSAGE_BYTES + (512 << 20)
_RECORD = struct.Struct("<BQ")
_INDEX_HEAD_BYTES = 6
_INDEX_ENTRY = struct.Struct("<QQ")
_results = msgspec.json.Decoder(Result)
_DAMAGE = (
    McapError,
    ValueError,
    IndexError,
    OverflowError,
    struct.error,
    zstandard.ZstdError,
    SerdeError,
    MalformedError,
    msgspec.DecodeError,
)


class ForeignFileError(NasionError):
    """An MCAP file that `nasion record` did not write."""


@dataclass(frozen=True)
class Recorded:
    """A frame with the result that it had. `at` is when the station received it."""

    at: float
    frame: Frame
    buffers: list[memoryview]
    result: Result

    def scan(self) -> Scan:
        """The frame as a scan that `Detector.detect` takes. Raises `ScanError` for a file that cannot be read."""
        return scan_of(self.frame, self.buffers)


@dataclass
class ChunkPlace:
    """Where one chunk lies in a recording, and the times of its first and last frames."""

    path: Path
    version: int
    offset: int
    first_at: float
    last_at: float
    frames: int = 0

    def load(self) -> list[Recorded]:
        try:
            with file_errors(self.path), self.path.open("rb") as file:
                return _frames_in(_read_chunk(file, self.offset), self.version)
        except _DAMAGE as error:
            raise NasionError(f"{self.path}: the part at byte {self.offset:,} is damaged") from error


@dataclass
class Recording:
    """An opened recording. Iterate over it for its frames.

    One that is not `finished` was cut off, or is still being written. `damage` says why a part cannot be found.
    """

    path: Path
    chunks: list[ChunkPlace] = field(default_factory=list)
    finished: bool = False
    damage: str | None = None

    def __iter__(self) -> Iterator[Recorded]:
        return (recorded for chunk in self.chunks for recorded in chunk.load())


def open_recording(path: Path | str) -> Recording:
    """Open a file that `nasion record` wrote. This finds its chunks, and unpacks none."""
    recording = Recording(Path(path))
    with file_errors(path):
        if recording.path.exists() and not recording.path.is_file():
            raise NasionError(f"{path}: it is not an ordinary file")
        try:
            with recording.path.open("rb") as file:
                _find_chunks(file, recording)
        except _DAMAGE as error:
            raise NasionError(f"{path}: the start of the recording is damaged") from error
    return recording


def _find_chunks(file: BinaryIO, recording: Recording) -> None:
    path, chunks = recording.path, recording.chunks
    size = os.fstat(file.fileno()).st_size
    if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
        raise NasionError(f"{path}: {'it is not an MCAP recording' if size else 'the file is empty'}")
    version = None
    reached = 0
    previous = 0
    times: set[int] = set()
    for opcode, offset, length in _records(file, size):
        if opcode == Opcode.MESSAGE_INDEX and previous not in (Opcode.CHUNK, Opcode.MESSAGE_INDEX):
            recording.damage = f"{path}: the part before byte {reached:,} is damaged"
        reached = offset + length
        previous = opcode
        if opcode == Opcode.METADATA and version is None and length < 4096:
            version = _version_in(Metadata.read(ReadDataStream(file)), path)
        elif opcode in (Opcode.CHUNK, Opcode.MESSAGE) and version is None:
            break
        elif opcode == Opcode.CHUNK and version is not None and length >= 16:
            first_ns, last_ns = struct.unpack("<QQ", file.read(16))
            chunks.append(ChunkPlace(path, version, offset, first_ns / 1e9, last_ns / 1e9))
            times.clear()
        elif opcode == Opcode.MESSAGE_INDEX and chunks and length % _INDEX_ENTRY.size == _INDEX_HEAD_BYTES:
            entries = file.read(length)[_INDEX_HEAD_BYTES:]
            times.update(time_ns for time_ns, _ in _INDEX_ENTRY.iter_unpack(entries))
            chunks[-1].frames = len(times)
        elif opcode == Opcode.DATA_END:
            recording.finished = True
            break
    if version is None:
        raise ForeignFileError(
            f"{path}: this MCAP file was not written by `nasion record`, or is cut short at its start"
        )
    file.seek(-len(MCAP0_MAGIC), os.SEEK_END)
    if not recording.finished and file.read() == MCAP0_MAGIC:
        recording.damage = f"{path}: it is damaged from byte {reached:,} on"


def _records(file: BinaryIO, size: int) -> Iterator[tuple[int, int, int]]:
    """Each whole record's opcode, offset and length, with the file at that offset. Stops at a power cut's zeros."""
    while len(head := file.read(_RECORD.size)) == _RECORD.size:
        opcode, length = _RECORD.unpack(head)
        offset = file.tell()
        if not opcode or offset + length > size:
            return
        yield opcode, offset, length
        file.seek(offset + length)


def _version_in(metadata: Metadata, path: Path) -> int | None:
    if metadata.name != FORMAT_NAME:
        return None
    if (written := int(metadata.metadata.get("format_version", ""))) > FORMAT_VERSION:
        raise NasionError(
            f"{path}: its format is version {written}, and this nasion reads up to {FORMAT_VERSION}: upgrade"
        )
    return written


def _read_chunk(file: BinaryIO, offset: int) -> Chunk:
    """Read a chunk, having checked its sizes so that a damaged one cannot fill the memory."""
    file.seek(offset + 16)
    unpacked_bytes, _crc, _, compression, packed_bytes = struct.unpack("<QII4sQ", file.read(28))
    stated = zstandard.frame_content_size(file.read(18))
    if compression != b"zstd" or stated not in (-1, unpacked_bytes):
        raise ValueError("the chunk's header is wrong")
    if max(unpacked_bytes, packed_bytes) > LARGEST_CHUNK_BYTES:
        raise ValueError("the chunk is too large")
    file.seek(offset)
    return Chunk.read(ReadDataStream(file))


def _frames_in(chunk: Chunk, version: int) -> list[Recorded]:
    messages = [record for record in breakup_chunk(chunk, validate_crc=True) if isinstance(record, Message)]
    if not messages or (messages[0].log_time, messages[-1].log_time) != (
        chunk.message_start_time,
        chunk.message_end_time,
    ):
        raise ValueError("the chunk's times are wrong")
    found = []
    for time_ns, together in itertools.groupby(messages, lambda message: message.log_time):
        data = [message.data for message in together]
        # Format 1 has only the frame's message, as the station had it, and the result.
        frame, buffers = decode(FRAME_DECODER, data[0] if version == 1 else frame_message_in(data))
        check(frame.layout, frame.sizes)
        found.append(Recorded(time_ns / 1e9, frame, buffers, _results.decode(data[1])))
    return found
