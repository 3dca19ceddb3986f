"""What the frame topic costs the bus and its listeners, at two sizes of frame. All frames are simulated.

python -m benchmarks.frames
"""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import zmq

from benchmarks.costs import library_cost, measured, part_of
from benchmarks.rig import percentiles, report, simulator
from benchmarks.station import station
from nasion.daemon.client.frames import subscribe_frames
from nasion.daemon.client.sender import Sender
from nasion.drivers.capture import Capture, RawDepth
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline.picture import Picture

SOURCE = "camera"
# Columns, rows and frames a second. The second has ten times the pixels, and the same bytes a second.
SIZES = (640, 480, 30), (2024, 1518, 3)
SECONDS = 4


def colour_and_depth(columns, rows):
    scene = Scene((Subject(802, (0.0, 0.0, 700.0)),), "depth-camera", columns, rows, 0.82 * columns, wall=True)
    image = simulator().scan(scene, 0).image
    pixels = np.random.default_rng(0).integers(0, 256, (rows, columns, 3), np.uint8)
    picture = Picture.registered(pixels, (rows, columns), image.camera)
    return RawDepth(np.rint(image.depth_mm).astype(np.uint16), 1.0, image.camera, picture=picture)


def on_a_socket(state):
    """Each frame's number and time, read as the manual shows for any language."""
    with zmq.Context.instance().socket(zmq.SUB) as socket:
        socket.connect(f"ipc://{state}/sockets/frames")
        socket.subscribe(f"frame/{SOURCE}/")
        while True:
            header = json.loads(socket.recv_multipart()[1].partition(b"\0")[0])
            yield int(header["name"]), header["captured_at"]


def in_the_library(state):
    """Each frame's number and time, once it is a scan."""
    for frame in subscribe_frames(SOURCE, state=state):
        assert frame.scan.picture
        yield int(frame.header.name), frame.header.captured_at


def listen(frames_of, state, listeners, count):
    """Each listener takes `count` frames. Gives how many they missed between those, and the delays."""

    def take(_):
        with closing(frames_of(state)) as frames:
            return [(number, (time.time() - sent_at) * 1000) for number, sent_at in islice(frames, count)]

    with ThreadPoolExecutor(listeners) as pool:
        heard = list(pool.map(take, range(listeners)))
    missed = sum(own[-1][0] - own[0][0] + 1 - count for own in heard)
    return {"missed": missed, **percentiles([delay_ms for own in heard for _, delay_ms in own])}


def frames(folder, columns, rows, rate):
    frame, count = colour_and_depth(columns, rows), rate * SECONDS
    ways = {
        "no listener": (time.sleep, SECONDS / 2),
        "a socket": (listen, on_a_socket, folder / "state", 1, count),
        "the library": (listen, in_the_library, folder / "state", 1, count),
        "ten in the library": (listen, in_the_library, folder / "state", 10, count),
    }
    with station(folder) as (address, pid), Sender(address, SOURCE, "latest") as sender, ThreadPoolExecutor() as pool:
        for way, call in ways.items():
            listening, sent, start = pool.submit(library_cost, *call), 0, time.monotonic()
            with measured(bus=part_of(pid, "bus")) as cost:
                while not listening.done():
                    sender.send(Capture(frame, str(sent), tracked=True))
                    sent += 1
                    time.sleep(max(start + sent / rate - time.monotonic(), 0))
            own, heard = listening.result()
            row = {"bus_cpu_ms_a_frame": round(cost["bus"]["cpu_s"] * 1000 / sent, 2)}
            row["bus_peak_mb"] = cost["bus"]["peak_mb"]
            if heard:
                row["listeners_cpu_ms_a_frame"] = round(own["library"]["cpu_s"] * 1000 / count, 2)
                row |= {"listeners_peak_mb": own["library"]["peak_mb"], **heard}
            report(work=f"the frame topic, {way}", pixels=f"{columns} x {rows}", **row)


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            frames(Path(scratch), *size)
