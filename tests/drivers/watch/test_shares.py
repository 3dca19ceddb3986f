"""A running station whose folder hangs, goes away or may not be read. The kernel itself plays each fault."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.rig import results_of, running, until
from nasion.drivers import watch
from tests.support.stations import head

# The source reports a silent share after one second, not fifteen.
ACQUIRE = f"import {watch.__name__} as w; w.UNANSWERED_S = 1; from nasion.daemon.cli import main; main()"
# Root may read any folder, unless it gives up these capabilities.
WITHOUT_OVERRIDE = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


class WatchingProcess:
    """A source in a process of its own, as the station sees it."""

    def __init__(self, client, source_id, pid):
        self.client = client
        self.source_id = source_id
        self.pid = pid
        self.after = head(client)

    def problem(self):
        problems = [problem for problem in self.client.status().problems if self.source_id in problem]
        return " ".join(problems)

    def wait_until_well(self):
        until(lambda: any(s.source_id == self.source_id and s.connected for s in self.client.status().sources))
        until(lambda: not self.problem())

    def results(self, count):
        def found():
            return [result for result in results_of(self.client, self.after) if result.source_id == self.source_id]

        until(lambda: len(found()) >= count)
        return sorted((result.source, result.error) for result in found())

    def run(self, *command, **options):
        """Run a command among the process's own mounts."""
        subprocess.run(["nsenter", f"--mount=/proc/{self.pid}/ns/mnt", *map(str, command)], check=True, **options)


@pytest.fixture
def watching(default_station, client, folder, tmp_path):
    @contextmanager
    def start(source_id, *wrapper):
        settings = tmp_path / "settings.toml"
        settings.write_text(f'[sources.{source_id}]\ndriver = "watch"\nfolder = "{folder}"\nsettle_s = 0.1\n')
        acquire = [sys.executable, "-P", "-c", ACQUIRE, "acquire", "--config", settings]
        with running([*wrapper, *acquire, "--state", default_station.state], tmp_path / "log") as process:
            source = WatchingProcess(client, source_id, process.pid)
            source.wait_until_well()
            yield source

    return start


def test_a_share_that_hangs_fails_is_unmounted_and_returns(watching, folder, tmp_path, export):
    if not os.access("/dev/fuse", os.W_OK) or subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("needs the right to mount file systems")
    (server := tmp_path / "server").mkdir()
    with watching("share", "unshare", "--mount") as source:
        source.run("mount", "-t", "tmpfs", "server", server)
        # The test sees the process's mounts through /proc.
        files = Path(f"/proc/{source.pid}/root{server}")
        (files / "before.wrl").write_bytes(export(1))
        source.run("mount", "--bind", server, folder)
        assert source.results(1) == [("before.wrl", None)]
        # A FUSE mount that nobody serves blocks every call, and fails them once its device is closed.
        with open("/dev/fuse", "r+b", buffering=0) as fuse:  # noqa: PTH123
            options = f"fd={fuse.fileno()},rootmode=40000,user_id=0,group_id=0"
            source.run("mount", "-i", "-c", "-t", "fuse", "-o", options, "share", folder, pass_fds=[fuse.fileno()])
            until(lambda: f"{folder} does not answer" in source.problem())
            (files / "meanwhile.wrl").write_bytes(export(2))
        until(lambda: "Transport endpoint is not connected" in source.problem())
        source.run("umount", "-l", "-c", folder)
        assert source.results(2) == [("before.wrl", None), ("meanwhile.wrl", None)]
        source.run("umount", "-l", folder)
        until(lambda: "no longer mounted" in source.problem())
        (files / "after.wrl").write_bytes(export(1, take=2))
        source.run("mount", "--bind", server, folder)
        source.wait_until_well()
        assert [name for name, _ in source.results(3)] == ["after.wrl", "before.wrl", "meanwhile.wrl"]


def test_a_folder_that_may_not_be_read_is_reported_until_it_may(watching, folder, tmp_path, export):
    with watching("private", *WITHOUT_OVERRIDE) as source:
        # With mode 400 the names can be listed, but no file can be opened.
        for count, mode in enumerate([0o200, 0o400], 1):
            (day := tmp_path / f"day-{count}").mkdir()
            (day / "scan.wrl").write_bytes(export(count))
            folder.chmod(0)
            until(lambda: f"{folder}: Permission denied" in source.problem())
            folder.chmod(0o700)
            source.wait_until_well()
            day = day.rename(folder / f".{day.name}")
            day.chmod(mode)
            day = day.rename(folder / day.name[1:])
            until(lambda: f"a folder in {folder}: Permission denied" in source.problem())
            day.chmod(0o700)
            assert source.results(count)[-1] == (f"day-{count}/scan.wrl", None)
            source.wait_until_well()
