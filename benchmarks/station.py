"""A station's latency, live capacity, memory and idle cost. All scans are simulated.

The parts with colour need the picture model: fetch it, or set NASION_MODELS.

python -m benchmarks.station [bus] [local] [share] [live] [colour] [turns] [named]
"""

import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.rig import (
    NASION,
    camera_frame,
    colour_frame,
    cpu_s,
    enrol_people,
    family,
    laser_scan,
    listening,
    percentiles,
    pss_mb,
    report,
    running,
    stream,
    until,
    wait_until_well,
)
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.content import pack, unpack
from nasion.daemon.protocol.events import Result
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture
from nasion.drivers.watch.seen import Details, Record, Seen
from nasion.drivers.watch.version import Version
from nasion.pipeline import Detector
from nasion.pipeline.gallery.enrolment import enrol
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.models import pretrained

OLD_FILES = 100_000


@contextmanager
def station(folder, watch_settings=""):
    """`nasion run` as users start it, with its dashboard, one watched folder and ten people."""
    (folder / "scans").mkdir(exist_ok=True)
    (folder / "settings.toml").write_text(f'[sources.scans]\ndriver = "watch"\nfolder = "scans"\n{watch_settings}')
    enrol_people(folder / "state" / "gallery", range(1, 11))
    command = [*NASION, "run", "--config", folder / "settings.toml", "--state", folder / "state"]
    with running(command, folder / "log") as process:
        wait_until_well(Address(folder / "state"), workers=2)
        yield Address(folder / "state"), process.pid


def bus(folder):
    """From just before a frame is sent until its result is read, less the work on the scan itself."""
    frames = [camera_frame(1, take) for take in range(4)]
    with station(folder) as (address, _), Client(address) as client, Sender(address, "camera", "latest") as sender:
        added_ms = []
        for number in range(520):
            after, start = client.read(None).head, time.perf_counter()
            sender.send(Capture(frames[number % len(frames)]))
            result = client.read(after, wait=30).events[0]
            added_ms.append((time.perf_counter() - start) * 1000 - result.work_ms)
            time.sleep(0.015)
        report(work="what the bus and journal add to a stream's 640 x 480 frame", **percentiles(added_ms[20:]))


def closed_to_event_ms(folder, address, count):
    write_scan(folder / "scan.wrl", laser_scan(1, take=1))
    data, delays_ms = (folder / "scan.wrl").read_bytes(), []
    with Client(address) as client:
        for _ in range(count):
            after = client.read(None).head
            (folder / "scans" / f"new-{time.time_ns()}.wrl").write_bytes(data + b"# %d\n" % time.time_ns())
            start = time.perf_counter()
            assert client.read(after, wait=30).events[0].faces
            delays_ms.append((time.perf_counter() - start) * 1000)
            time.sleep(random.uniform(0.03, 0.1))
    return delays_ms


def idle_percent(pid, seconds=15):
    time.sleep(4)
    before = cpu_s(family(pid))
    time.sleep(seconds)
    return round((cpu_s(family(pid)) - before) / seconds * 100, 2)


def local(folder):
    points = int((laser_scan(1, take=1).depth_mm > 0).sum())
    with station(folder) as (address, pid):
        # The first file of a format waits for any companions.
        delays_ms = closed_to_event_ms(folder, address, 301)[1:]
        report(work="VRML file closed to event, local folder", points=points, **percentiles(delays_ms))
        report(work="idle, local folder", percent_of_a_core=idle_percent(pid), pss_mb=pss_mb(family(pid)))


def share(folder):
    """A share is a folder that sends no events. Its old files are entered as taken, rather than worked through."""
    (folder / "scans").mkdir()
    seen = Seen(folder / "state" / "spool" / "scans" / "seen.sqlite")
    for path in (folder / "scans" / f"old-{number}.wrl" for number in range(OLD_FILES)):
        path.touch()
        seen.note(path.name, Record(Version.of(path.stat()), 0, path.name, Details(0.0), settled=True))
    seen.close()
    with station(folder, "events = false\nsettle_s = 1") as (address, pid):
        # The first file waits for the whole folder to be listed.
        closed_to_event_ms(folder, address, 1)
        beyond_ms = [delay_ms - 1000 for delay_ms in closed_to_event_ms(folder, address, 20)]
        report(
            work=f"file closed to event beyond the settle time, {OLD_FILES:,} files polled", **percentiles(beyond_ms)
        )
        report(
            work=f"idle, {OLD_FILES:,} files polled", percent_of_a_core=idle_percent(pid), pss_mb=pss_mb(family(pid))
        )


def enrol_with_pictures(folder, people):
    assert pretrained.is_available(), pretrained.MISSING
    with Gallery(folder / "state" / "gallery") as gallery:
        for person in people:
            enrol(gallery, f"sim-{person:02}", Detector().detect(unpack(*pack(colour_frame(person, 4)))), force=True)


def four_cameras(folder, frame_of, work, take_turns=False, seconds=20):
    """Three enrolled people and a stranger stand before a camera each.

    With `take_turns`, somebody else steps into the very place of one of them each second.
    """
    people = 1, 2, 3, 77
    shown = [
        [people[(camera + take_turns * (number + 30 * camera) // 120) % 4] for number in range(480)]
        for camera in range(4)
    ]
    frames = [[frame_of(person, number % 8) for number, person in enumerate(own)] for own in shown]
    cameras = [f"camera-{number}" for number in range(len(frames))]
    if frames[0][0].picture:
        enrol_with_pictures(folder, [1, 2, 3])
    with station(folder) as (address, pid), ExitStack() as stack, ThreadPoolExecutor(len(cameras)) as pool:
        senders = [stack.enter_context(Sender(address, camera, "latest")) for camera in cameras]
        until(lambda: all(sender.standing for sender in senders))

        def play(frames, seconds):
            return sum(pool.map(lambda sender, own: stream(sender, own, 30, seconds), senders, frames))

        # Each worker loads the picture model on its first picture.
        play([own[-90:] for own in frames], 3)
        time.sleep(0.3)
        heard = stack.enter_context(listening(address, cameras))
        pids = {Path(f"/proc/{p}/comm").read_text().strip() + f" {p}": [p] for p in [*family(pid), os.getpid()]}
        before = {part: cpu_s(own) for part, own in pids.items()}
        sent = play(frames, seconds)
        time.sleep(0.5)
        with Gallery(folder / "state" / "gallery") as gallery:
            names = gallery.names()
        numbers, wrong = dict.fromkeys(cameras, -1), 0
        for result, _ in heard:
            numbers[result.source_id] += 1 + result.skipped
            person = shown[cameras.index(result.source_id)][numbers[result.source_id] % 480]
            wrong += result.person_id is not None and names[result.person_id] != f"sim-{person:02}"
        report(
            work=work,
            wrong_names=wrong,
            sent=sent,
            skipped=sent - len(heard),
            named=sum(result.person_id is not None for result, _ in heard),
            **percentiles([(at - result.captured_at) * 1000 for result, at in heard]),
            cpu_ms_a_result={
                part: round((cpu_s(own) - before[part]) * 1000 / len(heard), 2) for part, own in pids.items()
            },
            pss_mb=pss_mb(family(pid)),
            pss_mb_by_part={part: pss_mb(own) for part, own in pids.items() if own != [os.getpid()]},
        )


def live(folder):
    four_cameras(folder, camera_frame, "four 640 x 480 depth cameras at 30 frames/s")


def colour(folder):
    four_cameras(folder, colour_frame, "four 640 x 480 colour and depth cameras at 30 frames/s")


def turns(folder):
    four_cameras(folder, colour_frame, "the same, with a new face at one of the cameras each second", take_turns=True)


def named(folder, count=300):
    """The work on one colour and depth frame: as a lone scan, and once a stream has named its face."""
    frames = [colour_frame(1, take) for take in range(8)]
    enrol_with_pictures(folder, [1])
    with station(folder) as (address, pid), Client(address, timeout_s=60) as client:
        for tracked in False, True:
            with Sender(address, f"camera-{tracked}", "latest" if tracked else "every") as sender:
                follower, results, start = JournalFollower.from_now(client), [], time.time()
                for number in range(count + 30):
                    if number == 30:
                        before_s = cpu_s(family(pid))
                    sender.send(Capture(frames[number % 8], captured_at=start + number / 30))
                    while len(results) <= number:
                        results += [event for event in follower.read(client, 10) if isinstance(event, Result)]
                report(
                    work=f"a colour and depth frame to a name, {'on a named track' if tracked else 'alone'}",
                    named=f"{sum(result.person_id is not None for result in results[30:])} of {count}",
                    mean_work_ms=round(statistics.mean(result.work_ms for result in results[30:]), 2),
                    whole_station_cpu_ms=round((cpu_s(family(pid)) - before_s) * 1000 / count, 2),
                )


if __name__ == "__main__":
    for part in bus, local, share, live, colour, turns, named:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
