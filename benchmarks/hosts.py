"""A scanner, a worker and a subscriber on hosts of their own, with each link cut and restored while scans flow.

The hosts are network namespaces that exist only while this runs, and have no route out. It needs root.

python -m benchmarks.hosts [FILES OUTAGE_SECONDS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import msgspec

from benchmarks.rig import NASION, laser_scan, report, results_of, running, until, write_whole
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.storage.keys import KeyFile, KeyPair, Keyring
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers import write_scan

PORTS = {"source": 7501, "worker": 7502, "subscriber": 7503}


def can_make_hosts():
    try:
        return subprocess.run(["unshare", "--net", "ip", "link"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class Host:
    def __init__(self, stack, log):
        self._stack, self._log = stack, log
        self.pid = stack.enter_context(running(["unshare", "--net", "sleep", "86400"], log)).pid
        until(lambda: os.readlink(f"/proc/{self.pid}/ns/net") != os.readlink("/proc/self/ns/net"))  # noqa: PTH115
        self._inside = ["nsenter", "--target", str(self.pid), "--net"]

    def ip(self, words):
        subprocess.run([*self._inside, "ip", *words.split()], check=True)

    def start(self, *words, stdout=None):
        return self._stack.enter_context(running([*self._inside, *NASION, *words], self._log, stdout))


def measure(folder, files=600, outage_s=15):
    state, watched, log = StateFolder(folder / "station"), folder / "scanner", folder / "log"
    watched.mkdir()
    write_scan(folder / "scan.ply", laser_scan(1))
    scan = (folder / "scan.ply").read_bytes()
    settings = folder / "settings.toml"
    settings.write_text("[listen]\n" + "".join(f'{role} = "tcp://0.0.0.0:{port}"\n' for role, port in PORTS.items()))
    with ExitStack() as stack:
        centre, hosts = Host(stack, log), {role: Host(stack, log) for role in PORTS}
        for net, (role, host) in enumerate(hosts.items()):
            centre.ip(f"link add {role} type veth peer name wire netns {host.pid}")
            for side, device, number in (centre, role, 1), (host, "wire", 2):
                side.ip(f"address add 10.77.{net}.{number}/24 dev {device}")
                side.ip(f"link set {device} up")
            Keyring(state).grant(role, role, ["scanner"], f"tcp://10.77.{net}.1:{PORTS[role]}", folder / f"{role}.key")
        forged = msgspec.structs.replace(KeyFile.read(folder / "subscriber.key"), key=KeyPair.new())
        (folder / "unknown.key").write_bytes(msgspec.json.encode(forged))

        centre.start("bus", "--state", state.path, "--config", settings)
        hosts["source"].start("acquire", "--watch", watched, "--state", folder / "a", "--key", folder / "source.key")
        hosts["worker"].start("worker", "--state", folder / "b", "--key", folder / "worker.key")
        for name in "subscriber", "unknown":
            out = stack.enter_context((folder / f"{name}.jsonl").open("wb"))
            hosts["subscriber"].start("tail", "--json", "--since", 0, "--key", folder / f"{name}.key", stdout=out)

        def seen(name):
            return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().split("\n")[:-1]]

        names = [f"{number:04}.ply" for number in range(files)]
        batches = [names[files * n // 6 : files * (n + 1) // 6] for n in range(6)]
        for role, before, during in zip(PORTS, batches[::2], batches[1::2], strict=True):
            for name in before:
                write_whole(watched / name, scan)
            until(lambda first=before[0]: any(row["source"] == first for row in seen("subscriber")), 600)
            centre.ip(f"link set {role} down")
            for name in during:
                write_whole(watched / name, scan)
            time.sleep(outage_s)
            centre.ip(f"link set {role} up")
        until(lambda: len(seen("subscriber")) >= files, 600, every_s=0.2)
        with Client(Address(state.path)) as client:
            until(lambda: client.status().refused_keys)
            results = results_of(client)
    counts = Counter(result.source for result in results)
    return {
        "files": files,
        "outage_s": outage_s,
        "lost": sum(name not in counts for name in names),
        "doubled": sum(count > 1 for count in counts.values()),
        "rejected": sum(result.error is not None for result in results),
        "subscriber_saw_each_once_in_order": [row["seq"] for row in seen("subscriber")] == [r.seq for r in results],
        "events_for_unknown_key": len(seen("unknown")),
    }


if __name__ == "__main__":
    if not can_make_hosts():
        sys.exit("this needs root, and the commands unshare, nsenter and ip")
    with tempfile.TemporaryDirectory() as scratch:
        report(work="three hosts, each link cut", **measure(Path(scratch), *map(int, sys.argv[1:])))
