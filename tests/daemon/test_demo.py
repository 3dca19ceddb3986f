import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import urllib.request
import venv
import zipfile
from pathlib import Path

from benchmarks.rig import NASION, ROOT, family, until
from tests.support.commands import nasion

PACKAGES = "daemon", "drivers", "pipeline"
ONE_ROUND = "Enrolled people were recognised on 5 of 5 visits. Strangers got a name on 0 of 3."


def verdicts(output):
    return re.findall(r"^\d\d:\d\d:\d\d +(\S+) +(recognised \S+|\w+)", output, re.MULTILINE)


def test_a_built_wheel_is_whole_and_runs_the_demo_away_from_the_checkout(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    files = {f"nasion/{file.relative_to(source)}" for file in source.rglob("*") if file.is_file()}
    for name in "pyproject.toml", "README.md", "LICENSE", "NOTICE":
        shutil.copy(ROOT / name, source)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-index", "--no-deps"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "--wheel-dir", tmp_path, source], check=True)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("nasion-*.whl")
    assert wheel.stat().st_size < 15e6
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files

    venv.create(environment, symlinks=True)
    subprocess.run([*pip, "--python", environment / "bin/python", "install", *offline, wheel], check=True)
    # This lends the dependencies, but not the hook by which an editable install leads to the checkout.
    (site,) = environment.glob("lib/python*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (home := tmp_path / "home").mkdir()
    bare = {"cwd": home, "env": {"HOME": str(home), "TMPDIR": str(home)}, "text": True}
    where = [environment / "bin/python", "-c", "import nasion.pipeline as p; print(p.__file__)"]
    assert Path(subprocess.check_output(where, **bare)).is_relative_to(site)

    said = subprocess.check_output([environment / "bin/nasion", "demo", "--scans", "8", "--rate", "50"], **bare)
    assert ONE_ROUND in said
    assert "Dashboard: http://127.0.0.1:" in said
    assert sorted(verdicts(said)) == [
        *((f"sim-0{number}", f"recognised sim-0{number}") for number in range(1, 6)),
        *((f"stranger-0{number}", "unknown") for number in range(1, 4)),
    ]
    assert [path.name for path in home.iterdir()] == [".cache"]


def test_it_serves_its_dashboard_until_ctrl_c_and_then_leaves_nothing(tmp_path):
    command = [*NASION, "demo", "--people", "1", "--strangers", "1"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": {**os.environ, "TMPDIR": str(tmp_path)}}
    with subprocess.Popen(command, text=True, process_group=0, **options) as process:
        try:
            said = ""
            while not (verdicts(said) and "Dashboard" in said):
                said += next(process.stdout)
            url, token = re.search(r"Dashboard: (\S+)\?token=(\S+)", said).groups()
            request = urllib.request.Request(f"{url}api/results", headers={"Authorization": f"Bearer {token}"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
                assert b'"sim-01"' in answer.read()
            processes = family(process.pid)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        said += process.stdout.read()
    assert (process.returncode, "Traceback" in said, list(tmp_path.iterdir())) == (0, False, [])
    assert said.splitlines()[-1].startswith("Enrolled people were recognised on")
    until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in processes))


def test_a_camera_names_a_person_and_not_a_stranger_and_its_state_can_be_kept(tmp_path):
    options = "demo", "--state", tmp_path / "kept", "--no-dashboard", "--people", 1, "--strangers", 1
    first = verdicts(nasion(*options, "--camera", "--scans", 2).stdout)
    assert first[0] == ("sim-01", "recognised sim-01")
    assert not [who for who, verdict in first if who != "sim-01" and verdict.startswith("recognised")]
    assert "Enrolled sim-01." in nasion(*options, "--seconds", 0.1).stdout


def test_it_keeps_out_of_a_real_station(default_station):
    assert "in use for something else" in nasion("demo", "--state", default_station.state, status=2).stderr


def test_it_ends_with_the_cause_if_its_station_cannot_start():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in nasion("demo", "--port", taken.getsockname()[1], status=2).stderr
