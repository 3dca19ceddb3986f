import json
import re
import subprocess
from pathlib import Path

from benchmarks.rig import NASION, ROOT

# Made by `nasion record` from simulated scans. Every later release has to read it, so it is never made anew.
VERSION_1 = Path(__file__).with_name("recording-version-1.mcap")


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def nasion(*arguments, status=0, **options):
    done = subprocess.run([*NASION, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def head(client):
    return client.read(None, limit=0).head
