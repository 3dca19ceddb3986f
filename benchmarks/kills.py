"""Files arrive in a watched folder while the station's processes are killed at random. No scan may be lost or doubled.

python -m benchmarks.kills [FILES KILLS]
"""

import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.poisoned import CRASH
from benchmarks.rig import enrol_people, family, journal_of, laser_scan, report, running, until, wait_until_well
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.subscriber import subscribe
from nasion.daemon.protocol.events import Result
from nasion.drivers import write_scan

POISON = "poison.wrl"


def exports(folder):
    """The bytes of a few scans by suffix. The depth images share one camera, which goes beside them."""
    scans = [folder / f"{number}{suffix}" for number, suffix in enumerate([".png", ".png", ".png", ".wrl"])]
    for number, path in enumerate(scans):
        write_scan(path, laser_scan(1 + number % 2, take=number // 2))
    return [(path.suffix, path.read_bytes()) for path in scans], (folder / "0.json").read_bytes()


def keep_reconnecting(state, seen, total):
    """Drops its connection every few events, besides losing it whenever the bus dies."""
    results = 0
    while results < total:
        for event in subscribe(seen[-1].seq if seen else 0, state=state):
            seen.append(event)
            results += isinstance(event, Result)
            if results == total or len(seen) % 25 == 0:
                break


def measure(folder, files=5000, kills=200, seed=0):
    rng, state, watched, started = random.Random(seed), folder / "state", folder / "scanner", time.monotonic()
    scans, camera = exports(folder)
    watched.mkdir()
    (watched / "intrinsics.json").write_bytes(camera)
    enrol_people(state / "gallery", [1])
    command = [
        sys.executable,
        "-m",
        "benchmarks.poisoned",
        "run",
        "--state",
        state,
        "--watch",
        watched,
        "--no-dashboard",
    ]
    kill_after, seen, killed = set(rng.sample(range(files), kills)), [], Counter()
    names = [f"{number:05}{scans[number % len(scans)][0]}" for number in range(files)]
    subscriber = threading.Thread(target=keep_reconnecting, args=(state, seen, files + 1), daemon=True)
    with ExitStack() as stack:
        station = stack.enter_context(running(command, folder / "log"))
        wait_until_well(Address(state))
        subscriber.start()
        for number, name in enumerate(names):
            (watched / name).write_bytes(scans[number % len(scans)][1])
            if number == files // 10:
                (watched / POISON).write_bytes(CRASH)
            # The scanner keeps a little ahead, so that every kill finds scans under way.
            until(lambda number=number: len(seen) > number - 20)
            if number in kill_after:
                time.sleep(rng.uniform(0, 0.03))
                victim = rng.choice(family(station.pid))
                with suppress(OSError):
                    part = "run" if victim == station.pid else Path(f"/proc/{victim}/comm").read_text().strip()
                    os.kill(victim, signal.SIGKILL)
                    killed[part.removeprefix("nasion-")] += 1
                if victim == station.pid:
                    station.wait()
                    station = stack.enter_context(running(command, folder / "log"))
        until(lambda: not subscriber.is_alive())
        with Client(Address(state)) as client:
            until(lambda: (health := client.status()) and not health.problems and not health.sources[0].waiting)
            journal = journal_of(client)
    results = [event for event in journal if isinstance(event, Result)]
    counts = Counter(result.source for result in results)
    return {
        "files": files,
        "kills": dict(killed),
        "lost": sum(name not in counts for name in names),
        "doubled": sum(count > 1 for count in counts.values()),
        "good_files_rejected": sum(r.error is not None for r in results if r.source != POISON),
        "poison_rejected": [r.error is not None for r in results if r.source == POISON] == [True],
        "subscriber_saw_each_once_in_order": seen == journal,
        "seconds": round(time.monotonic() - started),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(work="files under random kill -9", **measure(Path(scratch), *map(int, sys.argv[1:])))
