"""How messages are framed, and the types that all of them share.

A message is one ZeroMQ part: a JSON header and, if the header lists `sizes`, a zero byte and then the buffers.
"""

import os
import re
from collections.abc import Sequence
from typing import Annotated, Generic, Literal, TypeVar

import msgspec

from nasion.pipeline.errors import NasionError

VERSION = 1
LARGEST_MESSAGE_BYTES = 513 << 20
LARGEST_HEADER_BYTES = 16 << 20
SOURCE_ID_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$(?!\n)"


def doc(text: str) -> msgspec.Meta:
    """A field's line of help, which the JSON Schemas show."""
    return msgspec.Meta(description=text)


Role = Literal["source", "worker", "subscriber", "operator", "frames"]
Buffer = bytes | memoryview
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Number = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Time = Annotated[float, msgspec.Meta(ge=0, le=1e11), doc("Seconds since 1970, UTC")]
Label = Annotated[str, msgspec.Meta(max_length=4096)]
SourceId = Annotated[str, msgspec.Meta(pattern=SOURCE_ID_PATTERN), doc("The scanner's name in the station")]
PersonId = Annotated[Label, doc("A person's random id, which a rename does not change")]

_END_OF_HEADER = re.compile(b"\0")
_encoder = msgspec.json.Encoder()


class MalformedError(NasionError):
    """Bytes that are not a message of this protocol."""


def may_act_as(key_role: str, role: str) -> bool:
    """Whether a key of one role opens the socket of another."""
    return key_role == role or (key_role, role) == ("operator", "subscriber")


def as_text(name: str) -> str:
    """A file name as text that JSON can hold. Bytes that are not UTF-8 are replaced."""
    return os.fsencode(name).decode(errors="replace")


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Message(msgspec.Struct, kw_only=True, tag_field="type", tag=snake_case):
    """The fields of every header."""

    version: Annotated[int, doc("The protocol's version")] = VERSION
    ref: Annotated[Count, doc("A number of the sender's choice, which the reply repeats")] = 0
    sizes: Annotated[list[Count], msgspec.Meta(max_length=4096), doc("Each buffer's length in bytes")] = []


MessageT = TypeVar("MessageT", bound=Message)
ReplyT = TypeVar("ReplyT", bound=Message, covariant=True)


class Request(Message, Generic[ReplyT]):
    """A message that gets one reply: a `ReplyT`, or a `Failure`."""


class Edit(Request[ReplyT], kw_only=True):
    """A request that changes the station, and is recorded with who asked."""

    by: Annotated[Label, doc("Who asks. Over TCP the name of the key is added")] = ""


class FailedGate(msgspec.Struct, frozen=True):
    """One of the tests that a scan has to pass to be enrolled, and did not."""

    gate: Annotated[str, doc("The name by which `override` lets the scan past this gate")]
    message: Annotated[str, doc("What is wrong, as a sentence")]


class Failure(Message):
    """The request was refused."""

    error: Annotated[str, doc("Why, as a sentence")]
    gates: Annotated[list[FailedGate], doc("For an enrolment, every gate that the scan failed")] = []


class Done(Message):
    """The request was carried out."""


def encode(message: Message, buffers: Sequence[Buffer] = ()) -> bytes:
    """A message as the bytes of one ZeroMQ part: its JSON header and then any buffers. This sets `message.sizes`."""
    message.sizes = [len(buffer) for buffer in buffers]
    header = _encoder.encode(message)
    if not buffers:
        return header
    # Spaces align the first buffer to 8 bytes, so that a receiver can use it as an array without a copy.
    return b"".join([header, b" " * (-(len(header) + 1) % 8), b"\0", *buffers])


def decode(decoder: "msgspec.json.Decoder[MessageT]", data: Buffer) -> tuple[MessageT, list[memoryview]]:
    """Split a message's bytes into its header, as one of the decoder's types, and views of its buffers."""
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
