"""A message is one ZeroMQ part: a JSON header and, if it lists `sizes`, a zero byte and then buffers back to back."""

import os
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec

from nasion.pipeline.errors import NasionError

VERSION = 1
LARGEST_MESSAGE_BYTES = 513 << 20
LARGEST_HEADER_BYTES = 16 << 20

Role = Literal["source", "worker", "subscriber", "operator"]
Buffer = bytes | memoryview
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Number = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Time = Annotated[float, msgspec.Meta(ge=0, le=1e11, description="Seconds since 1970, UTC")]
Label = Annotated[str, msgspec.Meta(max_length=4096)]
SOURCE_ID_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$(?!\n)"
SourceId = Annotated[str, msgspec.Meta(pattern=SOURCE_ID_PATTERN)]

_END_OF_HEADER = re.compile(b"\0")
_encoder = msgspec.json.Encoder()


class MalformedError(NasionError):
    """Bytes that are not a message of this protocol."""


def as_text(name: str) -> str:
    """File names need not be UTF-8, but JSON must."""
    return os.fsencode(name).decode(errors="replace")


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Message(msgspec.Struct, kw_only=True, tag_field="type", tag=snake_case):
    """A reply repeats its request's `ref`."""

    version: int = VERSION
    ref: Count = 0
    sizes: Annotated[list[Count], msgspec.Meta(max_length=4096)] = msgspec.field(default_factory=list)


class Failure(Message):
    """The request was refused."""

    error: str


class Done(Message):
    """The request was carried out."""


def encode(message: Message, buffers: Sequence[Buffer] = ()) -> bytes:
    message.sizes = [len(buffer) for buffer in buffers]
    header = _encoder.encode(message)
    if not buffers:
        return header
    # Padded so that the first array can be used where it lands.
    return b"".join([header, b" " * (-(len(header) + 1) % 8), b"\0", *buffers])


def decode(decoder: "msgspec.json.Decoder[Any]", data: Buffer) -> tuple[Any, list[memoryview]]:
    """The header, as one of the decoder's types, and views of the buffers."""
    view = memoryview(data)
    end = _END_OF_HEADER.search(view, 0, LARGEST_HEADER_BYTES)
    header, start = (view[: end.start()], end.end()) if end else (view, len(view))
    if len(header) > LARGEST_HEADER_BYTES:
        raise MalformedError("the header is too long")
    try:
        message = decoder.decode(header)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedError(str(error)) from error
    if message.version != VERSION:
        raise MalformedError(f"protocol version {message.version} was sent, but version {VERSION} is spoken here")
    if sum(message.sizes) != len(view) - start:
        raise MalformedError("the buffers are not of the sizes that the header gives")
    buffers = []
    for size in message.sizes:
        buffers.append(view[start : start + size])
        start += size
    return message, buffers
