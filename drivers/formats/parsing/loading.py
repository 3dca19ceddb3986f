"""Getting a file's bytes, unpacked and within the limits."""

import os
import stat
from pathlib import Path

from isal import isal_zlib

from nasion.drivers.formats.errors import ScanError, cut_short, damaged
from nasion.drivers.formats.parsing import limits

_GZIP_START = b"\x1f\x8b\x08"
_STEP_BYTES = 2**14


def load(path: Path, limit: limits.Limit = limits.FILE_BYTES) -> bytes:
    """The content of an ordinary file."""
    # Without O_NONBLOCK, opening a pipe would wait for ever.
    with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ScanError("it is not an ordinary file")
        limit.check(status.st_size)
        return file.readall()


def unpacked(content: bytes) -> bytes:
    """The content without its gzip packing, if it has any."""
    if not content.startswith(_GZIP_START):
        return content
    pieces = []
    size = 0
    stream = isal_zlib.decompressobj(isal_zlib.MAX_WBITS | 16)
    try:
        for start in range(0, len(content), _STEP_BYTES):
            chunk = content[start : start + _STEP_BYTES]
            # A file may hold several gzip streams in a row, and then zeros as padding.
            while chunk and not (stream.eof and not chunk.strip(b"\0")):
                if stream.eof:
                    stream = isal_zlib.decompressobj(isal_zlib.MAX_WBITS | 16)
                pieces.append(stream.decompress(chunk))
                size += len(pieces[-1])
                chunk = stream.unused_data
            limits.check_unpacking(start + _STEP_BYTES, size)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise damaged("its gzip packing is broken") from error
    if not stream.eof:
        raise cut_short("its gzip packing has no end")
    return b"".join(pieces)
