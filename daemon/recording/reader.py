"""Reading recordings, also those that a crash left unfinished, for which MCAP's own readers give nothing."""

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

from nasion.daemon.protocol.content import check
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.wire import LARGEST_MESSAGE_BYTES, MalformedError, decode
from nasion.daemon.recording import FORMAT_NAME, FORMAT_VERSION
from nasion.pipeline.errors import NasionError

LARGEST_CHUNK_BYTES = LARGEST_MESSAGE_BYTES + (64 << 20)
_RECORD = struct.Struct("<BQ")
_INDEX_HEAD_BYTES, _INDEX_ENTRY_BYTES = 6, 16
_frames, _results = msgspec.json.Decoder(Frame), msgspec.json.Decoder(Result)
_DAMAGE = (McapError, ValueError, OverflowError, struct.error, zstandard.ZstdError, msgspec.DecodeError, MalformedError)


@dataclass(frozen=True)
class Recorded:
    """A frame, with the result that it had. `at` is when the station received it."""

    at: float
    frame: Frame
    buffers: list[memoryview]
    result: Result


@dataclass
class Stretch:
    """One chunk: half a second of a recording at most."""

    path: Path
    offset: int
    first_at: float
    last_at: float
    frames: float = 0

    def load(self) -> list[Recorded]:
        try:
            with self.path.open("rb") as file:
                return _pairs(_read_chunk(file, self.offset))
        except OSError as error:
            raise NasionError(f"{self.path}: {error.strerror}") from error
        except _DAMAGE as error:
            raise NasionError(f"{self.path}: the part at byte {self.offset:,} is damaged") from error


@dataclass
class Recording:
    """One that is not `finished` was cut off, or is still being written. `damage` is why a part cannot be found."""

    path: Path
    stretches: list[Stretch] = field(default_factory=list)
    finished: bool = False
    damage: str | None = None

    def __iter__(self) -> Iterator[Recorded]:
        return (recorded for stretch in self.stretches for recorded in stretch.load())


def open_recording(path: Path | str) -> Recording:
    """Find a recording's chunks, without unpacking any."""
    recording = Recording(Path(path))
    try:
        if recording.path.exists() and not recording.path.is_file():
            raise NasionError("it is not an ordinary file")
        with recording.path.open("rb") as file:
            _survey(file, recording)
    except OSError as error:
        raise NasionError(f"{path}: {error.strerror}") from error
    except _DAMAGE as error:
        raise NasionError(f"{path}: the start of the recording is damaged") from error
    except NasionError as error:
        raise NasionError(f"{path}: {error}") from error
    return recording


def _survey(file: BinaryIO, recording: Recording) -> None:
    size, stretches = os.fstat(file.fileno()).st_size, recording.stretches
    if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
        raise NasionError("it is not an MCAP recording" if size else "the file is empty")
    versioned, reached, previous = False, 0, 0
    for opcode, offset, length in _records(file, size):
        if opcode == Opcode.MESSAGE_INDEX and previous not in (Opcode.CHUNK, Opcode.MESSAGE_INDEX):
            recording.damage = f"{recording.path}: the part before byte {reached:,} is damaged"
        reached, previous = offset + length, opcode
        if opcode == Opcode.METADATA and not versioned and length < 4096:
            versioned = _is_ours(Metadata.read(ReadDataStream(file)))
        elif opcode == Opcode.CHUNK and length >= 16:
            if not versioned:
                break
            first_ns, last_ns = struct.unpack("<QQ", file.read(16))
            stretches.append(Stretch(recording.path, offset, first_ns / 1e9, last_ns / 1e9))
        elif opcode == Opcode.MESSAGE_INDEX and stretches:
            stretches[-1].frames += (length - _INDEX_HEAD_BYTES) // _INDEX_ENTRY_BYTES / 2
        elif opcode == Opcode.DATA_END:
            recording.finished = True
            break
    if not versioned:
        raise NasionError("this MCAP file was not written by `nasion record`, or is cut short at its very start")
    file.seek(-len(MCAP0_MAGIC), os.SEEK_END)
    if not recording.finished and file.read() == MCAP0_MAGIC:
        recording.damage = f"{recording.path}: it is damaged from byte {reached:,} on"


def _records(file: BinaryIO, size: int) -> Iterator[tuple[int, int, int]]:
    """The opcode, offset and length of each whole record, with the file at its start. A power cut leaves zeros."""
    while len(head := file.read(_RECORD.size)) == _RECORD.size:
        (opcode, length), offset = _RECORD.unpack(head), file.tell()
        if not opcode or offset + length > size:
            return
        yield opcode, offset, length
        file.seek(offset + length)


def _is_ours(metadata: Metadata) -> bool:
    if metadata.name != FORMAT_NAME:
        return False
    if (written := int(metadata.metadata.get("format_version", ""))) > FORMAT_VERSION:
        raise NasionError(f"its format is version {written}, and this nasion reads up to {FORMAT_VERSION}: upgrade")
    return True


def _read_chunk(file: BinaryIO, offset: int) -> Chunk:
    """Every size is checked before it is believed."""
    file.seek(offset + 16)
    unpacked_bytes, _crc, _, compression, packed_bytes = struct.unpack("<QII4sQ", file.read(28))
    stated = zstandard.frame_content_size(file.read(18))
    if compression != b"zstd" or stated not in (-1, unpacked_bytes):
        raise ValueError("the chunk's header is wrong")
    if max(unpacked_bytes, packed_bytes) > LARGEST_CHUNK_BYTES:
        raise ValueError("the chunk is too large")
    file.seek(offset)
    return Chunk.read(ReadDataStream(file))


def _pairs(chunk: Chunk) -> list[Recorded]:
    messages = [record for record in breakup_chunk(chunk, validate_crc=True) if isinstance(record, Message)]
    pairs = []
    for sent, answer in zip(messages[::2], messages[1::2], strict=True):
        frame, buffers = decode(_frames, sent.data)
        check(frame.layout, frame.sizes)
        pairs.append(Recorded(sent.log_time / 1e9, frame, buffers, _results.decode(answer.data)))
    if not pairs or (pairs[0].at, pairs[-1].at) != (chunk.message_start_time / 1e9, chunk.message_end_time / 1e9):
        raise ValueError("the chunk's times are wrong")
    return pairs
