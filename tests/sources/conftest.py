import subprocess
import sys

import pytest

from benchmarks.rig import enrol_people
from nasion.daemon.client import Client
from nasion.daemon.config import Settings, WorkerSettings
from nasion.daemon.station import launched
from tests.sources.helpers import examples


@pytest.fixture(scope="session")
def station(tmp_path_factory):
    """Running, with sim-01 and sim-02 enrolled. It is the default one where XDG_STATE_HOME is its parent."""
    state = tmp_path_factory.mktemp("station") / "nasion"
    enrol_people(state / "gallery", [1, 2])
    with launched(Settings(state=state, workers=WorkerSettings(count=1)), log=subprocess.DEVNULL) as address:
        yield address


@pytest.fixture
def client(station):
    with Client(station, timeout_s=60) as client:
        yield client


@pytest.fixture(scope="session")
def plug_in(tmp_path_factory):
    """The folder into which pip has installed the driver package of docs/sources.md."""
    package, site = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("site")
    (package / "pyproject.toml").write_text(examples("sources.md", "toml")[-1])
    (package / "nasion_wall.py").write_text(examples("sources.md")[-1])
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--use-pep517", "--target", site, package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return site
