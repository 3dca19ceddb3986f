"""What a dashboard's clients cost a station, how long its pictures take, and its idle cost. All scans are simulated.

python -m benchmarks.dashboard [SECONDS]      how long each phase lasts
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from benchmarks import rig
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.sender import Sender
from nasion.daemon.dashboard.security.tokens import link_of
from nasion.drivers.capture import Capture

CLIENTS, ROUNDS, RATE = 50, 3, 30
# As the Live view does when many pages are open.
HEALTH_EVERY_S = 3


async def be_a_page(link, counts):
    """Follow the events, fetch pictures and ask for health. Bare sockets leave the cores to the station."""
    url, wanted = urlsplit(link), asyncio.Queue(1)

    def request(path, version="1.1"):
        return f"GET {path}?{url.query} HTTP/{version}\r\nHost: {url.netloc}\r\n\r\n".encode()

    async def fetch():
        reader, writer = await asyncio.open_connection(url.hostname, url.port, limit=1 << 20)

        async def get(path):
            writer.write(request(path))
            head = await reader.readuntil(b"\r\n\r\n")
            return await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))

        health_at = 0.0
        while True:
            if picture := json.loads(await get(f"/api/results/{await wanted.get()}")).get("picture"):
                jpeg = await get(picture["url"])
                counts["pictures"] += jpeg.startswith(b"\xff\xd8")
            if time.monotonic() > health_at:
                health_at = time.monotonic() + HEALTH_EVERY_S
                await get("/api/status")
                await get("/api/study")

    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    writer.write(request("/api/events", "1.0"))
    fetching, last_beat, pictures_per_s = asyncio.create_task(fetch()), 0, None
    async for line in reader:
        assert not fetching.done(), fetching.exception()
        if line.startswith(b'data: {"type":"pulse"'):
            counts["pages"] += pictures_per_s is None
            pictures_per_s = json.loads(line[6:])["pictures_per_s"]
        elif line.startswith(b'data: {"type":"result"'):
            counts["results"] += 1
            event = json.loads(line[6:])
            if last_beat != (last_beat := int(event["time"] * pictures_per_s)):
                if wanted.full():
                    wanted.get_nowait()
                wanted.put_nowait(event["seq"])


async def be_the_crowd(link):
    """Says when all have connected, and prints what they got once its input is closed."""
    counts = dict.fromkeys(["pages", "results", "pictures"], 0)
    pages = [asyncio.create_task(be_a_page(link, counts)) for _ in range(CLIENTS)]
    while counts["pages"] < CLIENTS:
        await asyncio.sleep(0.05)
    print("connected", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    assert not any(page.done() for page in pages)
    rig.report(**counts)


@contextmanager
def crowd(link, got):
    """Real clients are on other machines, so these yield to the station."""
    command = [sys.executable, "-m", "benchmarks.dashboard", link]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=rig.ROOT) as process:
        os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + 10)
        process.stdout.readline()
        yield
        time.sleep(1)
        got.append(json.loads(process.communicate()[0]))


def latency(address, link, dashboard, seconds):
    """From a frame's arrival at the bus to its result. Phases take turns, so that drift counts against neither."""
    frames, results, got, cpu_s = [rig.camera_frame(1, take) for take in range(4)], {0: [], CLIENTS: []}, [], {}
    with Sender(address, "camera", "latest") as sender, Client(address) as client:
        rig.stream(sender, frames, RATE, 2)
        for clients in [0, CLIENTS] * ROUNDS:
            with ExitStack() as stack:
                if clients:
                    stack.enter_context(crowd(link, got))
                after, before_s = client.read(None).head, rig.cpu_s([dashboard])
                rig.stream(sender, frames, RATE, seconds)
                cpu_s[clients] = cpu_s.get(clients, 0) + rig.cpu_s([dashboard]) - before_s
            results[clients] += rig.results_of(client, after)
    medians = {}
    for clients, made in results.items():
        figures = rig.percentiles([(result.time - result.received_at) * 1000 for result in made])
        medians[clients] = figures["median_ms"]
        rig.report(
            work=f"a 640 x 480 stream at {RATE} frames/s, {clients} open pages",
            **figures,
            worker_median_ms=round(median(result.work_ms for result in made), 2),
            results=len(made),
            dashboard_cpu_percent=round(100 * cpu_s[clients] / (ROUNDS * seconds), 1),
        )
    rig.report(
        work=f"rise of the median latency with {CLIENTS} open pages",
        percent=round(100 * (medians[CLIENTS] / medians[0] - 1), 1),
        results_a_page=sum(counts["results"] for counts in got) / CLIENTS,
        pictures_a_page_a_second=round(sum(counts["pictures"] for counts in got) / CLIENTS / ROUNDS / seconds, 1),
    )


def pictures(address, link):
    url = urlsplit(link)
    connection = HTTPConnection(url.hostname, url.port)
    with Sender(address, "scanner") as sender, Client(address) as client:
        for name, scan in ("200 x 200 laser scan", rig.laser_scan(1)), ("640 x 480 frame", rig.camera_frame(1)):
            taken_ms = []
            for _ in range(30):
                sender.send(Capture(scan))
                sender.flush()
                seq, start = client.read(None).head, time.perf_counter()
                connection.request("GET", f"/api/results/{seq}/picture?{url.query}")
                assert connection.getresponse().read().startswith(b"\xff\xd8")
                taken_ms.append((time.perf_counter() - start) * 1000)
            rig.report(work=f"the picture of a {name}, from request to JPEG", **rig.percentiles(taken_ms))


def main(seconds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        address = Address(folder / "state")
        rig.enrol_people(address.folder.gallery, range(1, 11))
        with rig.running([*rig.NASION, "run", "--state", address.state], folder / "log") as station:
            rig.wait_until_well(address, workers=2)
            rig.until(lambda: "Dashboard: " in (folder / "log").read_text())
            link, parts = link_of(address.folder), rig.family(station.pid)
            (dashboard,) = (pid for pid in parts if "dashboar" in Path(f"/proc/{pid}/comm").read_text())
            pictures(address, link)
            latency(address, link, dashboard, seconds)
            time.sleep(3)
            before_s = rig.cpu_s([dashboard])
            time.sleep(10)
            idle_percent = round(10 * (rig.cpu_s([dashboard]) - before_s), 3)
            rig.report(
                work="the dashboard after all that, idle", pss_mb=rig.pss_mb([dashboard]), cpu_percent=idle_percent
            )


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "4"
    asyncio.run(be_the_crowd(argument)) if argument.startswith("http") else main(float(argument))
