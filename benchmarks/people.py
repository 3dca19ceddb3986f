"""What a user waits for in the commands on files. All scans are simulated."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from nasion.drivers import write_scan
from nasion.drivers.simulator import Scene, Simulator, Subject

DATABASE_PEOPLE, SCANS_EACH = 100, 4


def report(work: str, action: Callable[[], object], repeats: int = 1) -> None:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"work": work, "ms": round(median(seconds) * 1000, 2)}), flush=True)


def command(*words: object) -> Callable[[], object]:
    line = [sys.executable, "-m", "nasion.daemon", *map(str, words)]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def commands_on_files(folder: Path, simulator: Simulator) -> None:
    scans, state, count = folder / "scans", ("--state", folder / "state"), DATABASE_PEOPLE * SCANS_EACH
    for number in range(count):
        person, take = divmod(number, SCANS_EACH)
        (scans / f"sim-{person:03}").mkdir(parents=True, exist_ok=True)
        image = simulator.scan(Scene((Subject(person, yaw=5.0 * take),)), number).image
        write_scan(scans / f"sim-{person:03}" / f"{take}.wrl", image)
    one = scans / "sim-000" / "0.wrl"
    report("nasion --help", command("--help"), 5)
    report("nasion detect, one scan", command("detect", one), 5)
    report(f"nasion detect, {count} scans, one core", command("detect", scans, "--jobs", 1))
    report(f"nasion detect, {count} scans, every core", command("detect", scans))
    report(f"nasion enroll, {count} scans", command("enroll", "--force", "--folder", scans, *state))
    report("nasion identify, one scan", command("identify", one, *state), 5)
    evaluate = command("evaluate", scans, "--out", folder / "report.html", *state)
    report(f"nasion evaluate, {count} scans, both methods", evaluate)
    report(f"nasion evaluate, {count} scans, cached", evaluate)
    report(f"nasion calibrate, {count} scans", command("calibrate", scans, "--dry-run", *state))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        commands_on_files(Path(scratch), Simulator())
