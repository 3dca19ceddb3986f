"""`nasion detect` on one simulated file, as a whole process, beside an earlier revision from git.

python -m benchmarks.start_up [REVISION]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.rig import NASION, ROOT, laser_scan, report
from nasion.drivers import write_scan

RUNS = 15


def checked_out(revision: str, folder: Path) -> Path:
    """A folder from which that revision can be imported."""
    (package := folder / "nasion").mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", revision, "daemon", "drivers", "pipeline"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", package], input=archive, check=True)
    return folder


def seconds_to_detect(file: Path, source: Path) -> float:
    # An installed package has its bytecode, and its kernels once it has run.
    environment = {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "", "XDG_CACHE_HOME": str(source / "cache")}
    start = time.perf_counter()
    subprocess.run([*NASION, "detect", file], env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main(revision: str = "a381d11") -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_scan(folder / "scan.wrl", laser_scan(1))
        sources = checked_out("HEAD", folder / "now"), checked_out(revision, folder / "then")
        runs = [[seconds_to_detect(folder / "scan.wrl", source) for source in sources] for _ in range(1 + RUNS)]
    now_s, then_s = (median(own) for own in zip(*runs[1:], strict=True))
    times = {"s": round(now_s, 3), "earlier_s": round(then_s, 3), "times": round(then_s / now_s, 2)}
    report(work=f"nasion detect, one scan, the last commit against {revision}", **times)


if __name__ == "__main__":
    main(*sys.argv[1:])
