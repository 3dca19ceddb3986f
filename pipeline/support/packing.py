"""MessagePack with numeric arrays in it. An array is extension type 1, holding a `.npy` file without pickle."""

import io
from typing import Any, TypeVar

import msgspec
import numpy as np

from nasion.pipeline.errors import NasionError

Value = TypeVar("Value")
_ARRAY = 1


def to_msgpack(value: Any) -> bytes:
    """Encode a value that may hold numpy arrays."""
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def from_msgpack(data: bytes, kind: type[Value]) -> Value:
    """Decode what `to_msgpack` wrote as the type `kind`, or raise `NasionError`."""
    try:
        return msgspec.msgpack.decode(data, type=kind, ext_hook=_unpack_array, dec_hook=lambda _, array: array)
    except (msgspec.DecodeError, ValueError) as error:
        raise NasionError(f"stored data cannot be read: {error}") from error


def _pack_array(array: Any) -> msgspec.msgpack.Ext:
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)
    return msgspec.msgpack.Ext(_ARRAY, file.getbuffer())


def _unpack_array(code: int, data: memoryview) -> Any:
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
