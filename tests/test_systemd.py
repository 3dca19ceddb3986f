"""The units, checked on a scratch root. Nothing here touches the host's own systemd."""

import json
import os
import queue
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.rig import NASION, ROOT, laser_scan, results_of, until
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.storage.state_folder import SERVICE_STATE
from nasion.drivers import write_scan
from tests.support.commands import nasion
from tests.support.docs import examples

SYSTEMD = ROOT / "systemd"
SERVICES = ["nasion-bus", "nasion-acquire@vivid", "nasion-worker@1", "nasion-dashboard"]
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """What the guide's first step copies, with a source for each drop-in, beside the host's own units."""
    root = tmp_path_factory.mktemp("root")
    copies = re.findall(r"^sudo ((?:install|cp) .*) /(\S+)$", examples("service.md", "sh")[0], re.MULTILINE)
    assert len(copies) == 4
    (root / "etc/systemd").mkdir(parents=True)
    for command, target in copies:
        subprocess.run([*shlex.split(command), root / target], cwd=ROOT, check=True)
    for drop_in in (SYSTEMD / "drop-ins").iterdir():
        (folder := root / f"etc/systemd/system/nasion-acquire@{drop_in.stem}.service.d").mkdir()
        shutil.copy(drop_in, folder)
    shutil.copytree("/lib/systemd/system", root / "usr/lib/systemd/system", symlinks=True)
    (root / "usr/local/bin").mkdir(parents=True)
    shutil.copy(Path(sys.executable).with_name("nasion"), root / "usr/local/bin")
    return root


def analyse(root, *arguments):
    return subprocess.run(["systemd-analyze", f"--root={root}", *arguments], capture_output=True, text=True)


@needs_systemd
def test_the_units_verify_without_a_remark(root):
    units = [
        f"{name}.service"
        for name in [*SERVICES, "nasion-acquire@realsense", "nasion-acquire@network", "nasion-sink@door"]
    ]
    done = analyse(root, "verify", "--recursive-errors=no", "nasion.target", *units)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "nasion" in line]) == (0, [])


@needs_systemd
@pytest.mark.parametrize("name", [*SERVICES, "nasion-acquire@realsense", "nasion-acquire@network", "nasion-sink@door"])
def test_exposure_is_under_two_and_a_half(root, name):
    done = analyse(root, "security", "--offline=true", f"{name}.service")
    assert float(re.search(rf"exposure level for {name}.service: (\S+)", done.stdout)[1]) < 2.5


@needs_systemd
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give folders away")
def test_the_service_owns_its_state_and_can_only_read_the_share(root):
    subprocess.run(["systemd-sysusers", f"--root={root}", "nasion.conf"], check=True)
    subprocess.run(["systemd-tmpfiles", f"--root={root}", "--create", "nasion.conf"], check=True)
    users = {name: (int(uid), int(gid)) for name, _, uid, gid, *_ in map(split, lines_of(root / "etc/passwd"))}
    state, share = root / SERVICE_STATE.relative_to("/"), (root / "srv/nasion/scans").stat()
    assert (share.st_uid, share.st_gid, share.st_mode & 0o7777) == (
        users["nasion-scanner"][0],
        users["nasion"][1],
        0o2750,
    )
    assert (state / "settings.toml").readlink() == Path("/etc/nasion/settings.toml")
    write_scan(scan := root / "first.wrl", laser_scan(1))
    nasion("enroll", "sim-01", scan, "--state", state)
    made = [state, *(path for path in state.rglob("*") if not path.is_symlink())]
    assert len(made) > 2
    assert {(path.stat().st_uid, path.stat().st_mode & 0o077) for path in made} == {(users["nasion"][0], 0)}


def split(line):
    return line.split(":")


def lines_of(file):
    return file.read_text().splitlines()


class Service:
    """A unit's own command, with its paths moved into a folder, and its notify socket."""

    def __init__(self, name, folder, stack):
        unit, _, instance = name.partition("@")
        text = (SYSTEMD / "system" / f"{unit}{'@' if instance else ''}.service").read_text()
        assert "Type=notify\n" in text
        _, *arguments = shlex.split(re.search(r"^ExecStart=(.*)", text, re.MULTILINE)[1].replace("%i", instance))
        self.ear = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.ear.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.ear.bind("")
        # systemd reads at once. Left unread, the socket would drop what comes after its first ten messages.
        self.heard = queue.SimpleQueue()
        listener = threading.Thread(target=self._listen)
        listener.start()
        stack.callback(listener.join)
        stack.callback(self.ear.shutdown, socket.SHUT_RD)
        self.log = folder / f"{name}.log"
        log = stack.enter_context(self.log.open("w"))
        environment = {
            "NOTIFY_SOCKET": "@" + self.ear.getsockname()[1:].decode(),
            "WATCHDOG_USEC": "2000000",
            "JOURNAL_STREAM": f"{self.log.stat().st_dev}:{self.log.stat().st_ino}",
        }
        command = [*NASION, *(f"{folder}{word}" if word.startswith("/") else word for word in arguments)]
        self.process = stack.enter_context(
            subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
        )
        stack.callback(self.process.kill)

    def _listen(self):
        while (message := self.ear.recvmsg(256, 64))[0]:
            self.heard.put(message)

    def hear(self, state):
        """systemd listens to the main process alone."""
        while True:
            said, ((_, _, credentials),), *_ = self.heard.get(timeout=180)
            assert int.from_bytes(credentials[:4], sys.byteorder) == self.process.pid
            if said.decode() == state:
                return


def test_the_units_commands_notify_and_make_a_station_in_any_order(tmp_path):
    share, state = tmp_path / "srv/nasion/scans", tmp_path / "var/lib/nasion"
    for folder in share, state, tmp_path / "etc/nasion":
        folder.mkdir(parents=True)
    settings = (SYSTEMD / "settings.toml").read_text().replace('"/', f'"{tmp_path}/')
    (tmp_path / "etc/nasion/settings.toml").write_text(settings)
    write_scan(tmp_path / "first.wrl", laser_scan(1))
    nasion("enroll", "sim-01", tmp_path / "first.wrl", "--state", state)
    with ExitStack() as stack:
        *others, bus = reversed(SERVICES)
        services = [Service(name, tmp_path, stack) for name in others]
        for service in services:
            service.hear("READY=1")
            service.hear("WATCHDOG=1")
        services.append(Service(bus, tmp_path, stack))
        services[-1].hear("READY=1")
        write_scan(share / "second.wrl", laser_scan(1, take=1))
        with Client(Address(state)) as client:
            (result,) = until(lambda: results_of(client))
        assert (result.source_id, result.faces[0].identity.person) == ("vivid", "sim-01")
        link = nasion("dashboard", "link", "--state", state).stdout.strip()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link.partition("?")[0]) as page:
            assert page.status == 200
        for service in services:
            service.hear("WATCHDOG=1")
            service.hear("WATCHDOG=1")
        for service in services:
            service.process.terminate()
            service.hear("STOPPING=1")
            assert service.process.wait(60) == 0
    logs = "".join(service.log.read_text() for service in services)
    assert link.partition("token=")[2] not in logs
    assert "sim-01" not in logs
    assert all("event" in json.loads(line) for line in logs.splitlines() if not line.startswith("Dashboard: "))


def test_the_guides_settings_are_valid(tmp_path):
    (file := tmp_path / "settings.toml").write_text(
        (SYSTEMD / "settings.toml").read_text() + examples("service.md", "toml")[0]
    )
    checked = json.loads(nasion("run", "--check", "--config", file).stdout)
    assert checked["sources"]["vivid"]["folder"] in (SYSTEMD / "smb.conf").read_text()
    assert checked["dashboard"]["listen"]
