"""What a sitting adds to a scan's wait, and how each interface's cost grows with a study. All scans are simulated.

python -m benchmarks.sittings
"""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.costs import command_cost, measured, part_of, web_api
from benchmarks.rig import laser_scan, report
from benchmarks.station import station
from nasion.daemon.client.connection import Client
from nasion.daemon.client.follower import JournalFollower
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.sittings import EndSitting, GetStudy, StartSitting
from nasion.drivers.capture import Capture

SOURCE = "bench"


def timed_ms(times, work, call, *arguments):
    start = time.perf_counter()
    answer = call(*arguments)
    times.setdefault(work, []).append((time.perf_counter() - start) * 1000)
    return answer


def interface_costs(folder, address, pid, client):
    """What it costs to start a sitting, end it and get the table, over the bus, over the web and as a command."""
    web, path = web_api(address, folder / "log"), f"sources/{SOURCE}/sitting"
    requests = {
        "bus, start": lambda: client.ask(StartSitting(SOURCE, "newcomer")),
        "bus, end": lambda: client.ask(EndSitting(SOURCE)),
        "bus, table": lambda: client.ask(GetStudy()),
        "web, start": lambda: web(path, "PUT", {"name": "newcomer"}),
        "web, end": lambda: web(path, "DELETE"),
        "web, table": lambda: web("study"),
        "web, table as CSV": lambda: web("study.csv"),
    }
    costs = {work: [] for work in requests}
    for work, request in [*requests.items()] * 9:
        with measured(bus=part_of(pid, "bus"), dashboard=part_of(pid, "dashboard")) as cost:
            request()
        costs[work].append(cost)
    for work, runs in costs.items():
        yield work, min(runs, key=lambda cost: cost["s"])
    for words in ["start", "newcomer", "--source", SOURCE], ["end"], ["show", "--csv", folder / "shots.csv"]:
        yield f"command, {words[0]}", command_cost("sitting", *words, "--state", address.state)


def study(folder, participants):
    """Each participant is scanned twice in a sitting, and once after it for comparison."""
    times, accepted = {}, 0
    with station(folder) as (address, pid), Client(address, timeout_s=60) as client:
        follower = JournalFollower.from_now(client)

        def result_of(scan):
            sender.send(Capture(scan))
            while not (results := [event for event in follower.read(client, 30) if isinstance(event, Result)]):
                pass
            return results[0]

        with Sender(address, SOURCE, "every") as sender:
            result_of(laser_scan(1))
            for person in range(100, 100 + participants):
                timed_ms(times, "start", client.ask, StartSitting(SOURCE, f"sim-{person}"))
                for take, work in enumerate(["first scan", "later scan"]):
                    result = timed_ms(times, work, result_of, laser_scan(person, take=take))
                    accepted += result.sitting.verdict == "accepted"
                client.ask(EndSitting(SOURCE))
                timed_ms(times, "scan outside a sitting", result_of, laser_scan(person, take=2))
                timed_ms(times, "table", client.ask, GetStudy())
        for work, cost in interface_costs(folder, address, pid, client):
            report(work=f"sittings, {work}", participants=participants, **cost)
    stopped = command_cost("sitting", "show", "--state", address.state, "--csv", folder / "shots.csv")
    report(work="sittings, command, table of a stopped station", participants=participants, **stopped)
    exported = command_cost("export", "--sittings", "--state", address.state, "--out", folder / "study")
    report(work="sittings, command, export", participants=participants, **exported)
    # The last participants show the cost at the study's full size.
    medians_ms = {work: round(statistics.median(spans[-10:]), 1) for work, spans in times.items()}
    report(work="sittings", participants=participants, accepted=f"{accepted} of {2 * participants}", ms=medians_ms)


if __name__ == "__main__":
    for count in 30, 300:
        with tempfile.TemporaryDirectory() as scratch:
            study(Path(scratch), count)
