"""The demonstration: simulated people are enrolled at a real station, and then visit it along with strangers."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nasion.daemon.acquire import DriverThread
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.events import Identified, Left, Result
from nasion.daemon.protocol.requests import Enroll, ListPeople
from nasion.daemon.runtime.process import Stop
from nasion.drivers.formats.read import warm_up
from nasion.drivers.simulator.driver import Simulate
from nasion.drivers.simulator.visits import name_of
from nasion.pipeline.errors import NasionError
from nasion.pipeline.report import FaceReport


@dataclass(frozen=True)
class DemoVisit:
    """One simulated visit: who really came, the face that the station reported, and the time that it took."""

    visitor: str
    face: FaceReport | None
    work_ms: float

    @property
    def named(self) -> str | None:
        return self.face.identity.person if self.face and self.face.identity else None


def enrol_everyone(client: Client, source: Simulate) -> list[str]:
    """Enrol the simulated people, and give their names. The station does the work, so only it compiles a detector."""
    # On a first run the station is busy compiling its detector, so compile the file readers for it meanwhile.
    warm_up()
    scans = {name_of(person): source.visits.enrolment_scans(person) for person in source.visits.people}
    _wait_for_station(client)
    enrolled = {person.name for person in client.ask(ListPeople()).people}
    for name in sorted(scans.keys() - enrolled):
        for scan in scans[name]:
            try:
                client.ask(Enroll(name, client.try_scan(name, scan).seq, by="demo"))
                enrolled.add(name)
            except UnreachableError:
                raise
            except NasionError:
                # A turned head may be refused as too poor, as it would be at a real station.
                continue
    return sorted(enrolled & scans.keys())


@contextmanager
def scanning(address: Address, source: Simulate, stop: Stop) -> Iterator[None]:
    """Run the simulated scanner for as long as the block lasts."""
    with Sender(address, source.settings.sensor, source.policy) as sender:
        driver = DriverThread(lambda: source, sender, stop)
        try:
            yield
        finally:
            stop.ask()
            driver.thread.join()


def visits(client: Client, source: Simulate, follower: JournalFollower, deadline: float) -> Iterator[DemoVisit]:
    """Each visit as it is decided: at once for a single scan, and on a stream when its track gets a name or ends."""
    open_tracks: dict[int, DemoVisit] = {}
    source_id = source.settings.sensor
    while (left_s := deadline - time.monotonic()) > 0:
        for event in follower.read(client, min(left_s, 1.0)):
            if getattr(event, "source_id", None) != source_id:
                continue
            if isinstance(event, Result):
                visitor = event.source.partition("/")[0]
                for face in event.faces:
                    if face.track is not None:
                        open_tracks[face.track] = DemoVisit(visitor, face, event.work_ms)
                if not source.settings.stay_s:
                    yield DemoVisit(visitor, event.faces[0] if event.faces else None, event.work_ms)
            elif isinstance(event, Identified) and event.track in open_tracks:
                yield open_tracks[event.track]
            elif isinstance(event, Left) and (visit := open_tracks.pop(event.track, None)) and not event.person_id:
                yield visit


def _wait_for_station(client: Client) -> None:
    while not client.is_connected(0.2):
        # The station is this process's only child.
        if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise NasionError("the station did not start")
