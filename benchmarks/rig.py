"""What the station's benchmarks and tests share: real processes, simulated scans, and waiting for a condition."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.cursor import Cursor, Gap
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.protocol.events import Result
from nasion.drivers.capture import Capture, RawDepth
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Detector
from nasion.pipeline.gallery.enrolment import enrol
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.picture import Picture
from nasion.pipeline.verification.picture import embedding
from nasion.pipeline.verification.shape import likelihood
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES

ROOT = Path(__file__).resolve().parents[1]
NASION = [sys.executable, "-P", "-m", "nasion.daemon"]
simulator = cache(Simulator)
# Where a reference of the default verifier holds its best estimate. Its log odds come next.
_ESTIMATE = np.s_[embedding.LENGTH : embedding.LENGTH + IDENTITY_MODES]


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
def laser_scan(*people, take=0, yaw=None):
    """People side by side and near frontal, or with nobody a wall."""
    places = [0.0] if len(people) == 1 else [-130.0, 130.0]
    yaw = (0, 4, -4)[take % 3] if yaw is None else yaw
    subjects = tuple(Subject(p, (x, 0.0, 1200.0), yaw) for p, x in zip(people, places, strict=False))
    scene = Scene(subjects, columns=200 * max(len(people), 1), wall=not people)
    return simulator().scan(scene, 100 * sum(people) + take).image


@cache
def camera_frame(person, take=0):
    """640 × 480, as a depth camera sends it."""
    subject = Subject(person, (3.0 * (take % 8), 0.0, 700.0), yaw=take % 8 - 4.0)
    image = simulator().scan(Scene((subject,), "depth-camera", 640, 480, 525, wall=True), 100 * person + take).image
    return RawDepth(np.rint(image.depth_mm).clip(0, 65535).astype(np.uint16), 1.0, image.camera)


@cache
def colour_frame(person, take=0):
    """A camera's frame with a registered colour picture. The simulator has no skin, so this is its shaded depth."""
    frame = camera_frame(person, take)
    smooth = ndimage.gaussian_filter(frame.depth.astype(np.float32), 2)
    down, across = np.gradient(smooth)
    light = (1 + 0.4 * down.clip(-1, 1)) / np.sqrt(1 + down**2 + across**2)
    pixels = (light[..., None] * (210, 165, 140)).clip(0, 255).astype(np.uint8)
    return replace(frame, picture=Picture.registered(pixels, frame.depth.shape, frame.camera))


def enrol_people(gallery_folder, people):
    with Gallery(gallery_folder) as gallery:
        faces = {f"sim-{person:02}": Detector().detect(laser_scan(person)) for person in people}
        return {name: enrol(gallery, name, found, force=True).person_id for name, found in faces.items()}


def among_a_crowd(identifier, people, rng):
    """The same people, and made-up ones up to that number, whose pictures and shapes vary as theirs do.

    Each made-up person has the precision, conditions and picture strength of one of the given people.
    """
    given = identifier.snapshot.references
    references = np.resize(given, (people, given.shape[1]))
    made_up = references[len(given) :]
    directions, estimates = (
        rng.normal(given[:, columns].mean(axis=0), given[:, columns].std(axis=0), made_up[:, columns].shape)
        for columns in (embedding.DIRECTION, _ESTIMATE)
    )
    made_up[:, embedding.DIRECTION] = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-9)
    made_up[:, _ESTIMATE] = estimates
    evidence = made_up[:, -likelihood.LENGTH :]
    for own, estimate in zip(evidence, estimates, strict=True):
        own[:IDENTITY_MODES] = likelihood.unpacked(own)[0] @ estimate + estimate
    made_up[:, _ESTIMATE.stop] = likelihood.log_odds(evidence)
    person_ids = [*identifier.snapshot.person_ids, *(f"made-up-{row}" for row in range(len(made_up)))]
    snapshot = Snapshot(0, "default", identifier.verifier.model_id, person_ids, references)
    return Identifier(snapshot, verifier=identifier.verifier)


def journal_of(client, after=0):
    events, follower = [], JournalFollower(Cursor(after))
    while not follower.caught_up:
        events += [event for event in follower.read(client) if not isinstance(event, Gap)]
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
def listening(address, source_ids, kind=Result):
    """A list that a thread fills with these sources' events of one kind, each with the time at which it came."""
    heard, done, client = [], threading.Event(), Client(address, "subscriber")

    def listen(follower):
        while not done.is_set():
            events, now = follower.read(client, 0.2), time.time()
            heard.extend((event, now) for event in events if isinstance(event, kind) and event.source_id in source_ids)

    # A full collection in this process would hold up the cameras that it plays, for 70 ms.
    gc.freeze()
    thread = threading.Thread(target=listen, args=(JournalFollower.from_now(client),))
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
