"""Finding and removing the file names in a stored frame, since a file is often named after its subject."""

import mmap
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nasion.daemon.protocol.content import DepthLayout, FileLayout, MeshLayout, pack
from nasion.daemon.protocol.frames import FRAME_DECODER, Frame, scan_of
from nasion.daemon.protocol.wire import Buffer, decode, encode


def file_names_in(file: Path) -> list[str]:
    """The names of a stored frame's scan and companion files. None are known if its header is damaged."""
    try:
        # A study has gigabytes of frames, and this reads only the header.
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _file_names(FRAME_DECODER.decode(data[: data.find(b"\0")]))
    except (OSError, ValueError, msgspec.DecodeError):
        return []


def without_file_names(message: Buffer) -> bytes:
    """A frame's message with the same scan, and without file names or the warnings that may quote them.

    A file is replaced by the scan that is read from it. Renaming would not do: a scan finds its companions by name, and
    a mesh, a material or a gzip header has names inside it.
    """
    buffers: Sequence[Buffer]
    frame, buffers = decode(FRAME_DECODER, message)
    if not _file_names(frame):
        return bytes(message)
    layout = frame.layout
    if isinstance(layout, FileLayout):
        layout, buffers = pack(scan_of(frame, buffers))
        # Reading has already turned a mirror image back.
        frame.mirrored = False
    if isinstance(layout, DepthLayout | MeshLayout):
        layout = replace(layout, warnings=[])
    return encode(replace(frame, name="", layout=layout), buffers)


def _file_names(frame: Frame) -> list[str]:
    companions = frame.layout.sidecars if isinstance(frame.layout, FileLayout) else []
    return [name for name in [frame.name, *companions] if name]
