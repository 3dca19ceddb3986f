"""What the frame topic costs the bus and its listeners. All frames are simulated.

python -m benchmarks.frames
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.rig import (
    colour_frame,
    cpu_s,
    percentiles,
    report,
    stream,
)
from benchmarks.station import station
from nasion.daemon.client.connection import Client
from nasion.daemon.client.frames import subscribe_frames
from nasion.daemon.client.sender import Sender


def frames(folder, seconds=5):
    """The frame topic: from a colour and depth frame's sending until a listener has it, and what the bus spends."""
    sent = [colour_frame(1, take) for take in range(8)]

    def delays_ms(source_id):
        heard = subscribe_frames(source_id, state=folder / "state", timeout_s=2)
        return [(time.time() - frame.header.captured_at) * 1000 for frame in heard]

    with station(folder) as (address, _), Client(address) as client, ThreadPoolExecutor(10) as pool:
        bus_pid = client.status().pid
        for count in 0, 1, 10:
            listeners = [pool.submit(delays_ms, f"camera-{count}") for _ in range(count)]
            with Sender(address, f"camera-{count}", "latest") as sender:
                time.sleep(0.5)
                before_s = cpu_s([bus_pid])
                total = stream(sender, sent, 30, seconds)
                bus_ms = round((cpu_s([bus_pid]) - before_s) * 1000 / total, 2)
            delays = [delay for listener in listeners for delay in listener.result()]
            heard = {"missed": total * count - len(delays), **percentiles(delays)} if count else {}
            report(work=f"the frame topic with {count} listeners", bus_cpu_ms_a_frame=bus_ms, **heard)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        frames(Path(scratch))
