"""Reading every visit of a journal through each interface, at two sizes. All visits are simulated.

python -m benchmarks.visits [COUNT...]
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from benchmarks.costs import command_cost, library_cost, measured, part_of, web_api
from benchmarks.rig import enrol_people, laser_scan, report
from benchmarks.station import station
from nasion.daemon import subscribe
from nasion.daemon.cli.history import search_history
from nasion.daemon.protocol.events import Left, Methods, Result, Visit
from nasion.daemon.protocol.requests import History
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline import Detector
from nasion.pipeline.report import Candidate, FaceReport, Identity


def fill(state, count, frames=10):
    """Write visits by two people and strangers at three doors. Each follows the empty results of its `frames`."""
    (face,) = Detector().detect(laser_scan(1))
    reports = {None: FaceReport.of(face, Identity(decision="unknown"))}
    for person_id in enrol_people(state.gallery, [21, 22]).values():
        identity = Identity(
            decision="match", person_id=person_id, candidates=[Candidate(person_id=person_id, score=30)]
        )
        reports[person_id] = FaceReport.of(face, identity)
    rng = random.Random(count)
    with Journal(state.journal) as journal:
        for track in range(count):
            now, door, person_id = time.time(), f"door-{rng.randrange(3)}", rng.choice(list(reports))
            result = Result("", None, [], door, "", "live", Methods(), now, now, 1, stream=True)
            visit = Visit(now - 1, 1, frames, journal.head + 1, reports[person_id])
            left = Left(door, track, "live", now, person_id=person_id, visit=visit)
            journal.append([*(replace(result) for _ in range(frames)), left], synced=False)


def subscribed(state):
    """The library has no search, so it reads the frames' results too."""
    return sum(isinstance(event, Left) for event in subscribe(state=state, since=0, follow=False))


def listed_on_the_web(web):
    count, query = 0, "history?show=visits&limit=1000"
    page = json.loads(web(query))
    while page["before"]:
        count += len(page["events"])
        page = json.loads(web(f"{query}&before={page['before']}"))
    return count + len(page["events"])


def visits(folder, count):
    state = StateFolder(folder / "state")
    fill(state, count)

    def command(*form, at):
        cost = command_cost("visits", "--state", state.path, *form)
        assert cost.pop("lines") == count + form.count("--csv")
        report(work=" ".join(["nasion visits", *form]), station=at, visits=count, **cost)

    command("--csv", at="stopped")
    with station(folder) as (address, pid):
        web = web_api(address, folder / "log")
        for form in [], ["--json"], ["--csv"]:
            command(*form, at="running")
        cost, found = library_cost(subscribed, state.path)
        report(work="visits, library", visits=found, **cost)
        ways = {
            "bus": lambda: sum(1 for _ in search_history(address, History(limit=1000, show="visits"))),
            "web list": lambda: listed_on_the_web(web),
            "web CSV": lambda: web("visits.csv").count(b"\n") - 1,
            # This is what the History view asks for once it has a date.
            "web CSV from a date": lambda: web("visits.csv?since=1&by_capture_time=true").count(b"\n") - 1,
        }
        for way, read in ways.items():
            with measured(bus=part_of(pid, "bus"), dashboard=part_of(pid, "dashboard")) as cost:
                assert read() == count
            report(work=f"visits, {way}", visits=count, **cost)


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or [2_000, 20_000]):
        with tempfile.TemporaryDirectory() as scratch:
            visits(Path(scratch), size)
