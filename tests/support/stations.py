"""Fixtures of running stations."""

import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.rig import enrol_people, laser_scan, results_of, until
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.client.sender import Sender
from nasion.daemon.launch import launched
from nasion.daemon.protocol.events import Left
from nasion.daemon.settings.model import Settings, WorkerSettings, settings_from_table
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture
from tests.support.docs import examples


@dataclass
class Station:
    state: Path
    watched: Path
    log: Path
    client: Client
    people: dict

    @property
    def address(self):
        return Address(self.state)

    def head(self):
        return self.client.read(None).head

    def wait_for(self, count, after=0):
        return until(lambda: len(results := results_of(self.client, after)) >= count and results)

    def show(self, content, source_id="bench", **details):
        """The result of one capture."""
        capture, after = Capture(content, **details), self.head()
        with Sender(self.address, source_id) as sender:
            sender.send(capture)
            assert sender.flush(120)
        return next(result for result in results_of(self.client, after) if result.frame_id == capture.frame_id)

    def camera(self, source_id="camera", policy="latest"):
        return Camera(self, Sender(self.address, source_id, policy))

    def source(self, source_id):
        """That source's health, or None."""
        return next((source for source in self.client.status().sources if source.source_id == source_id), None)

    def alerts(self, source_id=None):
        """The station's alerts about one source, or about none, by kind."""
        return {alert.kind: alert for alert in self.client.status().alerts if alert.source_id == source_id}

    def traces_of(self, *needles):
        files = [path for path in self.state.rglob("*") if path.is_file()]
        return [path.name for path in files if any(needle.encode() in path.read_bytes() for needle in needles)]


class Camera:
    """A stream that waits for each frame's result, so that a loaded machine skips none. Its own clock is steady."""

    def __init__(self, station, sender):
        self._station = station
        self._sender = sender
        self._follower = JournalFollower.from_now(station.client)
        self._captured_at = time.time()
        self.events = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sender.close()

    def show(self, content, after_s=1 / 30):
        self._captured_at += after_s
        capture = Capture(content, captured_at=self._captured_at, made_at=time.time(), tracked=True)
        self._sender.send(capture)
        return until(lambda: next((e for e in self.read() if getattr(e, "frame_id", "") == capture.frame_id), None))

    def read(self):
        """All of this camera's events so far."""
        news = self._follower.read(self._station.client, 0.2)
        self.events += [event for event in news if getattr(event, "source_id", None) == self._sender.source_id]
        return self.events

    def visits(self, count):
        return until(lambda: len(found := [e for e in self.read() if isinstance(e, Left)]) >= count and found)


def _start(stack, folder, people=(), watch=None, **tables):
    state, watched, log = folder / "state", folder / "scans", folder / "log"
    watched.mkdir(exist_ok=True)
    ids = enrol_people(state / "gallery", people)
    sources = {} if watch is None else {"scans": {"driver": "watch", "folder": str(watched), **watch}}
    settings = settings_from_table({"state": str(state), "workers": {"count": 1}, "sources": sources, **tables})
    address = stack.enter_context(launched(settings, log=stack.enter_context(log.open("ab"))))
    return Station(state, watched, log, stack.enter_context(Client(address, timeout_s=60)), ids)


@pytest.fixture
def start(tmp_path):
    """Starts a station with one worker. `start.stop()` ends it before the test does."""
    with ExitStack() as stack:

        def starter(folder=tmp_path, **options):
            return _start(stack, folder, **options)

        starter.stop = stack.close
        yield starter


@pytest.fixture(scope="session")
def station(tmp_path_factory):
    """Shared by tests that leave its two people as they are."""
    with ExitStack() as stack:
        yield _start(stack, tmp_path_factory.mktemp("station"), people=(1, 2), watch={"stall_s": 1, "settle_s": 0.1})


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """The bytes of a simulated scan as a file. A `new` one differs from every other, so that it is no copy."""
    folder = tmp_path_factory.mktemp("exports")

    def bytes_of(person, take=1, suffix=".wrl", new=False):
        path = folder / f"{person}-{take}{suffix}"
        if not path.exists():
            write_scan(path, laser_scan(person, take=take))
        return path.read_bytes() + (b"# %d\n" % time.time_ns() if new else b"")

    return bytes_of


@pytest.fixture(scope="session")
def default_station(tmp_path_factory):
    """Running, with sim-01 and sim-02 enrolled. It is the default one where XDG_STATE_HOME is its parent."""
    state = tmp_path_factory.mktemp("station") / "nasion"
    enrol_people(state / "gallery", [1, 2])
    with launched(Settings(state=state, workers=WorkerSettings(count=1)), log=subprocess.DEVNULL) as address:
        yield address


@pytest.fixture
def client(default_station):
    with Client(default_station, timeout_s=60) as client:
        yield client


@pytest.fixture(scope="session")
def plug_in(tmp_path_factory):
    """The folder into which pip has installed the driver package of docs/sources.md."""
    package, site = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("site")
    (package / "pyproject.toml").write_text(examples("sources.md", "toml")[-1])
    (package / "nasion_wall.py").write_text(examples("sources.md")[-1])
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--use-pep517", "--target", site, package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return site


def head(client):
    """The number of the newest event."""
    return client.read(None, limit=0).head
