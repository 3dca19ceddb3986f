"""Receiving a station's frames as they arrive."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import zmq

from nasion.daemon.client.address import Address
from nasion.daemon.protocol.frames import FRAME_DECODER, Frame, scan_of
from nasion.daemon.protocol.wire import decode
from nasion.pipeline.scan import Scan


@dataclass(frozen=True)
class ReceivedFrame:
    """One frame of a station. `header` has its `source_id`, `frame_id`, `name`, `captured_at` and `layout`."""

    header: Frame
    buffers: list[memoryview] = field(repr=False)

    @cached_property
    def scan(self) -> Scan:
        """The scan, as `Detector.detect` takes it. A file is read now, and raises `ScanError` if it cannot be."""
        return scan_of(self.header, self.buffers)


def subscribe_frames(
    source_id: str | None = None,
    *,
    state: str | os.PathLike[str] | None = None,
    key_file: str | os.PathLike[str] | None = None,
    timeout_s: float | None = None,
) -> Iterator[ReceivedFrame]:
    """The frames of one source, or of all, from the start of the loop on. A slow loop misses frames.

    The station is the one in the folder `state`, or the one that `key_file`, a key of the role `frames`, leads to.
    The loop waits through restarts of the station. With `timeout_s` it ends once no frame has come for that long.
    """
    address = Address(None if state is None else Path(state), None if key_file is None else Path(key_file))
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
    with socket:
        socket.rcvhwm = 2
        socket.subscribe("frame/" if source_id is None else f"frame/{source_id}/")
        address.connect(socket, "frames")
        while socket.poll(None if timeout_s is None else int(timeout_s * 1000)):
            _, message = socket.recv_multipart(copy=False)
            yield ReceivedFrame(*decode(FRAME_DECODER, message.buffer))
