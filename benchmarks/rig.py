"""What the station's benchmarks and tests share: real processes, simulated scans, and waiting for a condition."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.protocol.events import Result
from nasion.drivers.capture import Capture, RawDepth
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Detector
from nasion.pipeline.gallery.enrolment import enrol
from nasion.pipeline.gallery.gallery import Gallery

ROOT = Path(__file__).resolve().parents[1]
NASION = [sys.executable, "-P", "-m", "nasion.daemon"]
simulator = cache(Simulator)


def report(**row):
    print(json.dumps(row), flush=True)


def until(condition, timeout_s=120.0, every_s=0.02):
    """The condition's first true value. A station that does not answer yet counts as false."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(UnreachableError):
            if value := condition():
                return value
        time.sleep(every_s)
    raise TimeoutError(f"still not so after {timeout_s} s: {condition}")


@contextmanager
def running(command, log, stdout=None):
    with (
        log.open("ab") as file,
        subprocess.Popen([*map(str, command)], stdout=stdout or file, stderr=file, cwd=ROOT) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


def wait_until_well(address, workers=1):
    with Client(address, "subscriber", timeout_s=1) as client:
        until(lambda: (health := client.status()) and not health.problems and len(health.workers) >= workers, 600)


def family(pid):
    """A process and its children."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [pid, *(descendant for child in children for descendant in family(int(child)))]


def pss_mb(pids):
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return round(sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6, 1)


def cpu_s(pids):
    threads = (thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def percentiles(values_ms):
    median, p99, worst = np.percentile(values_ms, [50, 99, 100]).round(2).tolist()
    return {"median_ms": median, "p99_ms": p99, "worst_ms": worst}


@cache
def laser_scan(*people, take=0):
    """People side by side and near frontal, or with nobody a wall."""
    places = [0.0] if len(people) == 1 else [-130.0, 130.0]
    subjects = tuple(Subject(p, (x, 0.0, 1200.0), (0, 4, -4)[take % 3]) for p, x in zip(people, places, strict=False))
    scene = Scene(subjects, columns=200 * max(len(people), 1), wall=not people)
    return simulator().scan(scene, 100 * sum(people) + take).image


@cache
def camera_frame(person, take=0):
    """640 × 480, as a depth camera sends it."""
    subject = Subject(person, (3.0 * (take % 8), 0.0, 700.0), yaw=take % 8 - 4.0)
    image = simulator().scan(Scene((subject,), "depth-camera", 640, 480, 525, wall=True), 100 * person + take).image
    return RawDepth(np.rint(image.depth_mm).clip(0, 65535).astype(np.uint16), 1.0, image.camera)


def enrol_people(gallery_folder, people):
    with Gallery(gallery_folder) as gallery:
        faces = {f"sim-{person:02}": Detector().detect(laser_scan(person)) for person in people}
        return {name: enrol(gallery, name, found, force=True).person_id for name, found in faces.items()}


def journal_of(client, after=0):
    events = []
    while (page := client.read(after, 1000)).events:
        events += page.events
        after = page.cursor
    return events


def results_of(client, after=0):
    return [event for event in journal_of(client, after) if isinstance(event, Result)]


def stream(sender, frames, rate, seconds):
    """Send frames round and round at a steady rate, and give their count."""
    start, count = time.monotonic(), round(rate * seconds)
    for number in range(count):
        time.sleep(max(start + number / rate - time.monotonic(), 0))
        sender.send(Capture(frames[number % len(frames)], tracked=True))
    return count


@contextmanager
def listening(address, source_ids):
    """A list that a thread fills with each result of these sources from now on, and the time at which it came."""
    heard, done, client = [], threading.Event(), Client(address, "subscriber")

    def listen(after):
        while not done.is_set():
            page, now = client.read(after, wait=0.2), time.time()
            heard.extend(
                (event, now) for event in page.events if isinstance(event, Result) and event.source_id in source_ids
            )
            after = page.cursor

    # A full collection in this process would hold up the cameras that it plays, for 70 ms.
    gc.freeze()
    thread = threading.Thread(target=listen, args=(client.read(None).head,))
    thread.start()
    try:
        yield heard
    finally:
        done.set()
        thread.join()
        client.close()


def write_whole(path, data):
    """Under a temporary name first, as a careful exporter does."""
    part = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    part.write_bytes(data)
    part.replace(path)
