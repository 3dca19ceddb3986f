"""A station of separate processes, so that a test can stop and start each, and ways to talk to its dashboard."""

import http.client
import json
import os
import shutil
import ssl
import subprocess
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from benchmarks.rig import NASION, laser_scan, until
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.publisher import Publisher
from nasion.daemon.client.sender import Sender
from nasion.daemon.dashboard.address import DashboardAddress
from nasion.daemon.dashboard.security.tokens import Tokens
from nasion.daemon.protocol.requests import Read
from nasion.drivers.capture import Capture, Unreadable

PATIENCE_S = 120
LISTED_ORIGIN = "https://wall.test:3000"


@contextmanager
def printing(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def chromium(playwright):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    flags = [*quiet, "--no-first-run", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Rig:
    def __init__(self, folder, settings=""):
        self.state = folder / "state"
        self.state.mkdir(exist_ok=True)
        (self.state / "settings.toml").write_text(settings)
        self.address, self.parts, self.log = Address(self.state), {}, folder / "log"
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
        until(lambda: self.http("GET", "/healthz").status == 200)
        return self

    def stop(self, part, kill=False):
        with self.parts.pop(part) as process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9 if kill else 15)
            return process.wait(PATIENCE_S)

    def restart(self, part):
        self.stop(part, kill=True)
        self.start(part)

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
        """Publish a scan, and give its result as the API has it."""
        with self.publisher(source_id) as publisher:
            frame_id = publisher.publish(laser_scan(person, take=take), name)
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
