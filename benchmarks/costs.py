"""The time and peak memory of a piece of work: in a station's processes, as a command, or as a library call.

`s` is by the clock. `peak_mb` is the most that one process had resident, with the interpreter and its libraries.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.rig import NASION, cpu_s, family, until
from nasion.daemon.dashboard.security.tokens import link_of

# Linux counts a parent's peak as its child's too, so a command is started by a process that holds next to nothing.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss]), file=sys.stderr)
"""


@contextmanager
def measured(**pids):
    """A dictionary that gets the block's cost when it ends. Each named process has its own CPU time and peak."""
    for pid in pids.values():
        # This starts the process's peak afresh.
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    cost, before, start = {}, {part: cpu_s([pid]) for part, pid in pids.items()}, time.perf_counter()
    yield cost
    cost["s"] = round(time.perf_counter() - start, 4)
    for part, pid in pids.items():
        peak_kib = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        cost[part] = _usage(cpu_s([pid]) - before[part], peak_kib)


def command_cost(*words):
    """The cost of a whole `nasion` command with its workers, and how many lines it printed."""
    done = subprocess.run([sys.executable, "-Sc", _LAUNCHER, *NASION, *map(str, words)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    seconds, *usage = json.loads(done.stderr.splitlines()[-1])
    return {"s": round(seconds, 4), "command": _usage(*usage), "lines": done.stdout.count(b"\n")}


def library_cost(call, *arguments, runs=1):
    """The cost of a call in a process of its own, and its value. It is the quickest of `runs`, after one to warm up.

    `loaded_mb` is what that process held before any call, most of which is the benchmark's own imports.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_quickest, call, arguments, runs).result()


def _quickest(call, arguments, runs):
    with measured(library=os.getpid()) as idle:
        pass
    call(*arguments)
    found = []
    for _ in range(runs):
        start_s = time.process_time()
        with measured(library=os.getpid()) as cost:
            value = call(*arguments)
        # This clock also counts threads that have ended.
        cost["library"] |= {"cpu_s": round(time.process_time() - start_s, 4), "loaded_mb": idle["library"]["peak_mb"]}
        found.append((cost, value))
    return min(found, key=lambda run: run[0]["s"])


def _usage(cpu_seconds, peak_kib):
    return {"cpu_s": round(cpu_seconds, 4), "peak_mb": round(peak_kib * 1024 / 1e6)}


def part_of(station_pid, name):
    """The id of a station's process, such as its "bus". Linux cuts a process's name to 15 letters."""
    return next(pid for pid in family(station_pid) if name[:8] in Path(f"/proc/{pid}/comm").read_text())


def web_api(address, log):
    """A function that gives the body of an answer from the dashboard of the station that writes this log."""
    until(lambda: "Dashboard: " in log.read_text())
    link = urlsplit(link_of(address.folder))
    headers = {"authorization": f"Bearer {link.query.removeprefix('token=')}", "content-type": "application/json"}

    def ask(path, method="GET", body=None):
        with closing(HTTPConnection(link.netloc)) as connection:
            connection.request(method, f"/api/{path}", body and json.dumps(body), headers)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return response.read()

    return ask
