"""Sinks through outages and kills: a simulated camera's visitors, counted at a webhook and at an MQTT broker."""

import json
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rig import NASION, enrol_people, family, journal_of, report, running, until
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.events import Left
from nasion.drivers.capture import Capture, Unreadable
from tests.support.receivers import Broker, WebServer

PASSWORD = "correct-horse-77"


class SinkStation:
    """`nasion run` with both kinds of sink, and their receivers."""

    def __init__(self, folder, stack, sources=""):
        self.web = WebServer().start()
        stack.callback(self.web.stop)
        self.broker = Broker(folder, PASSWORD).start()
        stack.callback(self.broker.close)
        self.heard = self.broker.subscribe()
        self.state, self.log, self._stack = folder / "state", folder / "log", stack
        enrol_people(self.state / "gallery", [1, 2])
        (folder / "password").write_text(PASSWORD)
        (self.state / "settings.toml").write_text(
            f'[workers]\ncount = 1\n[sinks.web]\nkind = "webhook"\nurl = "{self.web.url}"\n'
            f'[sinks.broker]\nkind = "mqtt"\nurl = "{self.broker.url}"\nca_file = "{self.broker.certificate}"\n'
            f'username = "nasion"\npassword = {{ file = "{folder / "password"}" }}\n{sources}'
        )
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


def catching_up(folder, count):
    """Seconds from the first of `count` quick results until both receivers have the last."""
    with ExitStack() as stack:
        station = SinkStation(folder, stack)
        started = time.monotonic()
        with Sender(Address(station.state), "files") as sender:
            for number in range(count):
                sender.send(Capture(Unreadable("not a scan"), f"{number}.wrl"))
            sender.flush()
        journalled_s = time.monotonic() - started
        until(lambda: len(station.web.posts) >= count and len(station.heard) >= count, 600)
        return {
            "events": count,
            "journalled_s": round(journalled_s, 2),
            "delivered_s": round(time.monotonic() - started, 2),
        }


if __name__ == "__main__":
    for count in 500, 5000:
        with tempfile.TemporaryDirectory() as temporary:
            report(benchmark="sinks.catching_up", **catching_up(Path(temporary), count))
    with tempfile.TemporaryDirectory() as temporary:
        found = outage(Path(temporary), float(sys.argv[1]) if sys.argv[1:] else 60)
    lost = {place: len(set(found["visits"]) - set(found[place])) for place in ("at_webhook", "at_broker")}
    report(benchmark="sinks.outage", visits=len(found["visits"]), named=found["named"], lost=lost)
