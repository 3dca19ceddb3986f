"""History, `tail --since`, start-up and forgetting on a station that is nearly empty, and on one that has run for long.

The large journal repeats one simulated result under other people, sources and decisions.

python -m benchmarks.history [RESULTS PEOPLE]    # 5000000 10000 takes several minutes
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from benchmarks.rig import NASION, laser_scan, report, running, wait_until_well
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.maintenance.stopped import PATIENCE_S
from nasion.daemon.protocol.events import Methods, Result
from nasion.daemon.protocol.maintenance import Erase, Forget
from nasion.daemon.protocol.requests import History
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline import Detector
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.report import Candidate, FaceReport, Identity

PAGE = 50


def fill(state, results, people):
    """The rare person, source and decision are all at the very start, where a scan backwards would find them last."""
    (face,) = Detector().detect(laser_scan(1))
    with Gallery(state.gallery) as gallery:
        with gallery.transaction(write=True):
            ids = [gallery.add(f"sim-{number:05}", face.surface, 1.0)[0] for number in range(people)]
        gallery.snapshot()

    def seen(person_id, source_id):
        candidates = [Candidate(person_id=person_id, score=30.0)]
        faces = [FaceReport.of(face, Identity(decision="match", person_id=person_id, candidates=candidates))]
        return Result(
            "",
            None,
            faces,
            source_id,
            "0" * 32,
            "live",
            Methods(),
            0.0,
            0.0,
            5.0,
            person_id,
            stream=source_id != "rare",
        )

    usual = [seen(person_id, f"camera-{number % 4}") for number, person_id in enumerate(ids[1:])]
    rare = [seen(ids[0], "rare"), replace(usual[0], faces=[], person_id=None, error="the file is empty")]
    with Journal(state.journal) as journal:
        journal.append([replace(result) for result in rare * PAGE])
        while (left := results - journal.head) > 0:
            journal.append([replace(usual[(journal.head + n) // 100 % len(usual)]) for n in range(min(left, 20_000))])
        return ids[0], journal.read(results // 2, 1)[0].time


def usual_ms(work, runs):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    return round(statistics.median(times), 2)


def timings(folder, results, people):
    state = StateFolder(folder)
    rare_person, midway = fill(state, results, people)
    command, address, starts = [*NASION, "run", "--state", folder, "--no-dashboard"], Address(folder), []
    for _ in range(3):
        with running(command, folder / "log"):
            starts.append(usual_ms(lambda: wait_until_well(address), 1))
    wanted = {
        "history, newest": History(limit=PAGE),
        "history of a person": History(limit=PAGE, person_id=rare_person),
        "history of a source": History(limit=PAGE, source_id="rare"),
        "history of a decision": History(limit=PAGE, decision="rejected"),
        "history of a source and decision": History(limit=PAGE, source_id="camera-0", decision="rejected"),
        "history without stream frames": History(limit=PAGE, show="overview"),
        "history with its count": History(limit=PAGE, source_id="camera-0", count=True),
        "history up to a time": History(limit=PAGE, until=midway),
    }
    tail = [*NASION, "tail", "--state", str(folder), "--no-follow", "--json", "--since", str(results - 100)]
    with running(command, folder / "log"), Client(address) as client:
        wait_until_well(address)
        assert all(len(client.ask(request).events) == PAGE for request in wanted.values())
        return {
            "start-up": statistics.median(starts),
            "tail --since": usual_ms(lambda: subprocess.run(tail, check=True, capture_output=True), 5),
            **{work: usual_ms(lambda request=request: client.ask(request), 51) for work, request in wanted.items()},
            "erase a result": usual_ms(lambda: client.ask(Erase(results, results), PATIENCE_S), 1),
            "forget a person": usual_ms(lambda: client.ask(Forget(rare_person), PATIENCE_S), 1),
        }


def main(results=500_000, people=1000):
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        few, many = timings(Path(small), 600, 5), timings(Path(large), results, people)
    for work, ms in many.items():
        report(
            work=work, results=results, people=people, ms=ms, nearly_empty_ms=few[work], ratio=round(ms / few[work], 2)
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
