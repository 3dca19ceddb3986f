"""Random runs of edits, backups, restores and kills, at running and stopped stations, against a plain model.

An operation that is killed has to take effect whole or not at all, once the station is next opened. Killed processes
are forked from a server that has the bus imported, since a new Python would take a second each.
"""

import multiprocessing
import random
import signal
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pytest

from nasion.daemon.maintenance.stopped import ask_station
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.maintenance import FollowGallery
from tests.daemon.maintenance.killing import command, run_until_killed, serve_bus
from tests.support.stored import result

STEPS = 14


@dataclass(frozen=True)
class Model:
    """`people` maps a key to all the names that the person has had, and `results` a number to (key, file name)."""

    people: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)

    def seen(self):
        return sorted(names[-1] for names in self.people.values()), {n: name for n, (_, name) in self.results.items()}

    def without(self, forgotten, erased):
        """A person's matches go. Rejected files that are named after them stay, without the name."""
        results = {
            seq: (key, "" if key in forgotten else name)
            for seq, (key, name) in self.results.items()
            if seq not in erased and not (key in forgotten and name.startswith("match"))
        }
        return Model({key: names for key, names in self.people.items() if key not in forgotten}, results)


class Run:
    def __init__(self, seed, station, surface, processes):
        self.random = random.Random(seed)
        self.station, self.surface, self.processes = station, surface, processes
        self.model, self.backups = Model(), {}
        self.forgotten, self.erased, self.secrets = set(), set(), set()
        self.serial = 0
        self.kills = 0

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}-{self.serial:03}"

    def enrol(self):
        name = self.fresh("sim")
        person_id = self.station.enrol(name, self.surface)
        self.model = replace(self.model, people=self.model.people | {person_id: [name]})
        self.scan(person_id)

    def scan(self, person_id=None):
        person_id = person_id or self.random.choice(list(self.model.people))
        name = self.model.people[person_id][-1]
        for one in result(self.fresh("match"), person_id), result(f"{name} {self.fresh('cut')}", error="cut short"):
            self.station.add(one)
            self.model = replace(self.model, results=self.model.results | {one.seq: (person_id, one.source)})

    def rename(self):
        person_id, name = self.random.choice(list(self.model.people)), self.fresh("sim")
        names = self.model.people[person_id]
        after = replace(self.model, people=self.model.people | {person_id: [*names, name]})
        self.attempt(after, "people", "rename", names[-1], name)
        self.scan(person_id)

    def forget(self):
        person_id = self.random.choice(list(self.model.people))
        before = self.model
        if self.attempt(before.without({person_id}, ()), "people", "forget", before.people[person_id][-1]):
            self.forgotten.add(person_id)
            self.secrets |= {*before.people[person_id], *(n for key, n in before.results.values() if key == person_id)}

    def erase(self):
        before = self.model
        seq = self.random.choice(list(before.results) or [1])
        gone = {seq, seq + 1} & before.results.keys()
        if self.attempt(before.without((), gone), "erase", f"{seq}-{seq + 1}"):
            self.erased |= gone
            self.secrets |= {before.results[number][1] for number in gone}

    def backup(self):
        file = self.station.path.parent / self.fresh("backup")
        self.attempt(self.model, "backup", file)
        if file.exists():
            self.backups[file] = self.model

    def restore(self):
        if not self.backups:
            return self.backup()
        file = self.random.choice(list(self.backups))
        return self.attempt(self.backups[file].without(self.forgotten, self.erased), "restore", file, "--yes")

    def attempt(self, after, *words):
        """Run a command, perhaps with a bus and perhaps with a kill. Gives whether it took effect."""
        words = [*map(str, words), "--state", str(self.station.path)]
        mode = self.random.choice(["stopped", "running"])
        victim = self.random.choice([None, "command", "bus" if mode == "running" else "command"])
        kill_at = self.random.randint(1, 8 if words[0] != "restore" else 24)
        print(mode, victim, kill_at, *words)
        with self.bus(mode == "running", kill_at if victim == "bus" else None):
            process = self.start(kill_at if victim == "command" else None, command, words)
            process.join(120)
        assert process.exitcode == 0 or victim, process.exitcode
        self.kills += process.exitcode == -signal.SIGKILL

        ask_station(self.station, FollowGallery())
        seen = self.station.names(), {e.seq: e.source for e in self.station.events() if isinstance(e, Result)}
        if process.exitcode != 0 and seen == self.model.seen():
            return False
        assert seen == after.seen()
        self.model = after
        return True

    def check_files(self):
        assert self.station.traces_of(*(self.secrets - {""})) == []
        leftovers = [*self.station.path.glob("restor*"), *self.station.path.parent.rglob(".nasion-*")]
        assert leftovers == []

    def start(self, kill_at, *work):
        process = self.processes.Process(target=run_until_killed, args=(kill_at, *work), daemon=True)
        process.start()
        return process

    @contextmanager
    def bus(self, wanted, kill_at):
        if not wanted:
            yield
            return
        ready = self.processes.Event()
        process = self.start(kill_at, serve_bus, self.station.path, ready)
        try:
            while process.is_alive() and not ready.wait(0.02):
                pass
            yield
        finally:
            process.terminate()
            process.join(120)
        assert process.exitcode == 0 or (kill_at and process.exitcode == -signal.SIGKILL)
        self.kills += process.exitcode == -signal.SIGKILL


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.daemon.maintenance.killing"])
    return context


@pytest.mark.parametrize("seed", range(3))
def test_every_operation_is_whole_and_nothing_removed_comes_back(seed, stopped, face_of, processes):
    run = Run(seed, stopped, face_of(1).surface, processes)
    for step in [run.enrol, run.enrol, run.backup]:
        step()
    steps = [run.enrol, run.rename, run.forget, run.forget, run.erase, run.backup, run.restore, run.restore]
    for _ in range(STEPS):
        (run.random.choice(steps) if run.model.people else run.enrol)()
        run.check_files()
    assert run.kills
