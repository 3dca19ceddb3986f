"""What each sink costs, and what arrives through outages and kills. All visits are simulated.

python -m benchmarks.sinks [SECONDS]      how long the outage lasts
"""

import json
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.costs import measured
from benchmarks.rig import NASION, enrol_people, family, journal_of, report, running, until
from benchmarks.visits import fill
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.protocol.events import Left
from nasion.daemon.storage.state_folder import StateFolder, private_folder
from tests.support.receivers import Broker, WebServer, certificate_for_loopback

PASSWORD = "correct-horse-77"
# Each kind's name in the settings, and whether the web server speaks TLS. The broker always does.
SINKS = {"webhook": ("web", False), "webhook with TLS": ("web", True), "MQTT with TLS": ("broker", False)}


def receivers(folder, stack, sources="", tls=False, keeps_connections=False):
    """Start a web server and a broker, and write settings with a sink for each. Also gives the broker's messages."""
    certificate = certificate_for_loopback(folder / "web.pem") if tls else None
    web = WebServer(certificate, keeps_connections).start()
    stack.callback(web.stop)
    broker = Broker(folder, PASSWORD).start()
    stack.callback(broker.close)
    (folder / "password").write_text(PASSWORD)
    trust = f'ca_file = "{certificate}"\n' if tls else ""
    (private_folder(folder / "state") / "settings.toml").write_text(
        f'[workers]\ncount = 1\n[sinks.web]\nkind = "webhook"\nurl = "{web.url}"\n{trust}'
        f'[sinks.broker]\nkind = "mqtt"\nurl = "{broker.url}"\nca_file = "{broker.certificate}"\n'
        f'username = "nasion"\npassword = {{ file = "{folder / "password"}" }}\n{sources}'
    )
    return web, broker, broker.subscribe()


class SinkStation:
    """`nasion run` with both kinds of sink, and their receivers."""

    def __init__(self, folder, stack, sources=""):
        self.web, self.broker, self.heard = receivers(folder, stack, sources)
        self.state, self.log, self._stack = folder / "state", folder / "log", stack
        enrol_people(self.state / "gallery", [1, 2])
        self.client = stack.enter_context(Client(Address(self.state), timeout_s=1))
        self.start()

    def start(self):
        self.process = self._stack.enter_context(
            running([*NASION, "run", "--state", self.state, "--no-dashboard"], self.log)
        )
        until(lambda: (health := self.client.status()).workers and all(sink.connected for sink in health.sinks))

    def kill(self):
        for pid in family(self.process.pid):
            os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def visits(self):
        return [event for event in until(lambda: [journal_of(self.client)])[0] if isinstance(event, Left)]

    def at_broker(self, kind):
        return [json.loads(message.payload) for message in self.heard if message.topic.endswith(f"/{kind}")]


def outage(folder, down_s):
    """Both receivers go down, and the whole station is killed while they are."""
    camera = '[sources.door]\ndriver = "simulate"\nsensor = "depth-camera"\npeople = 2\nstrangers = 1\n'
    camera += "rate = 4\nstay_s = 1\naway_s = 1.5\n"
    with ExitStack() as stack:
        station = SinkStation(folder, stack, camera)

        def wait_for_a_visit():
            so_far = len(station.visits())
            until(lambda: len(station.visits()) > so_far, every_s=0.2)

        wait_for_a_visit()
        station.web.stop()
        station.broker.stop()
        back_at = time.monotonic() + down_s
        wait_for_a_visit()
        until(lambda: all(sink.problem and sink.behind for sink in station.client.status().sinks))
        station.kill()
        station.start()
        wait_for_a_visit()
        time.sleep(max(back_at - time.monotonic(), 0))
        station.web.start()
        station.broker.start()
        visits = station.visits()

        def delivered():
            lists = [event for event in station.web.events if event["type"] == "left"], station.at_broker("left")
            return all(events and events[-1]["seq"] >= visits[-1].seq for events in lists) and lists

        # A repeat after a kill has the same number, and counts once.
        at_webhook, at_broker = (
            [seq for seq in dict.fromkeys(event["seq"] for event in events) if seq <= visits[-1].seq]
            for events in until(delivered)
        )
        return {
            "visits": [visit.seq for visit in visits],
            "at_webhook": at_webhook,
            "at_broker": at_broker,
            "named": sum(bool(visit.person) for visit in visits),
            "secret_in_log": PASSWORD in station.log.read_text(),
        }


def catching_up(folder, name, tls, count):
    """One sink alone works through a backlog of visits, from its first delivery to its last."""
    state = StateFolder(folder / "state")
    with ExitStack() as stack:
        web, _, heard = receivers(folder, stack, tls=tls, keeps_connections=True)
        sink = stack.enter_context(running([*NASION, "sink", name, "--state", state.path], folder / "log"))
        # A sink sends only what follows its first start.
        until((state.path / "sinks" / name / "bookmark.json").exists)
        fill(state, count, frames=1)
        bus = stack.enter_context(running([*NASION, "bus", "--state", state.path], folder / "log"))

        def delivered():
            # Tracks are numbered from 0. At a broker, a message for Home Assistant may follow the visit's.
            bodies = [post.body for post in web.posts[-1:]] + [message.payload for message in heard[-2:]]
            return max((json.loads(body)["track"] + 1 for body in bodies if b'"track"' in body), default=0)

        until(delivered, every_s=0.002)
        with measured(sink=sink.pid, bus=bus.pid) as cost:
            until(lambda: delivered() == count)
    return cost


if __name__ == "__main__":
    for kind, (name, tls) in SINKS.items():
        for count in 500, 5000:
            with tempfile.TemporaryDirectory() as temporary:
                report(work=f"sink, {kind}", visits=count, **catching_up(Path(temporary), name, tls, count))
    with tempfile.TemporaryDirectory() as temporary:
        found = outage(Path(temporary), float(sys.argv[1]) if sys.argv[1:] else 60)
    lost = {place: len(set(found["visits"]) - set(found[place])) for place in ("at_webhook", "at_broker")}
    report(work="sinks through an outage", visits=len(found["visits"]), named=found["named"], lost=lost)
