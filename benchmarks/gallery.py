"""Opening, searching and editing a large gallery, and how long a running station stands still meanwhile.

Everyone but the newcomers is a copy of one simulated face, which costs the same to store and read. Above 10,000 people
the stored surfaces are tiny, so that the file stays small enough to make quickly; the references are real.

python -m benchmarks.gallery [PEOPLE]
"""

import statistics
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.rig import laser_scan, report
from nasion.daemon.client.connection import Client
from nasion.daemon.launch import launched
from nasion.daemon.protocol.maintenance import Forget
from nasion.daemon.protocol.requests import Enroll
from nasion.daemon.settings.model import Settings, WorkerSettings
from nasion.pipeline import Detector, Gallery, Identifier
from nasion.pipeline.calibration import site_verifier
from nasion.pipeline.gallery.enrolment import Enroller
from nasion.pipeline.gallery.reference_cache import VectorCache
from nasion.pipeline.range_image import RangeImage

DESCRIBED = 200
NEWCOMERS = 2, 3, 4


@contextmanager
def timed(times):
    start = time.perf_counter(), time.process_time()
    yield
    times.append((time.perf_counter() - start[0], time.process_time() - start[1]))


def show(work, people, times, **more):
    ms, cpu_ms = (round(statistics.median(column) * 1000, 1) for column in zip(*times, strict=True))
    report(work=work, people=people, ms=ms, cpu_ms=cpu_ms, **more)


def fill(gallery, people):
    (face,) = Detector().detect(laser_scan(1))
    with gallery.transaction(write=True):
        for number in range(DESCRIBED):
            gallery.add(f"sim-{number:06}", face.surface, 1.0)
    with timed(times := []):
        reference = gallery.snapshot().references[0]
    show("describe for a new model", DESCRIBED, times)
    verifier = site_verifier("default", {})
    template = verifier.template(face.surface)
    surface = face.surface if people <= 10_000 else RangeImage(np.ones((2, 2), "f4"), face.surface.camera)
    with gallery.transaction(write=True) as db:
        for number in range(DESCRIBED, people):
            person_id, sample_id = gallery.add(f"sim-{number:06}", surface, 1.0, f"people/sim-{number:06}/front.wrl")
            VectorCache(db, "person_references", "default", verifier.model_id).put(person_id, reference)
            if people <= 10_000:
                VectorCache(db, "templates", "default", verifier.model_id).put(sample_id, template)


def in_python(gallery, people):
    times = {work: [] for work in ("open", "enrol one", "follow an enrolment", "forget one", "follow a forgetting")}
    for _ in range(3):
        with timed(times["open"]):
            identifier = Identifier(gallery.snapshot())
    enroller = Enroller(gallery)
    for newcomer in NEWCOMERS:
        faces = Detector().detect(laser_scan(newcomer))
        with timed(times["enrol one"]):
            person_id = enroller.enrol("sim-new", faces).person_id
        with timed(times["follow an enrolment"]):
            identifier = identifier.refreshed(gallery, reuse=True)
        with timed(times["forget one"]):
            gallery.forget(person_id)
        with timed(times["follow a forgetting"]):
            identifier = identifier.refreshed(gallery, reuse=True)
    with timed(times.setdefault("list everyone", [])):
        gallery.people()
    for work, measured in times.items():
        show(work, people, measured)


@contextmanager
def asking(address, waits_ms):
    """Ask the station for its newest number again and again, and note how long each answer takes."""
    done = threading.Event()

    def ask():
        with Client(address, "subscriber", timeout_s=600) as client:
            while not done.wait(0.005):
                start = time.perf_counter()
                client.read(None, limit=0)
                waits_ms.append((time.perf_counter() - start) * 1000)

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def at_a_station(state, people):
    times = {"enrol one at a station": [], "forget one at a station": []}
    waits_ms = {work: [0.0] for work in times}
    settings = Settings(state=state, workers=WorkerSettings(count=1))
    with (
        (state / "log").open("ab") as log,
        launched(settings, log=log) as address,
        Client(address, timeout_s=600) as client,
    ):
        for newcomer in NEWCOMERS:
            seq = client.try_scan("new.wrl", laser_scan(newcomer)).seq
            with asking(address, waits_ms["enrol one at a station"]), timed(times["enrol one at a station"]):
                person_id = client.ask(Enroll("sim-new", seq)).person_id
            with asking(address, waits_ms["forget one at a station"]), timed(times["forget one at a station"]):
                client.ask(Forget(person_id))
    for work, measured in times.items():
        ms = round(statistics.median(wall for wall, _ in measured) * 1000, 1)
        report(work=work, people=people, ms=ms, longest_wait_of_others_ms=round(max(waits_ms[work]), 1))


def main(people=10_000):
    with tempfile.TemporaryDirectory() as folder:
        with Gallery(Path(folder, "gallery")) as gallery:
            fill(gallery, people)
            report(work="the gallery's file", people=people, mb=round(gallery.file.stat().st_size / 1e6))
            in_python(gallery, people)
        at_a_station(Path(folder), people)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
