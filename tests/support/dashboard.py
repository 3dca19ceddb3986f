"""A station of separate processes, so that a test can stop and start each, and ways to talk to its dashboard."""

import csv
import http.client
import io
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import numpy as np
from playwright.sync_api import expect

from benchmarks.rig import NASION, laser_scan, simulator, until
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.publisher import Publisher
from nasion.daemon.client.sender import Sender
from nasion.daemon.dashboard.address import DashboardAddress
from nasion.daemon.dashboard.security.tokens import Tokens
from nasion.daemon.protocol.requests import Read
from nasion.drivers.capture import Capture, Unreadable
from nasion.drivers.simulator import Scene, Subject

PATIENCE_S = 120
LISTED_ORIGIN = "https://wall.test:3000"


@contextmanager
def printing(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@cache
def posed_scan(person, movement_mm=0.0, **subject):
    """A simulated laser scan of somebody who turns, moves or covers their face."""
    return simulator().scan(Scene((Subject(person, **subject),), movement_mm=movement_mm), 0).image


def open_page(page, rig, view="live", link=None):
    page.goto(f"{link or rig.link}#{view}")
    expect(page.locator(".tools .badge")).to_have_text(re.compile("Connected|problem"))


def source_card(page, source_id):
    return page.get_by_role("region", name=source_id, exact=True)


def set_tab_hidden(page, hidden):
    """A headless browser's tabs are always visible, so the page is only told otherwise."""
    script = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(script, hidden)


def drop_files(page, *paths):
    """Drag files or folders from the disk onto the page."""
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}

    def send(step):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": data})

    # The browser handles these steps in the background, and ignores a drop until the page has accepted the drag.
    send("dragEnter")
    until(lambda: send("dragOver") or page.locator("#drop").is_visible())
    send("dragOver")
    page.evaluate("new Promise(requestAnimationFrame)")
    send("drop")
    expect(page.locator("#drop")).to_be_hidden()


def downloaded_rows(page):
    """Press Export CSV, and give the file's rows."""
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    return list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))


def chromium(browser_type, executable=None, host="127.0.0.1"):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    flags = [*quiet, "--no-first-run", "--disable-gpu", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {host}"]
    return browser_type.launch(executable_path=executable or shutil.which("chromium"), args=flags)


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Rig:
    """A station whose parts are started and stopped one by one, with helpers that use its HTTP API."""

    def __init__(self, folder, settings=""):
        self.state = folder / "state"
        self.state.mkdir(exist_ok=True)
        (self.state / "settings.toml").write_text(settings)
        self.address = Address(self.state)
        self.parts = {}
        self.log = folder / "log"
        self.tokens = Tokens(self.address.folder)
        # Not the usual port, which another test's dashboard would take while this one restarts.
        DashboardAddress("127.0.0.1", 0).keep(self.address.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for part in [*self.parts]:
            self.stop(part, kill=True)

    def start(self, part, *arguments):
        with self.log.open("a") as log:
            command = [*NASION, part, "--state", self.state, *arguments]
            self.parts[part] = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, process_group=0)
        if part in ("dashboard", "run"):
            line = self.parts[part].stdout.readline()
            assert line.startswith("Dashboard: "), self.log.read_text()
            self.link = line.split()[1]
            self.url = urlsplit(self.link)
            self.origin, self.token = f"{self.url.scheme}://{self.url.netloc}", parse_qs(self.url.query)["token"][0]
        return self

    def start_all(self):
        self.start("bus").start("worker").start("dashboard")
        until(lambda: self.http("GET", "/api/status").json.get("workers"))
        return self

    def stop(self, part, kill=False):
        with self.parts.pop(part) as process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9 if kill else 15)
            return process.wait(PATIENCE_S)

    def restart(self, part):
        self.stop(part, kill=True)
        self.start(part)

    @contextmanager
    def paused(self, part):
        """A part that hangs, by SIGSTOP."""
        os.killpg(self.parts[part].pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.parts[part].pid, signal.SIGCONT)

    @contextmanager
    def filming(self, source_id, *frames):
        """A stream that plays the list that this gives, and repeats its last frame with fresh noise."""
        showing, done, rng = list(frames), threading.Event(), np.random.default_rng(0)

        def film():
            with self.publisher(source_id, stream=True) as camera:
                while not done.wait(0.1):
                    frame = showing.pop(0) if len(showing) > 1 else showing[0]
                    noise_mm = rng.normal(0, 0.02, frame.depth_mm.shape).astype(np.float32)
                    camera.publish(replace(frame, depth_mm=frame.depth_mm + noise_mm * (frame.depth_mm > 0)))

        thread = threading.Thread(target=film)
        thread.start()
        try:
            yield showing
        finally:
            done.set()
            thread.join()

    def head(self):
        return self.ask(Read(None, 0)).head

    def reject(self, count, source_id="junk"):
        """Quick results, which need no worker."""
        with Sender(self.address, source_id) as sender:
            for number in range(count):
                sender.send(Capture(Unreadable("not a scan"), f"{number}.wrl"))
            assert sender.flush(PATIENCE_S)

    def command(self, *arguments):
        return subprocess.run([*NASION, *arguments, "--state", self.state], capture_output=True, text=True)

    def ask(self, request):
        with Client(self.address) as client:
            return until(lambda: client.ask(request))

    def publisher(self, source_id="vivid", **options):
        return Publisher(source_id, self.state, timeout_s=PATIENCE_S, **options)

    def scan(self, person, take=0, name="", source_id="vivid"):
        """Publish a scan, or a simulated person's, and give its result as the API has it."""
        with self.publisher(source_id) as publisher:
            frame_id = publisher.publish(laser_scan(person, take=take) if isinstance(person, int) else person, name)
        results = self.get(f"/api/results?source_id={source_id}")["results"]
        return next(result for result in results if result["frame_id"] == frame_id)

    def enrol(self, person, name):
        answer = self.http("POST", "/api/people", {"name": name, "seq": self.scan(person, take=3)["seq"]})
        assert answer.status == 200, answer.body
        return answer.json["person_id"]

    def open(self, method, path, body=None, token="", **headers):
        """The admin token is sent unless another, or None, is given."""
        if self.url.scheme == "https":
            trust = ssl.create_default_context(cafile=self.state / "dashboard" / "certificate.pem")
            connection = http.client.HTTPSConnection("127.0.0.1", self.url.port, timeout=PATIENCE_S, context=trust)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.url.port, timeout=PATIENCE_S)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token is not None:
            headers["authorization"] = f"Bearer {token or self.token}"
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        return connection

    def http(self, *arguments, **options):
        with closing(self.open(*arguments, **options)) as connection:
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path):
        answer = self.http("GET", path)
        assert answer.status == 200, answer.body
        return answer.json

    @contextmanager
    def events(self, query="", **options):
        """Server-sent events as dictionaries, each with the last `id` that was given."""

        def parsed(response):
            last_id = None
            for line in response:
                field, _, value = line.decode().rstrip("\n").partition(": ")
                if field == "id":
                    last_id = value
                elif field == "data":
                    yield json.loads(value) | {"id": last_id}

        with closing(self.open("GET", f"/api/events?{query}", **options)) as connection:
            response = connection.getresponse()
            assert response.status == 200, response.read()
            yield parsed(response)


def next_of(events, kind):
    return next(event for event in events if event["type"] == kind)
