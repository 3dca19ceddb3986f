"""Running the `nasion` command."""

import json
import subprocess
from dataclasses import dataclass

from click.testing import CliRunner

from benchmarks.rig import NASION
from nasion.daemon.cli import main


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str

    @property
    def rows(self):
        """The JSON lines that the command printed."""
        return [json.loads(line) for line in self.stdout.splitlines()]


def nasion(*words, status=0, in_process=False, **options):
    """Run a command and check its exit status. `options` go to `subprocess.run`."""
    words = [str(word) for word in words]
    if in_process:
        done = CliRunner().invoke(main, words, catch_exceptions=False)
        exit_status = done.exit_code
    else:
        done = subprocess.run([*NASION, *words], capture_output=True, text=True, **{"input": ""} | options)
        exit_status = done.returncode
    assert exit_status == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return Finished(done.stdout, done.stderr)


def nasion_in_process(*words, status=0):
    """Run a command without starting a process, which is quicker and lets a test patch the product."""
    return nasion(*words, status=status, in_process=True)
