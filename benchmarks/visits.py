"""How listing and exporting visits grows with their number. All visits are simulated.

python -m benchmarks.visits
"""

import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.rig import (
    NASION,
    laser_scan,
    report,
)
from nasion.daemon.protocol.events import Left, Methods, Result, Visit
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline import Detector
from nasion.pipeline.report import FaceReport, Identity


def visits(folder):
    """Listing and exporting every visit of a journal, each of which stands among ten frames, as a whole command."""
    face = FaceReport.of(Detector().detect(laser_scan(1))[0], Identity(decision="unknown"))
    for count in 2_000, 20_000:
        state = StateFolder(folder / str(count))
        state.path.mkdir()
        with Journal(state.journal) as journal:
            for track in range(count):
                now = time.time()
                results = [
                    Result("", None, [], "door", "", "live", Methods(), now, now, 1, stream=True) for _ in range(10)
                ]
                left = Left("door", track, "live", now, visit=Visit(now - 1, 1, 10, journal.head + 1, face))
                journal.append([*results, left], synced=False)
        for form in [], ["--csv"]:
            start = time.perf_counter()
            printed = subprocess.check_output([*NASION, "visits", "--state", state.path, *form])
            assert printed.count(b"\n") == count + len(form)
            report(work=" ".join(["nasion visits", *form]), visits=count, s=round(time.perf_counter() - start, 2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        visits(Path(scratch))
