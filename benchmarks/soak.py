"""A camera streams to one worker: for a long time at 30 frames/s, then at three times what the worker can do.

python -m benchmarks.soak [SECONDS]
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.rig import (
    camera_frame,
    enrol_people,
    family,
    listening,
    percentiles,
    pss_mb,
    report,
    stream,
    until,
)
from nasion.daemon.client.connection import Client
from nasion.daemon.client.sender import Sender
from nasion.daemon.launch import launched
from nasion.daemon.settings.model import Settings, WorkerSettings
from nasion.drivers.capture import Capture


def steady(address, frames, seconds):
    """The first quarter is warm-up. The source is this process, so its memory counts too."""
    with Client(address) as client, Sender(address, "steady", "latest") as sender:
        memory_mb = []
        for _ in range(8):
            stream(sender, frames, 30, seconds / 8)
            memory_mb.append(pss_mb(family(os.getpid())))
        (source,) = [source for source in client.status().sources if source.source_id == "steady"]
    growth = {"memory_mb": memory_mb, "growth_after_warm_up_mb": round(memory_mb[-1] - memory_mb[1], 1)}
    return {"seconds": seconds, "results": source.results, "skipped": source.skipped, **growth}


def overloaded(address, frames, seconds):
    with listening(address, ["flood"]) as heard, Sender(address, "flood", "latest") as sender:
        sent = stream(sender, frames, 20, 1)
        capacity = 1000 / statistics.median(result.work_ms for result, _ in until(lambda: heard[:]))
        calm = len(heard)
        sent += stream(sender, frames, 3 * capacity, seconds) + 1
        sender.send(Capture(frames[0], frame_id="last", tracked=True))
        until(lambda: heard[-1][0].frame_id == "last")
    skipped = sum(result.skipped for result, _ in heard)
    return {
        "frames_per_s": round(3 * capacity),
        "sent": sent,
        "results": len(heard),
        "skipped": skipped,
        "uncounted": sent - len(heard) - skipped,
        **percentiles([(at - result.captured_at) * 1000 for result, at in heard[calm:]]),
    }


def measure(folder, seconds=1200.0):
    frames = [camera_frame(1, take) for take in range(4)]
    enrol_people(folder / "gallery", [1])
    with launched(Settings(state=folder, workers=WorkerSettings(count=1))) as address:
        return steady(address, frames, seconds), overloaded(address, frames, min(seconds, 30))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        at_30, at_three_times = measure(Path(scratch), *map(float, sys.argv[1:]))
    report(work="a stream at 30 frames/s", **at_30)
    report(work="a stream at three times capacity: age of results", **at_three_times)
